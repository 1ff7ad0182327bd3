package daemon

import (
	"slices"
	"sync"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// A tracker is what the agent remembers of one container of one pod, through all its restarts.
type tracker struct {
	key     agentv1.Key
	gauge   gauge
	goHeaps *goHeaps

	// mutex guards what follows. It is taken before the Namer's and the gauge's, and never held over a pod's I/O.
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

	lastEnded discover.Termination // the last that was dealt with
	nameless  *death               // one whose files were never seen, until a new run lends the same
	announced map[string]*announcement
}

const (
	longestAttachPause = 5 * time.Minute
	formerKeptFor      = 2 * time.Minute
)

// judge records a process's sites, and applies what earlier days have shown of them.
func (t *tracker) judge(p *process) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.trail.Cycles.Record(p.ID, p.Snapshot, p.Verdict.Leaks)
	p.SetVerdict(t.trail.Cycles.Judge(p.ID, p.Snapshot, p.Verdict.Leaks))
}

// review is judge for a snapshot that is read out of turn.
func (t *tracker) review(p *process) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	p.SetVerdict(t.trail.Cycles.Judge(p.ID, p.Snapshot, p.Verdict.Leaks))
}

// namesFor returns the run's names, holding on to its files through pid if that is not done yet.
func (t *tracker) namesFor(namer *isolated.Namer, pid int) (names *isolated.Container, err error) {
	t.mutex.Lock()
	if t.names == nil && !t.closed {
		t.names, t.attachPause, t.attachAfter = namer.NewContainer(), time.Second, time.Time{}
	}
	names, id := t.names, t.runID
	due := names != nil && id != "" && pid != 0 && time.Now().After(t.attachAfter) && !names.Attached()
	if due {
		t.attachAfter, t.attachPause = time.Now().Add(t.attachPause), min(2*t.attachPause, longestAttachPause)
	}
	t.mutex.Unlock()
	if due {
		err = names.Attach(id, []int{pid})
	}
	return names, err
}

// remember takes in a reading that found processes. complete says that it missed none.
func (t *tracker) remember(summary *agentv1.Container, live []process, lives map[string]bool, complete bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now := time.Now()
	if len(t.standby) > 0 && !slices.ContainsFunc(t.standby, func(p process) bool { return lives[p.ID] }) {
		t.former, t.formerUntil = t.standby, now.Add(formerKeptFor)
	} else if now.After(t.formerUntil) {
		t.former = nil
	}
	if complete {
		t.trail.Cycles.Retain(func(id string) bool { return lives[id] || hasProcess(t.former, id) })
	}
	for i := range live {
		live[i] = live[i].withoutSpareMappings()
	}
	t.standby = live
	t.trail.Points = history.AddPoint(t.trail.Points, pointOf(summary, now))
}

func pointOf(s *agentv1.Container, at time.Time) history.Point {
	return history.Point{At: at.UTC(), TotalBytes: s.Memory.TotalBytes, LiveBytes: s.LiveBytes, StaleBytes: s.StaleBytes, SpilledBytes: s.SpilledBytes}
}

func (t *tracker) copyOfTrail() history.Trail {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.copyOfTrailLocked()
}

func (t *tracker) copyOfTrailLocked() history.Trail {
	return history.Trail{PodUID: t.trail.PodUID, Points: slices.Clone(t.trail.Points), Cycles: t.trail.Cycles.Clone()}
}

func (t *tracker) currentNames() *isolated.Container {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.names
}
