package analyze_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

// capacity is that of a container which grows by a factor whenever its contents fill it.
func capacity(contents curve, first, factor float64) curve {
	return func(s float64) float64 {
		return first * math.Pow(factor, math.Ceil(math.Log(max(1, contents(s)/first))/math.Log(factor)))
	}
}

// vector is a process whose one site is a container. As in a real one, each level's first point is at 1 s.
func vector(now int, contents curve, first, factor float64) *abi.Snapshot {
	snapshot := abitest.History(now, capacity(contents, first, factor), contents)
	for level, times := range snapshot.Clock.UptimeMs {
		if free := slices.Index(times[:], 0); free >= 0 {
			snapshot.Clock.UptimeMs[level][free] = 1000
			snapshot.Sites[0].HistoryKib[level][free] = uint32(capacity(contents, first, factor)(1) / 1024)
			snapshot.Sites[1].HistoryKib[level][free] = uint32(contents(1) / 1024)
		}
	}
	snapshot.Totals.AnonymousHistoryKib, snapshot.Totals.FootprintBytes = snapshot.Sites[1].HistoryKib, snapshot.Sites[1].LiveBytes
	snapshot.Sites = snapshot.Sites[:1]
	snapshot.Sites[0].LiveObjects = 1
	return snapshot
}

func TestAContainerThatGrowsInStepsIsListedWithTheRateAtWhichItFills(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 1))
	var moments, missed, off int
	for range 200 {
		rate, factor := math.Pow(10, 5+2*random.Float64()), []float64{1.125, 1.5, 2, 2}[random.IntN(4)]
		first := 1000 * (1 + random.Float64())
		for now := 20; now < 10000; now += 1 + now/5 {
			moments++
			if leaks := analyze.Leaks(vector(now, leak(rate, 0), first, factor)); len(leaks) != 1 || !leaks[0].Growing {
				missed++
			} else if ratio := leaks[0].GrowthBytesPerSecond / rate; ratio < 0.6 || ratio > 1.5 {
				off++
			}
		}
	}
	if missed > moments/100 || off > moments/20 {
		t.Errorf("of %d moments, it was missed in %d and its rate was far off in %d", moments, missed, off)
	}
}

func TestAHealthyContainerIsNotGrowing(t *testing.T) {
	for name, c := range map[string]struct {
		contents curve
		from     int
	}{
		"loaded at start-up":    {ramp(100*mb, 0, 3), 1},
		"full after 20 s":       {ramp(5*mb, 0, 20), 30},
		"emptied every 30 s":    {sawtooth(100*mb, 30), 31},
		"one step after a load": {plus(ramp(20*mb, 0, 3), ramp(20*mb, 100, 102)), 1},
	} {
		for now := c.from; now < 2000; now += 1 + now/100 {
			if leaks := analyze.Leaks(vector(now, c.contents, 1024, 2)); len(leaks) > 0 && leaks[0].Growing {
				t.Fatalf("%s, at %d s: got %+v", name, now, leaks)
			}
		}
	}
}

func TestStepsInALevelHeapAreNoContainer(t *testing.T) {
	const heapBytes = 32 << 20
	// A site that takes over from another, as the sampler once saw it.
	mebibytes := []float64{0, 4.9, 9.1, 12.6, 14.9, 18.5, 19.3, 19.1, 19.5, 18.1, 21.3}
	snapshot := abitest.History(len(mebibytes)-1, func(s float64) float64 { return mebibytes[int(s)] * (1 << 20) }, constant(heapBytes))
	snapshot.Totals.LiveHistoryKib, snapshot.Totals.LiveBytes = snapshot.Sites[1].HistoryKib, heapBytes
	snapshot.Sites[0].LiveObjects = 5000
	if leaks := analyze.Leaks(snapshot); len(leaks) > 0 {
		t.Errorf("got %+v", leaks)
	}
}

func TestAVectorWhosePagesAreNoLongerFilledHasStopped(t *testing.T) {
	for stop, growing := range map[float64]bool{30: false, 100: true} {
		if leaks := analyze.Leaks(vector(40, ramp(5*mb, 0, stop), 1024, 2)); len(leaks) != 1 || leaks[0].Growing != growing {
			t.Errorf("filled until %v s: got %+v", stop, leaks)
		}
	}
}

func TestALineThatLeaksALittleUnderEachOfManyStacksIsOneLeak(t *testing.T) {
	for _, each := range []float64{2000, 100_000} {
		snapshot := abitest.History(30, append(slices.Repeat([]curve{leak(each, 0)}, 400), constant(900*mb), constant(mb))...)
		for i := range snapshot.Sites {
			snapshot.Sites[i].Frames, snapshot.Sites[i].FrameCount = [abi.MaxFrames]uint64{1, 2 + uint64(i/400), uint64(i % 7), uint64(i)}, 4
		}
		leaks := analyze.Leaks(snapshot)
		if len(leaks) != 1 || !slices.Equal(leaks[0].Stack, []uint64{1, 2}) || !isNear(leaks[0].GrowthBytesPerSecond, 400*each) {
			t.Errorf("at %v bytes a second each, got %d leaks: %+v", each, len(leaks), leaks[:min(3, len(leaks))])
		}
	}
}

func TestNoiseUnderOneWrapperAddsUpToNoLeak(t *testing.T) {
	var sites []curve
	for seed := range uint64(100) {
		sites = append(sites, sampled(seed, 200, constant(mb), []float64{1, 0.2, 0.03}[seed%3]))
	}
	for now := 1; now <= 200; now++ {
		snapshot := withSamplingError(abitest.History(now, sites...))
		for i := range snapshot.Sites {
			snapshot.Sites[i].Frames, snapshot.Sites[i].FrameCount = [abi.MaxFrames]uint64{1, uint64(i % 3), uint64(i % 17), uint64(i)}, 4
		}
		if leaks := analyze.Leaks(snapshot); len(leaks) > 0 {
			t.Fatalf("at %d s: got %+v", now, leaks)
		}
	}
}

func TestASiteThatHasStoppedIsALeakWhileItHoldsOnAndACacheIfItIsUsed(t *testing.T) {
	for name, c := range map[string]struct {
		live          curve
		reused        float64
		from          int
		leaks, caches int
	}{
		"left alone": {live: ramp(5*mb, 0, 30), from: 10, leaks: 1},
		"in use":     {live: ramp(5*mb, 0, 30), reused: 0.5, from: 35, caches: 1},
		"freed":      {live: plus(ramp(5*mb, 0, 30), ramp(-70*mb, 40, 42)), from: 42},
	} {
		for now := c.from; now < 50000; now += 1 + now/100 {
			snapshot := abitest.History(now, c.live)
			site := &snapshot.Sites[0]
			site.RisingSecondsTotal, site.ReusedBytes = uint64(min(now, 30)), uint64(c.reused*float64(site.LiveBytes))
			leaks := analyze.Leaks(snapshot)
			if name == "freed" && now > 200 {
				break
			}
			if caches := analyze.Caches(snapshot, leaks); len(leaks) != c.leaks || len(caches) != c.caches {
				t.Fatalf("%s, at %d s: got %+v and the caches %+v", name, now, leaks, caches)
			}
		}
	}
}

func TestASmallLossThatIsProvenComesBeforeALargeLeakThatIsNot(t *testing.T) {
	snapshot := abitest.History(30, leak(6*mb, 0), leak(5000, 0), constant(mb))
	snapshot.Totals.ProvedUptimeMs = 29000
	snapshot.Sites[1].UnreachableBytes, snapshot.Sites[1].RisingSecondsTotal = 140_000, 9
	snapshot.Sites[2].UnreachableBytes, snapshot.Sites[2].RisingSecondsTotal = mb, 1
	if leaks := analyze.Leaks(snapshot); len(leaks) != 2 || leaks[0].Stack[0] != 2 || !leaks[0].Lost || !isNear(leaks[0].GrowthBytesPerSecond, 5000) {
		t.Errorf("got %+v", leaks)
	}
}

func TestAFullCacheWhoseObjectsChangeSizeIsNoLeak(t *testing.T) {
	snapshot := abitest.History(150, plus(ramp(mb, 0, 30), ramp(-0.1*mb, 30, 300)), ramp(0.1*mb, 30, 300))
	snapshot.Sites[1].Frames, snapshot.Sites[0].RisingSecondsTotal = snapshot.Sites[0].Frames, 30
	if leaks := analyze.Leaks(snapshot); len(leaks) != 0 || len(analyze.Caches(snapshot, leaks)) != 1 {
		t.Errorf("got %+v", leaks)
	}
}

func TestAFullCacheWhoseEstimateWandersIsNotALeakThatHasStopped(t *testing.T) {
	const filledAt, seconds, runs = 40, 400, 50
	listed := 0
	for seed := range uint64(runs) {
		random, errors := rand.New(rand.NewPCG(seed, 1)), make([]float64, seconds+1)
		for s := filledAt; s < seconds; s++ {
			errors[s+1] = 0.98*errors[s] + 0.15*mb*random.NormFloat64()
		}
		live := plus(ramp(0.2*mb, 0, filledAt), func(s float64) float64 { return errors[int(s)] })
		for now := filledAt + 20; now < seconds; now++ {
			// A new height has just wiped the signs of reuse.
			snapshot := withSamplingError(abitest.History(now, live))
			snapshot.Sites[0].RisingSecondsTotal, snapshot.Sites[0].LiveObjects = filledAt, 800
			if leaks := analyze.Leaks(snapshot); len(leaks) > 0 && !leaks[0].Growing {
				listed++
			}
		}
	}
	if listed > runs*seconds/200 {
		t.Errorf("listed at %d moments", listed)
	}
}

func TestACollectorsUnevenTeethAboveAFillingCacheAreNoLeak(t *testing.T) {
	// Node's Buffers, every ten seconds.
	mebibytes := []float64{0, 11.0, 21.3, 31.8, 42.4, 23.3, 33.6, 44.9, 55.5, 65.7, 76.4, 85.9, 32.9, 43.8, 53.5, 63.5, 73.5, 83.7}
	live := func(s float64) float64 {
		i := min(int(s/10), len(mebibytes)-2)
		return (1 << 20) * (mebibytes[i] + (mebibytes[i+1]-mebibytes[i])*(s/10-float64(i)))
	}
	for now := 130; now <= 170; now++ {
		if leaks := analyze.Leaks(abitest.History(now, live)); len(leaks) > 0 {
			t.Fatalf("at %d s: got %+v", now, leaks)
		}
	}
}
