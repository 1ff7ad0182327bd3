package daemon

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

const (
	// Figures are withdrawn once their successors are this late.
	stalledAfter = 30 * time.Second
	// Between two full passes come quick ones, over the pods that have changed or may soon die.
	quickPassesPerInterval = 5
	// An agent that has computed for longer than this since its last full pass puts the next one off, by
	// so many intervals at most. That holds a full node to 1% of a core, and loses no history.
	cpuPerInterval, mostIntervalsPerPass = 80 * time.Millisecond, 3
)

// reader is the loop that reads every pod's stats.
type reader struct {
	*services
	postmortems *postmortems
	pods        perPod[podReadings]
	changed     chan struct{}
	// progress is when the loop last moved, and nil until it starts.
	progress atomic.Pointer[time.Time]
	ready    atomic.Bool
}

type podReadings struct {
	podTask
	containers atomic.Pointer[map[string]*containerReading]
	// read is the pod as of its last reading, and finished as the kubelet left it, if it has.
	read, finished atomic.Pointer[discover.Pod]
	onDemand       atomic.Int32
	trackers       trackers
}

func (p *podReadings) container(name string) *containerReading {
	if containers := p.containers.Load(); containers != nil {
		return (*containers)[name]
	}
	return nil
}

func newReader(shared *services) *reader {
	return &reader{services: shared, postmortems: &postmortems{services: shared}, changed: make(chan struct{}, 1)}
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
	for spent := time.Duration(0); ctx.Err() == nil; {
		started, before := time.Now(), spent
		r.pass(ctx, true)
		r.health.readSeconds.Observe(time.Since(started).Seconds())
		r.health.lastRead.SetToCurrentTime()
		r.ready.Store(true)
		r.readings.publish(struct{}{})
		spent = cpuClock(unix.CLOCK_PROCESS_CPUTIME_ID)
		intervals := min(max(1, float64(spent-before)/float64(cpuPerInterval)), mostIntervalsPerPass)
		if before == 0 {
			intervals = 1 // Starting is costly, and the first pass has no cgroup's figures yet.
		}
		for due := time.Now().Add(time.Duration(intervals * float64(r.Interval))); r.awaitQuickPass(ctx, due); {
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
		r.podGone(ctx, gone)
	}
	var optedIn float64
	for _, pod := range pods {
		optedIn += oneIf(pod.OptedIn())
	}
	r.health.pods.Set(optedIn)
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

// podGone reports on the containers of a pod that has finished or been deleted.
func (r *reader) podGone(ctx context.Context, gone *podReadings) {
	trackers := gone.trackers.close() // If there are any, the pod has been read.
	pod, reason := gone.read.Load(), agentv1.EndedPodDeleted
	if finished := gone.finished.Load(); finished != nil {
		if pod = finished; !pod.Deleting {
			reason = agentv1.EndedUnknown
		}
	}
	for _, tracker := range trackers {
		if container := pod.Container(tracker.key.Container); container.Name != "" {
			r.postmortems.start(ctx, tracker.follow(place{r.cgroups, pod, container, gone}))
		}
		r.postmortems.start(ctx, tracker.close(pod, reason))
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
	for _, tracker := range readings.trackers.retain(pod) {
		r.postmortems.start(ctx, tracker.close(pod, agentv1.EndedUnknown))
	}
	var budget statsdir.Budget
	containers := make(map[string]*containerReading, len(pod.Containers))
	for _, container := range pod.Containers {
		last := readings.container(container.Name)
		next := last.following(container)
		next.tracker = readings.trackers.of(pod, container.Name, r.services)
		at := place{r.cgroups, pod, container, readings}
		r.postmortems.start(ctx, next.tracker.follow(at))
		v := &visit{
			reader: r, pod: pod, container: container, reading: next,
			live: selection{detail: standbyDetail}, lives: map[string]bool{},
			subject: report.Subject{Detail: report.Brief, Account: r.accountOf(next.tracker, at)},
		}
		if container.Injected() {
			v.readStats(&budget)
		}
		if own, due := pids[container.ID]; due && next.readable == 0 {
			next.preload, next.inspected = r.Proc.MainPreload(own), time.Now()
		}
		v.readGoHeaps(pids[container.ID])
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
