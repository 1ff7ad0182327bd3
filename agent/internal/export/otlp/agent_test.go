package otlp

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"oakum.io/oakum/agent/test/nodetest"
)

// A machine is a node of a real API server, whose pods' processes and agents run here.
type machine struct {
	*nodetest.Cluster
	kubeconfig, name, podsDir string
}

func startMachine(t testing.TB) machine {
	cluster := nodetest.StartCluster(t)
	events := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}}
	return machine{cluster, cluster.Kubeconfig(t, "agent", append(nodetest.AgentRules("unused"), events)...), "node-a", t.TempDir()}
}

type agent struct {
	pid          int
	address, log string
}

func (m machine) startAgent(t testing.TB, variables string, flags ...string) agent {
	a := agent{address: nodetest.FreeAddress(t), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(a.log)
	must(t, err)
	defer log.Close()
	command := exec.Command(nodetest.Built(t, "bin/oakum"), append([]string{
		"agent", "--kubeconfig", m.kubeconfig, "--node-name", m.name, "--kubelet-pods-dir", m.podsDir, "--metrics-addr", a.address,
	}, flags...)...)
	command.Stderr, command.Env = log, []string{"PATH="}
	for name, value := range environmentOf(strings.TrimSuffix(variables, ";")) {
		command.Env = append(command.Env, name+"="+value)
	}
	must(t, command.Start())
	t.Cleanup(func() {
		must(t, command.Process.Signal(syscall.SIGTERM))
		if err := command.Wait(); err != nil || t.Failed() {
			t.Errorf("the agent ended with %v, and logged:\n%s", err, a.logged(t))
		}
	})
	a.pid = command.Process.Pid
	return a
}

func (a agent) logged(t testing.TB) string {
	content, err := os.ReadFile(a.log)
	must(t, err)
	return string(content)
}

// awaitScrape waits for a scrape that holds text so many times.
func (a agent) awaitScrape(t testing.TB, text string, times int) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		response, err := http.Get("http://" + a.address + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		scrape, err := io.ReadAll(response.Body)
		if count := strings.Count(string(scrape), text); err == nil && count != times {
			return fmt.Errorf("%d times %s in %.5000s", count, text, scrape)
		}
		return err
	})
}

func TestARealLeakReachesCollectorsAndThePodsEventsFromARealAgent(t *testing.T) {
	const mostLeaks = 1024 // 256 MiB
	m := startMachine(t)
	collectors := map[string]*collector{}
	for _, protocol := range []string{protocolGRPC, protocolHTTP} {
		address := nodetest.FreeAddress(t)
		collectors[protocol] = startCollector(t, protocol, address, "")
		m.startAgent(t, to(protocol, address)+"OTEL_METRIC_EXPORT_INTERVAL=1000", "--interval=500ms", fmt.Sprint("--events=", protocol == protocolGRPC))
	}
	misconfigured := m.startAgent(t, "_ENDPOINT=no url", "--interval=500ms", "--events=false")

	pod := nodetest.InjectedPod(m.name, "shop-0", "app")
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "shop", UID: "1", Controller: new(true)}}
	m.Run(t, pod)
	environment := append(nodetest.UnderAllocator(t, nodetest.StatsDir(m.podsDir, pod, "app")), "OAKUM_MEMORY_TARGET=1Gi")
	service, leaks := nodetest.StartService(t, environment, nodetest.CompileService(t, "-g")), 0
	service.Do(t, "grow")
	leakUntil := func(check func() error) func() error {
		return func() error {
			if leaks++; leaks <= mostLeaks {
				service.Do(t, "leak")
			}
			time.Sleep(50 * time.Millisecond)
			return check()
		}
	}

	for protocol, collector := range collectors {
		collector.await(t, leakUntil(func() error {
			if len(collector.records) == 0 {
				return fmt.Errorf("no record came over %s", protocol)
			}
			return nil
		}))
		found := collector.awaitRecord(t, "oakum.leak.found", pod.Name)
		t.Logf("%s: %s\n%v", protocol, found.Body.GetStringValue(), found.attributes)
		// A process with no container has no symbols for the agent, so its frames are modules and offsets.
		if !strings.Contains(found.attributes["code.stacktrace"], "service") {
			t.Errorf("over %s, the stack lacks the program: %v", protocol, found.attributes)
		}
		live := collector.awaitPoint(t, "oakum_live_bytes", pod.Name)
		for key, want := range map[string]string{
			"k8s.namespace.name": "default", "k8s.pod.uid": string(pod.UID), "k8s.container.name": "app", "k8s.node.name": m.name,
			"k8s.statefulset.name": "shop", "container.id": nodetest.ContainerID("shop-0/app"), "service.name": "oakum-agent",
		} {
			if live.resource[key] != want || found.resource[key] != want {
				t.Errorf("over %s, %s is %q and %q, want %q", protocol, key, live.resource[key], found.resource[key], want)
			}
		}
	}

	nodetest.Eventually(t, leakUntil(func() error {
		var events corev1.EventList
		must(t, m.List(t.Context(), &events, client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": "MemoryLeak"}))
		if len(events.Items) != 1 || !strings.HasSuffix(events.Items[0].Message, "kubectl oakum leaks pod/shop-0 -n default -c app") {
			return fmt.Errorf("the Events are %v", events.Items)
		}
		t.Log(events.Items[0].Message)
		return nil
	}))

	misconfigured.awaitScrape(t, "\noakum_live_bytes{", 1)
	misconfigured.awaitScrape(t, `state="misconfigured"} 1`, 2)
	if log := misconfigured.logged(t); !strings.Contains(log, `OTEL_EXPORTER_OTLP_ENDPOINT: \"no url\" is not a URL`) {
		t.Errorf("the log does not name the variable:\n%s", log)
	}
}
