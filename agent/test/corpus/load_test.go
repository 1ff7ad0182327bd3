//go:build corpus

package corpus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// A job is one kind of request, sent at a fixed rate over a connection of its own.
type job struct {
	perSecond float64
	burst     int // requests that are sent together; 0 means 1
	request   script
	connect   func(*server) sender
}

// A sender makes some requests, in one write if it can: on a busy machine each write costs a turn on a core.
type sender func(requests []string) error

const largestBatch = 50

func (j job) inBurstsOf(requests int) job {
	j.burst = requests
	return j
}

// A lag is the furthest that a load fell behind. A long one stretches the run's shape.
type lag struct {
	mutex sync.Mutex
	worst time.Duration
}

func (l *lag) note(behind time.Duration) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.worst = max(l.worst, behind)
}

func (l *lag) get() time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.worst
}

// drive keeps to a timetable, and so catches up after the machine was busy.
func (j job) drive(ctx context.Context, send sender, began time.Time, seed uint64, worst *lag) error {
	random, burst := rand.New(rand.NewPCG(seed, 0)), max(j.burst, 1)
	dueAt := func(n int) time.Time { return began.Add(seconds(float64(n-n%burst) / j.perSecond)) }
	for n := 0; ; {
		due := dueAt(n)
		if !sleepUntil(ctx, due) {
			if behind := time.Since(due); behind > time.Since(began)/10 {
				return fmt.Errorf("the load ended %v behind its timetable", behind)
			}
			return nil
		}
		worst.note(time.Since(due))
		var batch []string
		for now := time.Now(); len(batch) < largestBatch && !dueAt(n).After(now); n++ {
			batch = append(batch, j.request(n, random))
		}
		if err := send(batch); err != nil {
			return fmt.Errorf("request %d: %w", n, err)
		}
	}
}

// load starts the jobs. They go on until the test ends.
func (s *server) load(jobs []job) {
	senders := make([]sender, len(jobs))
	for i, j := range jobs {
		senders[i] = j.connect(s)
	}
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	s.t.Cleanup(func() { stop(); running.Wait() })
	s.loadedAt = time.Now()
	for i, j := range jobs {
		running.Go(func() {
			if err := j.drive(ctx, senders[i], s.loadedAt, *seed<<8+uint64(i), &s.worstLag); err != nil {
				s.t.Errorf("job %d: %v", i, err)
			}
		})
	}
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(moment)):
	}
	return ctx.Err() == nil
}
