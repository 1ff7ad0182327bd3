//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPodsStartWhileTheWebhookIsDown(t *testing.T) {
	release.install(t)
	scale := func(replicas int) error {
		_, err := run(context.Background(), "kubectl", "scale", "deployment/oakum-injector", "--namespace", releaseNamespace,
			fmt.Sprint("--replicas=", replicas))
		return err
	}
	must(t, scale(0))
	t.Cleanup(func() { must(t, scale(2)) })
	awaitPodCount(t, "injector", 0)

	ns := newNamespace(t)
	web := ns.create(labelled(servicePod("web", "musl")))
	if isInjected(web.admitted) {
		t.Fatal("the pod was injected, so the webhook was not down")
	}
	web.awaitAnswer()
	web.requireUnharmed()

	must(t, scale(2))
	awaitWebhook(t)
}

func TestPodsRunOnWhenTheAgentIsKilledUpgradedOrUninstalled(t *testing.T) {
	release.install(t)
	web := newNamespace(t).start(servicePod("web", "ujson"))
	web.leak(memoryLimit / 4)
	web.awaitReported()

	// Each step leaks the whole limit, which only a working allocator survives, while the event unfolds.
	leakDuring := func(event func()) {
		t.Helper()
		leaked := make(chan error, 1)
		go func() { leaked <- web.tryToLeak(memoryLimit, 0) }()
		event()
		must(t, <-leaked)
		web.requireUnharmed()
	}
	reporter := func() string {
		t.Helper()
		return string(web.awaitSeries(`oakum_live_bytes{$pod} >= %d`, web.leaked()).Metric["instance"])
	}

	first := reporter()
	leakDuring(func() {
		mustRun(t, "kubectl", "delete", "pod", first, "--namespace", releaseNamespace, "--grace-period=0", "--force")
	})
	web.awaitSeries(`oakum_live_bytes{$pod, instance!=%q} unless on () up{instance=%[1]q}`, first)

	second := reporter()
	leakDuring(func() { release.install(t, "agent.resources.limits.memory=300Mi") })
	web.awaitSeries(`oakum_live_bytes{$pod, instance!=%q} >= %d`, second, web.leaked())

	must(t, release.uninstall(t.Context()))
	awaitPodCount(t, "agent", 0)
	awaitPodCount(t, "injector", 0)
	web.leak(memoryLimit)
	web.requireUnharmed()

	// The library lives in the pod's own volume, so it outlasts the chart even across a restart.
	// The new process can get no key, so it writes nothing.
	awaitPodCount(t, "encryptor", 0)
	web.restart()
	web.leak(memoryLimit / 2)
	if held := web.spillFileBytes(); held != 0 {
		t.Errorf("with no encryptor, the spill file holds %d bytes", held)
	}
}

// awaitPodCount waits until one of the chart's components has that many pods, in any state.
func awaitPodCount(t *testing.T, component string, want int) {
	t.Helper()
	eventually(t, func() error {
		pods, err := cluster.CoreV1().Pods(releaseNamespace).List(t.Context(),
			metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
		if err == nil && len(pods.Items) != want {
			return fmt.Errorf("the %s has %d pods, want %d", component, len(pods.Items), want)
		}
		return err
	})
}
