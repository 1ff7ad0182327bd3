package daemon

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// How long a loop waits for one pod before it goes on to the next.
	patience = time.Second
	// Resting this many times as long as it computed holds a costly pod to about 1% of a core.
	restFactor  = 100
	longestRest = 5 * time.Minute
)

// A podTask is work on one pod's files. A system call cannot be cancelled, so work that hangs is
// left behind, and none is added until it returns: a pod can hold one thread, and delay others once.
type podTask struct {
	started atomic.Pointer[time.Time] // nil while idle
	rested  atomic.Pointer[time.Time] // nil until the first work ends
}

func (e *podTask) run(work func()) {
	if !e.started.CompareAndSwap(nil, new(time.Now())) {
		return
	}
	done := make(chan struct{})
	go func() {
		rest := min(restFactor*cpuTimeOf(work), longestRest)
		e.rested.Store(new(time.Now().Add(rest)))
		e.started.Store(nil)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

func (e *podTask) busyFor() time.Duration {
	if started := e.started.Load(); started != nil {
		return time.Since(*started)
	}
	return 0
}

// resting reports whether the pod has had its share of the agent for now.
func (e *podTask) resting() bool {
	rested := e.rested.Load()
	return rested != nil && time.Now().Before(*rested)
}

// Wall time would blame a pod for a busy node.
func cpuTimeOf(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := cpuClock(unix.CLOCK_THREAD_CPUTIME_ID)
	work()
	return cpuClock(unix.CLOCK_THREAD_CPUTIME_ID) - before
}

func cpuClock(id int32) time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(id, &spent)
	return time.Duration(spent.Nano())
}
