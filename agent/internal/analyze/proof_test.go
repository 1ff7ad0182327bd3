package analyze_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

// A reclaimedLeak loses bytes at a steady rate until stopSeconds. Each scan frees those older than ageSeconds.
type reclaimedLeak struct {
	perSecond, keptPerSecond               float64
	ageSeconds, periodSeconds, stopSeconds float64
}

func (l reclaimedLeak) lost(seconds float64) float64 {
	return l.perSecond * min(max(seconds, 0), l.stopSeconds)
}

func (l reclaimedLeak) lastScan(seconds float64) float64 {
	return math.Floor(seconds/l.periodSeconds) * l.periodSeconds
}

func (l reclaimedLeak) reclaimed(seconds float64) float64 {
	return l.lost(l.lastScan(seconds) - l.ageSeconds)
}

func (l reclaimedLeak) at(seconds int) *abi.Snapshot {
	snapshot := abitest.History(seconds, func(s float64) float64 { return l.lost(s) - l.reclaimed(s) + l.keptPerSecond*s })
	t, site, now := &snapshot.Totals, &snapshot.Sites[0], float64(seconds)
	site.ReclaimedBytesTotal, site.WatchedBytes = uint64(l.reclaimed(now)), site.LiveBytes
	site.UnreachableBytes = uint64(l.lost(l.lastScan(now)) - l.reclaimed(now))
	t.Mode, t.ProvedUptimeMs = abi.ModeReclaim, uint64(1000*l.lastScan(now))
	t.LiveBytes, t.FootprintBytes, t.ResidentBytes, t.CgroupLimitBytes = site.LiveBytes, site.LiveBytes, site.LiveBytes, 1<<40
	return snapshot
}

func TestALeakThatReclaimHoldsFlatKeepsItsRateAndRaisesNoForecast(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	for range 2000 {
		leak := reclaimedLeak{
			perSecond: math.Pow(10, 4+3*random.Float64()), stopSeconds: math.Inf(1),
			ageSeconds: 2 + 240*random.Float64(), periodSeconds: 1.5 + 120*random.Float64()*random.Float64(),
		}
		// The history needs a while to show that the first rise is over.
		seconds := int((leak.ageSeconds + 2*leak.periodSeconds + 10) * math.Pow(10, 0.3+2*random.Float64()))
		snapshot := leak.at(seconds)
		leaks := analyze.Leaks(snapshot)
		if len(leaks) != 1 || !leaks[0].HeldFlat || math.Abs(leaks[0].GrowthBytesPerSecond/leak.perSecond-1) > 0.01 {
			t.Fatalf("%+v at %d s: got %+v", leak, seconds, leaks)
		}
		if forecast := forecastOf(snapshot); forecast.ExhaustionWithoutOakumSeconds != nil || forecast.GrowthBytesPerSecond != 0 {
			t.Fatalf("%+v at %d s: got %+v", leak, seconds, forecast)
		}
	}
}

func TestGrowthThatReclaimCannotFreeIsStillForecast(t *testing.T) {
	snapshot := reclaimedLeak{perSecond: 1e5, keptPerSecond: 1e5, ageSeconds: 10, periodSeconds: 7, stopSeconds: math.Inf(1)}.at(1800)
	forecast := forecastOf(snapshot)
	if forecast.ExhaustionSeconds == nil || math.Abs(forecast.GrowthBytesPerSecond/1e5-1) > 0.1 {
		t.Errorf("got %+v", forecast)
	}
}

func TestAReclaimedLeakThatHasStoppedIsNoLongerListed(t *testing.T) {
	if leaks := analyze.Leaks(reclaimedLeak{perSecond: 1e6, ageSeconds: 10, periodSeconds: 7, stopSeconds: 100}.at(300)); len(leaks) != 0 {
		t.Errorf("got %+v", leaks)
	}
}

func TestReclaimsFallsAreNotTakenForADailyCycle(t *testing.T) {
	leak := reclaimedLeak{perSecond: 1e5, ageSeconds: 100, periodSeconds: 701, stopSeconds: math.Inf(1)}
	var cycles analyze.Cycles
	for seconds := 3000; seconds < 3*24*3600; seconds += 600 {
		snapshot := leak.at(seconds)
		leaks := analyze.Leaks(snapshot)
		cycles.Record("web", snapshot, leaks)
		if verdict := cycles.Judge("web", snapshot, leaks); len(verdict.Leaks) != 1 {
			t.Fatalf("at %d s: got %+v", seconds, verdict)
		}
	}
}

func TestOnlyAProofListsASiteThatLostMemoryOnce(t *testing.T) {
	level := func(float64) float64 { return 8 << 20 }
	snapshot := abitest.History(60, level, level, level)
	snapshot.Totals.ProvedUptimeMs = 50000
	snapshot.Sites[0].ReachableStaleBytes, snapshot.Sites[1].UnreachableBytes, snapshot.Sites[2].UnreachableBytes = 8<<20, 1<<20, 2<<20
	leaks := analyze.Leaks(snapshot)
	if proven := analyze.Proven(snapshot, leaks); len(leaks) != 0 || len(proven) != 2 || proven[0].UnreachableBytes != 2<<20 || proven[0].Growing {
		t.Errorf("got %+v, and with proof %+v", leaks, proven)
	}
}

func TestASiteThatIsYoungerThanTheProofHasNone(t *testing.T) {
	snapshot := abitest.History(60, func(seconds float64) float64 { return max(0, seconds-30) * 1e6 })
	snapshot.Sites[0].FirstSeenUptimeMs = 30000
	for provedMs, want := range map[uint64]bool{0: false, 20000: false, 40000: true} {
		snapshot.Totals.ProvedUptimeMs = provedMs
		if leaks := analyze.Leaks(snapshot); len(leaks) != 1 || leaks[0].Proved != want {
			t.Errorf("with a proof at %d ms, got %+v", provedMs, leaks)
		}
	}
}
