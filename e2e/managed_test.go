//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	byImageVolume = "injector.delivery=image-volume"
	appArmorRules = "/oakum/** rwmk, /dev/oakum-* rw, ptrace peer=@{profile_name},"
)

func onManagedNode() bool { return os.Getenv("OAKUM_E2E_NODE") == "managed" }

func skipUnlessOnManagedNode(t *testing.T) {
	t.Helper()
	if !onManagedNode() {
		t.Skip("this needs E2E_PROVIDER=managed")
	}
}

// The other tests pass on a laxer node too, so this one asks what an injected pod really runs under.
func TestTheManagedNodeIsWhatItClaims(t *testing.T) {
	skipUnlessOnManagedNode(t)
	t.Parallel()
	release.install(t)
	web := newNamespace(t).start(servicePod("web", "musl"))
	node, err := cluster.CoreV1().Nodes().Get(t.Context(), "guest", metav1.GetOptions{})
	must(t, err)
	process := "/proc/" + web.mainPID()
	for _, fact := range []struct{ name, got, want string }{
		{"kernel", web.shell("uname -r"), `6\.12\..*`},
		{"runtime", node.Status.NodeInfo.ContainerRuntimeVersion, `containerd://2\..*`},
		{"spill directory", onNode(t, "stat -f -c %T "+process+"/root"+web.shell("echo $OAKUM_SPILL_DIR")), "xfs"},
		{"unit", onNode(t, `systemctl show -P ActiveState "$(basename "$(cat `+process+`/cgroup)")"`), "active"},
		{"cgroup", onNode(t, "cat "+process+"/cgroup"), `0::/kubepods\.slice/.*/cri-containerd-\w+\.scope`},
		{"udev", onNode(t, "systemctl show -P ActiveState systemd-udevd"), "active"},
		{"AppArmor profile", onNode(t, "cat "+process+"/attr/apparmor/current"), `cri-containerd\.apparmor\.d \(enforce\)`},
		{"huge pages", onNode(t, "cat /sys/kernel/mm/transparent_hugepage/enabled"), `\[always\] .*`},
		{"Yama scope", web.shell("cat /proc/sys/kernel/yama/ptrace_scope"), "1"},
	} {
		t.Logf("%s: %s", fact.name, fact.got)
		if !regexp.MustCompile("^" + fact.want + "$").MatchString(fact.got) {
			t.Errorf("want %s", fact.want)
		}
	}
}

func TestAPodsOwnAppArmorProfileCostsItNeitherItsStartNorItsPreload(t *testing.T) {
	skipUnlessOnManagedNode(t)
	t.Parallel()
	release.install(t)
	ns := newNamespace(t)
	confined := func(name, moreRules string) *corev1.Pod {
		onNode(t, fmt.Sprintf(`/sbin/apparmor_parser --replace <<<'profile %s flags=(attach_disconnected) {
			network, signal, /{app,usr}/** rmix, /{dev,proc,sys}/** r, %s }'`, name, moreRules))
		pod := limitedTo(labelled(servicePod(name, "preloading")), smallLimit)
		pod.Spec.SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &name}
		return pod
	}
	strict := ns.create(confined("strict", ""))
	requireText(t, strict.admitted.Annotations[contract.AnnotationSkipped], containerName)
	strict.awaitAnswer()
	requireText(t, onNode(t, "cat /proc/"+strict.mainPID()+"/maps"), "/app/libown.so")

	// The rules of docs/kubernetes.md. They do not let our init containers run.
	web := ns.start(annotated(confined("allowing", appArmorRules), contract.AnnotationContainers, containerName))
	requireText(t, web.shell("cat /proc/1/attr/apparmor/current /proc/1/maps"), "allowing (enforce)", "/app/libown.so", contract.LibraryPath)
	web.leak(3 * smallLimit)
	web.requireUnharmed()
	web.awaitReported()
}

func TestAnImageVolumeDeliversTheLibrary(t *testing.T) {
	skipUnlessOnManagedNode(t)
	release.install(t, byImageVolume)
	web := newNamespace(t).start(limitedTo(servicePod("web", "preloading"), smallLimit))
	spec := web.admitted.Spec
	if !slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == contract.VolumeLib && volume.Image != nil }) {
		t.Errorf("the volumes are %v", spec.Volumes)
	}
	if added := spec.InitContainers; len(added) != 1 || added[0].Name == contract.InstallContainer {
		t.Errorf("the init containers are %v, want only an inspector", added)
	}
	requireText(t, web.shell("cat /proc/1/maps"), "/app/libown.so", contract.LibraryPath)
	requireSurvivalInSecret(web)
}

func TestAPodWithSwapFillsItAndThenSpills(t *testing.T) {
	skipUnlessOnManagedNode(t)
	t.Parallel()
	release.install(t)
	ns := newNamespace(t)
	withSwap := func(name string) *corev1.Pod {
		pod := servicePod(name, "glibc")
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(memoryLimit/2, resource.BinarySI)}
		return pod
	}
	plain, web := ns.create(withSwap("plain")), ns.start(withSwap("web"))
	swapLimit := web.number("cat /sys/fs/cgroup/memory.swap.max")
	if swapLimit < memoryLimit/4 || swapLimit > memoryLimit {
		t.Fatalf("the pod may swap %d MiB", swapLimit/mebibyte)
	}

	plain.awaitAnswer()
	plain.leakUntilKilled(memoryLimit + swapLimit)

	web.leak(2 * (memoryLimit + swapLimit))
	web.requireUnharmed()
	swapped, spilled := web.number("cat /sys/fs/cgroup/memory.swap.current"), web.spillFileBytes()
	t.Logf("of %d MiB leaked, %d are in the spill file, and %d in a swap of %d", web.leaked()/mebibyte, spilled/mebibyte, swapped/mebibyte, swapLimit/mebibyte)
	if swapped < swapLimit/2 || swapped+spilled < web.leaked()-memoryLimit {
		t.Error("swap was meant to fill, and the spill file to take the rest")
	}
	web.awaitReported()
}
