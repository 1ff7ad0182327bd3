//go:build e2e

package e2e

import (
	"crypto/x509"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

func TestHelmTestPasses(t *testing.T) {
	t.Parallel()
	release.install(t)
	mustRun(t, "helm", "test", releaseName, "--namespace", releaseNamespace, "--timeout", patience.String())
}

func TestDoctorApprovesOfTheInstalledChart(t *testing.T) {
	t.Parallel()
	release.install(t)
	t.Log(mustRun(t, "../bin/oakum", "doctor", "--cluster"))
}

func TestImagesOwnPreloadIsKept(t *testing.T) {
	t.Parallel()
	release.install(t)
	web := newNamespace(t).start(servicePod("web", "preloading"))
	maps := web.shell("cat /proc/1/maps")
	for _, library := range []string{"/app/libown.so", contract.LibraryPath} {
		if !strings.Contains(maps, library) {
			t.Errorf("%s is not loaded:\n%s", library, maps)
		}
	}
	web.leak(memoryLimit / 8)
	web.awaitReported()
}

func TestContainersOfOneImageShareAnInspectorAndKeepTheirOwnPreloads(t *testing.T) {
	t.Parallel()
	release.install(t)
	ns := newNamespace(t)
	mustRun(t, "kubectl", "create", "configmap", "none", "--namespace", ns.name, "--from-literal=LD_PRELOAD=")
	pod := servicePod("two", "preloading")
	second := *pod.Spec.Containers[0].DeepCopy()
	second.Name, second.Command = "second", []string{"busybox", "sleep", "3600"}
	second.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "none"}}}}
	pod.Spec.Containers = append(pod.Spec.Containers, second)
	web := ns.start(pod)
	if added := web.admitted.Spec.InitContainers; len(added) != 2 {
		t.Errorf("the init containers are %v", added)
	}
	requireText(t, web.shell("cd /oakum/preload; echo $(cat app/liboakum.so.list) $(readlink second/liboakum.so) ."),
		"/app/libown.so:"+contract.LibraryPath+" "+contract.LibraryPath+" .")
}

func TestTheAgentCanVerifyHTTPSServers(t *testing.T) {
	if !inGuest() {
		t.Skip("the image has no shell, so its files are read from the guest")
	}
	t.Parallel()
	release.install(t)
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(onNode(t, `cat "/proc/`+agentPID+`/root/etc/ssl/certs/ca-certificates.crt"`))) {
		t.Error("the image has no certificate authority")
	}
}
