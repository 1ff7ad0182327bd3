package analyze_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

const (
	mb          = 1e6
	sampleBytes = 512 << 10
)

type curve = func(seconds float64) float64

func ramp(rate, from, until float64) curve {
	return func(s float64) float64 { return rate * max(0, min(s, until)-from) }
}

func leak(rate, from float64) curve { return ramp(rate, from, math.Inf(1)) }

func sawtooth(height, period float64) curve {
	return func(s float64) float64 { return height * math.Mod(s, period) / period }
}

func plus(a, b curve) curve { return func(s float64) float64 { return a(s) + b(s) } }

func constant(bytes float64) curve { return func(float64) float64 { return bytes } }

func poisson(random *rand.Rand, mean float64) (count float64) {
	for sum := random.ExpFloat64(); sum < mean; sum += random.ExpFloat64() {
		count++
	}
	return count
}

// sampled is the sampler's view of a site that holds truth, and frees each object with the given
// chance every second.
func sampled(seed uint64, seconds int, truth curve, churn float64) curve {
	random := rand.New(rand.NewPCG(seed, 1))
	counts := make([]float64, seconds+1)
	for s := 1; s <= seconds; s++ {
		for range int(counts[s-1]) {
			if random.Float64() >= churn {
				counts[s]++
			}
		}
		before := 0.0
		if s > 1 {
			before = truth(float64(s - 1))
		}
		counts[s] += poisson(random, (truth(float64(s))-before*(1-churn))/sampleBytes)
	}
	return func(s float64) float64 { return counts[int(s)] * sampleBytes }
}

func withSamplingError(snapshot *abi.Snapshot) *abi.Snapshot {
	for i := range snapshot.Sites {
		site := &snapshot.Sites[i]
		site.LiveBytesError = uint64(math.Sqrt(float64(site.LiveBytes-site.WatchedBytes) * sampleBytes))
	}
	return snapshot
}

func isNear(got, want float64) bool { return math.Abs(got/want-1) <= 0.1 }

func TestALeakIsListedFirstWithItsRateAtEveryMoment(t *testing.T) {
	for name, c := range map[string]struct {
		live        curve
		rate        float64
		from, until int
	}{
		"from the start":           {leak(30*mb, 0), 30 * mb, 5, 3000},
		"that began just now":      {leak(30*mb, 600.5), 30 * mb, 605, 900},
		"on top of a loaded table": {plus(constant(500*mb), leak(30*mb, 100)), 30 * mb, 105, 400},
		"that has sped up":         {plus(leak(mb, 0), leak(9*mb, 300)), 10 * mb, 305, 600},
		"of 2 kB a second":         {leak(2000, 0), 2000, 150, 30000},
		"of 50 bytes a second":     {leak(50, 0), 50, 7000, 30000},
		"in a burst every minute":  {func(s float64) float64 { return 6 * mb * math.Floor(s/60) }, 0.1 * mb, 1500, 4000},
		"under a sawtooth":         {plus(sawtooth(20*mb, 7), leak(mb, 0)), mb, 150, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			for now := c.from; now <= c.until; now += 1 + now/2000 {
				leaks := analyze.Leaks(abitest.History(now, constant(900*mb), c.live))
				if len(leaks) != 1 || leaks[0].Stack[0] != 2 || !isNear(leaks[0].GrowthBytesPerSecond, c.rate) {
					t.Fatalf("at %d s: got %+v, want a rate of %g", now, leaks, c.rate)
				}
			}
		})
	}
}

func TestAHealthySiteIsNeverListed(t *testing.T) {
	for name, c := range map[string]struct {
		live curve
		from int
	}{
		"steady":                     {constant(100 * mb), 1},
		"a load at start-up":         {ramp(400*mb, 0.5, 3), 1},
		"a load later on":            {ramp(400*mb, 99, 101), 1},
		"a cache that filled in 8 s": {ramp(30*mb, 0, 8), 11},
		"one that filled in 100 s":   {ramp(3*mb, 0, 100), 103},
		"one that filled in 1000 s":  {ramp(mb, 0, 1000), 1003},
		"one that fills ever slower": {func(s float64) float64 { return 200 * mb * (1 - math.Exp(-s/5)) }, 20},
		"a 3 s sawtooth":             {sawtooth(100*mb, 3), 1},
		"a 10.3 s sawtooth":          {sawtooth(100*mb, 10.3), 11},
		"a 30 s sawtooth":            {sawtooth(100*mb, 30), 30},
		"a 103 s sawtooth":           {sawtooth(100*mb, 103), 103},
		"a 600 s sawtooth":           {sawtooth(100*mb, 600), 600},
	} {
		t.Run(name, func(t *testing.T) {
			for now := c.from; now <= 6000; now++ {
				if leaks := analyze.Leaks(abitest.History(now, c.live)); len(leaks) > 0 {
					t.Fatalf("at %d s: got %+v", now, leaks)
				}
			}
		})
	}
}

// filling is a cache that adds only what it misses, so it has 63% of its size after one timeConstant.
func filling(bytes, timeConstant float64) curve {
	return func(s float64) float64 { return bytes * (1 - math.Exp(-s/timeConstant)) }
}

// listedShare is how often a site is listed, over evenly spaced moments.
func listedShare(live curve, from, until float64) (share float64) {
	const moments = 50
	for moment := range moments {
		now := from + (until-from)*float64(moment)/moments
		share += float64(len(analyze.Leaks(abitest.History(int(now), live)))) / moments
	}
	return share
}

func TestACacheThatFillsEverMoreSlowlyLeavesTheListLongBeforeItIsFull(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		bytes := 20 * mb * math.Pow(100, random.Float64())
		timeConstant := []float64{50, 500, 5000}[random.IntN(3)] * (1 + 2*random.Float64())
		if share := listedShare(filling(bytes, timeConstant), 1.5*timeConstant, 5*timeConstant); share > 0.1 {
			t.Errorf("%.0f bytes with a time constant of %.0f s: listed %.0f%% of the time", bytes, timeConstant, 100*share)
		}
	}
}

func TestSamplesDoNotHideThatACacheFillsEverMoreSlowlyNorMakeALeakSeemTo(t *testing.T) {
	const timeConstant, bytes, runs = 50, 1700 * sampleBytes, 100
	var cache, leaking float64
	for seed := range uint64(runs) {
		cache += listedShare(sampled(seed, 200, filling(bytes, timeConstant), 0), 1.3*timeConstant, 2.2*timeConstant) / runs
		leaking += listedShare(sampled(seed, 200, leak(bytes/1000, 0), 0), 60, 200) / runs
	}
	if cache > 0.4 || leaking < 0.97 {
		t.Errorf("the cache is listed %.0f%% of the time, and the leak %.1f%%", 100*cache, 100*leaking)
	}
}

func TestTheHeapsExactCountShowsThatItsOneGrowingSiteIsACache(t *testing.T) {
	truth := filling(1700*sampleBytes, 50)
	for seed := range uint64(100) {
		snapshot, exact := abitest.History(80, sampled(seed, 80, truth, 0)), abitest.History(80, truth).Sites[0]
		snapshot.Totals.LiveBytes, snapshot.Totals.LiveHistoryKib = exact.LiveBytes, exact.HistoryKib
		if leaks := analyze.Leaks(snapshot); len(leaks) > 0 {
			t.Errorf("seed %d: got %+v", seed, leaks)
		}
	}
}

func TestALoadThatComesAndGoesDoesNotMakeALeakFade(t *testing.T) {
	hump := func(s float64) float64 { return 100*mb - mb*(s-100)*(s-100)/220 }
	snapshot, heap := abitest.History(180, leak(mb, 0)), abitest.History(180, plus(leak(mb, 0), hump)).Sites[0]
	snapshot.Totals.LiveBytes, snapshot.Totals.LiveHistoryKib = heap.LiveBytes, heap.HistoryKib
	if leaks := analyze.Leaks(snapshot); len(leaks) != 1 || !leaks[0].Growing {
		t.Errorf("got %+v", leaks)
	}
}

func TestALeakShowsThroughACacheThatFillsFromTheSameStack(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 1))
	for range 40 {
		timeConstant := 20 * math.Pow(50, random.Float64())
		cache := filling(200*mb, timeConstant)
		rate := 200 * mb / timeConstant * math.Pow(0.05, random.Float64())
		for name, live := range map[string]curve{
			"from the start": plus(cache, leak(rate, 0)),
			"later":          plus(cache, leak(rate, 5*timeConstant)),
		} {
			if share := listedShare(live, 8*timeConstant, 20*timeConstant); share < 0.99 {
				t.Errorf("%.0f bytes a second %s, with a time constant of %.0f s: listed %.0f%% of the time", rate, name, timeConstant, 100*share)
			}
		}
	}
}

func TestSamplingNoiseIsNotALeak(t *testing.T) {
	const seconds = 400
	for seed := range uint64(60) {
		bytes := []float64{0.5 * mb, 2 * mb, 8 * mb, 40 * mb, 200 * mb}[seed%5]
		churn := []float64{1, 0.2, 0.03, 0.005}[seed%4]
		live := sampled(seed, seconds, constant(bytes), churn)
		for now := 1; now <= seconds; now++ {
			if leaks := analyze.Leaks(withSamplingError(abitest.History(now, live))); len(leaks) > 0 {
				t.Fatalf("seed %d at %d s: got %+v", seed, now, leaks)
			}
		}
	}
}

func TestAFastLeakThatIsOnlySampledHasItsRateAfter20Seconds(t *testing.T) {
	const runs = 200
	misses := 0
	for seed := range uint64(runs) {
		leaks := analyze.Leaks(withSamplingError(abitest.History(20, sampled(seed, 20, leak(30*mb, 0), 0))))
		if len(leaks) != 1 {
			t.Fatalf("seed %d: got %+v", seed, leaks)
		}
		if !isNear(leaks[0].GrowthBytesPerSecond, 30*mb) {
			misses++
		}
	}
	// 1,100 samples have an error of 3%, so even an ideal estimate misses now and then.
	if misses > runs/50 {
		t.Errorf("%d of %d rates were off by over 10%%", misses, runs)
	}
}

func TestALeakOver200SitesTakesItsRatesFromTheExactCounts(t *testing.T) {
	const rate, routedAt, now = 150e3, 8, 20
	var sites []curve
	for seed := range uint64(200) {
		early := sampled(seed, routedAt, leak(rate, 0), 0)
		sites = append(sites, plus(func(s float64) float64 { return early(min(s, routedAt)) }, leak(rate, routedAt)))
	}
	snapshot := abitest.History(now, sites...)
	for i := range snapshot.Sites {
		snapshot.Sites[i].WatchedBytes = rate * (now - routedAt)
	}
	leaks := analyze.Leaks(withSamplingError(snapshot))
	if len(leaks) != len(sites) {
		t.Errorf("%d of %d sites are listed", len(leaks), len(sites))
	}
	for _, found := range leaks {
		if !isNear(found.GrowthBytesPerSecond, rate) {
			t.Fatalf("got %+v", found)
		}
	}
}

func TestRecordsWithOneStackAreOneSite(t *testing.T) {
	// A buffer that realloc moves into another size class at 6 s.
	snapshot := abitest.History(8,
		func(s float64) float64 { return mb * s * float64(1-int(s)/6) },
		func(s float64) float64 { return mb * s * float64(int(s)/6) })
	snapshot.Sites[1].Frames = snapshot.Sites[0].Frames
	before := snapshot.Sites[0]
	leaks := analyze.Leaks(snapshot)
	if len(leaks) != 1 || leaks[0].LiveBytes != 8*mb || !isNear(leaks[0].GrowthBytesPerSecond, mb) {
		t.Errorf("got %+v", leaks)
	}
	if snapshot.Sites[0] != before {
		t.Error("the snapshot was changed")
	}
}

func TestASiteThatStoppedIsALeakOnlyIfItGrewForLongAndLiesUnused(t *testing.T) {
	for name, c := range map[string]struct {
		live                 curve
		stale, spilled, busy float64
		listed               bool
	}{
		"stale":              {live: ramp(30*mb, 0, 35), stale: 0.9, listed: true},
		"spilled":            {live: ramp(30*mb, 0, 35), spilled: 0.9, listed: true},
		"in use":             {live: ramp(30*mb, 0, 35), stale: 0.1},
		"spilled, but busy":  {live: ramp(30*mb, 0, 35), spilled: 0.6, busy: 0.4},
		"loaded at start-up": {live: ramp(300*mb, 8, 12), stale: 1},
	} {
		snapshot := abitest.History(170, c.live)
		site := &snapshot.Sites[0]
		live := float64(site.LiveBytes)
		site.StaleBytes, site.SpilledBytes, site.BusyBytes = uint64(c.stale*live), uint64(c.spilled*live), uint64(c.busy*live)
		leaks := analyze.Leaks(snapshot)
		if (len(leaks) == 1) != c.listed || c.listed && (leaks[0].Growing || leaks[0].GrowthBytesPerSecond != 0) {
			t.Errorf("%s: got %+v", name, leaks)
		}
	}
}

func TestAStoppedLeakStaysListedAfterItsRiseLeavesTheHistory(t *testing.T) {
	for risingSeconds, listed := range map[uint64]int{3: 0, 35: 1} {
		snapshot := abitest.History(1000, ramp(30*mb, 0, float64(risingSeconds)))
		site := &snapshot.Sites[0]
		site.StaleBytes, site.RisingSecondsTotal = site.LiveBytes, risingSeconds
		if leaks := analyze.Leaks(snapshot); len(leaks) != listed {
			t.Errorf("after rising for %d s: got %+v", risingSeconds, leaks)
		}
	}
}

func TestASiteThatGrowsAsAnotherShrinksIsNoLeak(t *testing.T) {
	for heapGrowthKib, listed := range map[uint32]int{0: 0, 1000: 1} {
		snapshot := abitest.History(15, leak(mb, 0))
		snapshot.Totals.LiveBytes = uint64(100_000+15*heapGrowthKib) * 1024
		for level, times := range snapshot.Clock.UptimeMs {
			for index, uptimeMs := range times {
				snapshot.Totals.LiveHistoryKib[level][index] = 100_000 + uint32(uptimeMs/1000)*heapGrowthKib
			}
		}
		if leaks := analyze.Leaks(snapshot); len(leaks) != listed {
			t.Errorf("with the heap growing by %d KiB/s: got %+v", heapGrowthKib, leaks)
		}
	}
}

func TestAChanceRiseOfAFewShortLivedObjectsIsNoLeak(t *testing.T) {
	for allocatedShare, listed := range map[uint64]int{1: 1, 20: 0} {
		snapshot := abitest.History(8, leak(87_000, 0))
		site := &snapshot.Sites[0]
		site.LiveObjects, site.WatchedBytes, site.AllocatedBytesTotal = 11, site.LiveBytes, allocatedShare*site.LiveBytes
		if leaks := analyze.Leaks(snapshot); len(leaks) != listed {
			t.Errorf("having allocated %d times what it holds: got %+v", allocatedShare, leaks)
		}
	}
}

func TestTheFasterLeakComesFirst(t *testing.T) {
	leaks := analyze.Leaks(abitest.History(100, leak(mb, 0), leak(5*mb, 90)))
	if len(leaks) != 2 || leaks[0].Stack[0] != 2 {
		t.Errorf("got %+v", leaks)
	}
}

func TestNonsenseGivesOnlyFiniteRates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	anyNumber := func() uint64 { return random.Uint64() >> random.IntN(64) }
	for range 5000 {
		snapshot := abitest.History(1+random.IntN(5000), leak(mb, 0))
		site := &snapshot.Sites[0]
		for range random.IntN(20) {
			level, index := random.IntN(abi.HistoryLevels), random.IntN(abi.HistoryPoints)
			fields := []*uint64{
				&snapshot.Clock.UptimeMs[level][index], &snapshot.Totals.UptimeMs, &site.LiveBytes,
				&site.LiveBytesError, &site.WatchedBytes, &site.StaleBytes, &site.LiveObjects,
			}
			*fields[random.IntN(len(fields))] = anyNumber()
		}
		for _, found := range analyze.Leaks(snapshot) {
			if rate := found.GrowthBytesPerSecond; math.IsNaN(rate) || math.IsInf(rate, 0) || rate < 0 {
				t.Fatalf("got %+v", found)
			}
		}
	}
}

func TestAWorkingSetThatPassesToAnotherStackAsTheHeapStopsGrowingIsNoLeak(t *testing.T) {
	const filledAt, runs = 10, 2000
	heap := plus(constant(8*mb), ramp(30*mb, 1, filledAt))
	takeover := func(s float64) float64 { return 8*mb - 7.5*mb*math.Exp(-max(0, s-filledAt)/4) }
	wrong := 0
	for seed := range uint64(runs) {
		live := sampled(seed, filledAt+22, takeover, 0.25)
		for now := filledAt + 2; now <= filledAt+22; now++ {
			snapshot := withSamplingError(abitest.History(now, live))
			site := &snapshot.Sites[0]
			site.LiveObjects, site.AllocatedBytesTotal = site.LiveBytes/256, uint64(now)*2*mb
			snapshot.Totals.LiveBytes = uint64(heap(float64(now)))
			for level, times := range snapshot.Clock.UptimeMs {
				for index, uptimeMs := range times {
					snapshot.Totals.LiveHistoryKib[level][index] = uint32(heap(float64(uptimeMs)/1000) / 1024)
				}
			}
			if len(analyze.Leaks(snapshot)) > 0 {
				wrong++
				break
			}
		}
	}
	if wrong > runs/1000 {
		t.Errorf("listed in %d of %d runs", wrong, runs)
	}
}

func TestAChanceRiseInTheSamplesOfManyShortLivedObjectsIsNoLeak(t *testing.T) {
	const runs, seconds = 20_000, 8
	for _, samples := range []float64{5, 8, 12, 20} {
		wrong := 0
		for seed := range uint64(runs) {
			// The site starts with the load, and then holds a level amount that is all new each second.
			live := sampled(seed, seconds, func(s float64) float64 { return min(1, s-1) * samples * sampleBytes }, 1)
			for now := 5; now <= seconds; now++ {
				snapshot := withSamplingError(abitest.History(now, live))
				site := &snapshot.Sites[0]
				site.LiveObjects, site.AllocatedBytesTotal = site.LiveBytes/640, uint64(now)*4*site.LiveBytes
				if len(analyze.Leaks(snapshot)) > 0 {
					wrong++
					break
				}
			}
		}
		if wrong > runs/1000 {
			t.Errorf("with %g samples: listed in %d of %d runs", samples, wrong, runs)
		}
	}
}

func TestALeakAmongShortLivedObjectsIsListedOnceItsSamplesShowIt(t *testing.T) {
	const runs, seconds, samplesPerSecond = 1000, 20, 4
	missed := 0
	for seed := range uint64(runs) {
		snapshot := withSamplingError(abitest.History(seconds, sampled(seed, seconds, leak(samplesPerSecond*sampleBytes, 0), 0)))
		site := &snapshot.Sites[0]
		site.LiveObjects, site.AllocatedBytesTotal = site.LiveBytes/640, 100*site.LiveBytes
		if len(analyze.Leaks(snapshot)) == 0 {
			missed++
		}
	}
	if missed > runs/20 {
		t.Errorf("missed in %d of %d runs", missed, runs)
	}
}
