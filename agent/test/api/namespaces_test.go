package api

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/test/nodetest"
)

func (w *world) createNamespace(t *testing.T, name string) {
	must(t, w.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// deleteNamespace also does the part of the controller, which is not running.
func (w *world) deleteNamespace(t *testing.T, name string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	must(t, w.Delete(t.Context(), namespace))
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.Event{}} {
		must(t, w.DeleteAllOf(t.Context(), kind, client.InNamespace(name)))
	}
	must(t, w.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace))
	namespace.Spec.Finalizers = nil
	must(t, w.SubResource("finalize").Update(t.Context(), namespace))
}

func (w *world) testReusedNamespace(t *testing.T) {
	podsDir, program, started := t.TempDir(), nodetest.CompileService(t), time.Now()
	built := &agent{grpcAddress: nodetest.FreeAddress(t)}
	w.runBuiltAgent(t, "shared", podsDir, t.TempDir(), built.grpcAddress)
	admin, newcomer := built.withCertificate(t, w.Config), built.withCertificate(t, w.certified(t, "newcomer"))
	await := func(namespace string, dead bool) {
		nodetest.Eventually(t, func() error {
			containers, err := admin.list(namespace)
			if !slices.ContainsFunc(containers, func(c *agentv1.Container) bool { return c.GetProcesses() > 0 && (c.GetEnded() != nil) == dead }) {
				return errors.Join(err, fmt.Errorf("%s has %v", namespace, containers))
			}
			return nil
		})
	}
	die := func(namespace string) {
		pod := w.runPod(t, "shared", namespace, "web")
		service := nodetest.StartService(t, nodetest.UnderAllocator(t, nodetest.StatsDir(podsDir, pod, "app")), program)
		service.Do(t, "grow")
		await(namespace, false)
		service.Stop()
		slices.Reverse(pod.Status.ContainerStatuses)
		w.Kill(t, pod, "OOMKilled", started)
		await(namespace, true)
	}
	// Each way of reading has a namespace of its own, since the first reader makes the agent drop the report.
	web := func(namespace string) *agentv1.ContainerName {
		return &agentv1.ContainerName{Namespace: namespace, Pod: "web", Container: "app"}
	}
	empty := func(containers []*agentv1.Container, err error) {
		if t.Helper(); len(containers) > 0 || err != nil {
			t.Errorf("the next team sees %v: %v", containers, err)
		}
	}
	for namespace, read := range map[string]func(string){
		"reported": func(namespace string) {
			_, err := newcomer.GetReport(newcomer.ctx, &agentv1.GetReportRequest{Name: web(namespace), Previous: true})
			wantCode(t, "the report", err, codes.NotFound)
		},
		"profiled": func(namespace string) {
			_, err := newcomer.GetProfile(newcomer.ctx, &agentv1.GetProfileRequest{Name: web(namespace), Previous: true})
			wantCode(t, "the profile", err, codes.NotFound)
		},
		"listed": func(namespace string) { empty(newcomer.list(namespace)) },
		"watched": func(string) {
			_, containers, err := newcomer.watch("")
			empty(containers, err)
		},
	} {
		w.createNamespace(t, namespace)
		die(namespace)
		w.deleteNamespace(t, namespace)
		await(namespace, true) // An administrator can read it until the name is taken.
		w.createNamespace(t, namespace)
		w.grant(t, "newcomer", namespace, "oakum-view")
		read(namespace)
	}

	die("reported")
	_, err := newcomer.GetReport(newcomer.ctx, &agentv1.GetReportRequest{Name: web("reported"), Previous: true})
	wantCode(t, "the next team's own report", err, codes.OK)
}
