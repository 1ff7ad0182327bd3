package daemon

import (
	"context"
	"sync"
	"time"

	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
)

const (
	// A site must be gone from the worst for this many intervals before that is news.
	quietIntervals   = 6
	maxAnnounced     = 2 * metrics.MaxLeakSites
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

type findings struct{ feed[insight.Finding] }

// An announcement is a site that has been said to leak.
type announcement struct {
	site     report.Site
	lastSeen time.Time
}

func (f *findings) withdraw(container insight.Summary, announced map[string]*announcement) {
	for label, said := range announced {
		f.publish(insight.Finding{Over: true, Container: container, Label: label, Site: said.site})
	}
}

// announce tells of the worst sites that are new, and of those that have long been gone.
func (d *dossier) announce(to *findings, container insight.Summary, worst []metrics.Leak, leaking map[string]namedLeak, interval time.Duration) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	now := time.Now()
	for label, said := range d.announced {
		if _, still := leaking[label]; still {
			said.lastSeen = now
		} else if now.Sub(said.lastSeen) > quietIntervals*interval {
			delete(d.announced, label)
			to.publish(insight.Finding{Over: true, Container: container, Label: label, Site: said.site})
		}
	}
	for _, leak := range worst {
		named, known := leaking[leak.Name]
		if !known || d.closed || d.announced[leak.Name] != nil || len(d.announced) >= maxAnnounced {
			continue
		}
		if d.announced == nil {
			d.announced = map[string]*announcement{}
		}
		site := report.NewSite(named.Leak, named.frames)
		d.announced[leak.Name] = &announcement{site, now}
		to.publish(insight.Finding{Container: container, Label: leak.Name, Site: site})
	}
}
