package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

const (
	namingTime, finishingTime = 2 * time.Minute, 5 * time.Second
	// Processes whose last snapshots are this close died together. A leaking one may have been killed
	// first, and have taken the others down later.
	together, leakerAhead = 5 * time.Second, time.Minute
	// What is left of a report that is too large to keep.
	fewSites, fewFrames = 3, 16
)

// postmortems writes the last reports of dead containers, off the reading loop.
type postmortems struct {
	*services
	underWay atomic.Int32
	// keeping makes comparing a report with the one that it would replace, and replacing it, one step.
	keeping sync.Mutex
}

func (c *postmortems) start(ctx context.Context, died *death) {
	if died != nil {
		c.underWay.Add(1)
		go func() {
			defer c.underWay.Add(-1)
			c.write(ctx, died)
		}()
	}
}

// finish gives the reports under way a moment. It cannot wait for one that is stuck in a pod's files.
func (c *postmortems) finish() {
	for deadline := time.Now().Add(finishingTime); c.underWay.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(finishingTime / 100)
	}
}

func (c *postmortems) write(ctx context.Context, died *death) {
	if died.names == nil {
		died.names = c.Namer.NewContainer()
	}
	defer died.names.Close()
	summary := c.identify(died.pod, died.container, died.containerID, state{agentv1.StateEnded, died.ending.Reason})
	summary.Ended = died.ending
	defer func() { c.findings.withdraw(summary, died.announced) }()
	if kept, _ := c.store.Summary(summary.Key()); died.containerID != "" && kept.GetContainerId() == died.containerID && !died.again {
		return // An earlier agent has reported it.
	}
	processes, final := lastProcesses(died)
	if died.again && (len(processes) == 0 || c.isNamed(summary)) {
		return
	}
	subject := &report.Subject{Detail: report.Bounded}
	if died.account != nil {
		subject.Account = c.inContext(new(*died.account), died.pod, died.container)
	}
	if len(processes) == 0 {
		c.writeWithoutStats(ctx, died, report.Build(summary, subject, died.ending.At.AsTime()))
		return
	}
	naming, cancel := context.WithTimeout(ctx, namingTime)
	defer cancel()
	names := died.names.Awaited(naming)
	for _, p := range processes {
		p.PID = 0 // Its number on the node means nothing now.
		subject.Add(p.Process, names)
	}
	last := report.Build(summary, subject, newest(processes))
	if died.again && !hasNames(last) {
		return
	}
	last.History = history.Messages(history.AddPoint(slices.Clone(died.trail.Points), pointOf(summary, summary.Taken.AsTime())))
	if !final {
		last.Notes = append(last.Notes, "The stats went with the pod, so these figures are from the agent's last reading.")
	}
	// Leaks come first: naming every site for the profile can use up the time.
	pprof, err := buildProfile(processes, names)
	if err != nil {
		c.stateFailed(err)
	}
	c.file(ctx, died.pod, history.Record{Report: last, Profile: pprof})
}

// writeWithoutStats keeps only what someone may ask about, since every rollout ends many containers.
func (c *postmortems) writeWithoutStats(ctx context.Context, died *death, last *agentv1.Report) {
	verdict, reason := last.Summary.Verdict, died.ending.Reason
	removed := reason == agentv1.EndedPodDeleted || reason == agentv1.EndedUnknown
	if reason == agentv1.EndedOOMKilled || died.wasKilledBySignal() || last.Summary.Split != nil && verdict != agentv1.VerdictUnknown && (!removed || verdict != agentv1.VerdictSteady) {
		c.file(ctx, died.pod, history.Record{Report: last})
	}
}

func (c *postmortems) file(ctx context.Context, pod *discover.Pod, record history.Record) {
	var isOwn bool
	if record.Origin, isOwn = c.originOf(ctx, pod); !isOwn {
		return
	}
	if err := c.keep(record); err != nil {
		c.stateFailed(err)
	}
}

// lastProcesses prefers what the dead left in the stats volume, which is their last second.
func lastProcesses(died *death) (processes []process, final bool) {
	if died.from.IsZero() && len(died.seen) == 0 {
		return nil, false // Nothing tells this run's segments from others.
	}
	left := selection{detail: finalDetail}
	if dir, err := openStats(died.pod, died.container); err == nil {
		_ = dir.VisitDead(new(statsdir.Budget), func(segment statsdir.Segment) {
			if segment.Err != nil {
				return
			}
			if p := processOf(segment); died.covers(p) {
				p.SetVerdict(died.trail.Cycles.Judge(p.ID, p.Snapshot, p.Verdict.Leaks))
				left.add(p)
			}
		})
		dir.Close()
	}
	processes = left.all()
	final = len(processes) > 0
	for _, seen := range died.seen {
		position := slices.IndexFunc(processes, func(p process) bool { return p.ID == seen.ID })
		switch {
		case position < 0:
			processes = append(processes, seen)
		// A program that stalls at its limit, or frees all as it exits, no longer looks as if it leaked.
		case len(processes[position].Verdict.Leaks) == 0 && len(processes[position].Snapshot.Mappings) > 0:
			processes[position].SetVerdict(seen.Verdict)
		}
	}
	end := newest(processes)
	return slices.DeleteFunc(processes, func(p process) bool {
		ahead := end.Sub(p.taken())
		return ahead > together && !hasProcess(died.seen, p.ID) && (len(p.Verdict.Leaks) == 0 || ahead > leakerAhead)
	}), final
}

func newest(processes []process) (taken time.Time) {
	for _, p := range processes {
		if p.taken().After(taken) {
			taken = p.taken()
		}
	}
	return taken
}

func (c *postmortems) isNamed(summary *agentv1.Container) bool {
	record, err := c.store.Record(summary.Key())
	return err == nil && record.Report.Summary.ContainerId == summary.ContainerId && hasNames(record.Report)
}

func (c *postmortems) keep(record history.Record) error {
	c.keeping.Lock()
	defer c.keeping.Unlock()
	next := record.Report.Summary
	if kept, found := c.store.Summary(next.Key()); found && !supersedes(next, kept) {
		return nil
	}
	if next.ContainerId != "" && !hasNames(record.Report) && c.isNamed(next) {
		return nil // The second report of this death was the quicker.
	}
	err := c.store.Keep(record)
	if errors.Is(err, history.ErrTooLarge) {
		err = c.store.Keep(history.Record{Report: abridged(record.Report), Origin: record.Origin})
	}
	if err == nil {
		c.Log.Info("kept a dead container's last report", "namespace", next.Namespace, "pod", next.Pod, "container", next.Container,
			"reason", next.Reason, "verdict", next.Verdict, "leaking_sites", next.Leaks.GetSites())
	}
	return err
}

// Deleting a pod that has crashed must not wipe out the evidence of the crash.
func supersedes(next, kept *agentv1.Container) bool {
	if next.Ended.At.AsTime().Before(kept.Ended.At.AsTime()) {
		return false
	}
	if next.Reason != agentv1.EndedPodDeleted {
		return true
	}
	return (kept.Reason != agentv1.EndedOOMKilled || next.PodUid != kept.PodUid) && (kept.Leaks.GetSites() == 0 || next.Leaks.GetSites() > 0)
}

func abridged(whole *agentv1.Report) *agentv1.Report {
	short := proto.CloneOf(whole)
	short.Leaks.Sites = short.Leaks.Sites[:min(len(short.Leaks.Sites), fewSites)]
	for _, site := range short.Leaks.Sites {
		site.Stack = report.Shorten(site.Stack, fewFrames)
	}
	short.Leaks.DanglingSites, short.Stats.SizeClasses, short.Processes = nil, nil, nil
	short.Notes = []string{"The whole report was too large to keep, so this is only the worst sites, and there is no profile."}
	return short
}

func hasNames(r *agentv1.Report) bool {
	return slices.ContainsFunc(r.Leaks.Sites, func(site *agentv1.Site) bool {
		return slices.ContainsFunc(site.Stack, func(frame *agentv1.Frame) bool { return frame.Function != "" })
	})
}
