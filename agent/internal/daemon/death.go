package daemon

import (
	"cmp"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// The kubelet gives times in whole seconds, and notes a start a moment after it.
const clockSlack = 2 * time.Second

// A death is the end of one run of a container, with all that the agent held of it.
type death struct {
	pod         *discover.Pod
	container   string
	containerID string
	ending      insight.Ending
	// The run's segments were made between these times. A zero one is unknown.
	from, until time.Time

	seen      []process
	trail     history.Trail
	names     *isolated.Container // nil if there are none; whoever holds the death closes them
	announced map[string]*announcement
	// again is set when the same death is reported a second time, to add names.
	again bool
}

func (d *death) covers(p process) bool {
	return (d.from.IsZero() || !p.started().Before(d.from.Add(-clockSlack))) &&
		(d.until.IsZero() || p.started().Before(d.until.Add(time.Second)))
}

// follow notes the container's status, and returns the death that it newly tells of, if any.
func (d *dossier) follow(pod *discover.Pod, container discover.Container) *death {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return nil
	}
	var died *death
	if ended := container.Ended; ended != nil && (ended.ID != d.mourned.ID || !ended.Finished.Equal(d.mourned.Finished)) {
		d.mourned, died = *ended, d.terminated(pod, ended)
	}
	if container.ID != "" && container.ID != d.runID {
		if d.names != nil {
			d.names.Close()
		}
		d.runID, d.names = container.ID, nil
	}
	return died
}

func (d *dossier) terminated(pod *discover.Pod, ended *discover.Termination) *death {
	ending := insight.Ending{At: ended.Finished.UTC(), Reason: cmp.Or(ended.Reason, insight.EndedUnknown), ExitCode: new(ended.ExitCode)}
	if ended.Finished.IsZero() {
		ending.At = time.Now().UTC()
	}
	if pod.Deleting && ended.Reason != insight.EndedOOMKilled {
		ending.Reason = insight.EndedPodDeleted
	}
	died := &death{pod: pod, container: d.key.Container, containerID: ended.ID, ending: ending, from: ended.Started, until: ended.Finished}
	d.bequeath(died, ended.ID == d.runID || ended.ID == "")
	if d.nameless = nil; died.names == nil || !died.names.Attached() {
		d.nameless = new(*died)
		d.nameless.names, d.nameless.announced, d.nameless.again = nil, nil, true
	}
	return died
}

// bequeath moves what belongs to the dead run out of the dossier.
func (d *dossier) bequeath(died *death, wasCurrent bool) {
	died.trail = d.copyOfTrailLocked()
	if slices.ContainsFunc(d.standby, died.covers) {
		died.seen, d.standby = d.standby, nil
	} else if slices.ContainsFunc(d.former, died.covers) {
		died.seen = d.former
	}
	d.former = nil
	if wasCurrent {
		died.names, died.announced = d.names, d.announced
		d.names, d.announced = nil, nil
	}
}

// vanished is how a sidecar learns of a death: none is left of the processes that it last saw.
func (d *dossier) vanished(pod *discover.Pod, lives map[string]bool) *death {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if len(d.standby) == 0 || slices.ContainsFunc(d.standby, func(p process) bool { return lives[p.id] }) {
		return nil
	}
	died := d.unexplained(pod, insight.EndedUnknown)
	d.bequeath(died, true)
	return died
}

// close returns the death of a run that was still going when its pod went.
func (d *dossier) close(pod *discover.Pod, reason string) *death {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.closed = true
	died := d.unexplained(pod, reason)
	d.bequeath(died, true)
	return died
}

func (d *dossier) unexplained(pod *discover.Pod, reason string) *death {
	died := &death{pod: pod, container: d.key.Container, containerID: d.runID, ending: insight.Ending{At: time.Now().UTC(), Reason: reason}}
	if len(d.standby) > 0 {
		died.from = slices.MinFunc(d.standby, func(a, b process) int { return a.started().Compare(b.started()) }).started()
	}
	return died
}

// takeNameless returns the death that lacks names, once the present run's files can give them.
func (d *dossier) takeNameless() (died *death, runID string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.nameless == nil || d.names == nil || !d.names.Attached() {
		return nil, ""
	}
	died, d.nameless = d.nameless, nil
	return died, d.runID
}
