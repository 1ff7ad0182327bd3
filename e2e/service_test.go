//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A service is a leaking pod.
type service struct {
	ns       *namespace
	admitted *corev1.Pod
	ip       string // known once it has answered; only the load pod dials it
	port     int
	answered int // leaking requests
}

func (s *service) limit() int {
	return int(s.admitted.Spec.Containers[0].Resources.Limits.Memory().Value())
}

func (s *service) checkHealth() error {
	answer, err := s.ns.pods.ProxyGet("http", s.admitted.Name, strconv.Itoa(s.port), "/healthz", nil).DoRaw(s.ns.t.Context())
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", s.admitted.Name, err)
	}
	if strings.TrimSpace(string(answer)) != "ok" {
		return fmt.Errorf("%s answers %q", s.admitted.Name, answer)
	}
	return nil
}

func (s *service) awaitAnswer() {
	s.ns.t.Helper()
	eventually(s.ns.t, s.checkHealth)
	pod, _ := s.status()
	s.ip = pod.PodIP
}

func (s *service) status() (corev1.PodStatus, corev1.ContainerStatus) {
	s.ns.t.Helper()
	pod, err := s.ns.pods.Get(s.ns.t.Context(), s.admitted.Name, metav1.GetOptions{})
	must(s.ns.t, err)
	if len(pod.Status.ContainerStatuses) == 0 {
		return pod.Status, corev1.ContainerStatus{}
	}
	return pod.Status, pod.Status.ContainerStatuses[0]
}

// requireUnharmed fails if the pod was ever restarted, evicted or left unable to answer.
func (s *service) requireUnharmed() {
	t := s.ns.t
	t.Helper()
	must(t, s.checkHealth())
	if pod, container := s.status(); pod.Phase != corev1.PodRunning || container.RestartCount != 0 {
		t.Fatalf("%s is %s (%s) after %d restarts", s.admitted.Name, pod.Phase, pod.Message, container.RestartCount)
	}
}

// leakUntilKilled fails unless the kernel kills the container before it has leaked atMost.
func (s *service) leakUntilKilled(atMost int) {
	s.ns.t.Helper()
	s.requireKilled(s.tryToLeak(atMost, 0))
}

// requireKilled takes the error that ended a leak, and returns the time of the OOM kill.
func (s *service) requireKilled(lost error) (at time.Time) {
	t := s.ns.t
	t.Helper()
	if lost == nil {
		t.Fatalf("%s outlived a leak of %d MiB", s.admitted.Name, s.leaked()/mebibyte)
	}
	eventually(t, func() error {
		_, container := s.status()
		for _, end := range []*corev1.ContainerStateTerminated{container.State.Terminated, container.LastTerminationState.Terminated} {
			if end != nil && end.Reason == "OOMKilled" {
				at = end.FinishedAt.Time
				return nil
			}
		}
		return fmt.Errorf("not OOM-killed, but %w: %v", lost, &container)
	})
	t.Logf("%s was OOM-killed after leaking %d MiB", s.admitted.Name, s.leaked()/mebibyte)
	return at
}

// in gives a subtest the same service, with failures going to that subtest.
func (s *service) in(t *testing.T) *service {
	return &service{ns: &namespace{t, s.ns.name, s.ns.pods}, admitted: s.admitted, ip: s.ip, port: s.port}
}

// restart interrupts Python, and waits until the kubelet has started the container again.
func (s *service) restart() {
	t := s.ns.t
	t.Helper()
	_, before := s.status()
	// In the background, because the container's end would cut the session short.
	s.shell("(sleep 2; kill -INT 1) >/dev/null 2>&1 &")
	eventually(t, func() error {
		if _, now := s.status(); now.RestartCount == before.RestartCount {
			return fmt.Errorf("%s has not restarted", s.admitted.Name)
		}
		return nil
	})
	s.answered = 0
	s.awaitAnswer()
}

// shell runs a script in the container. BusyBox is static, so the allocator plays no part in it.
func (s *service) shell(script string) string {
	s.ns.t.Helper()
	return mustRun(s.ns.t, "kubectl", "exec", "--namespace", s.ns.name, s.admitted.Name, "--container", containerName,
		"--", "busybox", "sh", "-c", script)
}

// number runs a script in the container that prints one number.
func (s *service) number(script string) int {
	s.ns.t.Helper()
	number, err := strconv.Atoi(s.shell(script))
	must(s.ns.t, err)
	return number
}
