package daemon

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

const (
	// Figures are withdrawn once their successors are this late.
	stalledAfter = 30 * time.Second
	// Between two full passes come quick ones, over the pods that have changed or may soon die.
	quickPassesPerInterval = 5
)

// reader is the loop that reads every pod's stats.
type reader struct {
	*services
	coroner *coroner
	pods    perPod[podReadings]
	changed chan struct{}
	// progress is when the loop last moved, and nil until it starts.
	progress atomic.Pointer[time.Time]
	ready    atomic.Bool
}

type podReadings struct {
	errand
	containers atomic.Pointer[map[string]*containerReading]
	// read is the pod as of its last reading, and finished as the kubelet left it, if it has.
	read, finished atomic.Pointer[discover.Pod]
	onDemand       atomic.Int32
	dossiers       dossiers
}

func (p *podReadings) container(name string) *containerReading {
	if containers := p.containers.Load(); containers != nil {
		return (*containers)[name]
	}
	return nil
}

func newReader(shared *services) *reader {
	return &reader{services: shared, coroner: &coroner{services: shared}, changed: make(chan struct{}, 1)}
}

func (r *reader) wake() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *reader) podFinished(pod *discover.Pod) {
	if readings := r.pods.get(pod); readings != nil {
		readings.finished.Store(pod)
	}
}

func (r *reader) run(ctx context.Context) {
	for ctx.Err() == nil {
		started := time.Now()
		r.pass(ctx, true)
		r.health.readSeconds.Observe(time.Since(started).Seconds())
		r.health.lastRead.SetToCurrentTime()
		r.ready.Store(true)
		r.readings.publish(struct{}{})
		for due := time.Now().Add(r.Interval); r.awaitQuickPass(ctx, due); {
			r.pass(ctx, false)
		}
	}
}

// awaitQuickPass returns false when it is time for a full one instead.
func (r *reader) awaitQuickPass(ctx context.Context, fullPassDue time.Time) bool {
	select {
	case <-ctx.Done():
	case <-time.After(min(r.Interval/quickPassesPerInterval, time.Until(fullPassDue))):
	case <-r.changed:
		time.Sleep(min(deliverySpacing, r.Interval))
	}
	return ctx.Err() == nil && time.Now().Before(fullPassDue)
}

func (r *reader) pass(ctx context.Context, full bool) {
	r.progress.Store(new(time.Now()))
	pods := r.Pods.Pods()
	for _, gone := range r.pods.update(pods) {
		r.mourn(ctx, gone)
	}
	r.health.pods.Set(float64(len(pods)))
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *discover.Pod) bool { return !r.pods.get(pod).due(pod, full) })
	pids := r.processesToInspect(pods, full)
	for _, pod := range pods {
		if ctx.Err() != nil {
			return
		}
		readings := r.pods.get(pod)
		readings.run(func() { r.readPod(ctx, pod, readings, pids) })
		r.progress.Store(new(time.Now()))
	}
}

func (p *podReadings) due(pod *discover.Pod, fullPass bool) bool {
	if p.resting() || p.busyFor() > 0 {
		return false
	}
	return fullPass || p.read.Load() != pod ||
		slices.ContainsFunc(pod.Containers, func(c discover.Container) bool { return p.container(c.Name).urgent(c) })
}

// mourn reports on the containers of a pod that has finished or been deleted.
func (r *reader) mourn(ctx context.Context, gone *podReadings) {
	dossiers := gone.dossiers.close() // If there are any, the pod has been read.
	pod, reason := gone.read.Load(), insight.EndedPodDeleted
	if finished := gone.finished.Load(); finished != nil {
		if pod = finished; !pod.Deleting {
			reason = insight.EndedUnknown
		}
	}
	for _, dossier := range dossiers {
		if position := slices.IndexFunc(pod.Containers, func(c discover.Container) bool { return c.Name == dossier.key.Container }); position >= 0 {
			r.coroner.open(ctx, dossier.follow(pod, pod.Containers[position]))
		}
		r.coroner.open(ctx, dossier.close(pod, reason))
	}
}

// processesToInspect has a key for each container that is due, even one with no visible process.
func (r *reader) processesToInspect(pods []*discover.Pod, fullPass bool) map[string][]int {
	due := map[string]bool{}
	for _, pod := range pods {
		for _, container := range pod.Containers {
			if r.pods.get(pod).container(container.Name).needsInspection(container, fullPass) {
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

func (r *reader) readPod(ctx context.Context, pod *discover.Pod, readings *podReadings, pids map[string][]int) {
	readings.read.Store(pod)
	for _, dossier := range readings.dossiers.retain(pod) {
		r.coroner.open(ctx, dossier.close(pod, insight.EndedUnknown))
	}
	var budget statsdir.Budget
	containers := make(map[string]*containerReading, len(pod.Containers))
	for _, container := range pod.Containers {
		if container.Skipped != "" {
			continue
		}
		last := readings.container(container.Name)
		next := last.following(container)
		next.dossier = readings.dossiers.of(pod, container.Name, r.store)
		r.coroner.open(ctx, next.dossier.follow(pod, container))
		v := &visit{
			reader: r, pod: pod, container: container, reading: next,
			live: roll{detail: standbyDetail}, lives: map[string]bool{}, leaking: map[string]namedLeak{},
		}
		v.readStats(&budget)
		if own, due := pids[container.ID]; due && next.readable == 0 {
			next.preload, next.inspected = r.Proc.MainPreload(own), time.Now()
		}
		v.conclude(ctx)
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
