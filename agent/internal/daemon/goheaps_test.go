package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
)

// startGoPod runs a static, stripped Go program in a container, and then the agent.
func startGoPod(t *testing.T, optedIn bool) (*runningAgent, *givenPods, func()) {
	pod, _ := podOf(t, "app")
	pod.Containers[0].Unrecorded, pod.Containers[0].Started = !optedIn, time.Now()
	proc, pods, program := t.TempDir(), given(pod), filepath.Join(t.TempDir(), "service")
	nodetest.Run(t, exec.Command("go", "build", "-C", "../source/goheap/testdata/subject", "-ldflags=-s", "-o", program)).Succeeded(t)
	service := nodetest.StartService(t, []string{"GODEBUG=memprofilerate=16384"}, program)
	nodetest.PlaceInContainer(t, proc, service.PID, pod.Containers[0].ID)
	var leaking sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	leaking.Go(func() {
		for kept := 0; ctx.Err() == nil && kept < 300; kept++ {
			service.Do(t, "keep")
			time.Sleep(300 * time.Millisecond)
		}
	})
	stop := func() { cancel(); leaking.Wait(); service.Stop() }
	return startAgent(t, Config{Pods: pods, Proc: discover.Proc(proc), StateDir: t.TempDir()}), pods, stop
}

func namesGoLine(r *agentv1.Report) bool {
	return strings.HasPrefix(r.GetSummary().GetLeaks().GetWorstSite(), "main.body (main.go:")
}

func (a *runningAgent) awaitGoLine(t *testing.T) (live *agentv1.Report) {
	nodetest.Eventually(t, func() (err error) {
		if live, err = a.source.Report(t.Context(), appKey, false); err == nil && !namesGoLine(live) {
			err = fmt.Errorf("got %+v", live.Summary)
		}
		return err
	})
	return live
}

func TestAGoLeaksLineReachesEveryOutputAndOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	agent, pods, stop := startGoPod(t, true)
	defer stop()
	findings := agent.source.Findings(t.Context())
	if site := agent.awaitGoLine(t).Leaks.Sites[0]; site.Heap != agentv1.HeapManaged {
		t.Errorf("got %+v", site)
	}
	agent.awaitState(t, "app", activeReporting)
	agent.awaitAbove(t, `oakum_leak_site_live_bytes site="main.body`, 0)
	if found := <-findings; !strings.HasPrefix(found.Label, "main.body") {
		t.Errorf("got %+v", found)
	}
	if _, err := agent.source.Usage(t.Context(), appKey); err != nil {
		t.Error(err)
	}
	stop()
	pod := pods.Pods()[0]
	pods.set(restarted(pod, pod.Containers[0].Started))
	agent.awaitPreviousThat(t, appKey, namesGoLine)
	if profile, err := agent.source.Profile(t.Context(), appKey, true); len(profile) == 0 {
		t.Error(err)
	}
}

func TestAGoPodThatDidNotOptInIsReadOnlyOnRequestAndForAWhile(t *testing.T) {
	t.Parallel()
	agent, _, stop := startGoPod(t, false)
	defer stop()
	requireUnread := func() {
		t.Helper()
		for readings, passes := agent.source.Readings(t.Context()), 0; passes < 3; passes++ {
			<-readings
		}
		if got, err := agent.source.Report(t.Context(), appKey, false); err != nil || got.Stats.Active {
			t.Fatalf("got %+v, %v", got, err)
		}
	}
	requireUnread()
	if processes, err := agent.source.ReadGoHeaps(t.Context(), appKey); processes != 1 {
		t.Fatal(processes, err)
	}
	if state := agent.awaitGoLine(t).Summary.State; state != agentv1.StateUninjected {
		t.Errorf("it is %s", state)
	}
	agent.awaitNone(t, "oakum_live_bytes")

	view, err := agent.source.(source).find(appKey)
	must(t, err)
	view.reading.tracker.goHeaps.askedAt.Store(new(time.Now().Add(-agentv1.GoHeapsAreReadFor)))
	requireUnread()
}

func TestAskingForTheGoHeapsOfAHungPodIsRefused(t *testing.T) {
	t.Parallel()
	pod, _ := podOf(t, "app")
	pod.Containers[0].Unrecorded = true
	proc := t.TempDir()
	nodetest.PlaceInContainer(t, proc, os.Getpid(), pod.Containers[0].ID)
	agent := startAgent(t, Config{Pods: given(pod), Proc: discover.Proc(proc)})
	<-agent.source.Readings(t.Context())
	readings := agent.source.(source).reader.pods.get(pod)
	for !readings.started.CompareAndSwap(nil, new(time.Now().Add(-2*stalledAfter))) {
		time.Sleep(time.Millisecond)
	}
	if _, err := agent.source.ReadGoHeaps(t.Context(), appKey); !errors.Is(err, report.ErrBusy) {
		t.Errorf("got %v", err)
	}
}

func TestAGoHeapIsNotAskedForAScan(t *testing.T) {
	t.Parallel()
	agent, _, stop := startGoPod(t, true)
	defer stop()
	agent.awaitState(t, "app", activeReporting)
	_, proveErr := agent.source.Prove(t.Context(), appKey, time.Second)
	_, snapshotErr := agent.source.Snapshot(t.Context(), appKey, time.Second)
	for _, err := range []error{proveErr, snapshotErr} {
		if !errors.Is(err, report.ErrNoProof) || !strings.Contains(err.Error(), "Go heap") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAPodsContainersShareOneBoundOnGoProcesses(t *testing.T) {
	t.Parallel()
	var pod trackers
	store, err := history.Open(history.Config{})
	must(t, err)
	follow := func(container string) int {
		heaps := pod.of(new(discover.Pod), container, &services{store: store, Config: Config{Proc: "/proc"}}).goHeaps
		t.Cleanup(heaps.Close)
		count, err := heaps.Follow([]int{os.Getpid()}, func(int) bool { return true })
		must(t, err)
		return count
	}
	followed := 0
	for container := range 2 * maxGoProcesses {
		followed += follow(fmt.Sprint(container))
	}
	pod.byName["0"].goHeaps.Close()
	if again := follow("next"); followed != maxGoProcesses || again != 1 {
		t.Errorf("%d were followed, and %d in the place of one that has gone", followed, again)
	}
}
