//go:build e2e

package e2e

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Not parallel, since it takes times. It only reports them: an emulated node's say little of a real one's.
func TestStartUpBesideAPlainPod(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form takes no times")
	}
	t.Run("init container", func(t *testing.T) {
		release.install(t)
		reportStartUps(t, 1)
	})
	t.Run("image volume", func(t *testing.T) {
		skipUnlessOnManagedNode(t)
		release.install(t, byImageVolume)
		reportStartUps(t, 0)
	})
}

func reportStartUps(t *testing.T, installers int) {
	t.Helper()
	const rounds = 5
	declared := labelled(servicePod("preload-in-env", "glibc"))
	declared.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LD_PRELOAD"}}
	kinds := []struct {
		pod            *corev1.Pod
		initContainers int
		times          []time.Duration
	}{
		{pod: servicePod("plain", "glibc")},
		{pod: labelled(servicePod("injected", "glibc")), initContainers: installers + 1},
		{pod: declared, initContainers: installers},
	}
	ns := newNamespace(t)
	// In turns, so that a busy spell slows every kind.
	for range rounds {
		for i := range kinds {
			kind := &kinds[i]
			started, took := ns.timeStart(kind.pod)
			if added := len(started.admitted.Spec.InitContainers); added != kind.initContainers || isInjected(started.admitted) != (i > 0) {
				t.Fatalf("%s has %d init containers, and the annotations %v", kind.pod.Name, added, started.admitted.Annotations)
			}
			kind.times = append(kind.times, took.Round(100*time.Millisecond))
			started.delete()
		}
	}
	for _, kind := range kinds {
		slices.Sort(kind.times)
		t.Logf("%-14s  init containers: %d  median: %v  all: %v", kind.pod.Name, kind.initContainers, kind.times[rounds/2], kind.times)
	}
}

// timeStart measures from the request for a pod to its first answer.
func (ns *namespace) timeStart(pod *corev1.Pod) (*service, time.Duration) {
	ns.t.Helper()
	began := time.Now()
	started := ns.create(pod)
	must(ns.t, wait.PollUntilContextTimeout(ns.t.Context(), 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		// Asking the pod any earlier would load the node, and most for the pods that take longest.
		_, container := started.status()
		return container.Ready && started.checkHealth() == nil, nil
	}))
	return started, time.Since(began)
}
