package trace

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/trace/bpftrace"
)

// Growth traces a running container, with or without the allocator, for a whole number of seconds.
// bpftrace's start comes on top of that.
func (t *Tracer) Growth(ctx context.Context, key agentv1.Key, duration time.Duration) (*agentv1.Growth, error) {
	if duration < agentv1.ShortestTrace || duration > agentv1.LongestTrace {
		return nil, fmt.Errorf("a trace lasts from 1s to %s, not %s", agentv1.LongestTrace, duration)
	}
	host := t.host.Load()
	if host == nil || !t.busy.CompareAndSwap(false, true) {
		t.traces.WithLabelValues("busy").Inc()
		return nil, fmt.Errorf("the node runs one trace at a time: %w", report.ErrBusy)
	}
	defer t.busy.Store(false)
	growth, err := t.growth(ctx, host, key, duration.Round(time.Second))
	if err == nil {
		t.traces.WithLabelValues("done").Inc()
		return growth, nil
	}
	t.traces.WithLabelValues("failed").Inc()
	if _, blocked := errors.AsType[*obstacle](err); blocked {
		return nil, unavailable{err}
	}
	return nil, err
}

// unavailable is an report.ErrNoStats that does not say "no stats".
type unavailable struct{ error }

func (u unavailable) Error() string   { return "this node cannot trace: " + u.error.Error() }
func (u unavailable) Unwrap() []error { return []error{u.error, report.ErrNoStats} }

func (t *Tracer) growth(ctx context.Context, host *addon.Host, key agentv1.Key, duration time.Duration) (*agentv1.Growth, error) {
	if err := t.config.check(); err != nil {
		return nil, err
	}
	if runtime.GOARCH != "amd64" {
		return nil, &obstacle{failed, errors.New("stacks are traced on x86-64 only")}
	}
	processes, err := host.Source.Processes(key)
	if err != nil {
		return nil, err
	}
	cgroup, containerID := findCgroup(t.config.Cgroups, processes.Cgroup)
	if containerID == "" {
		return nil, &obstacle{noCgroups, fmt.Errorf("the cgroup of %s is not under %s", key, t.config.Cgroups)}
	}

	ctx, cancel := context.WithTimeout(ctx, duration+longestSilence)
	defer cancel()
	r := recording{samples: map[uint64]*sample{}}
	growth := job{bpftrace.Growth, []uint64{cgroup, uint64(duration.Seconds())}, 64, duration + longestSilence}
	if err := t.config.run(ctx, growth, r.handle); err != nil {
		return nil, err
	}
	if !r.finished {
		return nil, errors.New("bpftrace ended before the trace did")
	}

	// A pid is followed only while it is the container's: by now it could be another pod's.
	now, _ := host.Source.Processes(key)
	e := explainer{proc: t.config.Proc, containerID: containerID, pids: now.PIDs, namer: t.config.Namer}
	stacks, notes := e.explain(ctx, &r)
	return &agentv1.Growth{DurationSeconds: duration.Seconds(), GrownBytes: r.grown, Stacks: stacks, Notes: notes}, nil
}
