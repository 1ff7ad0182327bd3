package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// So many reads on demand may be at work, or stuck, in one pod's files.
const maxReadsOnDemand = 4

// source is the agent as an insight.Source.
type source struct{ *agent }

func (s source) Ready() bool { return s.reader.ready.Load() }

func (s source) Readings(ctx context.Context) <-chan struct{} { return s.readings.subscribe(ctx, 1) }

func (s source) Findings(ctx context.Context) <-chan insight.Finding {
	return s.findings.subscribe(ctx, findingsInFlight)
}

func (s source) Summaries() []insight.Summary {
	var summaries []insight.Summary
	for _, view := range s.containers() {
		summaries = append(summaries, s.summaryOf(view))
	}
	summaries = append(summaries, s.store.Summaries()...)
	slices.SortStableFunc(summaries, func(a, b insight.Summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
	return summaries
}

func (s source) summaryOf(view containerView) insight.Summary {
	if view.reading != nil {
		return view.reading.summary
	}
	summary := s.identify(view.pod, view.name, "")
	summary.State, summary.Reason = view.state.name, view.state.reason
	return summary
}

func (s source) Report(ctx context.Context, key insight.Key, previous bool) (*insight.Report, error) {
	if previous {
		record, err := s.record(ctx, key)
		return record.Report, err
	}
	return s.liveReport(ctx, key, func(*process) {})
}

// liveReport lets amend change the verdict on each process.
func (s source) liveReport(ctx context.Context, key insight.Key, amend func(*process)) (*insight.Report, error) {
	view, processes, err := s.readNow(ctx, key, (*statsdir.Dir).VisitLive)
	if err != nil {
		return nil, err
	}
	for i := range processes {
		amend(&processes[i])
	}
	known := s.summaryOf(view)
	summary := s.identify(view.pod, view.name, known.ContainerID)
	summary.State, summary.Reason = known.State, known.Reason
	var found *insight.Report
	if len(processes) == 0 {
		note := fmt.Sprintf("No process of the container has stats. At the last reading it was %s (%s).", summary.State, summary.Reason)
		stats := report.InactiveStats(0, "", 0, note)
		found = &insight.Report{Summary: summary, Stats: stats, Leaks: report.LeaksOf(nil, stats), Notes: []string{note}}
	} else {
		names, release := s.namesOf(view)
		defer release()
		summary.State, summary.Reason = activeReporting.name, activeReporting.reason
		found = buildReport(ctx, summary, processes, names, time.Now())
	}
	if view.reading != nil {
		found.History = view.reading.dossier.copyOfTrail().Points
	}
	return found, nil
}

func (s source) Profile(ctx context.Context, key insight.Key, previous bool) ([]byte, error) {
	if previous {
		record, err := s.record(ctx, key)
		if err == nil && len(record.Profile) == 0 {
			err = fmt.Errorf("the last profile of %s was too large to keep: %w", key, insight.ErrNoStats)
		}
		return record.Profile, err
	}
	return s.liveProfile(ctx, key, (*statsdir.Dir).VisitSurveyed)
}

// ProfileWithoutLifetimes spares the naming of many small sites.
func (s source) ProfileWithoutLifetimes(ctx context.Context, key insight.Key) ([]byte, error) {
	return s.liveProfile(ctx, key, (*statsdir.Dir).VisitLive)
}

// A visitor is one of the ways to go through a directory's live segments.
type visitor func(*statsdir.Dir, *statsdir.Budget, func(statsdir.Segment)) error

func (s source) liveProfile(ctx context.Context, key insight.Key, visit visitor) ([]byte, error) {
	view, processes, err := s.readSome(ctx, key, visit)
	if err != nil {
		return nil, err
	}
	names, release := s.namesOf(view)
	defer release()
	return buildProfile(ctx, processes, names)
}

func (s source) Usage(ctx context.Context, key insight.Key) ([]byte, error) {
	view, processes, err := s.readSome(ctx, key, (*statsdir.Dir).VisitWithUsage)
	if err != nil {
		return nil, err
	}
	names, release := s.namesOf(view)
	defer release()
	return buildUsage(ctx, key, processes, names)
}

func (s source) namesOf(view containerView) (names *isolated.Container, release func()) {
	if names = view.reading.dossier.currentNames(); names != nil {
		return names, func() {}
	}
	names = s.Namer.NewContainer()
	return names, names.Close
}

func (s source) find(key insight.Key) (view containerView, err error) {
	for _, pod := range s.pods() {
		if pod.Namespace != key.Namespace || pod.Name != key.Pod {
			continue
		}
		position := slices.IndexFunc(pod.Containers, func(c discover.Container) bool { return c.Name == key.Container })
		if position < 0 {
			break
		}
		view, known := viewOf(pod, pod.Containers[position], s.reader.pods.get(pod))
		if !known || view.state == unknownStalled {
			return view, fmt.Errorf("%s has not been read yet: %w", key, insight.ErrBusy)
		}
		return view, nil
	}
	if !s.Ready() {
		return view, fmt.Errorf("the agent has not listed its pods yet: %w", insight.ErrBusy)
	}
	return view, fmt.Errorf("container %s among this agent's pods: %w", key, insight.ErrNotFound)
}

// readSome is readNow for a caller that needs at least one process.
func (s source) readSome(ctx context.Context, key insight.Key, visit visitor) (containerView, []process, error) {
	view, processes, err := s.readNow(ctx, key, visit)
	if err == nil && len(processes) == 0 {
		err = fmt.Errorf("%s is %s (%s): %w", key, view.state.name, view.state.reason, insight.ErrNoStats)
	}
	return view, processes, err
}

func (s source) readNow(ctx context.Context, key insight.Key, visit visitor) (containerView, []process, error) {
	view, err := s.find(key)
	if err != nil || view.reading == nil {
		return view, nil, err
	}
	processes, err := onDemand(ctx, s, view, func() ([]process, error) { return s.readProcesses(view, visit), nil })
	return view, processes, err
}

// onDemand works on a pod's files, and leaves work that hangs behind, as an errand does.
func onDemand[T any](ctx context.Context, s source, view containerView, work func() (T, error)) (T, error) {
	key, readings := keyOf(view.pod, view.name), s.reader.pods.get(view.pod)
	var nothing, result T
	if readings == nil {
		return nothing, fmt.Errorf("the pod of %s has gone: %w", key, insight.ErrNotFound)
	}
	if readings.onDemand.Add(1) > maxReadsOnDemand {
		readings.onDemand.Add(-1)
		return nothing, fmt.Errorf("%s is being read for others: %w", key, insight.ErrBusy)
	}
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		readings.onDemand.Add(-1)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nothing, fmt.Errorf("reading %s: %w: %w", key, ctx.Err(), insight.ErrBusy)
	}
}

func (s source) readProcesses(view containerView, visit visitor) []process {
	dir, err := openStats(view.pod, view.name)
	if err != nil {
		return nil
	}
	defer dir.Close()
	live := roll{detail: fullDetail}
	_ = visit(dir, new(statsdir.Budget), func(segment statsdir.Segment) {
		if segment.Err == nil {
			p := processOf(segment)
			view.reading.dossier.review(&p)
			_, _ = view.reading.dossier.namesFor(s.Namer, p.PID) // The reading loop logs a failure.
			live.add(p)
		}
	})
	return live.all()
}

func (s source) Processes(key insight.Key) (insight.Processes, error) {
	node, seesAll := s.Pods.(interface {
		ContainerID(namespace, pod, container string) string
	})
	switch {
	case !seesAll:
		return insight.Processes{}, fmt.Errorf("a sidecar cannot see the processes of %s: %w", key, insight.ErrNoStats)
	case !s.started.Load():
		return insight.Processes{}, fmt.Errorf("the agent has not listed its pods yet: %w", insight.ErrBusy)
	}
	id := node.ContainerID(key.Namespace, key.Pod, key.Container)
	if id == "" {
		return insight.Processes{}, fmt.Errorf("running container %s on this node: %w", key, insight.ErrNotFound)
	}
	found, err := s.Proc.ByContainer(map[string]bool{id: true})
	if err != nil {
		return insight.Processes{}, err
	}
	if len(found[id]) == 0 {
		return insight.Processes{}, fmt.Errorf("no process of %s is visible, for which the agent needs hostPID: %w", key, insight.ErrNoStats)
	}
	slices.Sort(found[id])
	return insight.Processes{PIDs: found[id], Cgroup: s.Proc.Cgroup(found[id][0])}, nil
}
