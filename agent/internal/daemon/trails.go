package daemon

import (
	"context"
	"time"

	"oakum.io/oakum/agent/internal/insight"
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
	exists := map[insight.Key]bool{}
	for _, pod := range a.pods() {
		for _, container := range pod.Containers {
			exists[keyOf(pod, container.Name)] = true
		}
	}
	a.store.Tidy(func(key insight.Key) bool { return exists[key] })
}

func (a *agent) saveTrails() {
	for _, view := range a.containers() {
		if view.reading == nil || !view.reading.everReported {
			continue
		}
		if err := a.store.SaveTrail(view.reading.dossier.key, view.reading.dossier.copyOfTrail()); err != nil {
			a.stateFailed(err)
			return
		}
	}
}
