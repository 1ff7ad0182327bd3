package daemon

import (
	"context"
	"sync/atomic"
	"time"

	"oakum.io/oakum/agent/internal/discover"
	"oakum.io/oakum/agent/internal/statsdir"
)

// Figures are withdrawn once their successors are this late.
const stalledAfter = 30 * time.Second

// reader is the loop that reads every pod's stats.
type reader struct {
	Config
	health *health
	pods   perPod[podReadings]
	// progress is when the loop last moved, and nil until it starts.
	progress atomic.Pointer[time.Time]
	ready    atomic.Bool
}

type podReadings struct {
	errand
	containers atomic.Pointer[map[string]*containerReading]
}

func (p *podReadings) container(name string) *containerReading {
	if containers := p.containers.Load(); containers != nil {
		return (*containers)[name]
	}
	return nil
}

func newReader(config Config, health *health) *reader {
	return &reader{Config: config, health: health}
}

func (r *reader) run(ctx context.Context) {
	for {
		started := time.Now()
		r.pass(ctx)
		r.health.readSeconds.Observe(time.Since(started).Seconds())
		r.health.lastRead.SetToCurrentTime()
		r.ready.Store(true)
		select {
		case <-ctx.Done():
			return
		case <-time.After(r.Interval):
		}
	}
}

func (r *reader) pass(ctx context.Context) {
	r.progress.Store(new(time.Now()))
	pods := r.Pods.Pods()
	r.pods.update(pods)
	r.health.pods.Set(float64(len(pods)))
	pids := r.processesToInspect(pods)
	for _, pod := range pods {
		if ctx.Err() != nil {
			return
		}
		if readings := r.pods.get(pod); !readings.resting() {
			readings.run(func() { r.readPod(pod, readings, pids) })
		}
		r.progress.Store(new(time.Now()))
	}
}

// processesToInspect has a key for each container that is due, even one with no visible process.
func (r *reader) processesToInspect(pods []*discover.Pod) map[string][]int {
	due := map[string]bool{}
	for _, pod := range pods {
		for _, container := range pod.Containers {
			if r.pods.get(pod).container(container.Name).needsInspection(container) {
				due[container.ID] = true
			}
		}
	}
	if len(due) == 0 {
		return nil
	}
	found, err := r.Proc.ByContainer(due)
	if err != nil {
		r.Log.Warn("judging containers by their markers alone", "error", err)
	}
	pids := make(map[string][]int, len(due))
	for id := range due {
		pids[id] = found[id]
	}
	return pids
}

func (r *reader) readPod(pod *discover.Pod, readings *podReadings, pids map[string][]int) {
	var budget statsdir.Budget
	containers := make(map[string]*containerReading, len(pod.Containers))
	for _, container := range pod.Containers {
		if container.Skipped != "" {
			continue
		}
		last := readings.container(container.Name)
		next := last.following(container)
		next.readStats(pod, container.Name, &budget, r.health.refused)
		if own, due := pids[container.ID]; due && next.readable == 0 {
			next.preload, next.inspected = r.Proc.MainPreload(own), time.Now()
		}
		if last == nil || last.state() != next.state() {
			r.logState(pod, container, next)
		}
		containers[container.Name] = next
	}
	readings.containers.Store(&containers)
}

func (r *reader) logState(pod *discover.Pod, container discover.Container, reading *containerReading) {
	state := reading.state()
	log := r.Log.With("namespace", pod.Namespace, "pod", pod.Name, "container", container.Name, "state", state.name, "reason", state.reason)
	if reading.dirErr != nil && state != inactiveNotRunning {
		log.Warn("cannot read all of a container's stats", "error", reading.dirErr)
	} else {
		log.Debug("container changed state")
	}
}

func (r *reader) alive() bool {
	progress := r.progress.Load()
	return progress == nil || time.Since(*progress) < r.Interval+2*time.Minute
}
