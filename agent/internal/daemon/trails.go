package daemon

import (
	"context"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// An agent that is killed loses this much of its containers' history; one that is stopped loses none.
const trailPeriod = 15 * time.Minute

func (a *agent) keepTrails(ctx context.Context) {
	a.tidyState()
	for ticks := time.Tick(trailPeriod); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticks:
			a.tidyState()
		}
		a.saveTrails()
	}
}

func (a *agent) tidyState() {
	exists := map[agentv1.Key]bool{}
	for _, pod := range a.pods() {
		for _, container := range pod.Containers {
			exists[keyOf(pod, container.Name)] = true
		}
	}
	a.store.Tidy(func(key agentv1.Key) bool { return exists[key] })
}

func (a *agent) saveTrails() {
	for _, view := range a.containers() {
		if view.reading == nil {
			continue
		}
		trail := view.reading.tracker.copyOfTrail()
		if trail.Run = view.reading.tracker.gauge.saved(); trail.Run == nil && !view.reading.everReported {
			continue
		}
		if err := a.store.SaveTrail(view.reading.tracker.key, trail); err != nil {
			a.stateFailed(err)
			return
		}
	}
}
