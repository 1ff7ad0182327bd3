package goheap

import (
	"math/rand/v2"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
)

// follow gives a site that allocates at a steady rate to a track, collecting whenever the heap has doubled.
// It returns the leaks after each second.
func follow(seconds int, rate float64, live func(allocated float64) float64) (leaks [][]analyze.Leak) {
	var clock series[uint64]
	var settled tally
	track := newHeapTrack(new(heapSite))
	for second := 1; second <= seconds; second++ {
		allocated, uptimeMs := rate*float64(second), uint64(second)*1000
		if allocated-settled.allocated > max(settled.live, 4*mib) {
			settled = tally{allocated, live(allocated)}
		}
		track.settle(settled)
		now, levels := track.at(allocated), dueLevels(&clock, uptimeMs)
		clock.push(levels, uptimeMs)
		track.points.push(levels, now)
		site := abi.Site{FrameCount: 1, LiveBytes: whole(now.live), HistoryKib: inKib(&track.points, func(t tally) float64 { return t.live })}
		leaks = append(leaks, analyze.Leaks(&abi.Snapshot{Totals: abi.Totals{UptimeMs: uptimeMs}, Clock: abi.HistoryClock{UptimeMs: clock}, Sites: []abi.Site{site}}))
	}
	return leaks
}

func growth(leaks []analyze.Leak) (rate float64) {
	for _, leak := range leaks {
		rate += leak.GrowthBytesPerSecond
	}
	return rate
}

func TestAnyShareThatSurvivesIsALeakAtThatRate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		rate, share := (1+9*random.Float64())*mib, 0.1+0.9*random.Float64()
		for second, leaks := range follow(300, rate, func(allocated float64) float64 { return share * allocated })[30:] {
			if !near(growth(leaks), share*rate, 0.05) {
				t.Fatalf("%.0f B/s of which %.2f survives, after %d s: got %+v", rate, share, 30+second, leaks)
			}
		}
	}
}

func TestAFullCacheDoesNotGrowOnceACollectionHasSeenItFull(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		rate, fillSeconds := (1+9*random.Float64())*mib, 1+random.IntN(30)
		settled := 4*fillSeconds + 10
		for second, leaks := range follow(300, rate, func(allocated float64) float64 { return min(allocated, rate*float64(fillSeconds)) })[settled:] {
			if growth(leaks) > 0 {
				t.Fatalf("filled in %d s, after %d s: got %+v", fillSeconds, settled+second, leaks)
			}
		}
	}
}
