//go:build accept

package accept

import (
	"fmt"
	"testing"
	"time"
)

const fastLeakRate = 100e6

func TestLeakThatStartsLateStaysUnderTheTarget(t *testing.T) {
	t.Parallel()
	// By then the allocator has taken the program's sites for settled.
	staysUnderEachTarget(t, 7*time.Second, leakRate)
}

func TestFastLeakStaysUnderTheTarget(t *testing.T) {
	t.Parallel()
	staysUnderEachTarget(t, 0, fastLeakRate)
}

// staysUnderEachTarget sets no stale time, so nothing spills until the allocator sees the shortage.
func staysUnderEachTarget(t *testing.T, quiet time.Duration, perSecond int64) {
	t.Helper()
	// At 192 MiB, the margin is no larger than under the small target.
	for name, target := range map[string]size{"small": flatLevel(t, ""), "192MiB": 192 * mib, "400MiB": 400 * mib} {
		t.Run(fmt.Sprintf("%s_at_%dMBps", name, perSecond/1e6), func(t *testing.T) {
			w := start(t, launch{}.with(memoryTarget(target)))
			quietUntil := time.Now().Add(quiet)
			t.Parallel()
			time.Sleep(time.Until(quietUntil))
			must(t, w.isOnlyWatched())
			leaked := target + size(5*perSecond)
			peak := w.watchPeak()
			w.leak(leaked, perSecond)
			expectUnder(t, "peak footprint", peak(), target)
			w.verify(leaked)
		})
	}
}

func TestForecastForAProcessWithRoomCountsOnSpilling(t *testing.T) {
	t.Parallel()
	const target, spillLimit, perSecond = 2 * gib, 6 * gib, 10e6
	w := start(t, launch{}.with(memoryTarget(target), fmt.Sprint("OAKUM_SPILL_LIMIT=", spillLimit)))
	w.ask("leak", gib, perSecond)
	var f forecast
	eventually(t, 3*detectionLimit, func() (err error) {
		if f, err = w.forecast(); err != nil {
			return err
		}
		room := float64(target - w.footprint().total())
		if !isNear(f.Seconds, (room+spillLimit)/perSecond, 0.15) || !isNear(f.SecondsWithoutOakum, room/perSecond, 0.15) {
			return fmt.Errorf("the forecast is %+v, with %v of room", f, size(room))
		}
		return nil
	})
	t.Logf("%.0f s are left, and %.0f s without oakum (target: both within 15%%)", f.Seconds, f.SecondsWithoutOakum)
	must(t, w.isOnlyWatched())
}
