//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oakum.io/oakum/injector/contract"
)

// markersLeft counts the service's marker on the node's disk, while it runs and once it has gone.
func (s *service) markersLeft() (running, afterwards int) {
	t := s.ns.t
	t.Helper()
	running = markersOnNodeDisk(t, s.marker())
	s.delete()
	afterwards = markersOnNodeDisk(t, s.marker())
	t.Logf("the raw disk had %d markers while the pod ran, and %d afterwards", running, afterwards)
	return running, afterwards
}

// delete waits for the kubelet, which could not finish if a volume were busy.
func (s *service) delete() {
	s.ns.t.Helper()
	mustRun(s.ns.t, "kubectl", "delete", "pod", s.admitted.Name, "--namespace", s.ns.name, "--timeout", patience.String())
}

// startHoard returns once each worker of images/hoard.c has leaked that much.
func (ns *namespace) startHoard(pod *corev1.Pod, workers, bytes int) *service {
	ns.t.Helper()
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.Containers[0].Command = []string{"/app/hoard", fmt.Sprint(workers), fmt.Sprint(bytes / mebibyte)}
	hoard := ns.inject(pod)
	hoard.awaitLines("leaked", workers)
	return hoard
}

// awaitLines returns the container's log, once it has that many such lines.
func (s *service) awaitLines(line string, count int) (log string) {
	t := s.ns.t
	t.Helper()
	eventually(t, func() (err error) {
		log, err = run(t.Context(), "kubectl", "logs", "--namespace", s.ns.name, s.admitted.Name, "--container", containerName)
		if _, container := s.status(); container.State.Terminated != nil {
			t.Fatalf("%s has ended: %v\n%s", s.admitted.Name, container.State.Terminated, log)
		}
		if found := strings.Count(log+"\n", line+"\n"); err == nil && found < count {
			return fmt.Errorf("%s has said %q %d times, not %d", s.admitted.Name, line, found, count)
		}
		return err
	})
	return log
}

func (s *service) readHoardBack(answersInAll int) {
	s.ns.t.Helper()
	s.shell("kill -USR1 -1")
	s.awaitLines("intact", answersInAll)
}

func awaitDevices(t *testing.T, want int) {
	t.Helper()
	eventually(t, func() error {
		if found := nodeDevices(t); found != want {
			return fmt.Errorf("the node has %d loop and mapped devices, want %d", found, want)
		}
		return nil
	})
}

// awaitNothingLeft allows for what logs and the runtime have written meanwhile.
func awaitNothingLeft(t *testing.T, freeBefore int) {
	t.Helper()
	awaitDevices(t, 0)
	eventually(t, func() error {
		if _, free := nodeDisk(t); free < freeBefore-32*mebibyte {
			return fmt.Errorf("%d MiB of the disk have not come back", (freeBefore-free)/mebibyte)
		}
		return nil
	})
}

// ownDevices is a script that lists the pod's mapped devices, whose names hold its UID.
func (s *service) ownDevices() string {
	return fmt.Sprintf(`grep -sl %s /sys/block/dm-*/dm/name | sed 's|/dm/name||'`, s.admitted.UID)
}

// awaitOwnDevices waits until the pod has that many devices with at least so many bytes written.
func (s *service) awaitOwnDevices(want, writtenBytes int) {
	t := s.ns.t
	t.Helper()
	// The seventh field is the sectors written.
	script := fmt.Sprintf(`for each in $(%s); do cat "$each/stat"; done | awk '$7 * 512 >= %d {n++} END {print n + 0}'`, s.ownDevices(), writtenBytes)
	eventually(t, func() error {
		if found := numberOnNode(t, script); found != want {
			return fmt.Errorf("%s has %d devices with %d bytes or more, want %d", s.admitted.Name, found, writtenBytes, want)
		}
		return nil
	})
}

func TestNoDeviceOrDiskSpaceOutlivesItsPod(t *testing.T) {
	skipUnlessLongInGuest(t)
	release.install(t)
	awaitDevices(t, 0)
	_, freeBefore := nodeDisk(t)

	// It outlasts the steps, so the killed pod still exists when the node is searched.
	ns := newNamespace(t)
	t.Run("side by side", func(t *testing.T) {
		for name, step := range map[string]func(*namespace){
			"an OOM kill": requireOOMKillFreesAll, "fifty processes": requireFiftyShareTheNode, "a hostile pod": requireHostilePodGetsOnlyItsShare,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				step(&namespace{t, ns.name, ns.pods})
			})
		}
	})
	awaitNothingLeft(t, freeBefore)
	if restarts := statusOf(t, "encryptor").RestartCount; restarts != 0 {
		t.Fatalf("the encryptor restarted %d times", restarts)
	}
	t.Run("a crash and an uninstall", func(t *testing.T) {
		hoard := newNamespace(t).startHoard(servicePod("hoard", "glibc"), 1, 3*memoryLimit/2)
		agentRestarts := statusOf(t, "agent").RestartCount
		onNode(t, `kill -KILL "$(busybox pidof oakum-encryptor)" && kill -KILL "`+agentPID+`"`)
		eventually(t, func() error {
			if statusOf(t, "encryptor").RestartCount == 0 {
				return fmt.Errorf("the encryptor has not restarted")
			}
			// Only an agent that is running can erase its state.
			if agent := statusOf(t, "agent"); agent.RestartCount == agentRestarts || !agent.Ready {
				return fmt.Errorf("the agent is not back")
			}
			return nil
		})
		must(t, release.uninstall(t.Context()))
		awaitPodCount(t, "encryptor", 0)
		awaitPodCount(t, "agent", 0)
		if left := onNode(t, "ls -A /var/lib/oakum"); left != "" {
			t.Errorf("the agent left %s", left)
		}
		hoard.readHoardBack(1)
		hoard.delete()
		awaitNothingLeft(t, freeBefore)
	})
}

func requireOOMKillFreesAll(ns *namespace) {
	pod := annotated(servicePod("killed", "musl"), contract.AnnotationSpillLimit, "64Mi")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	web := ns.start(pod)
	web.leak(memoryLimit)
	web.awaitOwnDevices(1, mebibyte)
	web.leakUntilKilled(memoryLimit)
	web.awaitOwnDevices(0, 0)
}

func requireFiftyShareTheNode(ns *namespace) {
	const workers = 50
	pod := annotated(annotated(servicePod("fifty", "glibc"), contract.AnnotationMemoryTarget, "4Mi"), contract.AnnotationCompact, "false")
	pod.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("2Gi")
	hoard := ns.startHoard(pod, workers, 14*mebibyte)
	// With compaction off, what a worker leaked before it had its device stays in RAM.
	hoard.awaitOwnDevices(workers, 0)
	hoard.shell("kill -USR2 -1")
	hoard.awaitLines("leaked", 2*workers)
	hoard.awaitOwnDevices(workers, mebibyte)
	hoard.readHoardBack(workers)
	hoard.delete()
}

func statusOf(t *testing.T, component string) corev1.ContainerStatus {
	t.Helper()
	pods, err := cluster.CoreV1().Pods(releaseNamespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	must(t, err)
	return pods.Items[0].Status.ContainerStatuses[0]
}

func requireHostilePodGetsOnlyItsShare(ns *namespace) {
	t := ns.t
	// Capabilities 0, 21 and 27 are CHOWN, SYS_ADMIN and MKNOD.
	confinement := onNode(t, `cd "/proc/$(busybox pidof oakum-encryptor)"; grep -h ^CapPrm task/*/status | sort -u
		echo interfaces: $(awk 'NR > 2 {print $1}' net/dev) tokens: $(ls root/var/run/secrets 2>/dev/null) .`)
	requireText(t, confinement, "CapPrm:\t0000000008200001\ninterfaces: lo: tokens: .")

	pod := ns.spillTo(servicePod("hostile", "glibc"), "oakum-e2e-small")
	pod.Spec.Containers[0].Command = []string{"/app/hostile"}
	hostile, web := ns.inject(pod), ns.inject(servicePod("honest", "musl"))
	log := hostile.awaitLines("flooding", 1)
	requireText(t, log, "devices: 128, then disk quota exceeded")
	if strings.Count(log, ": false\n") != 9 {
		t.Error("it got something that it must not have")
	}

	web.awaitAnswer()
	web.leak(3 * memoryLimit / 2)
	web.requireUnharmed()
	hostile.delete()
	web.delete()
}

// The control of TestSmallPodOutlivesItsLimit's search.
func TestWithEncryptionOffTheLeakIsOnTheRawDisk(t *testing.T) {
	skipUnlessLongInGuest(t)
	release.install(t, "spill.encryption=off")
	awaitPodCount(t, "encryptor", 0)
	web := newNamespace(t).start(limitedTo(servicePod("clear", "musl"), smallLimit))
	requireSurvival(web, 0)
	if running, afterwards := web.markersLeft(); min(running, afterwards) < memoryLimit/digitsPerInteger {
		t.Error("the search misses markers that must be there")
	}
}

func TestWithNoEncryptorNothingIsWrittenAndAllSayWhy(t *testing.T) {
	release.install(t, "agent.mode=sidecar")
	awaitPodCount(t, "encryptor", 0)
	ns := newNamespace(t)
	eventually(t, func() error { return ns.wouldGetSidecar(labelled(servicePod("probe", "ujson"))) })
	web := ns.start(servicePod("web", "musl"))
	web.leak(memoryLimit / 8)
	web.awaitSeries(`oakum_spill_processes{$pod, state="no_encryption"} == 1`)
	web.leak(memoryLimit / 2)
	if held := web.spillFileBytes(); held != 0 {
		t.Errorf("the spill file holds %d bytes", held)
	}
	web.requireUnharmed()
	if _, err := run(t.Context(), "../bin/oakum", "doctor", "--cluster"); err == nil || !strings.Contains(err.Error(), "there is no encryptor") {
		t.Errorf("the doctor says: %v", err)
	}
}
