//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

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
	pod := ns.spillTo(servicePod("full-disk", "ujson"), "oakum-e2e-small")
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
func (s *service) spillFileBytes() int {
	s.ns.t.Helper()
	return s.number(`for file in /proc/1/task/*/fd/*; do
			case $(readlink "$file") in "$OAKUM_SPILL_DIR"/*) stat -L -c '%i %b' "$file" ;; esac
		done | sort -u | awk '{blocks += $2} END {printf "%d", blocks * 512}'`)
}
