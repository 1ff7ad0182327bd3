// Package addon is the seam between the daemon, which gathers reports, and the add-ons that serve them
// or add to them. Nothing that a Source returns may be changed, since other callers share it.
// Imports: api/v1.
package addon

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// Source is the daemon, as add-ons see it. All methods are safe for concurrent use.
type Source interface {
	// Ready reports whether the node's pods have been listed and read once.
	Ready() bool
	// Summaries does no I/O. It lists each container of the node's pods, and the last dead one
	// of each Key, sorted by Key with the live one first.
	Summaries() []*agentv1.Container
	// WithoutFormer is for summaries that a namespace's team will see. It leaves out the dead of an
	// earlier namespace of that name and, with an error, those that it could not check.
	WithoutFormer(ctx context.Context, summaries []*agentv1.Container) ([]*agentv1.Container, error)
	// Report reads a live container afresh or, with previous, loads the last dead one of that Key, even
	// if its pod is gone. It may wait for symbols, but not past ctx.
	Report(ctx context.Context, key agentv1.Key, previous bool) (*agentv1.Report, error)
	// Profile is like Report, and returns a gzipped pprof file.
	Profile(ctx context.Context, key agentv1.Key, previous bool) ([]byte, error)
	// Usage returns a saved usage profile of a live container.
	Usage(ctx context.Context, key agentv1.Key) ([]byte, error)
	// Prove has a live container's processes scan themselves, and gives them wait to do so. It then reports
	// as Report does, with every site that has unreachable bytes.
	Prove(ctx context.Context, key agentv1.Key, wait time.Duration) (*agentv1.Report, error)
	// Snapshot is like Prove for the process with the worst leak, or else the largest, and returns a file
	// for `oakum scan`. Reading it fails once ctx ends.
	Snapshot(ctx context.Context, key agentv1.Key, wait time.Duration) (io.ReadCloser, error)
	// Processes lists a running container's processes. It walks all of /proc.
	// A sidecar always gives report.ErrNoStats.
	Processes(key agentv1.Key) (Processes, error)
	// ReadGoHeaps has a container's Go processes read for a while, even if its pod did not opt in, and counts them.
	ReadGoHeaps(ctx context.Context, key agentv1.Key) (int, error)
	// Readings ticks after each pass over the pods. Ticks that the caller is not ready for are merged.
	// The channel is closed when ctx ends.
	Readings(ctx context.Context) <-chan struct{}
	// Findings delivers those made from now on. If the caller falls far behind, it misses some. The
	// channel is closed when ctx ends.
	Findings(ctx context.Context) <-chan Finding
}

// Host is what the daemon lends to an add-on.
type Host struct {
	Source   Source
	Registry *prometheus.Registry // behind /metrics
	Log      *slog.Logger
}

// Counters makes a counter for each value of a label, since one that starts at 0 shows its first step to
// rate(). The registry may be nil.
func Counters(registry prometheus.Registerer, name, help, label string, values ...string) *prometheus.CounterVec {
	counters := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		counters.WithLabelValues(value)
	}
	return counters
}

// A Func runs in a goroutine of its own from the daemon's start, and must return soon after ctx ends;
// the daemon waits for it. Returning nil earlier is fine. Returning an error earlier stops the agent.
type Func func(ctx context.Context, host Host) error

// Finding is news of one leaking site. Only a container's few worst sites are announced.
type Finding struct {
	// Over is false when the site is first found to leak. It is true when the site no longer leaks, or
	// its container has died, which Container.Ended then says.
	Over      bool
	Container *agentv1.Container
	Label     string // the site in one line, as in the site label
	Site      *agentv1.Site
}

// Processes is what runs in a container, with or without the allocator.
type Processes struct {
	PIDs []int // in the agent's PID namespace
	// Cgroup is the first one's cgroup v2 path, as /proc/PID/cgroup gives it to the agent; it is relative
	// to the agent's cgroup namespace, and empty under cgroup v1.
	Cgroup string
}
