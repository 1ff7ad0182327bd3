//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPrometheusHasAPodsSeriesForAsLongAsThePodLives(t *testing.T) {
	t.Parallel()
	release.install(t)
	ns := newNamespace(t)
	web := ns.deploy(labelled(servicePod("web", "ujson")))
	web.leak(memoryLimit)

	web.awaitReported()
	requireLabels(t, web.awaitSeries(`oakum_spilled_bytes{$pod} > 0`), "web", "Deployment")
	web.awaitSeries(`oakum_container_state{$pod, state="active", reason="reporting"} == 1`)
	web.awaitSeries(`oakum_cgroup_limit_bytes{$pod} == %d`, memoryLimit)
	web.keepLeakingUntil(`oakum_leak_growth_bytes_per_second{$pod} > 0 and oakum_leak_live_bytes >= %d`, memoryLimit*9/10)

	must(t, cluster.AppsV1().Deployments(ns.name).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	// The second half tells a pod that went from an agent that went.
	web.awaitSeries(`absent({$pod}) and on () max(up) == 1`)
}

func TestStaticBinaryRunsUntouchedAndIsReportedAsNotCovered(t *testing.T) {
	t.Parallel()
	release.install(t)
	static := newNamespace(t).start(servicePod("static", "static"))
	static.leak(memoryLimit / 4)

	static.awaitSeries(`oakum_container_state{$pod, state="inactive", reason="static_binary"} == 1
		unless on () oakum_live_bytes{$pod}`)
	if maps := static.shell("cat /proc/1/maps"); strings.Contains(maps, "oakum") {
		t.Errorf("the process maps a file of ours:\n%s", maps)
	}
	static.requireUnharmed()
}

func TestForkedWorkersSurviveAndAreFound(t *testing.T) {
	t.Parallel()
	release.install(t)
	const workers = 3
	pod := servicePod("workers", "ujson")
	pod.Spec.Containers[0].WorkingDir = "/app"
	pod.Spec.Containers[0].Command = []string{"python3", "-c", fmt.Sprintf(`
import os, service
worker = next((n for n in range(1, %d) if os.fork() == 0), 0)
service.ThreadingHTTPServer(("0.0.0.0", %d + worker), service.Handler).serve_forever()
`, workers, servicePort)}
	server := newNamespace(t).start(pod)

	for worker := range workers {
		server.port = servicePort + worker
		server.awaitAnswer()
		server.leak(memoryLimit * 3 / 4)
	}
	server.awaitSeries(`oakum_processes{$pod, mode="tolerate"} == %d`, workers)
	server.awaitReported()
	server.requireUnharmed()
}

func TestRestartedContainerSurvivesAndIsFound(t *testing.T) {
	t.Parallel()
	release.install(t)
	web := newNamespace(t).start(servicePod("restarted", "ujson"))
	web.leak(memoryLimit / 2)
	web.awaitReported()

	web.restart()
	web.leak(memoryLimit / 8)
	// The dead process's segment is still in the volume, and must not be counted.
	web.awaitSeries(`%d <= oakum_live_bytes{$pod} < %d`, web.leaked(), memoryLimit/2)
	web.awaitSeries(`oakum_processes{$pod, mode="tolerate"} == 1`)
	web.leak(memoryLimit)
	web.awaitReported()
}

func TestSidecarReportsAndSwitchesWithNoAgentOnTheNode(t *testing.T) {
	release.install(t, "agent.mode=sidecar", "spill.encryption=off")
	awaitPodCount(t, "agent", 0)
	ns := newNamespace(t)
	eventually(t, func() error { return ns.wouldGetSidecar(labelled(servicePod("probe", "ujson"))) })
	web := ns.deploy(labelled(servicePod("web", "ujson")))
	web.leak(memoryLimit)

	web.awaitReported()
	sample := web.awaitSeries(`oakum_spilled_bytes{$pod} > 0`)
	requireLabels(t, sample, "web", "Deployment")
	if scraped := string(sample.Metric["instance"]); scraped != web.admitted.Name {
		t.Errorf("the series came from %s, not from the pod itself", scraped)
	}
	web.setKillSwitch(true)
	web.awaitMode("observe")
	web.requireUnharmed()
}

func requireLabels(t *testing.T, sample *model.Sample, workload, kind model.LabelValue) {
	t.Helper()
	for name, want := range (model.LabelSet{"container": containerName, "workload": workload, "workload_kind": kind}) {
		if sample.Metric[name] != want {
			t.Errorf("%v: want %s=%q", sample.Metric, name, want)
		}
	}
}

// deploy runs the pod as a Deployment of the same name, and returns once it answers.
func (ns *namespace) deploy(pod *corev1.Pod) *service {
	t := ns.t
	t.Helper()
	_, err := cluster.AppsV1().Deployments(ns.name).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	deployed := &service{ns: ns, port: servicePort}
	eventually(t, func() error {
		pods, err := ns.pods.List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		if len(pods.Items) != 1 {
			return fmt.Errorf("the Deployment has %d pods", len(pods.Items))
		}
		deployed.admitted = &pods.Items[0]
		return ns.discardUnlessInjected(deployed.admitted)
	})
	deployed.awaitAnswer()
	return deployed
}
