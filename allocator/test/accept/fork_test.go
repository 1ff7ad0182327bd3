//go:build accept

package accept

import (
	"fmt"
	"os"
	"testing"
)

func TestParentAndChildKeepTheirOwnViewsOfSpilledPages(t *testing.T) {
	t.Parallel()
	const leaked = 192 * mib
	level := flatLevel(t, "")
	for _, writer := range []string{"parent", "child"} {
		t.Run(writer+"_writes_first", func(t *testing.T) {
			t.Parallel()
			first := start(t, launch{}.with(memoryTarget(level)))
			first.leak(leaked, leakRate)
			first.comesDownTo(level, patience)
			second := first.fork()
			if writer == "child" {
				first, second = second, first
			}
			first.ask("rewrite", 1)
			second.verify(leaked)
			second.ask("rewrite-by-read", 2)
			first.verify(leaked)
			second.verify(leaked)
		})
	}
}

func TestParentAndChildBothGoOnSpilling(t *testing.T) {
	t.Parallel()
	const before, after = 192 * mib, 384 * mib
	target := flatLevel(t, "")
	parent := start(t, launch{}.with(memoryTarget(target)))
	parent.leak(before, leakRate)
	parent.comesDownTo(target, patience)
	child := parent.fork()
	// Otherwise both would leak the same bytes, and a file range that they shared would go unseen.
	child.leak(4096, leakRate)

	peakOfBoth := parent.watchPeak()
	waitForParent := parent.startLeak(after, leakRate)
	child.leak(after, leakRate)
	waitForParent()
	expectUnder(t, "peak footprint of both", peakOfBoth(), 2*target)
	for _, w := range []*workload{parent, child} {
		s := w.awaitStats(func(s stats) error {
			if s.Spilled < after-headroom {
				return fmt.Errorf("oakum stats gives %v spilled for %d", s.Spilled, w.pid)
			}
			return nil
		})
		t.Logf("process %d has spilled %v", w.pid, s.Spilled)
	}
	parent.verify(before + after)
	child.verify(before + after)
}

func TestServerThatForksEverySecondStaysFlat(t *testing.T) {
	t.Parallel()
	target := flatLevel(t, "")
	w := start(t, launch{}.with(memoryTarget(target)))
	w.ask("fork-every-second")
	peak := w.watchPeak()
	w.leak(gib, leakRate)
	expectUnder(t, "peak footprint, children included", peak(), target)
	forks := w.ask("forks")
	t.Logf("%d children checked and overwrote leaked objects", forks)
	if forks < 25 {
		t.Error("that is too few for a leak of 36 seconds")
	}
	w.verify(gib)
}

func TestServerThatDropsRootStaysFlat(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can drop root")
	}
	const leaked = 512 * mib
	target := flatLevel(t, "")
	for name, asRoot := range map[string]size{"at_once": 0, "after_spilling": 128 * mib} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Only root can make a file in this directory.
			w := startEmpty(t, launch{}.with(memoryTarget(target), spillDirIsSet+diskDirectory(t)))
			peak := w.watchPeak()
			if asRoot == 0 {
				w.ask("become", nobody)
			}
			w.ask("hot", hotSet)
			if asRoot > 0 {
				w.leak(asRoot, leakRate)
				w.ask("become", nobody)
			}
			w.leak(leaked-asRoot, leakRate)
			w.statsAgreeWithKernel(leaked)
			expectUnder(t, "peak footprint", peak(), target)
			w.verify(leaked)
		})
	}
}
