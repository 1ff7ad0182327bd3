package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/insight"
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

// A coroner writes the last reports of dead containers, off the reading loop.
type coroner struct {
	*services
	inquests atomic.Int32
	// filing makes comparing a report with the one that it would replace, and replacing it, one step.
	filing sync.Mutex
}

func (c *coroner) open(ctx context.Context, died *death) {
	if died != nil {
		c.inquests.Add(1)
		go func() {
			defer c.inquests.Add(-1)
			c.examine(ctx, died)
		}()
	}
}

// finish gives the reports under way a moment. It cannot wait for one that is stuck in a pod's files.
func (c *coroner) finish() {
	for deadline := time.Now().Add(finishingTime); c.inquests.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(finishingTime / 100)
	}
}

func (c *coroner) examine(ctx context.Context, died *death) {
	if died.names == nil {
		died.names = c.Namer.NewContainer()
	}
	defer died.names.Close()
	summary := c.identify(died.pod, died.container, died.containerID)
	summary.State, summary.Reason, summary.Ended = insight.StateEnded, died.ending.Reason, &died.ending
	defer func() { c.findings.withdraw(summary, died.announced) }()
	if died.from.IsZero() && len(died.seen) == 0 {
		return // Nothing tells this run's segments from others.
	}
	if filed, _ := c.store.Summary(summary.Key); died.containerID != "" && filed.ContainerID == died.containerID && !died.again {
		return // An earlier agent has reported it.
	}
	processes, final := lastProcesses(died)
	if len(processes) == 0 || died.again && c.isNamed(summary) {
		return
	}
	naming, cancel := context.WithTimeout(ctx, namingTime)
	defer cancel()
	last := buildReport(naming, summary, processes, died.names, newest(processes))
	if summary = last.Summary; died.again && !hasNames(last) {
		return
	}
	last.History = history.AddPoint(slices.Clone(died.trail.Points), pointOf(summary, summary.Taken))
	if !final {
		last.Notes = append(last.Notes, "The stats went with the pod, so these figures are from the agent's last reading.")
	}
	// Leaks come first: naming every site for the profile can use up the time.
	pprof, err := buildProfile(naming, processes, died.names)
	origin, isOwn := c.originOf(ctx, died.pod)
	if !isOwn {
		return
	}
	if err = errors.Join(err, c.file(history.Record{Report: last, Profile: pprof, Origin: origin})); err != nil {
		c.stateFailed(err)
	}
}

// lastProcesses prefers what the dead left in the stats volume, which is their last second.
func lastProcesses(died *death) (processes []process, final bool) {
	left := roll{detail: finalDetail}
	if dir, err := openStats(died.pod, died.container); err == nil {
		_ = dir.VisitDead(new(statsdir.Budget), func(segment statsdir.Segment) {
			if segment.Err != nil {
				return
			}
			if p := processOf(segment); died.covers(p) {
				p.Verdict = died.trail.Cycles.Judge(p.id, p.Snapshot, p.Verdict.Leaks)
				left.add(p)
			}
		})
		dir.Close()
	}
	processes = left.all()
	final = len(processes) > 0
	for _, seen := range died.seen {
		position := slices.IndexFunc(processes, func(p process) bool { return p.id == seen.id })
		switch {
		case position < 0:
			processes = append(processes, seen)
		// A program that stalls at its limit, or frees all as it exits, no longer looks as if it leaked.
		case len(processes[position].Verdict.Leaks) == 0 && len(processes[position].Snapshot.Mappings) > 0:
			processes[position].Verdict = seen.Verdict
		}
	}
	end := newest(processes)
	return slices.DeleteFunc(processes, func(p process) bool {
		ahead := end.Sub(p.taken())
		return ahead > together && !hasProcess(died.seen, p.id) && (len(p.Verdict.Leaks) == 0 || ahead > leakerAhead)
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

func (c *coroner) isNamed(summary insight.Summary) bool {
	record, err := c.store.Record(summary.Key)
	return err == nil && record.Report.Summary.ContainerID == summary.ContainerID && hasNames(record.Report)
}

func (c *coroner) file(record history.Record) error {
	c.filing.Lock()
	defer c.filing.Unlock()
	next := record.Report.Summary
	if filed, found := c.store.Summary(next.Key); found && !supersedes(next, filed) {
		return nil
	}
	if next.ContainerID != "" && !hasNames(record.Report) && c.isNamed(next) {
		return nil // The second report of this death was the quicker.
	}
	err := c.store.Keep(record)
	if errors.Is(err, history.ErrTooLarge) {
		err = c.store.Keep(history.Record{Report: abridged(record.Report), Origin: record.Origin})
	}
	if err == nil {
		c.Log.Info("kept a dead container's last report", "namespace", next.Namespace, "pod", next.Pod, "container", next.Container,
			"reason", next.Reason, "leaking_sites", next.Leaks.Sites)
	}
	return err
}

// Deleting a pod that has crashed must not wipe out the evidence of the crash.
func supersedes(next, filed insight.Summary) bool {
	if next.Ended.At.Before(filed.Ended.At) {
		return false
	}
	if next.Reason != insight.EndedPodDeleted {
		return true
	}
	return (filed.Reason != insight.EndedOOMKilled || next.PodUID != filed.PodUID) && (filed.Leaks.Sites == 0 || next.Leaks.Sites > 0)
}

func abridged(whole *insight.Report) *insight.Report {
	short := *whole
	short.Leaks, short.Stats = new(*whole.Leaks), new(*whole.Stats)
	short.Leaks.Sites = slices.Clone(whole.Leaks.Sites[:min(len(whole.Leaks.Sites), fewSites)])
	for i, site := range short.Leaks.Sites {
		short.Leaks.Sites[i].Stack = site.Stack[:min(len(site.Stack), fewFrames)]
	}
	short.Leaks.DanglingSites = nil
	short.Stats.SizeClasses = short.Stats.SizeClasses[:0]
	short.Notes = []string{"The whole report was too large to keep, so this is only the worst sites, and there is no profile."}
	return &short
}
