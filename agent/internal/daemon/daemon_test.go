package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestAContainersStateFollowsFromTheEvidence(t *testing.T) {
	loaded, both := statsdir.Markers{Loaded: true}, statsdir.Markers{Loaded: true, StoodAside: true}
	for name, c := range map[string]struct {
		evidence
		want state
	}{
		"a segment before the status arrives": {evidence{life: discover.NotRunning, readable: 1}, activeReporting},
		"one bad segment among good ones":     {evidence{readable: 1, unreadable: 1}, activeReporting},
		"only bad segments":                   {evidence{unreadable: 1, markers: loaded}, unknownUnreadable},
		"a small process, by its marker":      {evidence{markers: loaded}, activeSmallHeap},
		"a small process, by its mappings":    {evidence{preload: discover.PreloadMapped}, activeSmallHeap},
		"no sign of the library":              {evidence{life: discover.Running}, inactiveNotLoaded},
		"a script, then a static program":     {evidence{markers: loaded, preload: discover.PreloadStatic}, inactiveStatic},
		"a script, then a setuid program":     {evidence{markers: loaded, preload: discover.PreloadPrivileged}, inactivePrivileged},
		"a script that clears LD_PRELOAD":     {evidence{markers: loaded, preload: discover.PreloadAbsent}, inactiveNotLoaded},
		"a script, then another allocator":    {evidence{markers: both, preload: discover.PreloadMapped}, inactiveOwnAllocator},
		"markers of a crashed container":      {evidence{life: discover.NotRunning, markers: loaded}, inactiveNotRunning},
		"a sidecar ahead of its neighbour":    {evidence{dirErr: fs.ErrNotExist}, inactiveNotRunning},
		"a wrong kubelet directory":           {evidence{life: discover.Running, dirErr: fs.ErrNotExist}, unknownUnreadable},
		"too many segments":                   {evidence{readable: 9, dirErr: statsdir.ErrOverBudget}, activeOverLimit},
		"too many other files":                {evidence{dirErr: statsdir.ErrOverBudget, markers: loaded}, unknownOverLimit},
	} {
		if got := c.state(); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestCountersSurviveRestartsAndExecsWhileSizesDoNot(t *testing.T) {
	pod, dir := podOf(t, "app")
	agent := startAgent(t, Config{Pods: given(pod)})
	run := func(started, samples uint64) *os.File {
		return nodetest.Hold(t, filepath.Join(dir, "1-1.oakum"), abitest.Segment(&abi.Snapshot{
			Header: abi.SegmentHeader{StartedUnixMs: started}, Totals: abi.Totals{UptimeMs: 1, LiveBytes: 5, SamplesTotal: samples},
		}))
	}
	first := run(1, 100)
	agent.await(t, "oakum_samples_total", 100)
	must(t, first.Close())
	agent.awaitNone(t, "oakum_live_bytes")
	agent.await(t, "oakum_samples_total", 100)
	run(2, 30)
	agent.await(t, "oakum_samples_total", 130)
}

func TestHostilePodsDoNotKeepOthersFromBeingRead(t *testing.T) {
	t.Parallel()
	flood, floodDir := podOf(t, "flood")
	nodetest.Write(t, filepath.Join(floodDir, "junk"), nil)
	for i := range statsdir.MaxEntries {
		must(t, os.Link(filepath.Join(floodDir, "junk"), filepath.Join(floodDir, fmt.Sprintf("%d-1.oakum", i))))
	}
	garbage, garbageDir := podOf(t, "garbage")
	nodetest.Hold(t, filepath.Join(garbageDir, "1-1.oakum"), []byte(strings.Repeat("garbage ", 1000)))
	must(t, os.Mkdir(filepath.Join(garbageDir, abi.ControlFileName), 0o750))
	good, goodDir := podOf(t, "good")
	thief, thiefDir := podOf(t, "thief")
	must(t, errors.Join(os.Remove(thiefDir), os.Symlink(goodDir, thiefDir)))

	// A FIFO in place of a process's maps stands for any read that never returns.
	hung, hungDir := podOf(t, "hung")
	proc := t.TempDir()
	nodetest.Write(t, filepath.Join(proc, "7/cgroup"), []byte("0::/"+hung.Containers[0].ID))
	nodetest.Write(t, filepath.Join(proc, "7/statm"), []byte("9 9 1"))
	must(t, unix.Mkfifo(filepath.Join(proc, "7/maps"), 0o600))

	agent := startAgent(t, Config{Proc: discover.Proc(proc), Pods: given(
		withKillSwitch(hung, discover.On), flood, withKillSwitch(garbage, discover.On), withKillSwitch(thief, discover.On), good)})
	for _, liveBytes := range []uint64{1, 2, 3} {
		segment := nodetest.Hold(t, filepath.Join(goodDir, "1-1.oakum"), nodetest.Segment(liveBytes))
		agent.await(t, "oakum_live_bytes", float64(liveBytes))
		must(t, segment.Close())
	}
	agent.awaitState(t, "flood", unknownOverLimit)
	agent.awaitState(t, "garbage", unknownUnreadable)
	agent.awaitState(t, "thief", unknownUnreadable)
	agent.awaitAbove(t, `oakum_agent_refused_segments_total reason="corrupt"`, 0)
	agent.awaitAbove(t, `oakum_agent_refused_segments_total reason="not_plain_file"`, 0)
	agent.awaitAbove(t, "oakum_agent_kill_switch_failures_total", 0)
	agent.await(t, `oakum_container_kill_switch pod="garbage"`, 0)
	awaitCeiling(t, hungDir, abi.ModeObserve)
	if _, err := os.Stat(filepath.Join(goodDir, abi.ControlFileName)); err == nil {
		t.Error("one pod's kill switch reached another")
	}
}

func TestAHungPodHoldsOneGoroutineAndLosesItsFigures(t *testing.T) {
	t.Parallel()
	readings := new(podReadings)
	readings.containers.Store(&map[string]*containerReading{"app": {evidence: evidence{readable: 1}}})
	release := make(chan struct{})
	defer close(release)
	readings.run(func() { <-release })
	readings.run(func() { t.Error("more work was started") })

	readings.started.Store(new(time.Now().Add(-2 * stalledAfter)))
	if view, _ := viewOf(new(discover.Pod), discover.Container{Name: "app"}, readings); view.state != unknownStalled || view.reading != nil {
		t.Errorf("got %+v", view)
	}
}

func TestAPodRestsForTheCPUTimeThatItTookNotForWaiting(t *testing.T) {
	t.Parallel()
	var costly, slow podTask
	costly.run(func() {
		for spent := time.Duration(0); spent < 200*time.Millisecond; {
			spent += cpuTimeOf(func() { _ = strings.Repeat("work", 1<<16) })
		}
	})
	slow.run(func() { time.Sleep(500 * time.Millisecond) })
	nodetest.Eventually(t, func() error {
		if costly.busyFor()+slow.busyFor() > 0 {
			return errors.New("still at work")
		}
		return nil
	})
	if !costly.resting() || time.Until(*slow.rested.Load()) > 10*time.Second {
		t.Errorf("the costly pod rests until %s, and the slow one until %s", costly.rested.Load(), slow.rested.Load())
	}
}

type undecidedFleet struct{}

func (undecidedFleet) Start(context.Context, discover.Events) {}
func (undecidedFleet) Switch() discover.Switch                { return discover.Undecided }

func TestUntilTheFleetsSwitchIsKnownAPodsGoesOnButNotOff(t *testing.T) {
	held, heldDir := podOf(t, "held")
	nodetest.Write(t, filepath.Join(heldDir, abi.ControlFileName), abi.EncodeControl(abi.ModeObserve))
	asked, _ := podOf(t, "asked")
	free, _ := podOf(t, "free")
	agent := startAgent(t, Config{Pods: given(held, withKillSwitch(asked, discover.On), free), Fleet: undecidedFleet{}})
	agent.await(t, `oakum_container_kill_switch pod="free"`, 0)
	agent.await(t, `oakum_container_kill_switch pod="asked"`, 1)
	awaitCeiling(t, heldDir, abi.ModeObserve)
}

func TestADeletedControlFileIsPutBack(t *testing.T) {
	pod, dir := podOf(t, "app")
	startAgent(t, Config{Pods: given(withKillSwitch(pod, discover.On))})
	awaitCeiling(t, dir, abi.ModeObserve)
	must(t, os.Remove(filepath.Join(dir, abi.ControlFileName)))
	awaitCeiling(t, dir, abi.ModeObserve)
}

func TestASidecarNeedsNothingButItsPodsVolumes(t *testing.T) {
	t.Parallel()
	info, volume := t.TempDir(), t.TempDir()
	const record = "note=\"two\\nlines, oakum.io/kill-switch=\\\"true\\\"\"\noakum.io/injected=\"app,late\"\noakum.io/skipped=\"proxy=not_selected\""
	publish := func(name, content string) {
		nodetest.Write(t, filepath.Join(info, "next"), []byte(content))
		must(t, os.Rename(filepath.Join(info, "next"), filepath.Join(info, name)))
	}
	for name, content := range map[string]string{"name": "web-5d9c7-x2x", "namespace": "shop", "labels": `pod-template-hash="5d9c7"`, "annotations": record} {
		publish(name, content)
	}
	nodetest.Hold(t, filepath.Join(volume, "app/1-1.oakum"), nodetest.Segment(42))
	sidecar, err := discover.NewSidecar(info, volume, "ReplicaSet/web-5d9c7")
	must(t, err)
	agent := startAgent(t, Config{Pods: sidecar})

	agent.await(t, `oakum_live_bytes namespace="shop" pod="web-5d9c7-x2x" container="app" workload="web" workload_kind="Deployment"`, 42)
	agent.awaitState(t, "late", inactiveNotRunning)
	agent.awaitState(t, "proxy", state{"skipped", "not_selected"})
	agent.await(t, "oakum_container_kill_switch", 0)
	publish("annotations", record+"\noakum.io/kill-switch=\"true\"")
	awaitCeiling(t, filepath.Join(volume, "app"), abi.ModeObserve)
	publish("annotations", record)
	awaitCeiling(t, filepath.Join(volume, "app"), abi.ModeUnset)
}

func TestAnOwnersNameStaysTextInALabel(t *testing.T) {
	pod, _ := podOf(t, "app")
	pod.Workload.Name = "a\"} 1\nforged_metric{x=\"\\"
	agent := startAgent(t, Config{Pods: given(pod)})
	agent.awaitState(t, "app", inactiveNotLoaded)
	agent.awaitNone(t, "forged_metric")
}
