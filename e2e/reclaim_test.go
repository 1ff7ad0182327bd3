//go:build e2e

package e2e

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"oakum.io/oakum/injector/contract"
)

type provenReport struct {
	Sites []struct {
		Stack            []frame
		UnreachableBytes *int `json:"unreachable_bytes"`
	}
	Proof *struct {
		UnreachableBytes int `json:"unreachable_bytes"`
	}
}

// Not parallel: a pause is refused if the threads are slow to stop, and the node may be emulated.
func TestARestrictedPodsLeakIsProvenAndReclaimKeepsItsSpillFlat(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form builds neither the plugin nor this test's image")
	}
	release.install(t)
	ns := newNamespace(t)
	start := func(t *testing.T, mode, scan string) *service {
		pod := annotated(servicePod(mode, "glibc"), contract.AnnotationStaleAfter, "2s")
		started := (&namespace{t, ns.name, ns.pods}).start(annotated(annotated(pod, contract.AnnotationMode, mode), contract.AnnotationScan, scan))
		requireConfined(started)
		return started
	}
	t.Run("proof", func(t *testing.T) { requireProof(start(t, "tolerate", "request")) })
	t.Run("reclaim", func(t *testing.T) { requireFlat(start(t, "reclaim", "auto")) })
}

func requireProof(s *service) {
	t := s.ns.t
	t.Helper()
	s.leak(memoryLimit / 4)
	s.awaitSeries(`oakum_scan_processes{$pod, state="not_yet"} == 1 unless on (pod) oakum_unreachable_bytes{$pod}`)

	// Every copy but the last is lost, and the service is idle, so each scan must find the same.
	check := func(report provenReport, err error) error {
		if err != nil {
			return err
		}
		if report.Proof == nil || len(report.Sites) == 0 || report.Sites[0].UnreachableBytes == nil {
			return errors.New("the report has no proven site")
		}
		if all, worst := report.Proof.UnreachableBytes, *report.Sites[0].UnreachableBytes; all < s.leaked()*9/10 || worst < s.leaked()/2 {
			t.Fatalf("of %d leaked bytes, %d are unreachable, and %d at the worst site", s.leaked(), all, worst)
		}
		return checkLeakingFrame(t, report.Sites[0].Stack)
	}
	eventually(t, func() error { return check(decode[provenReport](s.oakum("leaks", "--prove", "--json"))) })
	s.awaitSeries(`oakum_unreachable_bytes{$pod} > %d`, s.leaked()*9/10)

	file := filepath.Join(t.TempDir(), "heap.snapshot")
	eventually(t, func() error {
		if _, err := s.oakum("snapshot", "--output", file); err != nil {
			return err
		}
		return check(decode[provenReport](run(t.Context(), "kubectl", "oakum", "scan", file, "--json")))
	})
	s.requireUnharmed()
}

// requireFlat leaks in rounds, and lets reclaim catch up after each, so that the node's speed does not matter.
func requireFlat(s *service) {
	const rounds, roundBytes, backlogBytes = 16, memoryLimit / 8, memoryLimit / 2
	t := s.ns.t
	t.Helper()
	mostSpill := 0
	for range rounds {
		s.leak(roundBytes)
		// An object is freed only once its site has gone on growing for a while, so the leak must not stop.
		eventually(t, func() error {
			_, err := s.sample(`oakum_live_bytes{$pod} < %d and on (pod) oakum_reclaimed_bytes_total{$pod} >= %d`, backlogBytes+roundBytes, s.leaked()-backlogBytes)
			if err != nil {
				s.leak(mebibyte / 4)
				time.Sleep(2 * time.Second)
			}
			return err
		})
		mostSpill = max(mostSpill, s.spillFileBytes())
	}
	s.requireUnharmed()
	// By the kernel's count. Without reclaim, the file would hold all but the limit's worth of the leak.
	if mostSpill == 0 || mostSpill > memoryLimit {
		t.Errorf("after a leak of %d MiB, the spill file had held up to %d MiB", s.leaked()/mebibyte, mostSpill/mebibyte)
	}

	s.keepLeakingUntil(`oakum_leak_held_flat_bytes_per_second{$pod} > 0 unless on (pod) oakum_exhaustion_seconds{$pod}`)
	table, err := s.oakum("stats")
	must(t, err)
	requireText(t, table, "mode reclaim", "Reclaimed")
	t.Logf("%d MiB leaked; the spill file held at most %d MiB", s.leaked()/mebibyte, mostSpill/mebibyte)
}
