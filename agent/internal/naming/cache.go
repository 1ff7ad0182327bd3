package naming

import (
	"time"
	"unsafe"

	"oakum.io/oakum/agent/internal/symbolize"
)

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

// A cache belongs to one container. Paths, build ids and contents are all the pod's to choose, and an
// overlay mount gives the same file another device number in each container, so nothing is shared.
type cache struct {
	answers answers
	bytes   int
}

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
		total += int(unsafe.Sizeof(frame)) + len(frame.Function) + len(frame.File)
	}
	return total
}

// put returns the change in the cache's size.
func (c *cache) put(call symbolize.Call, a *answer) int {
	if c.answers == nil {
		c.answers = answers{}
	}
	change := a.bytes() - c.answers[call].bytes()
	c.answers[call] = a
	c.bytes += change
	return change
}

// shrink drops what is not followed or, if that is nothing, all. It returns the change in size.
func (c *cache) shrink() int {
	var kept cache
	for call, a := range c.answers {
		if a.followed {
			kept.put(call, a)
		}
	}
	if kept.bytes == c.bytes {
		kept = cache{}
	}
	change := kept.bytes - c.bytes
	*c = kept
	return change
}
