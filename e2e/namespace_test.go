//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"oakum.io/oakum/injector/contract"
)

// A namespace belongs to one test, and enforces restricted Pod Security.
type namespace struct {
	t    *testing.T
	name string
	pods typedcorev1.PodInterface
}

func newNamespace(t *testing.T) *namespace {
	t.Helper()
	created, err := createNamespace(t.Context())
	must(t, err)
	ns := &namespace{t, created.Name, cluster.CoreV1().Pods(created.Name)}
	t.Cleanup(ns.remove)
	return ns
}

// createNamespace returns once the namespace has its service account, before which pods are refused.
func createNamespace(ctx context.Context) (*corev1.Namespace, error) {
	created, err := cluster.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "oakum-e2e-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return created, poll(func() error {
		_, err := cluster.CoreV1().ServiceAccounts(created.Name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (ns *namespace) remove() {
	if ns.t.Failed() {
		ns.t.Log(describe(ns.name), lastFigures(ns.name))
		if *keep {
			return
		}
	}
	if err := cluster.CoreV1().Namespaces().Delete(context.Background(), ns.name, metav1.DeleteOptions{}); err != nil {
		ns.t.Error(err)
	}
}

// describe returns what one would look at after a failure: pods, warnings and logs.
func describe(namespace string) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var report strings.Builder
	kubectl := func(arguments ...string) string {
		output, err := run(ctx, "kubectl", append(arguments, "--namespace", namespace)...)
		if err != nil {
			return err.Error()
		}
		return output
	}
	fmt.Fprintln(&report, kubectl("get", "pods"))
	fmt.Fprintln(&report, kubectl("events", "--types", "Warning"))
	pods, _ := run(ctx, "kubectl", "get", "pods", "--output", "name", "--namespace", namespace) // its error is above
	for pod := range strings.FieldsSeq(pods) {
		fmt.Fprintln(&report, kubectl("logs", pod, "--all-containers", "--prefix", "--ignore-errors", "--tail", "20"))
	}
	return report.String()
}

// wouldInject asks the API server, in a dry run, whether the pod gets the allocator.
func (ns *namespace) wouldInject(pod *corev1.Pod) error {
	admitted, err := ns.pods.Create(ns.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && !isInjected(admitted) {
		return errors.New("the webhook does not inject")
	}
	return err
}

func (ns *namespace) wouldGetSidecar(pod *corev1.Pod) error {
	admitted, err := ns.pods.Create(ns.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && !slices.ContainsFunc(admitted.Spec.InitContainers, func(container corev1.Container) bool {
		return container.Name == contract.SidecarContainer
	}) {
		return errors.New("the webhook adds no sidecar")
	}
	return err
}

func isInjected(pod *corev1.Pod) bool {
	return len(contract.ReadRecord(pod.Annotations).Injected) > 0
}

// create does not wait, so that several pods can start together.
func (ns *namespace) create(pod *corev1.Pod) *service {
	ns.t.Helper()
	admitted, err := ns.pods.Create(ns.t.Context(), pod, metav1.CreateOptions{})
	must(ns.t, err)
	return &service{ns: ns, admitted: admitted, port: servicePort}
}

// discardUnlessInjected makes room for another try. The webhook fails open, so on a starved node a
// pod can rightly start without the allocator.
func (ns *namespace) discardUnlessInjected(pod *corev1.Pod) error {
	if isInjected(pod) {
		return nil
	}
	missed := fmt.Errorf("pod %s was admitted without the allocator", pod.Name)
	ns.t.Log(missed)
	return errors.Join(missed, ns.pods.Delete(ns.t.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
}

// start returns once the pod has the allocator and answers.
func (ns *namespace) start(pod *corev1.Pod) *service {
	ns.t.Helper()
	started := ns.inject(pod)
	started.awaitAnswer()
	return started
}

// inject returns once the pod has been admitted with the allocator.
func (ns *namespace) inject(pod *corev1.Pod) (started *service) {
	ns.t.Helper()
	eventually(ns.t, func() error {
		started = ns.create(labelled(pod))
		return ns.discardUnlessInjected(started.admitted)
	})
	return started
}
