//go:build accept

package accept

import (
	"testing"
	"time"
)

func TestSoakFootprintGrowsByUnderAQuarterPercentOfTenGiB(t *testing.T) {
	t.Parallel()
	const leaked = 10 * gib
	for name, shape := range map[string]string{"48B": "size=48", "4KiB": "size=4096"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leakFree := flatLevel(t, shape) - headroom
			// A looser target would be filled with pages that need not stay.
			w := start(t, launch{shape: shape}.with(memoryTarget(leakFree+leaked/400)))
			peak := w.watchPeak()
			w.leak(leaked, leakRate)
			expectUnder(t, "growth of the footprint at its peak", peak()-leakFree, leaked/100)
			last := w.footprint()
			t.Log(last)
			expectUnder(t, "growth of the footprint", last.total()-leakFree, leaked/400)
			w.statsAgreeWithKernel(leaked)
			w.verify(leaked)
		})
	}
}

func TestSoakLeakThatStartsAfterTenQuietMinutesStaysUnderTheTarget(t *testing.T) {
	t.Parallel()
	staysUnderEachTarget(t, 10*time.Minute, leakRate)
	staysUnderEachTarget(t, 10*time.Minute, fastLeakRate)
}

func TestSoakHealthyProgramsWithRoomAreOnlyWatched(t *testing.T) {
	t.Parallel()
	areOnlyWatched(t, map[string]healthyProgram{"PostgreSQL": healthyPostgres, "Node": healthyNode},
		defaultStaleAfter+15*time.Second)
}

func TestSoakLeakLeavesMemoryAfterTheUsualStaleTime(t *testing.T) {
	t.Parallel()
	level := flatLevel(t, "")
	w := start(t, launch{}.with(usuallyStale))
	w.leak(gib, leakRate)
	w.comesDownTo(level, defaultStaleAfter+patience)
	w.statsAgreeWithKernel(gib)
	w.verify(gib)
}
