package analyze

import (
	"math"
	"slices"

	"oakum.io/oakum/agent/internal/shm"
)

const (
	leastTrendPoints = 6
	// The heap's rate replaces the sites' only if it is this precise, and near enough to be the same growth.
	heapRateError               = 0.05
	leastHeapRate, mostHeapRate = 0.5, 4
	mostlyTouched               = 0.5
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
	trend.BytesPerSecond = rate
	if !verdict.Cycles {
		trend.BytesPerSecond = heapRate(snapshot, rate)
	}
	// Leaked buffers that were never written to take address space, not memory.
	if held := float64(t.ResidentBytes) + float64(t.SpilledBytes); held > 0 && held < mostlyTouched*leaked {
		trend.BytesPerSecond *= held / leaked
	}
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

// heapRate prefers the growth of the whole heap, which is counted exactly and in whole slots, to that of
// the sites, which may be sampled and is in the bytes that the program asked for.
func heapRate(snapshot *shm.Snapshot, sitesRate float64) float64 {
	rate, leastError := sitesRate, heapRateError
	for level, times := range snapshot.Clock.UptimeMs {
		var seconds, bytes []float64
		for i, uptimeMs := range times {
			if uptimeMs == 0 {
				break
			}
			seconds, bytes = append(seconds, float64(uptimeMs)/1000), append(bytes, float64(snapshot.Totals.LiveHistoryKib[level][i])*1024)
		}
		// The newer half alone leaves out a start-up, or the time before the leak began.
		for _, points := range []int{len(seconds), len(seconds) / 2} {
			if points < leastTrendPoints {
				break
			}
			slope, slopeError := fitLine(seconds[:points], bytes[:points])
			if slope >= leastHeapRate*sitesRate && slope <= mostHeapRate*sitesRate && slopeError < leastError*slope {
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
