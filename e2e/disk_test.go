//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

func TestReachingTheSpillCapNeverEvictsThePod(t *testing.T) {
	t.Parallel()
	release.install(t)
	const spillCap = 64 * mebibyte
	ns := newNamespace(t)
	capped := func(name, image string) *service {
		return ns.start(annotated(servicePod(name, image), contract.AnnotationSpillLimit, fmt.Sprint(spillCap)))
	}
	web, control := capped("web", "ujson"), capped("control", "musl")

	web.leak(spillCap + memoryLimit/2)
	web.awaitSeries(`oakum_spill_processes{$pod, state="limit_reached"} == 1`)
	// The kubelet does not count an unlinked file unless it uses quotas, so check the size as well.
	volumeLimit := spillVolumeLimit(t, web.admitted)
	if held := web.spillFileBytes(); held < spillCap/2 || held > volumeLimit {
		t.Errorf("the spill file holds %d bytes, with a cap of %d and a volume of %d", held, spillCap, volumeLimit)
	}

	// A pod that does overfill the same volume shows that the kubelet has had its chance to evict.
	control.shell(fmt.Sprintf(`fallocate -l %d "$OAKUM_SPILL_DIR/filler"`, volumeLimit+mebibyte))
	eventually(t, func() error {
		if status, _ := control.status(); status.Reason != "Evicted" {
			return fmt.Errorf("the control pod is %s, not evicted", status.Phase)
		}
		return nil
	})
	web.requireUnharmed()
}

func TestFullDiskHarmsNothingAndSpillingResumesAfterIt(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	pod := ns.spillTo(annotated(servicePod("full-disk", "ujson"), contract.AnnotationStaleAfter, "2m"), "oakum-e2e-small")
	release.install(t)
	web := ns.start(pod)
	web.leak(memoryLimit / 4)
	web.awaitSeries(`oakum_spill_file_bytes{$pod} > 0`)

	if answer := web.shell("dd if=/dev/zero of=/disk/filler bs=64k count=4096 2>&1; sync /disk/filler"); !strings.Contains(answer, "No space left") {
		t.Fatalf("the disk did not fill: %s", answer)
	}
	web.leak(memoryLimit / 4)
	web.awaitSeries(`oakum_spill_processes{$pod, state="disk_full"} == 1`)
	web.requireUnharmed()

	whenFull := web.spillFileBytes()
	web.shell("rm /disk/filler")
	web.keepLeakingUntil(`oakum_spill_file_bytes{$pod} > %d`, whenFull+4*mebibyte)
	web.awaitReported()
	web.requireUnharmed()
}

func spillVolumeLimit(t *testing.T, pod *corev1.Pod) int {
	t.Helper()
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == contract.VolumeSpill && volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil {
			return int(volume.EmptyDir.SizeLimit.Value())
		}
	}
	t.Fatalf("pod %s has no size-limited spill volume", pod.Name)
	return 0
}

// spillFileBytes is the disk space that the first process's spill files hold, by the kernel's count.
// Several threads have each file, and its size can change between the looks at them.
func (s *service) spillFileBytes() int {
	s.ns.t.Helper()
	return s.number(`for file in /proc/1/task/*/fd/*; do
			case $(readlink "$file") in "$OAKUM_SPILL_DIR"/*) stat -L -c '%i %b' "$file" ;; esac
		done | awk '$2 > most[$1] {most[$1] = $2} END {for (file in most) blocks += most[file]; printf "%d", blocks * 512}'`)
}

// Not parallel: it leaves the node's disk only a little more than the quarter that spilling must spare.
func TestLeakersOnASmallNodeDiskGetNobodyEvicted(t *testing.T) {
	skipUnlessLongInGuest(t)
	const roomBytes = 128 * mebibyte
	release.install(t)
	ns := newNamespace(t)
	neighbour := servicePod("neighbour", "musl")
	neighbour.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	neighbour.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	pods := []*service{ns.create(neighbour), ns.start(servicePod("first", "musl")), ns.start(servicePod("second", "musl"))}
	pods[0].awaitAnswer()
	must(t, awaitLoadPod())
	awaitDevices(t, 0)
	total, free := nodeDisk(t)
	onNode(t, fmt.Sprint("fallocate /var/tmp/filler -l ", free-total/4-roomBytes))
	t.Cleanup(func() {
		_, err := run(context.Background(), "guest/ssh", "rm /var/tmp/filler")
		must(t, err)
	})

	for range 9 {
		pods[1].leak(memoryLimit / 8)
		pods[2].leak(memoryLimit / 8)
	}
	pods[1].awaitSeries(`oakum_spill_processes{$pod, state="disk_full"} == 1`)
	pods[2].awaitSeries(`oakum_spill_processes{$pod, state="disk_full"} == 1`)
	if _, free = nodeDisk(t); free < total/4-8*mebibyte {
		t.Errorf("only %d of %d MiB are free", free/mebibyte, total/mebibyte)
	}
	pods[0].shell(fmt.Sprintf("fallocate -l %d /scratch/large", total*8/100))

	// The kubelet looks every ten seconds, and reports pressure for five minutes once it has seen any.
	time.Sleep(45 * time.Second)
	if pressure := mustRun(t, "kubectl", "get", "node", "guest", "--output", `jsonpath={.status.conditions[?(@.type=="DiskPressure")].status}`); pressure != "False" {
		t.Errorf("DiskPressure is %s", pressure)
	}
	for _, pod := range pods {
		pod.requireUnharmed()
	}
}
