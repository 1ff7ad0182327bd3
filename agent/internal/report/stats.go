package report

import (
	"cmp"
	"fmt"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

const oldSnapshot = 10 * time.Second

// statsOf is the one place where a figure of the stats segment enters the report.
func statsOf(p Process) *agentv1.Stats {
	t := &p.Snapshot.Totals
	stats := &agentv1.Stats{
		Pid:           int64(cmp.Or(p.PID, int(p.Snapshot.Header.PID))),
		Active:        true,
		Mode:          t.Mode.String(),
		UptimeSeconds: float64(t.UptimeMs) / 1e3,

		FootprintBytes: t.FootprintBytes, LiveBytes: t.LiveBytes, WatchedBytes: t.WatchedBytes,
		StaleBytes: t.StaleBytes, StalenessUnknownBytes: t.StalenessUnknownBytes,
		SpilledBytes: t.SpilledBytes, ResidentBytes: t.ResidentBytes,
		FragmentationBytes: t.FragmentationBytes, CachedBytes: t.CachedBytes, MetadataBytes: t.MetadataBytes,

		MemoryTargetBytes: t.MemoryTargetBytes, MemoryTargetSource: t.TargetSource.String(),
		CgroupLimitBytes: t.CgroupLimitBytes, CgroupUsageBytes: t.CgroupUsageBytes,
		StaleAfterSeconds: float64(t.StaleAfterMs) / 1e3,

		Shortage: t.Shortage.String(), SpillState: t.SpillState.String(), SpillCause: SpillCause(t),
		SpillFileBytes: t.SpillFileBytes, SpillLimitBytes: t.SpillLimitBytes,
		EvictedBytesTotal: t.EvictedBytesTotal, ReturnedBytesTotal: t.ReturnedBytesTotal,
		RewarmedBytesTotal: t.RewarmedBytesTotal, ReleasedBytesTotal: t.ReleasedBytesTotal,
		AgeingFaultsTotal: t.AgeingFaultsTotal, SpillFaultsTotal: t.SpillFaultsTotal,
		FaultCostSecondsTotal: seconds(t.FaultCostNsTotal), BackgroundCpuSecondsTotal: seconds(t.BackgroundCPUNsTotal),
		SamplesTotal: t.SamplesTotal, DroppedSamplesTotal: t.DroppedSamplesTotal,

		AdoptionState: t.AdoptionState.String(), AdoptionCause: adoptionCause(t),
		AdoptedBytes: t.AdoptedBytes, AdoptedPagesTotal: t.AdoptedPagesTotal,
		OverTargetBytes: t.OverTargetBytes, InUseBytes: t.InUseBytes, UnmovableBytes: t.UnmovableBytes,

		CompactionState: t.CompactionState.String(), CompactionCause: compactionCause(t.CompactionState),
		CompactionSavedBytes: t.CompactionSavedBytes, CompactedBytes: t.CompactedBytes, CompactionMappings: t.CompactionMappings,
		MergedPagesTotal: t.MergedPagesTotal, SplitPagesTotal: t.SplitPagesTotal,
		PausesTotal: t.PausesTotal, PausesAbandonedTotal: t.PausesAbandonedTotal, LongPausesTotal: t.LongPausesTotal,
		PausedSecondsTotal: seconds(t.PausedNsTotal), LongestPauseSeconds: seconds(t.LongestPauseNs),

		ScanState: t.ScanState.String(), ScanCause: ScanCause(t.ScanState),
		ScansTotal: t.ScansTotal, ScansSkippedTotal: t.ScansSkippedTotal, ScanCpuSecondsTotal: seconds(t.ScanCPUNsTotal),
		ReclaimedBytes: t.ReclaimedBytesTotal, ReclaimedObjects: t.ReclaimedObjectsTotal,

		QuarantineState: t.QuarantineState.String(), QuarantinedBytes: t.QuarantinedBytes,
		ReleasedUncheckedBytesTotal: t.ReleasedUncheckedBytesTotal,

		PlacedSites: uint64(t.PlacedSiteCount), HugePagesPromotedTotal: t.HugePagesPromotedTotal,
		HugePagesDemotedTotal: t.HugePagesDemotedTotal, HugePagesReleasedTotal: t.HugePagesReleasedTotal,
		PredictionsExactTotal: t.PredictionsExactTotal, PredictionsOneOffTotal: t.PredictionsOneOffTotal,
		PredictionsWrongTotal: t.PredictionsWrongTotal,
	}
	if p.Snapshot.Runtime.Runtime == abi.RuntimeGo {
		stats.SpillCause = "a Go heap is only read, from outside"
	}
	if t.QuarantineState != abi.QuarantineStateOff {
		stats.DanglingBytes, stats.DoubleFreesTotal = new(t.DanglingBytes), new(t.DoubleFreesTotal)
	}
	if t.ProvedUptimeMs > 0 {
		stats.Proof = &agentv1.Proof{
			AgeSeconds: max(0, float64(t.UptimeMs)-float64(t.ProvedUptimeMs)) / 1e3, PauseSeconds: seconds(t.ScanPauseNs),
			ReachableBytes: t.ReachableBytes, ReachableStaleBytes: t.ReachableStaleBytes,
			UnreachableBytes: t.UnreachableBytes, UnreachableObjects: t.UnreachableObjects,
		}
	}
	setVisible(stats)
	return stats
}

func seconds(nanoseconds uint64) float64 { return float64(nanoseconds) / 1e9 }

func setVisible(s *agentv1.Stats) {
	s.VisibleBytes = min(s.ResidentBytes+s.MetadataBytes+s.QuarantinedBytes, s.FootprintBytes)
	s.VisibleRatio = Share(s.VisibleBytes, s.FootprintBytes)
}

func ageNote(totals *abi.Totals, now time.Time) string {
	age := now.Sub(time.UnixMilli(int64(totals.TakenUnixMs)))
	if age < oldSnapshot {
		return ""
	}
	return fmt.Sprintf("These figures are %v old: the process may be stopped, or short of CPU.", age.Round(time.Second))
}
