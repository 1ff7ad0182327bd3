package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

// ContainerStats sums one or more processes. Settings, states, pid and command are those of the largest,
// but one process whose quarantine overflows is enough to say so.
func ContainerStats(processes []Process, now time.Time) *Stats {
	largest := slices.MaxFunc(processes, func(a, b Process) int {
		return cmp.Compare(a.Snapshot.Totals.LiveBytes, b.Snapshot.Totals.LiveBytes)
	})
	whole := abi.Snapshot{Totals: largest.Snapshot.Totals, Command: largest.Snapshot.Command, SpillDirectory: largest.Snapshot.SpillDirectory}
	sums := summedFigures(&whole.Totals)
	for _, sum := range sums {
		*sum = 0
	}
	whole.Totals.PlacedSiteCount = 0
	for _, process := range processes {
		totals := &process.Snapshot.Totals
		for i, figure := range summedFigures(totals) {
			*sums[i] += *figure
		}
		whole.Totals.PlacedSiteCount += totals.PlacedSiteCount
		whole.Totals.LongestPauseNs = max(whole.Totals.LongestPauseNs, totals.LongestPauseNs)
		whole.Totals.QuarantineState = max(whole.Totals.QuarantineState, totals.QuarantineState)
	}
	whole.SizeClasses, whole.LifetimeClasses = sumSizeClasses(processes), sumLifetimeClasses(processes)
	stats := plainStats(largest.PID, &whole, now)
	stats.Memory, stats.Forecast = outlook(processes)
	stats.Proof = proofOf(processes)
	return stats
}

func summedFigures(t *abi.Totals) []*uint64 {
	return []*uint64{
		&t.LiveBytes, &t.WatchedBytes, &t.ResidentBytes, &t.FragmentationBytes, &t.CachedBytes, &t.StaleBytes, &t.SpilledBytes,
		&t.SpillFileBytes, &t.MetadataBytes, &t.FootprintBytes, &t.EvictedBytesTotal, &t.ReturnedBytesTotal, &t.RewarmedBytesTotal,
		&t.ReleasedBytesTotal, &t.AgeingFaultsTotal, &t.SpillFaultsTotal, &t.FaultCostNsTotal, &t.SamplesTotal,
		&t.DroppedSamplesTotal, &t.BackgroundCPUNsTotal,
		&t.CompactionSavedBytes, &t.CompactedBytes, &t.CompactionMappings, &t.MergedPagesTotal, &t.SplitPagesTotal,
		&t.PausesTotal, &t.PausesAbandonedTotal, &t.LongPausesTotal, &t.PausedNsTotal,
		&t.ScansTotal, &t.ScansSkippedTotal, &t.ScanCPUNsTotal, &t.ReclaimedBytesTotal, &t.ReclaimedObjectsTotal,
		&t.QuarantinedBytes, &t.DanglingBytes, &t.DoubleFreesTotal, &t.ReleasedUncheckedBytesTotal,
		&t.HugePagesPromotedTotal, &t.HugePagesDemotedTotal, &t.HugePagesReleasedTotal,
		&t.PredictionsExactTotal, &t.PredictionsOneOffTotal, &t.PredictionsWrongTotal,
	}
}

func sumLifetimeClasses(processes []Process) []abi.LifetimeClass {
	sums := make([]abi.LifetimeClass, abi.LifetimeCount)
	for _, process := range processes {
		for lifetime, class := range process.Snapshot.LifetimeClasses {
			sums[lifetime].LiveBytes += class.LiveBytes
			sums[lifetime].PredictedBytes += class.PredictedBytes
			sums[lifetime].HugePageBytes += class.HugePageBytes
		}
	}
	return sums
}

func sumSizeClasses(processes []Process) []abi.SizeClass {
	bySlot := map[uint64]abi.SizeClass{}
	for _, process := range processes {
		for _, class := range process.Snapshot.SizeClasses {
			class.LiveBytes += bySlot[class.SlotBytes].LiveBytes
			class.FragmentationBytes += bySlot[class.SlotBytes].FragmentationBytes
			bySlot[class.SlotBytes] = class
		}
	}
	// Large objects have slots of 0 bytes, which this wraps round to the end.
	return slices.SortedFunc(maps.Values(bySlot), func(a, b abi.SizeClass) int { return cmp.Compare(a.SlotBytes-1, b.SlotBytes-1) })
}
