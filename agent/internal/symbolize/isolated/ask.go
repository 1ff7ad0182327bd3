package isolated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unique"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	// Names can be far longer than their addresses, so what one request may bring into the agent is capped.
	maxReplyBytes = 8 << 20
	// A container's modules share this many times Config.StepTime, however many they are.
	stepTimesPerRequest = 3
	// While a child waits for a server, no container gets names. So one that used up its time is left alone.
	serversRest = 10 * time.Minute
)

var (
	errTooSlow     = errors.New("reading it took too long")
	errTooLarge    = errors.New("reading it takes more memory than the agent may use; try `oakum symbolize`")
	errChildEnded  = errors.New("the process that read it failed")
	errServersRest = errors.New("debuginfod was too slow, and is not asked for some minutes")
)

// An exchange is the children's work for one caller.
type exchange struct {
	namer    *Namer
	held     *files
	request  request
	found    answers
	problems map[symbolize.Module]error
}

// ask goes from cheap to costly, so that functions have names even if the rest fails: all symbol tables,
// then DWARF, then debuginfod. It has no answer for the calls that it did not reach before ctx ended.
func (n *Namer) ask(ctx context.Context, held *files, wanted map[symbolize.Module][]uint64) answers {
	e := &exchange{
		namer: n, held: held, found: answers{}, problems: map[symbolize.Module]error{},
		request: request{HasFiles: held != nil, MemoryBytes: n.config.ChildBytes, ReplyBytes: maxReplyBytes},
	}
	var tables, sources []step
	for _, module := range slices.SortedFunc(maps.Keys(wanted), func(a, b symbolize.Module) int { return cmp.Compare(a.Path, b.Path) }) {
		offsets := slices.Compact(slices.Sorted(slices.Values(wanted[module])))
		module.Path = unique.Make(module.Path).Value() // Cached frames must not keep a snapshot's strings alive.
		tables, sources = append(tables, step{module, offsets, false}), append(sources, step{module, offsets, true})
	}
	if held != nil {
		e.run(ctx, append(tables, sources...), n.config.StepTime, stepTimesPerRequest*n.config.StepTime)
	}
	if n.config.Debuginfod != nil {
		e.askServers(ctx, slices.DeleteFunc(sources, e.isSettled))
	}
	for _, problem := range e.problems {
		n.count(problem)
	}
	return e.found
}

// isSettled reports whether no server could add to what is known of a step's calls.
func (e *exchange) isSettled(s step) bool {
	problem := e.problems[s.Module]
	return errors.Is(problem, errTooSlow) || errors.Is(problem, errTooLarge) ||
		problem == nil && slices.ContainsFunc(s.Offsets, func(offset uint64) bool {
			a := e.found[symbolize.Call{Module: s.Module, Offset: offset}]
			return a != nil && a.frames[0].File != ""
		})
}

func (e *exchange) askServers(ctx context.Context, steps []step) {
	n, started := e.namer, time.Now()
	if started.Before(n.serversRestUntil) {
		for _, s := range steps {
			e.record(s, &reply{}, errServersRest)
		}
		return
	}
	e.request.Debuginfod = n.config.Debuginfod
	allowed := n.config.Debuginfod.MaxTime + n.config.StepTime
	e.run(ctx, steps, allowed, allowed)
	if time.Since(started) >= n.config.Debuginfod.MaxTime {
		n.serversRestUntil = time.Now().Add(serversRest)
	}
}

// run blames a child's death on the step that it was at, and starts another for the rest.
func (e *exchange) run(ctx context.Context, steps []step, stepTime, totalTime time.Duration) {
	limited, cancel := context.WithTimeoutCause(ctx, totalTime, errTooSlow)
	defer cancel()
	for len(steps) > 0 {
		done, err := e.runChild(limited, steps, stepTime)
		if steps = steps[done:]; len(steps) == 0 {
			return
		}
		if ctx.Err() != nil {
			e.postpone(steps, ctx.Err())
			return
		}
		e.namer.config.Log.Warn("cannot name a module's functions and lines", "module", steps[0].Module.Path, "error", err)
		failed := steps[:1]
		if limited.Err() != nil {
			failed, err = steps, errTooSlow
		}
		for _, s := range failed {
			e.record(s, &reply{}, err)
		}
		steps = steps[len(failed):]
	}
}

func (e *exchange) accept(s step, r *reply) {
	e.request.ReplyBytes -= r.bytes()
	switch {
	case r.TooLarge:
		e.record(s, r, errTooLarge)
	case r.Problem != "":
		e.record(s, r, errors.New(r.Problem))
	default:
		e.record(s, r, nil)
	}
}

// record keeps an earlier step's names where a later one brings none.
func (e *exchange) record(s step, r *reply, problem error) {
	e.problems[s.Module] = problem
	for i, offset := range s.Offsets {
		call := symbolize.Call{Module: s.Module, Offset: offset}
		if e.found[call] == nil {
			e.found[call] = &answer{frames: []symbolize.Frame{call.Unnamed()}}
		}
		a := e.found[call]
		a.problem, a.at = problem, time.Now()
		if frames := r.unpack(i, call); symbolize.SaysAsMuch(frames, a.frames) {
			a.frames = frames
		}
	}
}

// postpone marks half-named calls as due at once: a caller's haste is no fault of the module.
func (e *exchange) postpone(steps []step, cause error) {
	problem := fmt.Errorf("there was no time to read it: %w", cause)
	for _, s := range steps {
		for _, offset := range s.Offsets {
			if a := e.found[symbolize.Call{Module: s.Module, Offset: offset}]; a != nil {
				a.problem, a.at = problem, time.Time{}
			}
		}
	}
}
