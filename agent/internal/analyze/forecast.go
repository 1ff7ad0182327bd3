package analyze

import (
	"cmp"
	"math"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze/course"
)

// Page tables and records stay in RAM for each byte that is spilled.
const spillOverhead = 0.003

// Memory must grow this much faster than the leaks do, to show that something else grows too.
const unexplainedFactor = 1.15

// Process is what a forecast needs of one process.
type Process struct {
	Totals *abi.Totals
	Trend  Trend
}

// ForecastExhaustion looks ahead for processes that share a cgroup and a spill cap.
func ForecastExhaustion(processes []Process) *agentv1.Forecast {
	forecast := &agentv1.Forecast{LimitSource: agentv1.LimitNone}
	var cgroupLimit uint64
	for _, process := range processes {
		forecast.GrowthBytesPerSecond += process.Trend.BytesPerSecond
		cgroupLimit = max(cgroupLimit, process.Totals.CgroupLimitBytes)
	}
	forecast.GrowthBytesPerSecond = math.Round(forecast.GrowthBytesPerSecond)
	if cgroupLimit > 0 {
		forecast.LimitBytes, forecast.LimitSource = cgroupLimit, agentv1.LimitCgroup
		consider(forecast, processes, spillRoom(processes), float64(cgroupLimit)-OthersBytes(processes))
		return forecast
	}
	// A target is each process's own, so the first to reach it counts.
	room := spillRoom(processes)
	for i, process := range processes {
		if process.Totals.TargetSource != abi.TargetSourceSetting || process.Totals.MemoryTargetBytes == 0 {
			continue
		}
		soonest := consider(forecast, processes[i:i+1], room, float64(process.Totals.MemoryTargetBytes))
		if soonest || forecast.LimitSource == agentv1.LimitNone {
			forecast.LimitBytes, forecast.LimitSource = process.Totals.MemoryTargetBytes, agentv1.LimitTarget
		}
	}
	return forecast
}

// ForecastGrowth adds what memory as a whole does to the forecast of the leaks, which may be nil.
// limitBytes is a cgroup's, of which other processes hold othersBytes.
func ForecastGrowth(ofLeaks *agentv1.Forecast, whole course.Course, limitBytes, othersBytes uint64) *agentv1.Forecast {
	f := cmp.Or(ofLeaks, &agentv1.Forecast{LimitSource: agentv1.LimitNone})
	if limitBytes > 0 {
		f.LimitBytes, f.LimitSource = limitBytes, agentv1.LimitCgroup
	}
	// A smaller difference is the error of the two rates.
	if whole.BytesPerSecond <= unexplainedFactor*f.GrowthBytesPerSecond {
		return f
	}
	// Spilling takes only the leaks' share, and only if their own forecast says so.
	unspilled := whole.BytesPerSecond
	if without := f.ExhaustionWithoutOakumSeconds; without != nil && (f.ExhaustionSeconds == nil || *f.ExhaustionSeconds > unexplainedFactor**without) {
		unspilled -= f.GrowthBytesPerSecond
	}
	f.GrowthBytesPerSecond = math.Round(whole.BytesPerSecond)
	if f.LimitBytes > 0 {
		headroom := max(0, float64(minus(f.LimitBytes, othersBytes))-whole.HeldBytes-whole.SwingBytes)
		bringForward(&f.ExhaustionSeconds, headroom/unspilled)
		bringForward(&f.ExhaustionWithoutOakumSeconds, headroom/whole.BytesPerSecond)
	}
	return f
}

// consider brings the forecast forward if these processes reach the limit sooner.
func consider(f *agentv1.Forecast, processes []Process, spillRoomBytes, limitBytes float64) (soonest bool) {
	// Footprints rather than the cgroup's use: clean page cache gives way before anything is killed.
	var used, withoutOakum, rate, roundingRate, spillRate, fileRate float64
	for _, process := range processes {
		t := process.Totals
		used += float64(minus(t.FootprintBytes, process.Trend.EvictableBytes))
		withoutOakum += bytesWithoutOakum(process) - process.Trend.RoundingBytes
		rate, roundingRate = rate+process.Trend.BytesPerSecond, roundingRate+process.Trend.RoundingBytesPerSecond
		if t.SpillState == abi.SpillStateReady {
			spillRate += process.Trend.SpillableBytesPerSecond
			fileRate += process.Trend.FileBytesPerSecond
		}
	}
	if rate < 1 {
		return false
	}
	headroom := max(0, limitBytes-used)
	soonest = bringForward(&f.ExhaustionWithoutOakumSeconds, max(0, limitBytes-withoutOakum)/(rate-roundingRate))
	if math.IsInf(spillRoomBytes, 1) && rate-spillRate < 1 {
		return soonest // It ends when the disk is full, and the disk's size is not known.
	}
	// RAM runs out either after the spill file has, or before, from what cannot be spilled.
	overhead := spillOverhead * spillRate
	seconds := headroom / (rate - spillRate + overhead)
	if spillRate > 0 {
		seconds = min(seconds, (headroom+(1-spillOverhead)*spillRoomBytes*spillRate/max(fileRate, spillRate))/rate)
	}
	bringForward(&f.ExhaustionSeconds, seconds)
	return soonest
}

// Of the spill file's pages, another allocator would need only the objects' touched ones.
func bytesWithoutOakum(process Process) float64 {
	t := process.Totals
	inFile := min(t.WatchedBytes, bounded(t.SpillCacheBytes)+bounded(t.SpilledBytes))
	// What the kernel reclaimed by itself is neither cached nor counted as spilled.
	inFile = max(inFile, minus(t.WatchedBytes, process.Trend.BusyBytes))
	if t.AdoptedBytes > 0 {
		inFile = max(inFile, min(t.LiveBytes, bounded(t.SpillCacheBytes)+bounded(t.SpilledBytes)))
	}
	return float64(minus(minus(t.FootprintBytes, bounded(t.MetadataBytes)+bounded(t.CachedBytes)), t.SpillCacheBytes)) + float64(minus(inFile, process.Trend.UntouchedBytes))
}

func bringForward(known **float64, seconds float64) bool {
	if *known != nil && **known <= seconds {
		return false
	}
	*known = new(math.Round(seconds))
	return true
}

// OthersBytes is what the cgroup cannot reclaim and no footprint has: kernel memory, files in tmpfs, and
// processes that are not among these.
func OthersBytes(processes []Process) float64 {
	var newest *abi.Totals
	var own float64
	for _, process := range processes {
		t := process.Totals
		own += float64(minus(t.FootprintBytes, t.SpillCacheBytes))
		if newest == nil || t.TakenUnixMs > newest.TakenUnixMs {
			newest = t
		}
	}
	return max(0, float64(newest.CgroupUnreclaimableBytes)-own)
}

// spillRoom ends at the cap, or where the disk does if that comes first.
func spillRoom(processes []Process) float64 {
	var limit, filled, reserved uint64
	disk := math.Inf(1)
	for _, process := range processes {
		t := process.Totals
		limit = max(limit, t.SpillLimitBytes)
		reserved += bounded(t.SpillFileBytes)
		if t.SpillDiskRoomBytes != 0 {
			disk = min(disk, float64(t.SpillDiskRoomBytes))
		}
		// The file is extended ahead of need, and that part is still room.
		filled += bounded(min(t.SpillFileBytes, max(bounded(t.WatchedBytes)+bounded(process.Trend.PaddingBytes), bounded(t.SpilledBytes)+bounded(t.SpillCacheBytes))))
	}
	disk += float64(minus(reserved, filled))
	if limit == 0 {
		return disk
	}
	return min(disk, float64(minus(limit, filled)))
}
