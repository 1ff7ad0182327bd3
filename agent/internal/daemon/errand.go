package daemon

import (
	"sync/atomic"
	"time"
)

// How long a loop waits for one pod before it goes on to the next.
const patience = time.Second

// An errand is work on one pod's files. A system call cannot be cancelled, so work that hangs is
// left behind, and none is added until it returns: a pod can hold one thread, and delay others once.
type errand struct {
	started atomic.Pointer[time.Time] // nil while idle
}

func (e *errand) run(work func()) {
	now := time.Now()
	if !e.started.CompareAndSwap(nil, &now) {
		return
	}
	done := make(chan struct{})
	go func() {
		work()
		e.started.Store(nil)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

func (e *errand) busyFor() time.Duration {
	if started := e.started.Load(); started != nil {
		return time.Since(*started)
	}
	return 0
}
