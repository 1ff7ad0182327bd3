package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
)

const plainLimit = 100 * mebibyte

// A plainNode has one pod that did not opt in, and an agent that reads its cgroups.
type plainNode struct {
	*runningAgent
	t      *testing.T
	config Config
	pods   *givenPods
	pod    *discover.Pod
}

func startPlainNode(t *testing.T, age time.Duration) *plainNode {
	t.Parallel()
	n := &plainNode{t: t, pod: &discover.Pod{
		UID: "app", CgroupUID: nodetest.ContainerID("pod")[:32], Namespace: "shop", Name: "app",
		Containers: []discover.Container{{
			Name: "app", Unrecorded: true, LimitBytes: plainLimit, Life: discover.Running, ID: nodetest.ContainerID("app"), Started: time.Now().Add(-age),
		}},
	}}
	n.pods = given(n.pod)
	n.config = Config{Pods: n.pods, CgroupDir: t.TempDir(), StateDir: t.TempDir(), Interval: 400 * time.Millisecond}
	must(t, os.MkdirAll(filepath.Dir(n.dir()), 0o750))
	n.runningAgent = startAgent(t, n.config)
	return n
}

func (n *plainNode) dir() string {
	return nodetest.CgroupDir(n.config.CgroupDir, n.pod.CgroupUID, n.pod.Containers[0].ID)
}

func (n *plainNode) show(state nodetest.Cgroup) {
	state.LimitBytes = plainLimit
	state.Show(n.t, filepath.Dir(n.dir()))
	state.Show(n.t, n.dir())
}

// kill leaves the pod's cgroup with its files in tmpfs, and has the kubelet start the container again.
func (n *plainNode) kill(reason string, tmpfsBytes uint64) *agentv1.Diagnosis {
	n.show(nodetest.Cgroup{TmpfsBytes: tmpfsBytes, Kills: 1})
	time.Sleep(n.config.Interval)
	must(n.t, os.RemoveAll(n.dir()))
	n.pod = restarted(n.pod, n.pod.Containers[0].Started)
	n.pod.Containers[0].Ended.Reason, n.pod.Containers[0].Started = reason, time.Now()
	n.pods.set(n.pod)
	return n.awaitPrevious(n.t, appKey, agentv1.EndedOOMKilled).Diagnosis
}

func (n *plainNode) awaitVerdict(verdict string) (live *agentv1.Diagnosis) {
	n.t.Helper()
	nodetest.Eventually(n.t, func() error {
		found, err := n.source.Report(n.t.Context(), appKey, false)
		if live = found.GetDiagnosis(); err == nil && live.Verdict != verdict {
			err = fmt.Errorf("got %v", live)
		}
		return err
	})
	return live
}

func TestAnUninjectedLeakIsForecastAndItsKillExplainedInTenSeries(t *testing.T) {
	n := startPlainNode(t, time.Minute)
	const rate = 5 * mebibyte
	grow := func(began time.Time, untilBytes uint64) {
		for held := uint64(0); held < untilBytes; time.Sleep(50 * time.Millisecond) {
			held = uint64(min(10*mebibyte+rate*time.Since(began).Seconds(), plainLimit))
			n.show(nodetest.Cgroup{AnonymousBytes: held})
		}
	}
	began := time.Now()
	grow(began, plainLimit/2)
	live := n.awaitVerdict(agentv1.VerdictGrowing)
	if live.Forecast.ExhaustionSeconds == nil || live.AdvisedLimitBytes != nil || !strings.Contains(fmt.Sprint(live.Evidence), "oakum.io/inject=true") {
		t.Errorf("got %v", live)
	}
	grow(began, plainLimit*9/10)
	n.awaitAbove(t, "oakum_memory_growth_bytes_per_second", rate/2)
	if last := n.kill(agentv1.EndedOOMKilled, 0); last.OomKill.Cause != agentv1.CauseLeak || last.Verdict != agentv1.VerdictGrowing || last.AdvisedLimitBytes != nil {
		t.Errorf("got %v", last)
	}

	n.pod = new(*n.pod)
	n.pod.Containers = []discover.Container{n.pod.Containers[0]}
	n.pod.Containers[0].Started = began
	n.pods.set(n.pod)
	grow(time.Now(), plainLimit/2)
	n.awaitAbove(t, "oakum_exhaustion_seconds", 0)
	n.awaitAbove(t, `oakum_container_oom_kill_timestamp_seconds cause="leak"`, 0)
	if _, scrape := n.get(t, "/metrics"); strings.Count(scrape, `pod="app"`) != 9 {
		t.Errorf("the documented bound is 9 series, and a skipped container has its state too:\n%s", scrape)
	}
}

func TestASpikeOutweighsTheCalmOfTheNextRun(t *testing.T) {
	n := startPlainNode(t, time.Hour)
	n.show(nodetest.Cgroup{AnonymousBytes: 20 * mebibyte, CacheBytes: 75 * mebibyte})
	if calm := n.awaitVerdict(agentv1.VerdictSteady); calm.GetAdvisedLimitBytes() != 24*mebibyte || calm.AdviceIsGuess {
		t.Errorf("page cache is no need, but got %v", calm)
	}
	// The runtime missed the kill, which the pod's cgroup has counted.
	last := n.kill("Error", 0)
	n.show(nodetest.Cgroup{AnonymousBytes: 20 * mebibyte})
	for _, got := range []*agentv1.Diagnosis{last, n.awaitVerdict(agentv1.VerdictSpiking)} {
		if got.OomKill.Cause != agentv1.CauseSpike || !got.AdviceIsGuess || got.GetAdvisedLimitBytes() <= plainLimit {
			t.Errorf("got %v", got)
		}
	}
}

func TestAContainerThatDiesUnseenIsStillExplained(t *testing.T) {
	for tmpfsBytes, want := range map[uint64]string{0: agentv1.CauseLowLimit, 97 * mebibyte: agentv1.CauseTmpfs} {
		t.Run(want, func(t *testing.T) {
			n := startPlainNode(t, 0)
			if last := n.kill(agentv1.EndedOOMKilled, tmpfsBytes); last.OomKill.Cause != want || last.OomKill.LimitBytes != plainLimit {
				t.Errorf("got %v", last)
			}
			n.pods.set()
			n.awaitNone(t, "oakum_container_verdict")
			n.awaitAbove(t, fmt.Sprintf("oakum_container_oom_kill_timestamp_seconds cause=%q", want), 0)
		})
	}
}

// A runtime can miss the kill of a container that has only just started.
func TestAKillThatTheRuntimeMissedIsFoundThoughTheRunWasNotSeen(t *testing.T) {
	type ending struct {
		podKills uint64
		first    bool
		reason   string
	}
	const killed, unexplained = agentv1.EndedOOMKilled, "Error"
	for name, c := range map[string]struct {
		age  time.Duration
		runs []ending
	}{
		"a first run, and its restart": {0, []ending{{1, true, killed}, {2, false, killed}}},
		"another signal":               {0, []ending{{0, true, unexplained}}},
		"after runs that are unknown":  {0, []ending{{1, false, unexplained}, {1, false, unexplained}, {2, false, killed}}},
		"a run that may have survived": {time.Hour, []ending{{1, true, unexplained}}},
	} {
		t.Run(name, func(t *testing.T) {
			n := startPlainNode(t, c.age)
			for _, want := range c.runs {
				nodetest.Cgroup{Kills: want.podKills}.Show(t, filepath.Dir(n.dir()))
				n.pod = restarted(n.pod, time.Now().Add(-c.age))
				ended := n.pod.Containers[0].Ended
				ended.Reason, ended.First = unexplained, want.first
				n.pods.set(n.pod)
				last := n.awaitPreviousThat(t, appKey, func(r *agentv1.Report) bool { return r.Summary.ContainerId == ended.ID }).Summary
				if last.Reason != want.reason || (last.OomKill.GetCause() == agentv1.CauseLowLimit) != (want.reason == killed) {
					t.Errorf("got %v, want %+v", last, want)
				}
			}
		})
	}
}

func TestAPeakBetweenSamplesCountsAndOutlivesTheAgent(t *testing.T) {
	n := startPlainNode(t, time.Hour)
	n.show(nodetest.Cgroup{AnonymousBytes: 20 * mebibyte, PeakBytes: 20 * mebibyte})
	n.awaitVerdict(agentv1.VerdictSteady)
	n.show(nodetest.Cgroup{AnonymousBytes: 20 * mebibyte, PeakBytes: 80 * mebibyte})
	n.awaitVerdict(agentv1.VerdictSpiking)
	n.stop()
	n.runningAgent = startAgent(t, n.config)
	if got := n.awaitVerdict(agentv1.VerdictSpiking).GetAdvisedLimitBytes(); got < 80*mebibyte || got > 100*mebibyte {
		t.Errorf("the advice is %d MiB", got/mebibyte)
	}
}

func TestAKillThatTheContainerSurvivesIsExplainedToo(t *testing.T) {
	n := startPlainNode(t, time.Hour)
	n.show(nodetest.Cgroup{AnonymousBytes: 90 * mebibyte})
	n.awaitVerdict(agentv1.VerdictTight)
	n.show(nodetest.Cgroup{AnonymousBytes: 60 * mebibyte, Kills: 1})
	n.awaitAbove(t, `oakum_container_oom_kill_timestamp_seconds cause="low_limit"`, 0)
}

func TestANeighboursKillDoesNotMakeAnOOMKillOfAnotherSignal(t *testing.T) {
	n := startPlainNode(t, time.Hour)
	n.show(nodetest.Cgroup{AnonymousBytes: 20 * mebibyte})
	n.awaitVerdict(agentv1.VerdictSteady)
	nodetest.Cgroup{Kills: 1}.Show(t, filepath.Dir(n.dir()))
	neighbour := discover.Container{Name: "proxy", Unrecorded: true, Life: discover.NotRunning, Ended: &discover.Termination{
		ID: nodetest.ContainerID("proxy"), Reason: agentv1.EndedOOMKilled, ExitCode: killedBySignal, Finished: time.Now(),
	}}

	// As when its liveness probe fails.
	next := restarted(n.pod, n.pod.Containers[0].Started)
	next.Containers[0].Ended.Reason = "Error"
	next.Containers = append(next.Containers, neighbour)
	n.pods.set(next)
	if last := n.awaitPreviousThat(t, appKey, func(*agentv1.Report) bool { return true }).Summary; last.Reason != "Error" || last.OomKill != nil {
		t.Errorf("got %v", last)
	}
}
