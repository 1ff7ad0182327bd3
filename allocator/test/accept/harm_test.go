//go:build accept

package accept

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"
)

// quietPeriod is long enough for a workload to go over all its data twice.
const quietPeriod = 10 * time.Second

// keepCodeInRAM locks the workload's program and libraries in the page cache. A kernel that reclaims ahead of
// need takes idle code too, and the fault on it would pass for one on the heap.
func (w *workload) keepCodeInRAM() {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", w.pid))
	must(w.t, err)
	for _, match := range regexp.MustCompile(`(?m) r-xp .* (/.*)$`).FindAllSubmatch(maps, -1) {
		file, err := os.Open(string(match[1]))
		must(w.t, err)
		about, err := file.Stat()
		must(w.t, err)
		code, err := syscall.Mmap(int(file.Fd()), 0, int(about.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
		must(w.t, errors.Join(err, file.Close()))
		w.t.Cleanup(func() { _ = syscall.Munmap(code) })
		if err := syscall.Mlock(code); err != nil {
			w.t.Logf("%s is not locked: %v", match[1], err)
		}
	}
}

func TestDataSetInUseTakesNoMajorFaultAndNoLastingDiskWrites(t *testing.T) {
	// Past the stale time, so that a page wrongly taken for stale would be evicted.
	const useFor = defaultStaleAfter + 15*time.Second
	uses := []string{"read-all", "write-all"}
	workloads := make([]*workload, len(uses))
	faultsBefore := make([]uint, len(uses))
	for i, use := range uses {
		// Some kernels reclaim clean file pages ahead of need, however busy. Other writers would get
		// these pages cleaned early, so each load has the disk to itself until it is back in RAM.
		syscall.Sync()
		w := start(t, launch{}.with(usuallyStale))
		w.keepCodeInRAM()
		workloads[i], faultsBefore[i] = w, w.majorFaults()
		w.leak(gib, 200e6)
		t.Logf("%s: %d major faults while loading", use, w.majorFaults()-faultsBefore[i])
		w.ask(use, gib/4)
		took := eventually(t, patience, func() error {
			if f := w.footprint(); f.anonymous < gib+8*mib || f.spillCache > hotSet+mib {
				return fmt.Errorf("the footprint is %v", f)
			}
			return nil
		})
		t.Logf("%s: all in anonymous memory after %.0f s of use", use, took.Seconds())
	}
	until := time.Now().Add(useFor - 2*quietPeriod)
	t.Parallel()
	time.Sleep(time.Until(until))
	for i, w := range workloads {
		written := w.writtenDuring(quietPeriod)
		faults := w.majorFaults() - faultsBefore[i]
		t.Logf("%s: %d major faults (target: 0); %d bytes written in the last %v (target: 0), %v in all",
			uses[i], faults, written, quietPeriod, w.written())
		if faults != 0 || written != 0 {
			// The kernel may evict file pages by itself, for instance where DAMON runs.
			s := w.awaitStats(func(stats) error { return nil })
			t.Errorf("%s: a program that does not leak was harmed; oakum itself evicted %v", uses[i], s.Evicted)
		}
		w.verify(gib)
	}
}

func TestWithRoomALeakShowsAsStaleAndADataSetInUseDoesNot(t *testing.T) {
	const loaded = 192 * mib
	leak, observed := start(t, launch{}), start(t, launch{}.with("OAKUM_MODE=observe"))
	read, written := start(t, launch{}), start(t, launch{})
	read.ask("read-all", loaded/8)
	written.ask("write-all", loaded/8)
	all := []*workload{leak, observed, read, written}
	var waits []func()
	for _, w := range all {
		waits = append(waits, w.startLeak(loaded, 2*leakRate))
	}
	for _, wait := range waits {
		wait()
	}
	until := time.Now().Add(defaultStaleAfter + 15*time.Second)
	t.Parallel()
	time.Sleep(time.Until(until))
	for _, w := range []*workload{leak, observed} {
		s := w.awaitStats(func(s stats) error {
			if !isNear(float64(s.Stale), loaded, 0.25) {
				return fmt.Errorf("oakum stats gives %v stale, of %v leaked", s.Stale, size(loaded))
			}
			return nil
		})
		t.Logf("%v stale (target: within 25%% of %v)", s.Stale, size(loaded))
	}
	for _, w := range []*workload{read, written} {
		s := w.awaitStats(func(stats) error { return nil })
		expectUnder(t, "stale bytes of a data set in use", s.Stale, mib)
		expectUnder(t, "bytes of unknown staleness", s.Unknown, loaded/4)
	}
	for _, w := range all {
		must(t, w.isOnlyWatched())
		if bytes := w.written(); bytes > emptyFileCost {
			t.Errorf("%d bytes were written", bytes)
		}
		w.verify(loaded)
	}
}

func TestSpilledPagesThatTurnHotStopCausingDiskWrites(t *testing.T) {
	t.Parallel()
	const leaked = 192 * mib
	level := flatLevel(t, "")
	w := start(t, launch{}.with(soonStale))
	w.leak(leaked, leakRate)
	w.comesDownTo(level, patience)
	if written := w.written(); written < leaked-headroom {
		t.Fatalf("spilling shows as only %v written, so disk writes cannot be measured here", written)
	}

	w.ask("write-all", leaked)
	took := eventually(t, patience, func() error {
		faults := w.majorFaults()
		written := w.writtenDuring(quietPeriod)
		if faults = w.majorFaults() - faults; written != 0 || faults != 0 {
			return fmt.Errorf("%v written and %d major faults in %v", written, faults, quietPeriod)
		}
		return nil
	})
	t.Logf("from %.0f s after turning hot: no disk write or major fault in %v", took.Seconds(), quietPeriod)
	w.verify(leaked)
}

func TestObserveModeFindsTheLeakAndNeverTouchesTheDisk(t *testing.T) {
	t.Parallel()
	target := flatLevel(t, "")
	w := start(t, launch{}.with("OAKUM_MODE=observe", memoryTarget(target), soonStale))
	w.findsLeakInTime("LeakSite")
	w.ask("leak", 0, 0)
	leaked := size(w.ask("leaked"))
	w.awaitStats(func(s stats) error {
		if s.SpillState != "observing" || s.Spilled != 0 {
			return fmt.Errorf("oakum stats gives %+v", s)
		}
		return nil
	})
	if files, written := w.spillFiles(), w.written(); len(files) != 0 || written != 0 {
		t.Errorf("%d spill files, and %d bytes written", len(files), written)
	}
	if f := w.footprint(); f.anonymous < leaked || leaked < target {
		t.Errorf("%v was leaked against a target of %v, and the footprint is %v", leaked, target, f)
	}
	w.verify(leaked)
}
