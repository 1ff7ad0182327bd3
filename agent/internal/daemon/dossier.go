package daemon

import (
	"slices"
	"sync"
	"time"

	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// A dossier is what the agent remembers of one container of one pod, through all its restarts.
type dossier struct {
	key insight.Key

	// mutex guards what follows. It is taken before the Namer's, and never held over I/O.
	mutex  sync.Mutex
	closed bool // once the pod is gone; a reading that was under way then changes nothing
	trail  history.Trail

	runID string              // the container id that names belongs to
	names *isolated.Container // nil until the run has had stats
	// Failing to attach is usually for good, so the tries grow rarer.
	attachPause time.Duration
	attachAfter time.Time

	// standby is the last processes that were seen alive, and former those that standby replaced outright:
	// a new run can be at work before the kubelet tells of the last one's end.
	standby, former []process
	formerUntil     time.Time

	mourned   discover.Termination // the last that was dealt with
	nameless  *death               // one whose files were never seen, until a new run lends the same
	announced map[string]*announcement
}

const (
	longestAttachPause = 5 * time.Minute
	formerKeptFor      = 2 * time.Minute
)

// judge records a process's sites, and applies what earlier days have shown of them.
func (d *dossier) judge(p *process) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.trail.Cycles.Record(p.id, p.Snapshot, p.Verdict.Leaks)
	p.Verdict = d.trail.Cycles.Judge(p.id, p.Snapshot, p.Verdict.Leaks)
}

// review is judge for a snapshot that is read out of turn.
func (d *dossier) review(p *process) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	p.Verdict = d.trail.Cycles.Judge(p.id, p.Snapshot, p.Verdict.Leaks)
}

// namesFor returns the run's names, holding on to its files through pid if that is not done yet.
func (d *dossier) namesFor(namer *isolated.Namer, pid int) (names *isolated.Container, err error) {
	d.mutex.Lock()
	if d.names == nil && !d.closed {
		d.names, d.attachPause, d.attachAfter = namer.NewContainer(), time.Second, time.Time{}
	}
	names, id := d.names, d.runID
	due := names != nil && id != "" && pid != 0 && time.Now().After(d.attachAfter) && !names.Attached()
	if due {
		d.attachAfter, d.attachPause = time.Now().Add(d.attachPause), min(2*d.attachPause, longestAttachPause)
	}
	d.mutex.Unlock()
	if due {
		err = names.Attach(id, []int{pid})
	}
	return names, err
}

// remember takes in a reading that found processes. complete says that it missed none.
func (d *dossier) remember(summary insight.Summary, live []process, lives map[string]bool, complete bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	now := time.Now()
	if len(d.standby) > 0 && !slices.ContainsFunc(d.standby, func(p process) bool { return lives[p.id] }) {
		d.former, d.formerUntil = d.standby, now.Add(formerKeptFor)
	} else if now.After(d.formerUntil) {
		d.former = nil
	}
	if complete {
		d.trail.Cycles.Retain(func(id string) bool { return lives[id] || hasProcess(d.former, id) })
	}
	d.standby = live
	d.trail.Points = history.AddPoint(d.trail.Points, pointOf(summary, now))
}

func pointOf(s insight.Summary, at time.Time) insight.Point {
	return insight.Point{At: at.UTC(), TotalBytes: s.Memory.TotalBytes, LiveBytes: s.LiveBytes, StaleBytes: s.StaleBytes, SpilledBytes: s.SpilledBytes}
}

func (d *dossier) copyOfTrail() history.Trail {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.copyOfTrailLocked()
}

func (d *dossier) copyOfTrailLocked() history.Trail {
	return history.Trail{PodUID: d.trail.PodUID, Points: slices.Clone(d.trail.Points), Cycles: d.trail.Cycles.Clone()}
}

func (d *dossier) currentNames() *isolated.Container {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.names
}
