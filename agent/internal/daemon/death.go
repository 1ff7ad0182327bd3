package daemon

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/report"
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
	ending      *agentv1.Ending
	// The run's segments were made between these times. A zero one is unknown.
	from, until time.Time

	seen      []process
	trail     history.Trail
	account   *report.Account     // nil in a sidecar
	names     *isolated.Container // nil if there are none; whoever holds the death closes them
	announced map[string]*announcement
	// again is set when the same death is reported a second time, to add names.
	again bool
}

func (d *death) covers(p process) bool {
	return (d.from.IsZero() || !p.started().Before(d.from.Add(-clockSlack))) &&
		(d.until.IsZero() || p.started().Before(d.until.Add(time.Second)))
}

// wasKilledBySignal is true of a SIGKILL for which the runtime gives no cause.
func (d *death) wasKilledBySignal() bool {
	return d.ending.Reason == "Error" && d.ending.GetExitCode() == killedBySignal
}

// follow notes the container's status, and returns the death that it newly tells of, if any.
func (t *tracker) follow(at place) *death {
	container := at.container
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.closed {
		return nil
	}
	var died *death
	if ended := container.Ended; ended != nil && (ended.ID != t.lastEnded.ID || !ended.Finished.Equal(t.lastEnded.Finished)) {
		t.lastEnded, died = *ended, t.terminated(at, ended)
	}
	if container.ID != "" && container.ID != t.runID {
		if t.names != nil {
			t.names.Close()
		}
		t.runID, t.names = container.ID, nil
	}
	return died
}

func (t *tracker) terminated(at place, ended *discover.Termination) *death {
	ending := &agentv1.Ending{At: timestamppb.New(ended.Finished), Reason: cmp.Or(ended.Reason, agentv1.EndedUnknown), ExitCode: new(ended.ExitCode)}
	if ended.Finished.IsZero() {
		ending.At = timestamppb.Now()
	}
	if at.pod.Deleting && ended.Reason != agentv1.EndedOOMKilled {
		ending.Reason = agentv1.EndedPodDeleted
	}
	died := &death{pod: at.pod, container: t.key.Container, containerID: ended.ID, ending: ending, from: ended.Started, until: ended.Finished}
	died.account = t.gauge.finalAccount(at, died)
	t.handOver(died, ended.ID == t.runID || ended.ID == "")
	if t.nameless = nil; died.names == nil || !died.names.Attached() {
		t.nameless = new(*died)
		t.nameless.names, t.nameless.announced, t.nameless.again = nil, nil, true
	}
	return died
}

// handOver moves what belongs to the dead run out of the tracker.
func (t *tracker) handOver(died *death, wasCurrent bool) {
	died.trail = t.copyOfTrailLocked()
	if slices.ContainsFunc(t.standby, died.covers) {
		died.seen, t.standby = t.standby, nil
	} else if slices.ContainsFunc(t.former, died.covers) {
		died.seen = t.former
	}
	t.former = nil
	if wasCurrent {
		died.names, died.announced = t.names, t.announced
		t.names, t.announced = nil, nil
	}
}

// vanished is how a sidecar learns of a death: none is left of the processes that it last saw.
func (t *tracker) vanished(pod *discover.Pod, lives map[string]bool) *death {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.standby) == 0 || slices.ContainsFunc(t.standby, func(p process) bool { return lives[p.ID] }) {
		return nil
	}
	died := t.unexplained(pod, agentv1.EndedUnknown)
	t.handOver(died, true)
	return died
}

// close returns the death of a run that was still going when its pod went.
func (t *tracker) close(pod *discover.Pod, reason string) *death {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.closed = true
	died := t.unexplained(pod, reason)
	if t.runID != "" && t.runID != t.lastEnded.ID {
		died.account = t.gauge.finalAccount(place{}, died)
	}
	t.gauge.close()
	t.goHeaps.End()
	t.handOver(died, true)
	return died
}

func (t *tracker) unexplained(pod *discover.Pod, reason string) *death {
	died := &death{pod: pod, container: t.key.Container, containerID: t.runID, ending: &agentv1.Ending{At: timestamppb.Now(), Reason: reason}}
	if len(t.standby) > 0 {
		died.from = slices.MinFunc(t.standby, func(a, b process) int { return a.started().Compare(b.started()) }).started()
	}
	return died
}

// takeNameless returns the death that lacks names, once the present run's files can give them.
func (t *tracker) takeNameless() (died *death, runID string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.nameless == nil || t.names == nil || !t.names.Attached() {
		return nil, ""
	}
	died, t.nameless = t.nameless, nil
	return died, t.runID
}
