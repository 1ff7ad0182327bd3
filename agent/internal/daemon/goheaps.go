package daemon

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/goheap"
)

const (
	maxGoProcesses = 8 // of a pod
	maxGoSites     = 48
	// For the whole node, since each process can choose to take megabytes.
	goBudgetBytes = 32 << 20
)

// goHeaps are a container's Go processes. Only those of one that opted in are read unasked.
type goHeaps struct {
	*goheap.Group
	askedAt atomic.Pointer[time.Time]
}

func newGoHeaps(proc discover.Proc, inPod *atomic.Int32, onNode *goheap.Budget) *goHeaps {
	return &goHeaps{Group: &goheap.Group{
		Proc: string(proc), Detail: goheap.Detail{Sites: maxGoSites, Budget: onNode}, Followed: inPod, Processes: maxGoProcesses, Paced: true,
	}}
}

func (g *goHeaps) askedWithin(span time.Duration) bool {
	at := g.askedAt.Load()
	return at != nil && time.Since(*at) < span
}

func (g *goHeaps) follow(id string, pids []int) (int, error) {
	return g.Follow(pids, func(pid int) bool { return discover.Proc(g.Proc).InContainer(pid, id) })
}

// read takes the pids of the processes that have a stats segment.
func (g *goHeaps) read(container discover.Container, withSegment []int, add func(process)) {
	if !container.Injected() && !g.askedWithin(agentv1.GoHeapsAreReadFor) {
		g.Close()
		return
	}
	for _, reading := range g.Read() {
		if slices.Contains(withSegment, reading.PID) {
			reading = reading.BesideSegment()
		}
		add(process{Process: report.NewProcess(reading.Name(), reading.PID, reading.Snapshot)})
	}
}

// readGoHeaps comes after the stats. pids is nil unless the container is due to be looked into.
func (v *visit) readGoHeaps(pids []int) {
	heaps := v.reading.tracker.goHeaps
	if _, err := heaps.follow(v.container.ID, pids); err != nil {
		v.Log.Debug("cannot read a Go heap", "container", v.reading.tracker.key.String(), "error", err)
	}
	heaps.read(v.container, v.pids, func(p process) {
		v.addProcess(p)
		v.reading.everReported = v.container.Injected() // Any other keeps to its few series.
	})
}

func (s source) ReadGoHeaps(ctx context.Context, key agentv1.Key) (int, error) {
	processes, err := s.Processes(key)
	if err != nil {
		return 0, err
	}
	view, err := s.find(key)
	if err != nil {
		return 0, err
	}
	var count atomic.Int32 // The work may outlast this call.
	err = s.onDemand(ctx, view, func() error {
		heaps := view.reading.tracker.goHeaps
		heaps.askedAt.Store(new(time.Now()))
		found, err := heaps.follow(view.container.ID, processes.PIDs)
		if count.Store(int32(found)); found == 0 {
			heaps.askedAt.Store(nil)
		}
		return err
	})
	return int(count.Load()), err
}
