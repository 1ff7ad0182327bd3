package daemon

import (
	"context"
	"time"

	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/injector/contract"
)

const (
	// Every cgroup is sampled once an interval, and its meter is looked at this many times.
	ticksPerInterval = 10
	// Samples out of turn are bounded, so that a node of restless containers costs no more than this.
	// Pods are listed in no fixed order, so they take turns.
	extraSamplesPerTick = 32
)

// sample is the loop that keeps the history of every container's cgroup.
func (r *reader) sample(ctx context.Context) {
	for ticks := time.Tick(r.Interval / ticksPerInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		spare := extraSamplesPerTick
		for _, pod := range r.Pods.Pods() {
			readings := r.pods.get(pod)
			if readings == nil {
				continue
			}
			for _, container := range pod.Containers {
				if last := readings.container(container.Name); last != nil && last.tracker.gauge.check(place{r.cgroups, pod, container, readings}, r.Interval, spare > 0) {
					spare--
				}
			}
		}
	}
}

// accountOf is for a live container. It is nil in a sidecar, which sees no cgroup but its own.
func (s *services) accountOf(t *tracker, at place) *report.Account {
	if at.container.Life == discover.LifeUnknown {
		return nil
	}
	return s.inContext(t.gauge.account(at), at.pod, at.container.Name)
}

// inContext adds what the cgroup cannot tell.
func (s *services) inContext(account *report.Account, pod *discover.Pod, container string) *report.Account {
	if pod.Container(container).Unrecorded {
		account.OptIn = contract.LabelInject + "=true"
	}
	if last, kept := s.store.Summary(keyOf(pod, container)); kept && account.LastKill == nil && last.PodUid == podUID(pod) {
		account.LastKill = last.OomKill
	}
	return account
}
