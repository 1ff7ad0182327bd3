package isolated

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"oakum.io/oakum/agent/internal/symbolize"
)

var errNoFiles = errors.New("the agent cannot see the container's files")

// What went wrong may have been the node's load or a server, so it is tried again after this long.
const retryAfter = 5 * time.Minute

// An answer is what a child said of one call.
type answer struct {
	frames  []symbolize.Frame
	problem error
	at      time.Time
	// followed marks what Known has asked for: the top sites, whose names must outlast a large profile.
	followed bool
}

type answers map[symbolize.Call]*answer

func (a *answer) current() bool {
	return a != nil && (a.problem == nil || time.Since(a.at) < retryAfter)
}

func (a *answer) bytes() int {
	if a == nil {
		return 0
	}
	const mapEntryBytes = 96
	total := mapEntryBytes + int(unsafe.Sizeof(*a)) + len(a.frames[0].Module)
	for _, frame := range a.frames {
		total += int(unsafe.Sizeof(frame)) + len(frame.Function) + len(frame.File) + len(frame.AssignedType)
	}
	return total
}

func (found answers) explain(ctx context.Context, calls [][]symbolize.Call) (frames [][]symbolize.Frame, problems map[string]error) {
	problems = map[string]error{}
	for _, call := range slices.Concat(calls...) {
		switch a := found[call]; {
		case a != nil && a.problem != nil:
			problems[call.Path] = a.problem
		case a != nil || call.Path == "":
		case ctx.Err() != nil:
			problems[call.Path] = fmt.Errorf("there was no time to read it: %w", ctx.Err())
		default:
			problems[call.Path] = errNoFiles
		}
	}
	return found.frames(calls), problems
}

func (found answers) frames(calls [][]symbolize.Call) [][]symbolize.Frame {
	frames := make([][]symbolize.Frame, len(calls))
	for i := range calls {
		for _, call := range calls[i] {
			if a := found[call]; a != nil {
				frames[i] = append(frames[i], a.frames...)
			} else {
				frames[i] = append(frames[i], call.Unnamed())
			}
		}
	}
	return frames
}
