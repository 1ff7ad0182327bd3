//go:build e2e

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

const smallLimit = 32 * mebibyte

// survivedLeak is ten times the limit. With -short, it is at most three times the usual one.
func survivedLeak(limit int) int {
	if testing.Short() {
		return min(10*limit, 3*memoryLimit)
	}
	return 10 * limit
}

func TestPlainPodIsOOMKilled(t *testing.T) {
	t.Parallel()
	forEachLibc(t, func(t *testing.T, image string) {
		plain := newNamespace(t).create(servicePod("plain", image))
		plain.awaitAnswer()
		requireConfined(plain)
		plain.leakUntilKilled(memoryLimit)
	})
}

func TestLabelledPodOutlivesItsLimit(t *testing.T) {
	t.Parallel()
	forEachLibc(t, func(t *testing.T, image string) {
		release.install(t)
		requireSurvivalInSecret(newNamespace(t).start(servicePod("labelled", image)))
	})
}

// Here the allocator's own memory, and pages on their way to the disk, are a large share of the limit.
func TestSmallPodOutlivesItsLimit(t *testing.T) {
	t.Parallel()
	release.install(t)
	requireSurvivalInSecret(newNamespace(t).start(limitedTo(servicePod("small", "musl"), smallLimit)))
}

// A process with room is only watched, so this one has to change over by itself, late in its life.
func TestLabelledPodOutlivesALeakThatStartsAfterTenQuietMinutes(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form has no ten minutes to spare")
	}
	t.Parallel()
	release.install(t)
	web := newNamespace(t).start(servicePod("quiet", "ujson"))
	web.leak(memoryLimit / 16)
	time.Sleep(10 * time.Minute)
	if held := web.spillFileBytes(); held != 0 {
		t.Errorf("with room, the spill file holds %d bytes", held)
	}
	requireSurvival(web, 0)
}

// Not parallel: beside another test, an emulated node is too slow to keep up this pace.
func TestLabelledPodOutlivesItsLimitOnASlowDisk(t *testing.T) {
	const diskBytesPerSecond, leakBytesPerSecond = 20e6, 2e6
	ns := newNamespace(t)
	pod := ns.spillTo(servicePod("slow-disk", "ujson"), "oakum-e2e-slow")
	release.install(t)
	slow := ns.start(pod)

	// A busy machine can only make this slower. The margin is for the throttle's first burst.
	const probeBytes = 200e6
	began := time.Now()
	slow.shell("dd if=/dev/zero of=/disk/probe bs=4096000 count=49 oflag=direct && rm /disk/probe")
	if rate := probeBytes / time.Since(began).Seconds(); rate > 1.1*diskBytesPerSecond {
		t.Fatalf("the slow disk took %.0f MB/s", rate/1e6)
	}

	rate := requireSurvival(slow, leakBytesPerSecond)
	if used := slow.number(`echo $(($(stat -f -c '(%b - %f) * %S' /disk)))`); used < slow.leaked()-memoryLimit {
		t.Errorf("the slow disk holds %d MiB, so the leak went elsewhere", used/mebibyte)
	}
	if rate < 0.9*leakBytesPerSecond && !t.Failed() {
		t.Skipf("the pod survived, but this machine could leak only %.2f MB/s", rate/1e6)
	}
}

func forEachLibc(t *testing.T, test func(t *testing.T, image string)) {
	t.Helper()
	for _, image := range []string{"ujson", "musl"} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			test(t, image)
		})
	}
}

// requireConfined asks the kernel whether the container really has the limit, seccomp and no swap.
func requireConfined(s *service) {
	t := s.ns.t
	t.Helper()
	facts := strings.Fields(s.shell(`cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory.swap.max
		awk '/^SwapTotal:|^Seccomp:/ {print $2}' /proc/meminfo /proc/1/status`))
	limit, swapLimit, swap, seccomp := facts[0], facts[1], facts[2], facts[3]
	if limit != strconv.Itoa(s.limit()) || swap != "0" && swapLimit != "0" || seccomp != "2" {
		t.Fatalf("memory.max is %s, memory.swap.max %s, SwapTotal %s and the seccomp mode %s", limit, swapLimit, swap, seccomp)
	}
}

func requireSurvivalInSecret(s *service) {
	t := s.ns.t
	t.Helper()
	requireSurvival(s, 0)
	if !inGuest() {
		t.Log("only the guest's raw disk can be searched for the leak")
	} else if running, afterwards := s.markersLeft(); running+afterwards != 0 {
		t.Error("the heap reached the disk in clear text")
	}
}

// requireSurvival returns the rate at which the service leaked.
func requireSurvival(s *service, bytesPerSecond int) float64 {
	t := s.ns.t
	t.Helper()
	requireConfined(s)
	began := time.Now()
	must(t, s.tryToLeak(survivedLeak(s.limit()), bytesPerSecond))
	rate := float64(s.leaked()) / time.Since(began).Seconds()
	s.requireUnharmed()

	// A service that had stopped leaking would survive too, so find the bytes, twice over.
	written := s.number(`awk '/^write_bytes:/ {print $2}' /proc/1/io`)
	if written < s.leaked()-s.limit() {
		t.Errorf("by the kernel's count the process wrote only %d MiB to disk", written/mebibyte)
	}
	s.awaitReported()
	t.Logf("%d requests answered; %d MiB leaked at %.2f MB/s; %d MiB written to disk; memory.peak in MiB: %s",
		s.answered, s.leaked()/mebibyte, rate/1e6, written/mebibyte,
		s.shell(`awk '{print int($1 / 1048576)}' /sys/fs/cgroup/memory.peak || echo unknown`))
	return rate
}
