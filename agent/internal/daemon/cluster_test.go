package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/client/kube"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
	"oakum.io/oakum/injector/contract"
)

const fleetConfigMap = "oakum-kill-switch"

// A testNode is one node of a real API server. Its name is its test's own.
type testNode struct {
	*nodetest.Cluster
	kubeconfig, name, podsDir string
}

func (n *testNode) config(t *testing.T) Config {
	t.Helper()
	connection, err := kube.ServiceConfig(n.kubeconfig)
	must(t, err)
	client, err := kube.NewClient(connection)
	must(t, err)
	return Config{
		Pods:  discover.NewNode(client, n.name, n.podsDir),
		Fleet: discover.NewFleet(client, cache.NewObjectName(metav1.NamespaceDefault, fleetConfigMap)),
	}
}

func (n *testNode) runReporting(t *testing.T, pod *corev1.Pod, liveBytes uint64) (statsDir string) {
	t.Helper()
	n.Run(t, pod)
	statsDir = nodetest.StatsDir(n.podsDir, pod, "app")
	nodetest.Hold(t, filepath.Join(statsDir, "1-1.oakum"), nodetest.Segment(liveBytes))
	return statsDir
}

func TestAgainstARealAPIServer(t *testing.T) {
	t.Parallel()
	cluster := nodetest.StartCluster(t)
	kubeconfig := cluster.Kubeconfig(t, "agent", nodetest.AgentRules(fleetConfigMap)...)
	nodes := 0
	for name, test := range map[string]func(*testing.T, *testNode){
		"series carry the pod's labels and go when it does":          seriesFollowThePod,
		"a pod that is replaced under its name starts afresh":        replacedPodStartsAfresh,
		"both kill switches turn on and off without a pass":          killSwitchesTurnOnAndOff,
		"an agent without rights is alive, unready and says so":      agentWithoutRights,
		"a restarted agent undoes a switch that went off meanwhile":  restartedAgentCatchesUp,
		"a pod that fails leaves a report with the kubelet's reason": failedPodLeavesAReport,
		"processes are found in a pod that did not opt in":           processesOfAnyPod,
	} {
		nodes++
		t.Run(name, func(t *testing.T) { test(t, &testNode{cluster, kubeconfig, fmt.Sprint("node-", nodes), t.TempDir()}) })
	}
}

func seriesFollowThePod(t *testing.T, node *testNode) {
	agent := startAgent(t, node.config(t))
	pod := nodetest.InjectedPod(node.name, "web-5d9c7-x2x", "app", "proxy")
	pod.Labels = map[string]string{"pod-template-hash": "5d9c7"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-5d9c7", UID: "1", Controller: new(true)}}
	contract.Record{Injected: []string{"app"}, Skipped: map[string]contract.SkipReason{"proxy": contract.SkipNotSelected}}.Write(pod.Annotations)
	node.runReporting(t, nodetest.InjectedPod("another-node", "elsewhere", "app"), 7)
	node.runReporting(t, pod, 1000)

	agent.await(t, `oakum_live_bytes namespace="default" pod="web-5d9c7-x2x" container="app" workload="web" workload_kind="Deployment"`, 1000)
	agent.awaitState(t, "app", activeReporting)
	agent.awaitState(t, "proxy", state{"skipped", "not_selected"})
	agent.await(t, "oakum_agent_pods", 1)
	_, scrape := agent.get(t, "/metrics")
	if problems, err := promlint.New(strings.NewReader(scrape)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}

	must(t, node.Delete(t.Context(), pod))
	agent.await(t, "oakum_agent_pods", 0)
	if _, scrape = agent.get(t, "/metrics"); strings.Contains(scrape, `pod="`) {
		t.Errorf("series outlived their pod:\n%s", scrape)
	}
}

func replacedPodStartsAfresh(t *testing.T, node *testNode) {
	agent := startAgent(t, node.config(t))
	for _, liveBytes := range []uint64{100, 20} {
		pod := nodetest.InjectedPod(node.name, "db-0", "app")
		node.runReporting(t, pod, liveBytes)
		agent.await(t, `oakum_live_bytes pod="db-0"`, float64(liveBytes))
		must(t, node.Delete(t.Context(), pod))
	}
}

func killSwitchesTurnOnAndOff(t *testing.T, node *testNode) {
	one, other := nodetest.InjectedPod(node.name, "one", "app"), nodetest.InjectedPod(node.name, "other", "app")
	oneDir, otherDir := node.runReporting(t, one, 1), node.runReporting(t, other, 1)
	config := node.config(t)
	config.Interval = time.Hour
	agent := startAgent(t, config)

	one.Annotations[contract.AnnotationKillSwitch] = "True"
	must(t, node.Update(t.Context(), one))
	awaitCeiling(t, oneDir, abi.ModeObserve)
	agent.await(t, `oakum_container_kill_switch pod="one"`, 1)
	agent.await(t, `oakum_container_kill_switch pod="other"`, 0)

	fleet := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fleetConfigMap},
		Data:       map[string]string{contract.KillSwitchKey: "true\r\n"},
	}
	must(t, node.Create(t.Context(), fleet))
	awaitCeiling(t, otherDir, abi.ModeObserve)
	agent.await(t, "oakum_agent_fleet_kill_switch", 1)

	must(t, node.Delete(t.Context(), fleet))
	awaitCeiling(t, otherDir, abi.ModeUnset)
	awaitCeiling(t, oneDir, abi.ModeObserve)

	delete(one.Annotations, contract.AnnotationKillSwitch)
	must(t, node.Update(t.Context(), one))
	awaitCeiling(t, oneDir, abi.ModeUnset)
	agent.await(t, "oakum_container_kill_switch", 0)
}

func restartedAgentCatchesUp(t *testing.T, node *testNode) {
	pod := nodetest.InjectedPod(node.name, "held", "app")
	pod.Annotations[contract.AnnotationKillSwitch] = "true"
	statsDir := node.runReporting(t, pod, 1)
	first := startAgent(t, node.config(t))
	awaitCeiling(t, statsDir, abi.ModeObserve)
	first.stop()

	pod.Annotations[contract.AnnotationKillSwitch] = "false"
	must(t, node.Update(t.Context(), pod))
	startAgent(t, node.config(t))
	awaitCeiling(t, statsDir, abi.ModeUnset)
}

func agentWithoutRights(t *testing.T, node *testNode) {
	node.kubeconfig = node.Kubeconfig(t, "nobody")
	agent := startAgent(t, node.config(t))
	agent.awaitAbove(t, `oakum_agent_watch_errors_total resource="pods"`, 0)
	alive, _ := agent.get(t, "/healthz")
	ready, _ := agent.get(t, "/readyz")
	if alive != http.StatusOK || ready != http.StatusServiceUnavailable {
		t.Errorf("healthz %d, readyz %d", alive, ready)
	}
}

func failedPodLeavesAReport(t *testing.T, node *testNode) {
	agent := startAgent(t, node.config(t))
	pod, started := nodetest.InjectedPod(node.name, "job", "app"), time.Now().Add(-time.Minute)
	node.Run(t, pod)
	segment := nodetest.Hold(t, filepath.Join(nodetest.StatsDir(node.podsDir, pod, "app"), "1-1.oakum"), leakingSegment(started, 30))
	agent.await(t, `oakum_leak_sites pod="job"`, 1)
	must(t, segment.Close())
	node.Kill(t, pod, agentv1.EndedOOMKilled, started)
	must(t, node.Delete(t.Context(), pod))

	last := agent.awaitPrevious(t, agentv1.Key{Namespace: pod.Namespace, Pod: "job", Container: "app"}, agentv1.EndedOOMKilled).Summary
	if *last.Ended.ExitCode != 137 || last.PodUid != string(pod.UID) || last.ContainerId != nodetest.ContainerID("job/app") || last.Leaks.Sites != 1 {
		t.Errorf("got %+v", last)
	}
}

func processesOfAnyPod(t *testing.T, node *testNode) {
	pod := nodetest.InjectedPod(node.name, "plain", "app")
	pod.Annotations = nil
	node.Run(t, pod)
	config, proc, cgroup := node.config(t), t.TempDir(), "/kubepods/"+nodetest.ContainerID("plain/app")
	nodetest.Write(t, filepath.Join(proc, "7/cgroup"), []byte("0::"+cgroup+"\n"))
	nodetest.Write(t, filepath.Join(proc, "8/cgroup"), []byte("0::/other\n"))
	config.Proc = discover.Proc(proc)
	agent := startAgent(t, config)
	agent.awaitAbove(t, "oakum_agent_last_read_timestamp_seconds", 0)

	key := agentv1.Key{Namespace: pod.Namespace, Pod: "plain", Container: "app"}
	if got, err := agent.source.Processes(key); err != nil || len(got.PIDs) != 1 || got.PIDs[0] != 7 || got.Cgroup != cgroup {
		t.Errorf("got %+v, %v", got, err)
	}
	key.Namespace = "another"
	if _, err := agent.source.Processes(key); !errors.Is(err, report.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
