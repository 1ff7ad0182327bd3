package isolated

import (
	"context"
	"slices"
	"time"
	"unique"

	"golang.org/x/sync/semaphore"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	maxWantedCalls = 1024
	// Resting this many times as long as its children took holds a container that keeps showing new
	// calls to 2% of the Namer's time. It starts with credit, so that an ordinary one never waits.
	restFactor  = 50
	restCredit  = restFactor * 30 * time.Second
	longestRest = 10 * time.Minute
)

// Container names the calls of one run of one container. It is safe for concurrent use.
type Container struct {
	namer *Namer
	turn  *semaphore.Weighted // so that many callers for one container make only one wait for the Namer's turn

	files     *files // nil until attached
	cache     cache
	wanted    map[symbolize.Call]bool
	restUntil time.Time
}

// NewContainer returns a Container, which must be closed. Until it is attached, only debuginfod gives names.
func (n *Namer) NewContainer() *Container {
	c := &Container{namer: n, turn: semaphore.NewWeighted(1)}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.containers[c] = true
	return c
}

// Attach holds on to the root of the oldest of the container's processes, so that its image can be
// read until Close, even if the container dies. It keeps no volume mounted.
func (c *Container) Attach(containerID string, pids []int) error {
	held, err := openFiles(c.namer.config.Proc, containerID, pids)
	if err != nil {
		return err
	}
	c.namer.mutex.Lock()
	if c.namer.containers[c] && c.files == nil {
		c.files, held = held, nil
		c.forget()
	}
	c.namer.mutex.Unlock()
	held.close()
	return nil
}

// Attached reports whether Attach has succeeded.
func (c *Container) Attached() bool {
	c.namer.mutex.Lock()
	defer c.namer.mutex.Unlock()
	return c.files != nil
}

// Close lets go of the container's files and names.
func (c *Container) Close() {
	n := c.namer
	n.mutex.Lock()
	held := c.files
	c.files, c.wanted = nil, nil
	c.forget()
	delete(n.containers, c)
	n.waiting = slices.DeleteFunc(n.waiting, func(other *Container) bool { return other == c })
	n.mutex.Unlock()
	held.close()
}

func (c *Container) forget() {
	c.namer.cacheBytes -= c.cache.bytes
	c.cache = cache{}
	c.namer.trim()
}

// Known returns at once, with the names that are cached and with module, offset and build id for the
// rest, which are then named in the background. complete says that there was no rest.
func (c *Container) Known(stacks [][]symbolize.Call) (frames [][]symbolize.Frame, complete bool) {
	c.namer.mutex.Lock()
	defer c.namer.mutex.Unlock()
	complete = true
	for _, call := range slices.Concat(stacks...) {
		known := c.cache.answers[call]
		if known != nil {
			known.followed = true
		}
		if !known.current() && c.canName(call) {
			c.want(call)
			complete = complete && known != nil
		}
	}
	return c.cache.answers.frames(stacks), complete
}

// Awaited returns a symbolize.Namer that waits for the names until ctx ends, and gives frames in any case.
func (c *Container) Awaited(ctx context.Context) symbolize.Namer {
	return func(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
		return c.learn(ctx, slices.Concat(stacks...)).explain(ctx, stacks)
	}
}

func (c *Container) canName(call symbolize.Call) bool {
	return c.namer.containers[c] && (c.files != nil && call.Path != "" || c.namer.config.Debuginfod != nil && call.BuildID != "")
}

func (c *Container) want(call symbolize.Call) {
	if c.wanted == nil {
		c.wanted = map[symbolize.Call]bool{}
		c.namer.waiting = append(c.namer.waiting, c)
		select {
		case c.namer.wake <- struct{}{}:
		default:
		}
	}
	if len(c.wanted) < maxWantedCalls && !c.wanted[call] {
		// The strings of a snapshot share one buffer, which a key must not keep alive.
		call.Path = unique.Make(call.Path).Value()
		c.wanted[call] = true
	}
}

// learn returns what is cached or can be found out before ctx ends.
func (c *Container) learn(ctx context.Context, calls []symbolize.Call) answers {
	found := answers{}
	if missing, _ := c.recall(calls, found); len(missing) == 0 {
		return found
	}
	for _, turn := range []*semaphore.Weighted{c.turn, c.namer.turn} {
		if turn.Acquire(ctx, 1) != nil {
			return found
		}
		defer turn.Release(1)
	}
	missing, held := c.recall(calls, found) // Whoever went before may have asked for the same.
	started := time.Now()
	learnt := c.namer.ask(ctx, held, missing)

	c.namer.mutex.Lock()
	defer c.namer.mutex.Unlock()
	owed := max(time.Until(c.restUntil), -restCredit) + restFactor*time.Since(started)
	c.restUntil = time.Now().Add(min(owed, longestRest))
	for call, a := range learnt {
		if before := found[call]; before != nil {
			a.followed = before.followed
			if !symbolize.SaysAsMuch(a.frames, before.frames) {
				a.frames = before.frames // A retry that fails loses no names.
			}
		}
		found[call] = a
		if c.namer.containers[c] && c.files == held {
			c.namer.cacheBytes += c.cache.put(call, a)
		}
	}
	c.namer.trim()
	return found
}

// recall copies cached answers to found, and returns the offsets that need a child, with the files for it.
func (c *Container) recall(calls []symbolize.Call, found answers) (map[symbolize.Module][]uint64, *files) {
	c.namer.mutex.Lock()
	defer c.namer.mutex.Unlock()
	missing := map[symbolize.Module][]uint64{}
	for _, call := range calls {
		if a := c.cache.answers[call]; a != nil {
			found[call] = a
		}
		if !found[call].current() && c.canName(call) {
			missing[call.Module] = append(missing[call.Module], call.Offset)
		}
	}
	return missing, c.files
}
