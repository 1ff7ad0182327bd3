package daemon

import (
	"testing"

	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
)

const mebibyte = 1 << 20

func TestRealProcessesAreFollowedThroughGrowthForkExecAndRestart(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	program, environment := nodetest.CompileService(t), nodetest.UnderAllocator(t, dir)
	agent := startAgent(t, Config{Pods: given(pod)})

	service := nodetest.StartService(t, environment, program)
	agent.awaitState(t, "app", activeSmallHeap)
	service.Do(t, "grow")
	agent.awaitState(t, "app", activeReporting)
	agent.awaitAbove(t, "oakum_live_bytes", 8*mebibyte-1)

	service.Do(t, "fork")
	service.Do(t, "fork")
	agent.await(t, "oakum_processes", 3)
	service.Stop()
	agent.awaitNone(t, "oakum_live_bytes")

	service = nodetest.StartService(t, environment, program)
	service.Do(t, "grow")
	service.Do(t, "grow")
	agent.awaitAbove(t, "oakum_live_bytes", 16*mebibyte-1)
	service.Do(t, "exec")
	agent.awaitState(t, "app", activeSmallHeap)
	service.Do(t, "grow")
	agent.awaitThat(t, "oakum_live_bytes", func(total float64, _ int) bool { return total >= 8*mebibyte && total < 16*mebibyte })
}

func TestRealProgramsThatAreNotCoveredSayWhy(t *testing.T) {
	t.Parallel()
	proc, pods := t.TempDir(), given()
	agent := startAgent(t, Config{Pods: pods, Proc: discover.Proc(proc)})
	for name, c := range map[string]struct {
		script, program string
		want            state
	}{
		"static":  {`exec "$0"`, nodetest.CompileService(t, "-static"), inactiveStatic},
		"own":     {`exec "$0"`, nodetest.CompileService(t, "-DOWN_MALLOC"), inactiveOwnAllocator},
		"cleared": {`unset LD_PRELOAD; exec "$0"`, nodetest.CompileService(t), inactiveNotLoaded},
		"small":   {`exec "$0"`, nodetest.CompileService(t), activeSmallHeap},
	} {
		pod, dir := podOf(t, name)
		service := nodetest.StartService(t, nodetest.UnderAllocator(t, dir), "sh", "-c", c.script, c.program)
		nodetest.PlaceInContainer(t, proc, service.PID, pod.Containers[0].ID)
		pods.set(pod)
		agent.awaitState(t, name, c.want)
	}
}

func TestTheKillSwitchChangesARealProcesssModeWithNoRestart(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	pods := given(pod)
	agent := startAgent(t, Config{Pods: pods})
	nodetest.StartService(t, nodetest.UnderAllocator(t, dir), nodetest.CompileService(t)).Do(t, "grow")

	agent.await(t, `oakum_processes mode="tolerate"`, 1)
	pods.set(withKillSwitch(pod, discover.On))
	agent.await(t, `oakum_processes mode="observe"`, 1)
	pods.set(pod)
	agent.await(t, `oakum_processes mode="tolerate"`, 1)
}

func TestARealLeakShowsAsGrowthOfItsContainerAlone(t *testing.T) {
	t.Parallel()
	leaky, leakyDir := podOf(t, "leaky")
	steady, steadyDir := podOf(t, "steady")
	program := nodetest.CompileService(t)
	agent := startAgent(t, Config{Pods: given(leaky, steady)})
	nodetest.StartService(t, nodetest.UnderAllocator(t, steadyDir), program).Do(t, "grow")
	service := nodetest.StartService(t, nodetest.UnderAllocator(t, leakyDir), program)

	agent.awaitThat(t, `oakum_leak_growth_bytes_per_second pod="leaky"`, func(total float64, _ int) bool {
		service.Do(t, "leak")
		return total > 0
	})
	agent.await(t, `oakum_leak_growth_bytes_per_second pod="steady"`, 0)
}
