//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The services never free their copy of an integer's digits.
const (
	digitsPerInteger   = 4000
	integersPerRequest = 64
	leakPerRequest     = digitsPerInteger * integersPerRequest
)

var leakingBody = func() []byte {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Filler, not a secret.
	integers := make([]string, integersPerRequest)
	for i := range integers {
		digits := make([]byte, digitsPerInteger)
		for j := range digits {
			digits[j] = "123456789"[random.IntN(9)]
		}
		integers[i] = string(digits)
	}
	return []byte("[" + strings.Join(integers, ",") + "]")
}()

// A service is a leaking pod, reached through the API server's proxy.
type service struct {
	ns       *namespace
	admitted *corev1.Pod
	port     int
	answered int // leaking requests
}

func (s *service) leaked() int { return s.answered * leakPerRequest }

// request makes one attempt, so that no retry hides a lost request.
func (s *service) request(method, path string, body []byte, want string) error {
	ctx, cancel := context.WithTimeout(s.ns.t.Context(), patience)
	defer cancel()
	address := fmt.Sprintf("%s/api/v1/namespaces/%s/pods/%s:%d/proxy%s", apiProxy.URL, s.ns.name, s.admitted.Name, s.port, path)
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := apiProxy.Client().Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && strings.TrimSpace(string(answer)) != want {
		return fmt.Errorf("%s %s of %s: %s %q, want %q", method, path, s.admitted.Name, response.Status, answer, want)
	}
	return err
}

func (s *service) awaitAnswer() {
	s.ns.t.Helper()
	eventually(s.ns.t, func() error { return s.request(http.MethodGet, "/healthz", nil, "ok") })
}

// tryToLeak stops at the first request that is not answered rightly. It waits out any time that a
// request leaves of its share at bytesPerSecond; 0 means no waiting.
func (s *service) tryToLeak(total, bytesPerSecond int) error {
	var pace <-chan time.Time
	if bytesPerSecond > 0 {
		pace = time.Tick(time.Second * leakPerRequest / time.Duration(bytesPerSecond))
	}
	for goal := s.leaked() + total; s.leaked() < goal; s.answered++ {
		if pace != nil {
			<-pace
		}
		if err := s.request(http.MethodPost, "/parse", leakingBody, fmt.Sprintf(`{"items":%d}`, integersPerRequest)); err != nil {
			return fmt.Errorf("after leaking %d MiB: %w", s.leaked()/mebibyte, err)
		}
	}
	return nil
}

func (s *service) leak(total int) {
	s.ns.t.Helper()
	must(s.ns.t, s.tryToLeak(total, 0))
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
	must(t, s.request(http.MethodGet, "/healthz", nil, "ok"))
	if pod, container := s.status(); pod.Phase != corev1.PodRunning || container.RestartCount != 0 {
		t.Fatalf("%s is %s (%s) after %d restarts", s.admitted.Name, pod.Phase, pod.Message, container.RestartCount)
	}
}

// leakUntilKilled fails unless the kernel kills the container before it has leaked atMost.
func (s *service) leakUntilKilled(atMost int) {
	t := s.ns.t
	t.Helper()
	if s.tryToLeak(atMost, 0) == nil {
		t.Fatalf("%s outlived a leak of %d MiB", s.admitted.Name, s.leaked()/mebibyte)
	}
	eventually(t, func() error {
		_, container := s.status()
		for _, end := range []*corev1.ContainerStateTerminated{container.State.Terminated, container.LastTerminationState.Terminated} {
			if end != nil && end.Reason == "OOMKilled" {
				return nil
			}
		}
		return fmt.Errorf("%s stopped answering but was not OOM-killed: %v", s.admitted.Name, &container)
	})
	t.Logf("%s was OOM-killed after leaking %d MiB", s.admitted.Name, s.leaked()/mebibyte)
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
