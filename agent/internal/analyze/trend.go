package analyze

import (
	"cmp"
	"math"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	leastTrendPoints = 6
	// A leak is taken as unwritten in part if the whole process holds less than this share of it.
	mostlyTouched    = 0.5
	mostDisagreement = 1.4
	// A site that is known less well than to one part in so many may be a full cache whose samples rose by chance.
	leastSureDeviations = 10
)

// A gauge is a total whose slope may stand for that of the leaks: if it is precise enough, and near
// enough to the sites' own rate to be the same growth.
type gauge struct{ mostError, leastRatio, mostRatio float64 }

var (
	// The kernel's count knows which pages were written to, but all else in the process moves it too.
	anonymousGauge = gauge{mostError: 0.02, leastRatio: 0.1, mostRatio: 4}
	// The heap's is exact and in whole slots, while sites may be sampled and count what was asked for.
	liveGauge = gauge{mostError: 0.05, leastRatio: 0.5, mostRatio: 4}
)

// Trend is how fast one process's leaks take memory, and how much of that spilling can absorb.
type Trend struct {
	BytesPerSecond          float64
	SpillableBytesPerSecond float64 // if spilling works
	FileBytesPerSecond      float64 // the spill file's growth for that, padding and untouched pages included
	RoundingBytesPerSecond  float64 // what glibc would not take of BytesPerSecond; negative if it would take more
	RoundingBytes           float64 // the same, of what has leaked so far
	EvictableBytes          uint64  // in RAM, but already in the spill file and not in use
	PaddingBytes            uint64  // in the spill file, beyond the watched bytes
	UntouchedBytes          uint64  // watched bytes that would take no RAM under another allocator
	BusyBytes               uint64  // watched bytes in use, which may be back in anonymous memory
}

// TrendOf sums up the leaks that were found in a snapshot.
func TrendOf(snapshot *abi.Snapshot, verdict Verdict) Trend {
	t := &snapshot.Totals
	var trend Trend
	for i := range snapshot.Sites {
		trend.BusyBytes = bounded(trend.BusyBytes + bounded(snapshot.Sites[i].BusyBytes))
	}
	if t.SpillState != abi.SpillStateMemoryLocked {
		trend.EvictableBytes = minus(t.SpillCacheBytes, trend.BusyBytes)
	}
	var rate, sureRate, touched, underGlibc, spillable, filed, leaked float64
	for _, leak := range verdict.Leaks {
		if leak.HeldFlat {
			continue
		}
		shape := shapeOf(snapshot, leak, keepsUp(t))
		rate += leak.GrowthBytesPerSecond
		if leak.LiveBytesError <= leak.LiveBytes/leastSureDeviations {
			sureRate += leak.GrowthBytesPerSecond
		}
		touched += leak.GrowthBytesPerSecond * shape.touched
		underGlibc += leak.GrowthBytesPerSecond * shape.touched * shape.underGlibc
		spillable += leak.GrowthBytesPerSecond * shape.touched * shape.spillable
		filed += leak.GrowthBytesPerSecond * shape.padded * shape.spillable
		leaked += float64(leak.LiveBytes)
		trend.PaddingBytes += uint64(shape.watchedBytes * (shape.padded - 1))
		trend.UntouchedBytes += uint64(shape.watchedBytes * (1 - shape.touched))
	}
	if rate <= 0 {
		return trend
	}
	var measured, heap float64
	if !verdict.Cycles {
		expected := cmp.Or(sureRate, rate)
		measured = anonymousGauge.rate(&snapshot.Clock, &t.AnonymousHistoryKib, rate, expected*touched/rate)
		heap = liveGauge.rate(&snapshot.Clock, &t.LiveHistoryKib, rate, expected)
	}
	share := touched / rate
	if held := float64(t.ResidentBytes) + float64(t.SpilledBytes); held > 0 && held < mostlyTouched*leaked {
		// Leaked buffers that were never written to take address space, not memory.
		share = min(share, held/leaked)
	} else if filed > 0 && t.SpillState == abi.SpillStateReady && t.Shortage != abi.ShortageRoom {
		measured = 0 // What goes to the spill file is not in that count.
	}
	trend.BytesPerSecond = reconcile(measured, share*cmp.Or(heap, rate))
	trend.SpillableBytesPerSecond = trend.BytesPerSecond * spillable / touched
	trend.FileBytesPerSecond = trend.BytesPerSecond * filed / touched
	trend.RoundingBytesPerSecond = trend.BytesPerSecond * (1 - underGlibc/touched)
	trend.RoundingBytes = trend.RoundingBytesPerSecond * leaked / rate
	return trend
}

// reconcile takes two rates that nearly agree for two errors: the kernel's has a warm-up's growth in it, and
// the heap's lacks what grows outside malloc. Where they differ more, the kernel is right.
func reconcile(measured, modelled float64) float64 {
	if measured > modelled/mostDisagreement && measured < modelled*mostDisagreement {
		return (measured + modelled) / 2
	}
	return cmp.Or(measured, modelled)
}

// keepsUp goes by what adoption has done, since a pause or a page may yet be refused.
func keepsUp(t *abi.Totals) bool {
	return t.AdoptionState == abi.AdoptionStateReady && t.AdoptedBytes > 0 && t.OverTargetBytes <= t.MemoryTargetBytes/4
}

// rate is 0 if no stretch of the history will do. Of those that will, the one nearest to the expected rate
// counts: the straightest may be one tooth of a collector's saw.
func (g gauge) rate(clock *abi.HistoryClock, kib *[abi.HistoryLevels][abi.HistoryPoints]uint32, sitesRate, expected float64) (rate float64) {
	for level, times := range clock.UptimeMs {
		var seconds, bytes []float64
		for i, uptimeMs := range times {
			if uptimeMs == 0 {
				break
			}
			seconds, bytes = append(seconds, float64(uptimeMs)/1000), append(bytes, float64(kib[level][i])*1024)
		}
		// The newer part alone leaves out a start-up, or the time before the leak began.
		for _, points := range []int{len(seconds), len(seconds) * 3 / 4, len(seconds) / 2} {
			if points < leastTrendPoints {
				break
			}
			slope, slopeError := fitLine(seconds[:points], bytes[:points])
			if slope >= g.leastRatio*sitesRate && slope <= g.mostRatio*sitesRate && slopeError < g.mostError*slope &&
				(rate == 0 || math.Abs(slope-expected) < math.Abs(rate-expected)) {
				rate = slope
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
