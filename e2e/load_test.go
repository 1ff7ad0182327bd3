//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The services never free their copy of an integer's digits.
const (
	digitsPerInteger   = 4000
	integersPerRequest = 64
	leakPerRequest     = digitsPerInteger * integersPerRequest
)

// One pod sends all the load. Gigabytes through the API server's proxy would take hours.
var loadPod struct {
	once      sync.Once
	namespace string
	err       error
}

func awaitLoadPod() error {
	loadPod.once.Do(func() { loadPod.err = startLoadPod() })
	return loadPod.err
}

func startLoadPod() error {
	ctx := context.Background()
	created, err := createNamespace(ctx)
	if err != nil {
		return err
	}
	loadPod.namespace = created.Name
	pod := servicePod("load", "load")
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m")},
	}
	if _, err := cluster.CoreV1().Pods(created.Name).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err = run(ctx, "kubectl", "wait", "pod/load", "--namespace", created.Name, "--for=condition=Ready", "--timeout", patience.String())
	return err
}

func removeLoadPod() error {
	if loadPod.namespace == "" {
		return nil
	}
	return cluster.CoreV1().Namespaces().Delete(context.Background(), loadPod.namespace, metav1.DeleteOptions{})
}

func (s *service) leaked() int { return s.answered * leakPerRequest }

func (s *service) mark() string {
	return fmt.Sprintf("1%010d", crc32.ChecksumIEEE([]byte(s.admitted.UID)))
}

// marker starts every integer that this pod leaks, and is nowhere else.
func (s *service) marker() string { return strings.Repeat(s.mark(), 4) }

// tryToLeak stops at the first request that is not answered rightly. A rate of 0 is full speed.
func (s *service) tryToLeak(total, bytesPerSecond int) error {
	if err := awaitLoadPod(); err != nil {
		return err
	}
	var interval time.Duration
	if bytesPerSecond > 0 {
		interval = time.Second * leakPerRequest / time.Duration(bytesPerSecond)
	}
	output, err := run(s.ns.t.Context(), "kubectl", "exec", "load", "--namespace", loadPod.namespace, "--", "/app/load",
		"-url=http://"+net.JoinHostPort(s.ip, strconv.Itoa(s.port))+"/parse", "-interval="+interval.String(),
		fmt.Sprint("-requests=", (total+leakPerRequest-1)/leakPerRequest),
		fmt.Sprint("-integers=", integersPerRequest), fmt.Sprint("-digits=", digitsPerInteger), "-mark="+s.mark())
	if err != nil {
		return err
	}
	count, failure, failed := strings.Cut(output, " ")
	answered, err := strconv.Atoi(count)
	s.answered += answered
	if failed {
		return fmt.Errorf("%s, after leaking %d MiB: %s", s.admitted.Name, s.leaked()/mebibyte, failure)
	}
	return err
}

func (s *service) leak(total int) {
	s.ns.t.Helper()
	must(s.ns.t, s.tryToLeak(total, 0))
}

// leakSteadily goes on in the background until the service dies, has leaked atMost, or stop is called.
func (s *service) leakSteadily(atMost, bytesPerSecond int) (stop func() error) {
	const secondsPerRound = 20
	var stopped atomic.Bool
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !stopped.Load() && s.leaked() < atMost {
			err = s.tryToLeak(secondsPerRound*bytesPerSecond, bytesPerSecond)
		}
		ended <- err
	}()
	return sync.OnceValue(func() error {
		stopped.Store(true)
		return <-ended
	})
}
