package analyze

import (
	"cmp"
	"math"
	"slices"

	"oakum.io/oakum/agent/internal/shm"
)

const (
	leastTrendPoints = 6
	// A leak is taken as unwritten in part if the whole process holds less than this share of it.
	mostlyTouched = 0.5
)

// A gauge is a total whose slope may stand for that of the leaks: if it is precise enough, and near
// enough to the sites' own rate to be the same growth.
type gauge struct{ mostError, leastRatio, mostRatio float64 }

var (
	// The kernel's count knows which pages were written to, but all else in the process moves it too.
	heldGauge = gauge{mostError: 0.02, leastRatio: 0.1, mostRatio: 4}
	// The heap's is exact and in whole slots, while sites may be sampled and count what was asked for.
	liveGauge = gauge{mostError: 0.05, leastRatio: 0.5, mostRatio: 4}
)

// Trend is how fast one process's leaks take memory, and how much of that spilling can absorb.
type Trend struct {
	BytesPerSecond          float64
	SpillableBytesPerSecond float64 // if spilling works
	EvictableBytes          uint64  // in RAM, but already in the spill file and not in use
}

// TrendOf sums up the leaks that were found in a snapshot.
func TrendOf(snapshot *shm.Snapshot, verdict Verdict) Trend {
	t := &snapshot.Totals
	var trend Trend
	if t.SpillState != shm.SpillStateMemoryLocked {
		trend.EvictableBytes = t.SpillCacheBytes
		for i := range snapshot.Sites {
			trend.EvictableBytes = minus(trend.EvictableBytes, snapshot.Sites[i].BusyBytes)
		}
	}
	var rate, spillable, leaked float64
	for _, leak := range verdict.Leaks {
		rate += leak.GrowthBytesPerSecond
		spillable += leak.GrowthBytesPerSecond * spillableShare(snapshot.Sites, leak.Stack)
		leaked += float64(leak.LiveBytes)
	}
	if rate <= 0 {
		return trend
	}
	var measured, heap float64
	if !verdict.Cycles {
		measured, heap = heldGauge.rate(&snapshot.Clock, &t.HeldHistoryKib, rate), liveGauge.rate(&snapshot.Clock, &t.LiveHistoryKib, rate)
	}
	// Leaked buffers that were never written to take address space, not memory.
	touched := 1.0
	if held := float64(t.ResidentBytes) + float64(t.SpilledBytes); held > 0 && held < mostlyTouched*leaked {
		touched = held / leaked
	}
	trend.BytesPerSecond = cmp.Or(measured, touched*cmp.Or(heap, rate))
	trend.SpillableBytesPerSecond = trend.BytesPerSecond * spillable / rate
	return trend
}

// Only a routed site's objects are born in the spill file, and those in use do not stay there.
func spillableShare(sites []shm.Site, stack []uint64) float64 {
	var live, busy float64
	routed := false
	for i := range sites {
		if site := &sites[i]; slices.Equal(site.Stack(), stack) {
			live, busy = live+float64(site.LiveBytes), busy+float64(site.BusyBytes)
			routed = routed || site.Flags&shm.SiteRouted != 0
		}
	}
	if !routed || busy >= live {
		return 0
	}
	return 1 - busy/live
}

// rate is 0 if no stretch of the history will do.
func (g gauge) rate(clock *shm.HistoryClock, kib *[shm.HistoryLevels][shm.HistoryPoints]uint32, sitesRate float64) (rate float64) {
	leastError := g.mostError
	for level, times := range clock.UptimeMs {
		var seconds, bytes []float64
		for i, uptimeMs := range times {
			if uptimeMs == 0 {
				break
			}
			seconds, bytes = append(seconds, float64(uptimeMs)/1000), append(bytes, float64(kib[level][i])*1024)
		}
		// The newer half alone leaves out a start-up, or the time before the leak began.
		for _, points := range []int{len(seconds), len(seconds) / 2} {
			if points < leastTrendPoints {
				break
			}
			slope, slopeError := fitLine(seconds[:points], bytes[:points])
			if slope >= g.leastRatio*sitesRate && slope <= g.mostRatio*sitesRate && slopeError < leastError*slope {
				rate, leastError = slope, slopeError/slope
			}
		}
	}
	return rate
}

// fitLine returns the least-squares slope of three or more points, and its standard error.
func fitLine(x, y []float64) (slope, standardError float64) {
	n := float64(len(x))
	var meanX, meanY, xx, xy, yy float64
	for i := range x {
		meanX, meanY = meanX+x[i]/n, meanY+y[i]/n
	}
	for i := range x {
		dx, dy := x[i]-meanX, y[i]-meanY
		xx, xy, yy = xx+dx*dx, xy+dx*dy, yy+dy*dy
	}
	if xx == 0 {
		return 0, math.Inf(1)
	}
	slope = xy / xx
	return slope, math.Sqrt(max(0, yy-slope*xy) / (n - 2) / xx)
}
