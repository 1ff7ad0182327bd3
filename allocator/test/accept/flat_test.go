//go:build accept

package accept

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

var leakShapes = []struct {
	name, shape string
	bytes       size
	perSecond   int64
}{
	{"48B", "size=48", gib, leakRate},
	{"4KiB", "size=4096", gib, leakRate},
	{"1MiB", "size=1048576", gib, leakRate},
	{"reachable", "size=256 reachable=1", gib, leakRate},
	{"behind_two_wrappers", "size=512 api=wrappers", gib, leakRate},
	{"from_four_threads", "size=1024 threads=4", gib, leakRate},
	{"over_200_sites", "size=1024 sites=200", gib, leakRate},
	{"by_realloc_of_one_buffer", "size=65536 api=realloc", gib, leakRate},
	{"by_operator_new", "size=640 api=new", gib, leakRate},
	// This site allocates a hundred times what it leaks: 500 MB/s.
	{"one_object_in_a_hundred", "size=1024 one-in=100", 160 * mib, 5e6},
}

func TestLeakStaysUnderTheMemoryTarget(t *testing.T) {
	t.Parallel()
	for _, leak := range leakShapes {
		t.Run(leak.name, func(t *testing.T) {
			t.Parallel()
			target := flatLevel(t, leak.shape)
			w := start(t, launch{shape: leak.shape}.with(memoryTarget(target)))
			peak := w.watchPeak()
			w.leak(leak.bytes, leak.perSecond)
			w.statsAgreeWithKernel(leak.bytes)
			expectUnder(t, "peak footprint", peak(), target)
			if leak.bytes == gib { // whose own would take 2 MiB
				expectUnder(t, "page tables", w.footprint().pageTables, mib+mib/2)
			}
			w.verify(leak.bytes)
		})
	}
}

func TestLeakLeavesMemoryOnceStaleWithNoTarget(t *testing.T) {
	t.Parallel()
	for _, leak := range leakShapes {
		t.Run(leak.name, func(t *testing.T) {
			t.Parallel()
			level := flatLevel(t, leak.shape)
			w := start(t, launch{shape: leak.shape}.with(soonStale))
			w.leak(leak.bytes, leak.perSecond)
			w.comesDownTo(level, staleAfter+patience)
			w.awaitStats(func(s stats) error {
				if s.Stale < leak.bytes-headroom || s.Stale > s.Live {
					return fmt.Errorf("oakum stats gives %v stale, of %v leaked", s.Stale, leak.bytes)
				}
				return nil
			})
			w.statsAgreeWithKernel(leak.bytes)
			w.verify(leak.bytes)
		})
	}
}

func TestReadFillsSpilledPagesAndTheySpillAgain(t *testing.T) {
	t.Parallel()
	const leaked = 192 * mib
	level := flatLevel(t, "")
	w := start(t, launch{}.with(soonStale))
	w.leak(leaked, leakRate)
	w.comesDownTo(level, patience)
	w.ask("rewrite-by-read", 1)
	w.comesDownTo(level, patience)
	w.verify(leaked)
}

// The next two are controls: they show that the measurement sees a leak wherever it is kept.

func TestTheSameLeakUnderGlibcBreaksTheTarget(t *testing.T) {
	t.Parallel()
	const leaked = 128 * mib
	target := flatLevel(t, "")
	w := start(t, launch{glibc: true}.with(memoryTarget(target)))
	peak := w.watchPeak()
	w.leak(leaked, leakRate)
	measured := peak()
	t.Logf("peak footprint: %v (must be over %v)", measured, target)
	if measured < target-headroom+leaked-mib {
		t.Errorf("the footprint does not show the %v that was leaked", size(leaked))
	}
	w.verify(leaked)
}

func TestFootprintCountsCachedPagesThatNobodyMaps(t *testing.T) {
	t.Parallel()
	const cached = 32 * mib
	directory := diskDirectory(t)
	path := filepath.Join(directory, "held-open")
	must(t, os.WriteFile(path, make([]byte, cached), 0o600))
	holdOpen := []string{"/bin/sh", "-c", `exec "$@" 9<"$0"`, path}
	w := start(t, launch{glibc: true, through: holdOpen}.with(spillDirIsSet+directory))
	if f := w.footprint(); f.spillCache != cached {
		t.Errorf("footprint is %v, with %v in the cache", f, size(cached))
	}

	file, err := os.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	if counted, err := cachedBytesByMincore(int(file.Fd()), cached); counted != cached {
		t.Errorf("mincore counts %v of %v: %v", counted, size(cached), err)
	}
}
