//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func goPod(name string, limitBytes int64) *corev1.Pod {
	pod := servicePod(name, "static")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.Containers[0].Command = []string{"/app/goleak"}
	pod.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = *resource.NewQuantity(limitBytes, resource.BinarySI)
	return pod
}

func TestAStaticGoPodsLineOutlivesItsKill(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form does not build the plugin")
	}
	release.install(t)
	ns := newNamespace(t)
	source, err := os.ReadFile("goleak/main.go")
	must(t, err)
	before, _, _ := strings.Cut(string(source), "// the leaking line")
	line := fmt.Sprintf("goleak/main.go:%d", strings.Count(before, "\n")+1)
	awaitLine := func(arguments string) {
		eventually(t, func() error {
			text, err := run(t.Context(), "kubectl", strings.Fields("oakum leaks --namespace "+ns.name+" "+arguments)...)
			if err == nil && !strings.Contains(text, line) {
				err = fmt.Errorf("leaks %s has no %s:\n%s", arguments, line, text)
			}
			return err
		})
	}

	// Nobody asks about this one while it lives.
	doomed := labelled(goPod("doomed", 96*mebibyte))
	eventually(t, func() error { return ns.wouldInject(doomed) })
	ns.create(doomed)
	ns.awaitDiagnosis("pod/doomed --previous", func(d diagnosis) bool { return d.Verdict == "leaking" && d.OOMKill.Cause == "leak" })
	awaitLine("pod/doomed --previous")

	ns.create(goPod("unlabelled", 400*mebibyte))
	ns.awaitDiagnosis("pod/unlabelled", func(d diagnosis) bool { return d.Verdict == "growing" })
	awaitLine("pod/unlabelled")
}
