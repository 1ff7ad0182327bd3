package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/test/nodetest"
)

var appKey = agentv1.Key{Namespace: "shop", Pod: "app", Container: "app"}

// leakingSnapshot is of a process that has leaked a mebibyte in each of its seconds.
func leakingSnapshot(started time.Time, seconds int) *abi.Snapshot {
	snapshot := abitest.History(seconds, func(s float64) float64 { return s * mebibyte })
	snapshot.Header.StartedUnixMs, snapshot.Mappings = uint64(started.UnixMilli()), []abi.Mapping{{End: 99, Path: "/app"}}
	t, live := &snapshot.Totals, snapshot.Sites[0].LiveBytes
	t.TakenUnixMs, t.SpillState = snapshot.Header.StartedUnixMs+t.UptimeMs, abi.SpillStateObserving
	t.LiveBytes, t.ResidentBytes, t.FootprintBytes, t.CgroupUsageBytes, t.CgroupLimitBytes = live, live, live, live+mebibyte, 1000*mebibyte
	return snapshot
}

func leakingSegment(started time.Time, seconds int) []byte {
	return abitest.Segment(leakingSnapshot(started, seconds))
}

// restarted is the pod once the kubelet has replaced its container, which was killed for its memory.
func restarted(pod *discover.Pod, started time.Time) *discover.Pod {
	next, container := *pod, pod.Containers[0]
	container.Ended = &discover.Termination{ID: container.ID, Reason: agentv1.EndedOOMKilled, ExitCode: 137, Started: started, Finished: time.Now()}
	container.ID = nodetest.ContainerID(container.ID)
	next.Containers = []discover.Container{container}
	return &next
}

func (a *runningAgent) awaitPreviousThat(t *testing.T, key agentv1.Key, holds func(*agentv1.Report) bool) (last *agentv1.Report) {
	t.Helper()
	nodetest.Eventually(t, func() (err error) {
		if last, err = a.source.Report(t.Context(), key, true); err == nil && !holds(last) {
			err = fmt.Errorf("got %+v with %+v", last.Summary, last.Leaks)
		}
		return err
	})
	return last
}

func (a *runningAgent) awaitPrevious(t *testing.T, key agentv1.Key, reason string) *agentv1.Report {
	t.Helper()
	return a.awaitPreviousThat(t, key, func(last *agentv1.Report) bool { return last.Summary.Ended.Reason == reason })
}

// namesTheLine is true if the worst site starts at the service's call of malloc.
func namesTheLine(t *testing.T) func(*agentv1.Report) bool {
	source, err := os.ReadFile("../../test/nodetest/testdata/service.c")
	must(t, err)
	before, _, _ := strings.Cut(string(source), "// the allocating line")
	return func(r *agentv1.Report) bool {
		if len(r.Leaks.Sites) == 0 {
			return false
		}
		frame := r.Leaks.Sites[0].Stack[0]
		return frame.Function == "keep" && strings.HasSuffix(frame.File, "service.c") && int(frame.Line) == strings.Count(before, "\n")+1
	}
}

func TestARealLeaksLineOutlivesItsProcessItsPodAndTheAgent(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	proc, pods, started, program := t.TempDir(), given(pod), time.Now(), nodetest.CompileService(t, "-g")
	config := Config{Pods: pods, Proc: discover.Proc(proc), StateDir: t.TempDir()}
	agent := startAgent(t, config)
	findings := agent.source.Findings(t.Context())
	service := nodetest.StartService(t, nodetest.UnderAllocator(t, dir), program)
	nodetest.PlaceInContainer(t, proc, service.PID, pod.Containers[0].ID)

	nodetest.Eventually(t, func() error {
		service.Do(t, "leak")
		live, err := agent.source.Report(t.Context(), appKey, false)
		_, scrape := agent.get(t, "/metrics")
		if err == nil && (!namesTheLine(t)(live) || len(live.History) == 0 || !strings.Contains(scrape, `site="keep (service.c:`)) {
			err = fmt.Errorf("got %+v and\n%s", live.Leaks, scrape)
		}
		return err
	})
	if found := <-findings; found.Over || found.Container.Key() != appKey || found.Site.Stack[0].Function != "keep" {
		t.Errorf("got %+v", found)
	}
	service.Stop()
	pods.set(restarted(pod, started))
	if last := agent.awaitPrevious(t, appKey, agentv1.EndedOOMKilled); !namesTheLine(t)(last) || last.Summary.Leaks.WorstSite == "" {
		t.Errorf("got %+v with %+v", last.Summary, last.Leaks)
	}
	agent.awaitAbove(t, `oakum_previous_report_timestamp_seconds reason="OOMKilled"`, 0)

	agent.stop()
	must(t, errors.Join(os.RemoveAll(pod.StatsVolume), os.Remove(program)))
	pods.set()
	agent = startAgent(t, config)
	agent.awaitPreviousThat(t, appKey, namesTheLine(t))
	file, err := agent.source.Profile(t.Context(), appKey, true)
	must(t, err)
	parsed, err := pprof.Parse(bytes.NewReader(file))
	must(t, err)
	if !slices.ContainsFunc(parsed.Function, func(f *pprof.Function) bool { return f.Name == "keep" }) {
		t.Errorf("got %v", parsed)
	}
	if all := agent.source.Summaries(); len(all) != 1 || all[0].State != agentv1.StateEnded {
		t.Errorf("got %+v", all)
	}
}

func TestARunThatNoAgentSawIsNamedFromTheNextRunsFiles(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	proc, started, program := t.TempDir(), time.Now(), nodetest.CompileService(t, "-g")
	// This agent only says when the leak shows. It sees no files and leaves no state.
	blind := startAgent(t, Config{Pods: given(pod)})
	service := nodetest.StartService(t, nodetest.UnderAllocator(t, dir), program)
	blind.awaitThat(t, "oakum_leak_sites", func(sites float64, _ int) bool {
		service.Do(t, "leak")
		return sites > 0
	})
	service.Stop()
	blind.stop()

	pod = restarted(pod, started)
	agent := startAgent(t, Config{Pods: given(pod), Proc: discover.Proc(proc)})
	if last := agent.awaitPrevious(t, appKey, agentv1.EndedOOMKilled); hasNames(last) || len(last.Leaks.Sites) == 0 || last.Leaks.Sites[0].Stack[0].BuildId == "" {
		t.Errorf("got %+v", last.Leaks)
	}
	service = nodetest.StartService(t, nodetest.UnderAllocator(t, dir), program)
	nodetest.PlaceInContainer(t, proc, service.PID, pod.Containers[0].ID)
	service.Do(t, "grow")
	agent.awaitPreviousThat(t, appKey, namesTheLine(t))
}

func TestALastReportHasTheLastSecondOfThatRunAlone(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	pods, started := given(pod), time.Now().Add(-time.Minute)
	agent := startAgent(t, Config{Pods: pods})
	findings := agent.source.Findings(t.Context())
	segment := nodetest.Hold(t, filepath.Join(dir, "1-2.oakum"), leakingSegment(started, 30))
	agent.await(t, "oakum_exhaustion_seconds", 970)
	agent.await(t, "oakum_memory_part_bytes", 31*mebibyte)
	must(t, segment.Close())
	nodetest.Write(t, filepath.Join(dir, "1-2.oakum"), leakingSegment(started, 50))
	nodetest.Write(t, filepath.Join(dir, "1-1.oakum"), leakingSegment(started.Add(-10*time.Second), 60)) // an earlier run's
	nodetest.Write(t, filepath.Join(dir, "7-3.oakum"), leakingSegment(started, 1))                       // a helper that ended long before
	nodetest.Write(t, filepath.Join(dir, "8-3.oakum"), leakingSegment(started.Add(10*time.Second), 40))  // a worker
	pod = restarted(pod, started)
	pods.set(pod)

	last := agent.awaitPrevious(t, appKey, agentv1.EndedOOMKilled)
	if last.Summary.Processes != 2 || last.Stats.LiveBytes != 90*mebibyte || len(last.Leaks.Sites) != 1 || last.Leaks.Sites[0].LiveBytes != 90*mebibyte {
		t.Errorf("got %+v with %+v", last.Summary, last.Leaks)
	}
	if began, over := <-findings, <-findings; began.Over || !over.Over || over.Label != began.Label || over.Container.Ended == nil {
		t.Errorf("got %+v, then %+v", began, over)
	}

	nodetest.Hold(t, filepath.Join(dir, "1-4.oakum"), leakingSegment(time.Now().Add(5*time.Second), 20))
	agent.await(t, "oakum_live_bytes", 20*mebibyte)
	<-findings
	pods.set()
	if over := <-findings; over.Container.Reason != agentv1.EndedPodDeleted {
		t.Errorf("got %+v", over)
	}
	if last, err := agent.source.Report(t.Context(), appKey, true); err != nil || last.Summary.Reason != agentv1.EndedOOMKilled {
		t.Errorf("deleting the pod replaced its crash with %+v, %v", last, err)
	}
}

func TestAPodThatGoesWithItsVolumeLeavesTheLastReading(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	pods := given(pod)
	agent := startAgent(t, Config{Pods: pods})
	nodetest.Hold(t, filepath.Join(dir, "1-1.oakum"), leakingSegment(time.Now(), 30))
	agent.await(t, "oakum_leak_sites", 1)
	if _, err := agent.source.Report(t.Context(), appKey, true); !errors.Is(err, report.ErrNotFound) {
		t.Errorf("a live container has a previous report: %v", err)
	}
	must(t, os.RemoveAll(pod.StatsVolume))
	agent.awaitNone(t, "oakum_leak_sites")
	pods.set()
	last := agent.awaitPrevious(t, appKey, agentv1.EndedPodDeleted)
	if len(last.Leaks.Sites) != 1 || !strings.Contains(strings.Join(last.Notes, " "), "last reading") {
		t.Errorf("got %+v", last.Leaks)
	}
	if _, err := agent.source.Report(t.Context(), appKey, false); !errors.Is(err, report.ErrNotFound) {
		t.Errorf("a deleted container has a live report: %v", err)
	}
}

func TestASidecarTakesTheEndOfAllProcessesForADeath(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	pod.Containers[0].Life, pod.Containers[0].ID = discover.LifeUnknown, ""
	agent := startAgent(t, Config{Pods: given(pod)})
	main := nodetest.Hold(t, filepath.Join(dir, "1-1.oakum"), leakingSegment(time.Now().Add(-time.Minute), 60))
	worker := nodetest.Hold(t, filepath.Join(dir, "2-1.oakum"), nodetest.Segment(5))
	agent.await(t, "oakum_processes", 2)
	must(t, worker.Close())
	agent.await(t, "oakum_processes", 1)
	agent.await(t, "oakum_agent_state_reports", 0)
	must(t, main.Close())
	if last := agent.awaitPrevious(t, appKey, agentv1.EndedUnknown); last.Summary.Processes != 1 || last.Leaks.Sites[0].Stack[0].Module != "/app" {
		t.Errorf("got %+v with %+v", last.Summary, last.Leaks)
	}
}

func TestADailyCycleIsRememberedAcrossARestartOfTheAgent(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	const hour = 3600
	publish := func(agent *runningAgent, atHour int) {
		snapshot := abitest.History(atHour*hour, func(s float64) float64 {
			s = float64(int(s) % (24 * hour))
			return 1e7 + 1e4*min(s, 24*hour-s)
		})
		snapshot.Totals.LiveBytes = uint64(atHour)
		nodetest.Hold(t, filepath.Join(dir, "next"), abitest.Segment(snapshot))
		must(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "1-1.oakum")))
		agent.await(t, "oakum_live_bytes", float64(atHour))
	}
	config := Config{Pods: given(pod), StateDir: t.TempDir()}
	agent := startAgent(t, config)
	publish(agent, 8)
	agent.await(t, "oakum_leak_sites", 1)
	publish(agent, 12)
	publish(agent, 24)
	agent.stop()

	agent = startAgent(t, config)
	publish(agent, 32)
	agent.await(t, "oakum_cyclic_sites", 1)
	agent.await(t, "oakum_leak_growth_bytes_per_second", 0)
	if live, err := agent.source.Report(t.Context(), appKey, false); err != nil || len(live.Leaks.Sites) > 0 {
		t.Errorf("got %+v, %v", live, err)
	}
}

func TestWhatIsHeldOfAContainerIsBoundedAndKeepsItsLeak(t *testing.T) {
	held := selection{detail: standbyDetail}
	for i := range 1000 {
		snapshot := leakingSnapshot(time.Now(), 30)
		if i != 500 {
			snapshot.Sites = nil
		}
		for frame := range uint64(100) {
			snapshot.Sites = append(snapshot.Sites, abi.Site{FrameCount: 1, Frames: [abi.MaxFrames]uint64{frame + 9}, LiveBytes: 1 << 30})
		}
		held.add(processOf(statsdir.Segment{Name: fmt.Sprint(i), Snapshot: snapshot}))
	}
	all, sites := held.all(), 0
	for _, p := range all {
		sites += len(p.Snapshot.Sites)
	}
	if len(all) != standbyDetail.processes+maxOutlinedProcesses || sites != standbyDetail.processes*standbyDetail.sites ||
		len(all[0].Verdict.Leaks) != 1 || all[0].Snapshot.Sites[0].Frames[0] != 1 {
		t.Errorf("%d processes with %d sites; the first has %+v", len(all), sites, all[0].Verdict)
	}
}

func TestAnAddOnsFailureStopsTheAgent(t *testing.T) {
	failure := errors.New("the port is taken")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	config := Config{Pods: given(), Interval: 10 * time.Millisecond, Log: slog.New(slog.DiscardHandler), AddOns: []addon.Func{
		func(ctx context.Context, host addon.Host) error {
			<-host.Source.Readings(ctx)
			return failure
		},
	}}
	if err := Run(t.Context(), config, listener); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
