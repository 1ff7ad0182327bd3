package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize"
)

// So many reads on demand may be at work, or stuck, in one pod's files.
const maxReadsOnDemand = 4

// source is the agent as an addon.Source.
type source struct{ *agent }

func (s source) Ready() bool { return s.reader.ready.Load() }

func (s source) Readings(ctx context.Context) <-chan struct{} { return s.readings.subscribe(ctx, 1) }

func (s source) Findings(ctx context.Context) <-chan addon.Finding {
	return s.findings.subscribe(ctx, findingsInFlight)
}

func (s source) Summaries() []*agentv1.Container {
	var summaries []*agentv1.Container
	for _, view := range s.containers() {
		summaries = append(summaries, s.summaryOf(view))
	}
	summaries = append(summaries, s.store.Summaries()...)
	slices.SortStableFunc(summaries, func(a, b *agentv1.Container) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
	return summaries
}

func (s source) summaryOf(view containerView) *agentv1.Container {
	if view.reading == nil {
		return report.Build(s.identify(view.pod, view.name, "", view.state), &report.Subject{}, time.Now()).Summary
	}
	summary := view.reading.report.Summary
	if s.isHeld(view) {
		summary = proto.CloneOf(summary)
		summary.KillSwitch = true
	}
	return summary
}

func (s source) isHeld(view containerView) bool {
	delivered, _ := s.killSwitch.pods.get(view.pod).container(view.name)
	return delivered.on
}

func (s source) Report(ctx context.Context, key agentv1.Key, previous bool) (*agentv1.Report, error) {
	if previous {
		record, err := s.record(ctx, key)
		return record.Report, err
	}
	return s.liveReport(ctx, key, false)
}

// liveReport also lists, if proven is set, every site that has unreachable bytes.
func (s source) liveReport(ctx context.Context, key agentv1.Key, proven bool) (*agentv1.Report, error) {
	view, err := s.find(key)
	if err != nil {
		return nil, err
	}
	var names symbolize.Namer // A run's names may be made only as its processes are read.
	subject := &report.Subject{Detail: report.Bounded}
	err = s.readNow(ctx, view, (*statsdir.Dir).VisitLive, func(p process) {
		if proven {
			p.Process = p.Proven()
		}
		subject.Add(p.Process, func(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) { return names(stacks) })
	})
	if err != nil {
		return nil, err
	}
	names, release := s.namesOf(ctx, view)
	defer release()
	subject.Account = s.accountOf(view.reading.tracker, place{s.cgroups, view.pod, view.container, nil})
	state := activeReporting
	if !subject.HasStats() || !view.container.Injected() {
		state = view.state
	}
	if !subject.HasStats() {
		subject.NoStats = fmt.Sprintf("No process of the container has stats. At the last reading it was %s (%s).", state.name, state.reason)
	}
	found := report.Build(s.identify(view.pod, view.name, s.summaryOf(view).ContainerId, state), subject, time.Now())
	found.Summary.KillSwitch = s.isHeld(view)
	found.History = history.Messages(view.reading.tracker.copyOfTrail().Points)
	return found, nil
}

func (s source) Profile(ctx context.Context, key agentv1.Key, previous bool) ([]byte, error) {
	if previous {
		record, err := s.record(ctx, key)
		if err == nil && !record.Report.Stats.Active {
			err = fmt.Errorf("%s had no stats when it died; the why command needs none: %w", key, report.ErrNoStats)
		} else if err == nil && len(record.Profile) == 0 {
			err = fmt.Errorf("the last profile of %s was too large to keep: %w", key, report.ErrNoStats)
		}
		return record.Profile, err
	}
	return s.liveProfile(ctx, key, (*statsdir.Dir).VisitSurveyed)
}

// ProfileWithoutLifetimes spares the naming of many small sites.
func (s source) ProfileWithoutLifetimes(ctx context.Context, key agentv1.Key) ([]byte, error) {
	return s.liveProfile(ctx, key, (*statsdir.Dir).VisitLive)
}

// A visitor is one of the ways to go through a directory's live segments.
type visitor func(*statsdir.Dir, *statsdir.Budget, func(statsdir.Segment)) error

func (s source) liveProfile(ctx context.Context, key agentv1.Key, visit visitor) ([]byte, error) {
	view, processes, err := s.readSome(ctx, key, visit)
	if err != nil {
		return nil, err
	}
	names, release := s.namesOf(ctx, view)
	defer release()
	return buildProfile(processes, names)
}

func (s source) Usage(ctx context.Context, key agentv1.Key) ([]byte, error) {
	view, processes, err := s.readSome(ctx, key, (*statsdir.Dir).VisitWithUsage)
	if err != nil {
		return nil, err
	}
	names, release := s.namesOf(ctx, view)
	defer release()
	return buildUsage(key, processes, names)
}

// namesOf waits for names until ctx ends.
func (s source) namesOf(ctx context.Context, view containerView) (names symbolize.Namer, release func()) {
	if run := view.reading.tracker.currentNames(); run != nil {
		return run.Awaited(ctx), func() {}
	}
	own := s.Namer.NewContainer()
	return own.Awaited(ctx), own.Close
}

// find returns a view that has a reading, unless it fails.
func (s source) find(key agentv1.Key) (view containerView, err error) {
	for _, pod := range s.pods() {
		if pod.Namespace != key.Namespace || pod.Name != key.Pod {
			continue
		}
		container := pod.Container(key.Container)
		if container.Name == "" {
			break
		}
		view, _ := viewOf(pod, container, s.reader.pods.get(pod))
		if view.reading == nil {
			return view, fmt.Errorf("%s has not been read yet: %w", key, report.ErrBusy)
		}
		return view, nil
	}
	if !s.Ready() {
		return view, fmt.Errorf("the agent has not listed its pods yet: %w", report.ErrBusy)
	}
	return view, fmt.Errorf("container %s among this agent's pods: %w", key, report.ErrNotFound)
}

// readSome returns at least one process, the worst first.
func (s source) readSome(ctx context.Context, key agentv1.Key, visit visitor) (containerView, []process, error) {
	view, err := s.find(key)
	live := &selection{detail: fullDetail}
	if err == nil {
		err = s.readNow(ctx, view, visit, live.add)
	}
	if err != nil {
		return view, nil, err
	}
	if len(live.detailed) == 0 {
		err = fmt.Errorf("%s is %s (%s): %w", key, view.state.name, view.state.reason, report.ErrNoStats)
	}
	return view, live.all(), err
}

// readNow may go on calling add after it has failed.
func (s source) readNow(ctx context.Context, view containerView, visit visitor, add func(process)) error {
	return s.onDemand(ctx, view, func() error {
		var pids []int
		take := func(p process) {
			view.reading.tracker.review(&p)
			_, _ = view.reading.tracker.namesFor(s.Namer, p.PID) // The reading loop logs a failure.
			add(p)
			pids = append(pids, p.PID)
		}
		if view.container.Injected() {
			if dir, err := openStats(view.pod, view.name); err == nil { // Else the container's state says why.
				defer dir.Close()
				_ = visit(dir, new(statsdir.Budget), func(segment statsdir.Segment) {
					if segment.Err == nil {
						take(processOf(segment))
					}
				})
			}
		}
		view.reading.tracker.goHeaps.read(view.container, pids, take)
		return nil
	})
}

// onDemand works on a pod's files, and leaves work that hangs behind, as a podTask does.
func (s source) onDemand(ctx context.Context, view containerView, work func() error) error {
	key, readings := keyOf(view.pod, view.name), s.reader.pods.get(view.pod)
	if readings == nil {
		return fmt.Errorf("the pod of %s has gone: %w", key, report.ErrNotFound)
	}
	if readings.onDemand.Add(1) > maxReadsOnDemand {
		readings.onDemand.Add(-1)
		return fmt.Errorf("%s is being read for others: %w", key, report.ErrBusy)
	}
	done := make(chan error, 1)
	go func() {
		err := work()
		readings.onDemand.Add(-1)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("reading %s: %w: %w", key, ctx.Err(), report.ErrBusy)
	}
}

func (s source) Processes(key agentv1.Key) (addon.Processes, error) {
	if !s.started.Load() {
		return addon.Processes{}, fmt.Errorf("the agent has not listed its pods yet: %w", report.ErrBusy)
	}
	view, _ := s.find(key) // Its stats do not matter here.
	if view.pod != nil && view.container.Life == discover.LifeUnknown {
		return addon.Processes{}, fmt.Errorf("a sidecar cannot see the processes of %s: %w", key, report.ErrNoStats)
	}
	id := view.container.ID
	if id == "" {
		return addon.Processes{}, fmt.Errorf("running container %s on this node: %w", key, report.ErrNotFound)
	}
	found, err := s.Proc.ByContainer(map[string]bool{id: true})
	if err != nil {
		return addon.Processes{}, err
	}
	if len(found[id]) == 0 {
		return addon.Processes{}, fmt.Errorf("no process of %s is visible, for which the agent needs hostPID: %w", key, report.ErrNoStats)
	}
	slices.Sort(found[id])
	return addon.Processes{PIDs: found[id], Cgroup: s.Proc.Cgroup(found[id][0])}, nil
}
