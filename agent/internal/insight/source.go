package insight

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A Source wraps these in errors that a user can read.
var (
	ErrNotFound = errors.New("not found")      // no such container, or no report of a dead one
	ErrNoStats  = errors.New("no stats")       // the container exists, but has nothing to profile or trace
	ErrNoProof  = errors.New("no proof")       // the scan was refused or not finished
	ErrBusy     = errors.New("try again soon") // the pod's files are slow, or it has had its share of the agent
)

// Source is the daemon, as add-ons see it. All methods are safe for concurrent use.
type Source interface {
	// Ready reports whether the node's pods have been listed and read once.
	Ready() bool
	// Summaries does no I/O. It lists each container of the pods that opted in, and the last dead one
	// of each Key, sorted by Key with the live one first.
	Summaries() []Summary
	// WithoutFormer is for summaries that a namespace's team will see. It leaves out the dead of an
	// earlier namespace of that name and, with an error, those that it could not check.
	WithoutFormer(ctx context.Context, summaries []Summary) ([]Summary, error)
	// Report reads a live container afresh or, with previous, loads the last dead one of that Key, even
	// if its pod is gone. It may wait for symbols, but not past ctx.
	Report(ctx context.Context, key Key, previous bool) (*Report, error)
	// Profile is like Report, and returns a gzipped pprof file.
	Profile(ctx context.Context, key Key, previous bool) ([]byte, error)
	// Usage returns a saved usage profile of a live container.
	Usage(ctx context.Context, key Key) ([]byte, error)
	// Prove has a live container's processes scan themselves, and gives them wait to do so. It then reports
	// as Report does, with every site that has unreachable bytes.
	Prove(ctx context.Context, key Key, wait time.Duration) (*Report, error)
	// Snapshot is like Prove for the process with the worst leak, or else the largest, and returns a file
	// for `oakum scan`. Reading it fails once ctx ends.
	Snapshot(ctx context.Context, key Key, wait time.Duration) (io.ReadCloser, error)
	// Processes lists a running container's processes. It also knows pods that did not opt in, and walks
	// all of /proc. A sidecar always gives ErrNoStats.
	Processes(key Key) (Processes, error)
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
	Routes   *http.ServeMux       // of the metrics port, which checks no caller
	Log      *slog.Logger
}

// AddOn runs in a goroutine of its own from the daemon's start, and must return soon after ctx ends;
// the daemon waits for it. Returning nil earlier is fine. Returning an error earlier stops the agent.
type AddOn func(ctx context.Context, host Host) error
