package daemon

import (
	"context"
	"sync"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/report"
)

const (
	// A site must be gone from the worst for this many intervals before that is news.
	quietIntervals   = 6
	maxAnnounced     = 10
	findingsInFlight = 256
)

// A feed hands values to subscribers, and never waits for one.
type feed[T any] struct {
	mutex       sync.Mutex
	subscribers map[chan T]bool
}

func (f *feed[T]) subscribe(ctx context.Context, backlog int) <-chan T {
	values := make(chan T, backlog)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.subscribers == nil {
		f.subscribers = map[chan T]bool{}
	}
	f.subscribers[values] = true
	context.AfterFunc(ctx, func() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		delete(f.subscribers, values)
		close(values)
	})
	return values
}

func (f *feed[T]) publish(value T) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for values := range f.subscribers {
		select {
		case values <- value:
		default:
		}
	}
}

type findings struct{ feed[addon.Finding] }

// An announcement is a site that has been said to leak.
type announcement struct {
	site     *agentv1.Site
	lastSeen time.Time
}

func (f *findings) withdraw(container *agentv1.Container, announced map[string]*announcement) {
	for label, said := range announced {
		f.publish(addon.Finding{Over: true, Container: container, Label: label, Site: said.site})
	}
}

// announce tells of the worst sites that are new, and of those that have long been gone.
func (t *tracker) announce(to *findings, r *agentv1.Report, interval time.Duration) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now, container := time.Now(), r.Summary
	for _, site := range r.Leaks.Sites {
		label := report.Label(site.Stack)
		if said := t.announced[label]; said != nil {
			said.lastSeen = now
		} else if !t.closed && len(t.announced) < maxAnnounced {
			if t.announced == nil {
				t.announced = map[string]*announcement{}
			}
			t.announced[label] = &announcement{site, now}
			to.publish(addon.Finding{Container: container, Label: label, Site: site})
		}
	}
	for label, said := range t.announced {
		if now.Sub(said.lastSeen) > quietIntervals*interval {
			delete(t.announced, label)
			to.publish(addon.Finding{Over: true, Container: container, Label: label, Site: said.site})
		}
	}
}
