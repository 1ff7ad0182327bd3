// Package isolated names containers' return addresses for the node agent. Their files are opened and
// parsed only in a short-lived child process, so that none can crash, stall or bloat the agent.
// Imports: symbolize.
package isolated

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	// With an agent of 64 MiB, this fits a limit of 256 MiB. Going over that would kill both.
	defaultChildBytes = 160 << 20
	defaultStepTime   = 30 * time.Second
	defaultCacheBytes = 8 << 20
)

// Config sets up a Namer. Every field may be left out.
type Config struct {
	Proc       string // where the node's proc file system is
	Log        *slog.Logger
	Debuginfod *symbolize.Debuginfod

	ChildBytes uint64        // the memory that a child may write to
	StepTime   time.Duration // how long it may take over one module's symbol tables, and again over its DWARF
	CacheBytes int           // for the names of all containers
}

// Namer runs one child at a time, for all containers. It is a prometheus.Collector.
type Namer struct {
	config Config
	*metrics
	turn *semaphore.Weighted // held while a child runs
	wake chan struct{}
	// serversRestUntil belongs to whoever has the turn.
	serversRestUntil time.Time

	// mutex guards what follows, and all containers' state. No system call that can block is made under it.
	mutex      sync.Mutex
	containers map[*Container]bool
	waiting    []*Container // those with calls to name in the background, in order of asking
	cacheBytes int
}

// New returns a Namer. Until Run is called, it names only what is awaited.
func New(config Config) *Namer {
	config.Proc, config.Log = cmp.Or(config.Proc, "/proc"), cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.ChildBytes, config.StepTime = cmp.Or(config.ChildBytes, defaultChildBytes), cmp.Or(config.StepTime, defaultStepTime)
	config.CacheBytes = cmp.Or(config.CacheBytes, defaultCacheBytes)
	return &Namer{
		config: config, metrics: newMetrics(),
		turn: semaphore.NewWeighted(1), wake: make(chan struct{}, 1), containers: map[*Container]bool{},
	}
}

// Run names what Known has found missing, until ctx ends.
func (n *Namer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		c, calls, due := n.next()
		if c != nil {
			c.learn(ctx, calls)
			continue
		}
		select {
		case <-ctx.Done():
		case <-n.wake:
		case <-due:
		}
	}
}

// next returns the first waiting container that has rested, or else a channel that says when one has.
func (n *Namer) next() (*Container, []symbolize.Call, <-chan time.Time) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.waiting) == 0 {
		return nil, nil, nil
	}
	i := slices.IndexFunc(n.waiting, func(c *Container) bool { return !time.Now().Before(c.restUntil) })
	if i < 0 {
		first := slices.MinFunc(n.waiting, func(a, b *Container) int { return a.restUntil.Compare(b.restUntil) })
		return nil, nil, time.After(time.Until(first.restUntil))
	}
	c := n.waiting[i]
	calls := slices.Collect(maps.Keys(c.wanted))
	n.waiting, c.wanted = slices.Delete(n.waiting, i, i+1), nil
	return c, calls, nil
}

// trim empties the largest caches first, so that a container with many names evicts only its own.
func (n *Namer) trim() {
	for n.cacheBytes > n.config.CacheBytes {
		var largest *Container
		for c := range n.containers {
			if largest == nil || c.cache.bytes > largest.cache.bytes {
				largest = c
			}
		}
		n.cacheBytes += largest.cache.shrink()
	}
	n.cached.Set(float64(n.cacheBytes))
}
