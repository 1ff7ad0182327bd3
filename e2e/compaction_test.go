//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const (
	racedPages    = 4000
	skippedStatus = 77 // of the allocator's test programs
)

// Not parallel: the program gives each round of merges 90 seconds, and the node may be emulated.
func TestMergesRaceARestrictedPodUnharmed(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form does not build this test's image")
	}
	release.install(t)
	t.Run("with spill", func(t *testing.T) { requireUnharmedByMerges(t) })
	t.Run("without spill", func(t *testing.T) {
		requireUnharmedByMerges(t, corev1.EnvVar{Name: "OAKUM_SPILL_LIMIT", Value: "0"})
	})
}

// The program checks its own bytes and calls, and counts the merges in its own stats.
func requireUnharmedByMerges(t *testing.T, settings ...corev1.EnvVar) {
	t.Helper()
	pod := servicePod("race", "race")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	container := &pod.Spec.Containers[0]
	container.Args = []string{"sh", "-c",
		`busybox grep -E '^(Seccomp|CapEff):' /proc/self/status && exec /app/race writers_calls_and_forks_race_merges_unharmed`}
	container.Env = append([]corev1.EnvVar{
		{Name: "OAKUM_STALE_AFTER", Value: "100ms"}, {Name: "MERGED_PAGES", Value: strconv.Itoa(racedPages)},
	}, settings...)
	race := newNamespace(t).inject(pod)

	var end *corev1.ContainerStateTerminated
	eventually(t, func() error {
		status, container := race.status()
		if end = container.State.Terminated; end == nil {
			return fmt.Errorf("the pod is %s", status.Phase)
		}
		return nil
	})
	output := mustRun(t, "kubectl", "logs", "--namespace", race.ns.name, pod.Name, "--container", containerName)
	t.Log("\n" + output)
	if end.ExitCode == skippedStatus {
		t.Skip("the node's architecture has no pauses")
	}
	if end.ExitCode != 0 {
		t.Fatalf("the program ended with status %d (%s)", end.ExitCode, end.Reason)
	}
	if !regexp.MustCompile(`CapEff:\s+0+\nSeccomp:\s+2\n`).MatchString(output) {
		t.Error("it had capabilities, or no seccomp filter")
	}
	var merged int
	if _, err := fmt.Sscan(regexp.MustCompile(`\d+ pages merged`).FindString(output), &merged); err != nil || merged < racedPages {
		t.Errorf("%d pages were merged, want at least %d: %v", merged, racedPages, err)
	}
}
