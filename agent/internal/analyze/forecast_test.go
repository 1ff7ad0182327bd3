package analyze_test

import (
	"math"
	"math/rand/v2"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

// A leakyPod is a model of a steady leak under a limit. Leaked bytes are born in the spill file while it
// has room, and stay in RAM for two minutes.
type leakyPod struct {
	baseBytes, limitBytes, capBytes float64
	askedPerSecond, slotRatio       float64
	spills                          bool
}

func (p leakyPod) leaked(seconds float64) float64 { return p.askedPerSecond * p.slotRatio * seconds }

func (p leakyPod) inFile(seconds float64) float64 {
	if !p.spills {
		return 0
	}
	return min(p.capBytes, p.leaked(max(0, seconds)))
}

// diesAt steps on until what the kernel cannot evict is over the limit.
func (p leakyPod) diesAt() (seconds float64) {
	for p.baseBytes+p.leaked(seconds)-0.997*p.inFile(seconds) < p.limitBytes {
		seconds++
	}
	return seconds
}

func (p leakyPod) forecastAt(seconds int) *agentv1.Forecast {
	now := float64(seconds)
	snapshot := abitest.History(seconds, func(s float64) float64 { return p.askedPerSecond * s })
	t, spilled := &snapshot.Totals, p.inFile(now-120)
	t.LiveBytes, t.SpilledBytes, t.SpillCacheBytes = uint64(p.leaked(now)), uint64(spilled), uint64(p.inFile(now)-spilled)
	t.ResidentBytes, t.WatchedBytes = t.LiveBytes-t.SpilledBytes, uint64(p.inFile(now))
	t.SpillFileBytes, t.SpillLimitBytes = uint64(min(p.capBytes, p.inFile(now)+p.capBytes/16)), uint64(p.capBytes)
	t.FootprintBytes = uint64(p.baseBytes+0.003*spilled) + t.ResidentBytes
	t.CgroupLimitBytes, t.CgroupUsageBytes = uint64(p.limitBytes), uint64(p.limitBytes) // page cache fills the rest
	snapshot.Sites[0].Flags = abi.SiteRouted
	if !p.spills {
		t.SpillState = abi.SpillStateObserving
	} else if p.inFile(now) == p.capBytes {
		t.SpillState = abi.SpillStateLimitReached
	}
	for level, times := range snapshot.Clock.UptimeMs {
		for i, uptimeMs := range times {
			t.LiveHistoryKib[level][i] = uint32(p.leaked(float64(uptimeMs)/1000) / 1024)
		}
	}
	return forecastOf(snapshot)
}

func forecastOf(snapshot *abi.Snapshot) *agentv1.Forecast {
	trend := analyze.TrendOf(snapshot, analyze.Verdict{Leaks: analyze.Leaks(snapshot)})
	return analyze.ForecastExhaustion([]analyze.Process{{Totals: &snapshot.Totals, Trend: trend}})
}

func TestBothForecastsOfASteadyLeakAreWithin15PercentAllAlong(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		pod := leakyPod{
			baseBytes: 2e7 + 2e8*random.Float64(), limitBytes: 5e8 + 1e9*random.Float64(), capBytes: 1e8 + 4e9*random.Float64(),
			askedPerSecond: 1e5 + 4e5*random.Float64(), slotRatio: 1 + random.Float64(), spills: random.IntN(3) > 0,
		}
		bare := pod
		bare.spills = false
		dies, wouldDie := pod.diesAt(), bare.diesAt()
		for _, share := range []float64{0.2, 0.5, 0.9} {
			now := math.Floor(share * dies)
			forecast := pod.forecastAt(int(now))
			for name, c := range map[string]struct {
				got  *float64
				want float64
			}{"as it is": {forecast.ExhaustionSeconds, dies - now}, "without oakum": {forecast.ExhaustionWithoutOakumSeconds, max(0, wouldDie-now)}} {
				if c.got == nil {
					t.Fatalf("%+v at %g s has no forecast %s", pod, now, name)
				}
				if math.Abs(*c.got-c.want) > 0.15*c.want+0.005*now {
					t.Fatalf("%+v at %g s, %s: got %g, want %g", pod, now, name, *c.got, c.want)
				}
			}
		}
	}
}

func TestAForecastCountsOnlyWhatWillReallyHappen(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct {
		change          func(*abi.Snapshot)
		source          string
		asItIs, without float64
	}{
		"a disk smaller than the cap": {func(s *abi.Snapshot) { s.Totals.SpillDiskRoomBytes = 500 << 20 }, agentv1.LimitCgroup, 1399, 900},
		"a disk larger than the cap":  {func(s *abi.Snapshot) { s.Totals.SpillDiskRoomBytes = 5000 << 20 }, agentv1.LimitCgroup, 1897, 900},
		"spilling with a cap":         {func(*abi.Snapshot) {}, agentv1.LimitCgroup, 1897, 900},
		"spilling with none":          {func(s *abi.Snapshot) { s.Totals.SpillLimitBytes = 0 }, agentv1.LimitCgroup, none, 900},
		"a full disk":                 {func(s *abi.Snapshot) { s.Totals.SpillState = abi.SpillStateDiskFull }, agentv1.LimitCgroup, 900, 900},
		"a leak still in use":         {func(s *abi.Snapshot) { s.Sites[0].BusyBytes = s.Sites[0].LiveBytes }, agentv1.LimitCgroup, 900, 900},
		"a process with room": {func(s *abi.Snapshot) {
			s.Totals.Shortage, s.Sites[0].Flags = abi.ShortageRoom, abi.SiteAwaitsShortage
		}, agentv1.LimitCgroup, 1897, 900},
		"a site not routed":               {func(s *abi.Snapshot) { s.Sites[0].Flags = 0 }, agentv1.LimitCgroup, 900, 900},
		"pages never touched":             {func(s *abi.Snapshot) { s.Totals.ResidentBytes /= 10 }, agentv1.LimitCgroup, 18970, 9000},
		"a neighbour in the cgroup":       {func(s *abi.Snapshot) { s.Totals.CgroupUnreclaimableBytes = 500 << 20 }, agentv1.LimitCgroup, 1497, 500},
		"pages that the kernel reclaimed": {func(s *abi.Snapshot) { s.Totals.WatchedBytes = 200 << 20 }, agentv1.LimitCgroup, 1897, 700},
		"a third of each object written, at a site not routed": {func(s *abi.Snapshot) {
			s.Sites[0].Flags = 0
			for i, kib := range s.Sites[0].HistoryKib[0] {
				s.Totals.AnonymousHistoryKib[0][i] = 50<<10 + kib/3
			}
		}, agentv1.LimitCgroup, 2700, 2700},
		"large objects, a quarter touched, which take half a page more under glibc": {func(s *abi.Snapshot) {
			s.Sites[0].LiveObjects, s.Sites[0].TouchedPerMille = 1600, 250
		}, agentv1.LimitCgroup, 4597, (900 - 100*2.0/64) / ((16 + 2.0) / 64)},
		"objects that the spill file pads by a third": {func(s *abi.Snapshot) {
			s.Sites[0].LiveObjects = s.Sites[0].LiveBytes / (96 << 10)
		}, agentv1.LimitCgroup, 1648, 900},
		"objects of 32 bytes, which take 48 under glibc": {func(s *abi.Snapshot) {
			s.Sites[0].LiveObjects, s.SizeClasses = s.Sites[0].LiveBytes/32, []abi.SizeClass{{SlotBytes: 16}, {SlotBytes: 32}, {}}
		}, agentv1.LimitCgroup, 1897, 567},
		"no leak":  {func(s *abi.Snapshot) { s.Sites = nil }, agentv1.LimitCgroup, none, none},
		"no limit": {func(s *abi.Snapshot) { s.Totals.CgroupLimitBytes = 0 }, agentv1.LimitNone, none, none},
		"a target alone": {func(s *abi.Snapshot) {
			s.Totals.CgroupLimitBytes, s.Totals.TargetSource, s.Totals.MemoryTargetBytes = 0, abi.TargetSourceSetting, 50<<20
		}, agentv1.LimitTarget, 0, 0},
	} {
		snapshot := abitest.History(100, func(seconds float64) float64 { return seconds * (1 << 20) })
		snapshot.Sites[0].Flags = abi.SiteRouted
		totals := &snapshot.Totals
		totals.FootprintBytes, totals.ResidentBytes, totals.CgroupLimitBytes, totals.SpillLimitBytes = 100<<20, 100<<20, 1000<<20, 1000<<20
		c.change(snapshot)
		matches := func(got *float64, want float64) bool {
			return got == nil && want == none || got != nil && math.Abs(*got-want) <= want/100
		}
		if got := forecastOf(snapshot); got.LimitSource != c.source || !matches(got.ExhaustionSeconds, c.asItIs) || !matches(got.ExhaustionWithoutOakumSeconds, c.without) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWorkersUseUpTheirCgroupTogether(t *testing.T) {
	worker := analyze.Process{
		Totals: &abi.Totals{FootprintBytes: 1000, CgroupLimitBytes: 10000, SpillState: abi.SpillStateObserving},
		Trend:  analyze.Trend{BytesPerSecond: 10},
	}
	if got := analyze.ForecastExhaustion([]analyze.Process{worker, worker}); *got.ExhaustionSeconds != 400 {
		t.Errorf("got %g s", *got.ExhaustionSeconds)
	}
}

func TestAnyTotalsGiveFiniteForecasts(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	snapshot := abitest.History(30, func(seconds float64) float64 { return seconds * 1e6 })
	snapshot.Sites[0].Flags = abi.SiteRouted
	verdict := analyze.Verdict{Leaks: analyze.Leaks(snapshot)}
	for range 5000 {
		snapshot.Totals, snapshot.Sites[0].BusyBytes = *arbitraryTotals(random), random.Uint64()>>random.IntN(64)
		got := analyze.ForecastExhaustion([]analyze.Process{{Totals: &snapshot.Totals, Trend: analyze.TrendOf(snapshot, verdict)}})
		for _, figure := range []*float64{&got.GrowthBytesPerSecond, got.ExhaustionSeconds, got.ExhaustionWithoutOakumSeconds} {
			if figure != nil && (*figure < 0 || math.IsNaN(*figure) || math.IsInf(*figure, 0)) {
				t.Fatalf("got %g from %+v", *figure, snapshot.Totals)
			}
		}
	}
}

func TestOneToothOfACollectorsSawDoesNotSetTheRate(t *testing.T) {
	for now := 150; now < 400; now++ {
		snapshot := abitest.History(now, leak(mb, 0), plus(leak(mb, 0), sawtooth(6*mb, 23)))
		snapshot.Totals.AnonymousHistoryKib, snapshot.Sites = snapshot.Sites[1].HistoryKib, snapshot.Sites[:1]
		if got := forecastOf(snapshot).GrowthBytesPerSecond; !isNear(got, mb) {
			t.Fatalf("at %d s: got %g", now, got)
		}
	}
}

// The heap's exact total shows that the second site has stopped, though its few samples have not.
func TestACacheThatRisesByChanceDoesNotSetTheRate(t *testing.T) {
	snapshot := abitest.History(100, leak(mb, 0), leak(mb/4, 0), func(s float64) float64 { return mb*s + mb/2*min(s, 40) })
	snapshot.Totals.LiveHistoryKib, snapshot.Sites = snapshot.Sites[2].HistoryKib, snapshot.Sites[:2]
	snapshot.Sites[1].LiveBytesError = snapshot.Sites[1].LiveBytes / 6
	if got := forecastOf(snapshot).GrowthBytesPerSecond; len(analyze.Leaks(snapshot)) != 2 || math.Abs(got/mb-1) > 0.02 {
		t.Errorf("got %g, with %d leaks", got, len(analyze.Leaks(snapshot)))
	}
}

func TestTheKernelsRateAndTheHeapsAreAveragedUnlessTheyDifferWidely(t *testing.T) {
	for kernel, want := range map[float64]float64{1.2: 1.1, 0.8: 0.9, 2: 2, 0.25: 0.25} {
		snapshot := abitest.History(100, leak(mb, 0), leak(kernel*mb, 0))
		snapshot.Totals.AnonymousHistoryKib, snapshot.Sites = snapshot.Sites[1].HistoryKib, snapshot.Sites[:1]
		if got := forecastOf(snapshot).GrowthBytesPerSecond / mb; math.Abs(got/want-1) > 0.02 {
			t.Errorf("with the kernel's at %g of the heap's: got %g, want %g", kernel, got, want)
		}
	}
}
