package metrics

import (
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

// A feature's series begin together, once one of them is above 0. Most containers never use most
// features, and a scrape's cost grows with its series.
type feature struct {
	counters []figure
	sums     []figure
	peaks    []figure // the largest in the group
	// chosen, if set, begins them earlier: a counter that first appears above 0 shows no increase.
	chosen func(*abi.Totals) bool
}

func (f feature) begun(totals []float64, readings []*Reading) bool {
	return slices.Max(totals) > 0 ||
		slices.ContainsFunc(f.sums, func(sum figure) bool { return sum.sum(readings) > 0 }) ||
		f.chosen != nil && slices.ContainsFunc(readings, func(r *Reading) bool { return f.chosen(&r.Totals) })
}

var features = []feature{
	{
		counters: []figure{
			{"oakum_merged_pages_total", "Sparse pages that were merged onto shared physical memory.",
				func(t *abi.Totals) uint64 { return t.MergedPagesTotal }, 1},
			{"oakum_split_pages_total", "Merged pages that got physical memory of their own again.",
				func(t *abi.Totals) uint64 { return t.SplitPagesTotal }, 1},
		},
		sums: []figure{
			{"oakum_compaction_saved_bytes", "RAM saved by merging sparse pages, and by giving back the free pages among them.",
				func(t *abi.Totals) uint64 { return t.CompactionSavedBytes }, 1},
			{"oakum_compacted_bytes", "Live bytes on merged pages.",
				func(t *abi.Totals) uint64 { return t.CompactedBytes }, 1},
			{"oakum_compaction_mappings", "Memory mappings held by merged pages.",
				func(t *abi.Totals) uint64 { return t.CompactionMappings }, 1},
		},
	},
	{
		counters: []figure{
			{"oakum_pauses_total", "Pauses of all threads in which the allocator did its work.",
				func(t *abi.Totals) uint64 { return t.PausesTotal }, 1},
			{"oakum_pauses_abandoned_total", "Pauses that were begun, and given up with nothing done.",
				func(t *abi.Totals) uint64 { return t.PausesAbandonedTotal }, 1},
			{"oakum_long_pauses_total", "Compaction's pauses that took 2 ms or more.",
				func(t *abi.Totals) uint64 { return t.LongPausesTotal }, 1},
			{"oakum_paused_seconds_total", "Time in pauses, given up or not.",
				func(t *abi.Totals) uint64 { return t.PausedNsTotal }, nanosecondsPerSecond},
		},
		peaks: []figure{
			{"oakum_longest_pause_seconds", "The longest pause in the life of any running process.",
				func(t *abi.Totals) uint64 { return t.LongestPauseNs }, nanosecondsPerSecond},
		},
	},
	{
		counters: []figure{
			{"oakum_huge_pages_promoted_total", "Huge pages that missed their deadline, and moved up a lifetime class.",
				func(t *abi.Totals) uint64 { return t.HugePagesPromotedTotal }, 1},
			{"oakum_huge_pages_demoted_total", "Huge pages whose objects died early, and that moved down a lifetime class.",
				func(t *abi.Totals) uint64 { return t.HugePagesDemotedTotal }, 1},
			{"oakum_huge_pages_released_total", "Huge pages given back to the kernel whole.",
				func(t *abi.Totals) uint64 { return t.HugePagesReleasedTotal }, 1},
		},
		sums: []figure{
			{"oakum_placed_sites", "Call stacks whose objects are packed by lifetime.",
				func(t *abi.Totals) uint64 { return uint64(t.PlacedSiteCount) }, 1},
		},
	},
	{
		counters: []figure{
			{"oakum_predictions_exact_total", "Sites whose measured lifetime class was the predicted one.",
				func(t *abi.Totals) uint64 { return t.PredictionsExactTotal }, 1},
			{"oakum_predictions_one_off_total", "Sites whose measured lifetime class was next to the predicted one.",
				func(t *abi.Totals) uint64 { return t.PredictionsOneOffTotal }, 1},
			{"oakum_predictions_wrong_total", "Sites whose measured lifetime class was two or more from the predicted one.",
				func(t *abi.Totals) uint64 { return t.PredictionsWrongTotal }, 1},
		},
	},
	{
		counters: []figure{
			{"oakum_scans_total", "Scans for unreachable memory that were completed.",
				func(t *abi.Totals) uint64 { return t.ScansTotal }, 1},
			{"oakum_scans_skipped_total", "Scans that were refused or given up.",
				func(t *abi.Totals) uint64 { return t.ScansSkippedTotal }, 1},
			{"oakum_scan_cpu_seconds_total", "CPU time of the processes that mark snapshots.",
				func(t *abi.Totals) uint64 { return t.ScanCPUNsTotal }, nanosecondsPerSecond},
		},
	},
	{
		chosen: func(t *abi.Totals) bool { return t.Mode == abi.ModeReclaim },
		counters: []figure{
			{"oakum_reclaimed_bytes_total", "Leaked bytes that the allocator freed.",
				func(t *abi.Totals) uint64 { return t.ReclaimedBytesTotal }, 1},
			{"oakum_reclaimed_objects_total", "Leaked objects that the allocator freed.",
				func(t *abi.Totals) uint64 { return t.ReclaimedObjectsTotal }, 1},
		},
	},
	{
		chosen: func(t *abi.Totals) bool { return t.QuarantineState != abi.QuarantineStateOff },
		counters: []figure{
			{"oakum_double_frees_total", "Frees of an object that was already in quarantine.",
				func(t *abi.Totals) uint64 { return t.DoubleFreesTotal }, 1},
			{"oakum_released_unchecked_bytes_total", "Bytes that left an overflowing quarantine without a mark.",
				func(t *abi.Totals) uint64 { return t.ReleasedUncheckedBytesTotal }, 1},
		},
		sums: []figure{
			{"oakum_quarantined_bytes", "Bytes that were freed and may not be reused yet.",
				func(t *abi.Totals) uint64 { return t.QuarantinedBytes }, 1},
			{"oakum_dangling_bytes", "Quarantined bytes that the last mark found a pointer to.",
				func(t *abi.Totals) uint64 { return t.DanglingBytes }, 1},
		},
	},
}

// allCounters is the order in which a ledger holds them.
var allCounters = func() []figure {
	all := slices.Clone(counters)
	for _, feature := range features {
		all = append(all, feature.counters...)
	}
	return all
}()

// Each has a series for every class in which it is above 0.
var lifetimeGauges = []struct {
	name, help string
	first      abi.Lifetime
	value      func(abi.LifetimeClass) uint64
}{
	{"oakum_lifetime_live_bytes", "Live bytes by their site's lifetime class: as measured, or else as predicted.",
		abi.LifetimeUnknown, func(c abi.LifetimeClass) uint64 { return c.LiveBytes }},
	// The sites with no prediction are left out, so that there is no series without a model.
	{"oakum_lifetime_predicted_bytes", "Live bytes by the lifetime class that the model predicted for their site.",
		abi.LifetimeTenMilliseconds, func(c abi.LifetimeClass) uint64 { return c.PredictedBytes }},
	{"oakum_lifetime_huge_page_bytes", "Huge pages packed for a lifetime class.",
		abi.LifetimeUnknown, func(c abi.LifetimeClass) uint64 { return c.HugePageBytes }},
}

// sendFeatures takes a ledger's totals from the first feature's on.
func (s groupSeries) sendFeatures(totals []float64, readings []*Reading) {
	for _, feature := range features {
		own := totals[:len(feature.counters)]
		totals = totals[len(own):]
		if !feature.begun(own, readings) {
			continue
		}
		s.sendCounters(feature.counters, own)
		if len(readings) == 0 {
			continue
		}
		for _, figure := range feature.sums {
			s.gauge(figure.name, figure.sum(readings))
		}
		for _, figure := range feature.peaks {
			s.gauge(figure.name, figure.largest(readings))
		}
	}
}

func (s groupSeries) sendLifetimes(readings []*Reading) {
	for _, gauge := range lifetimeGauges {
		var sums [abi.LifetimeCount]float64
		for _, reading := range readings {
			for lifetime, class := range reading.Lifetimes {
				sums[lifetime] += float64(gauge.value(class))
			}
		}
		for lifetime := gauge.first; lifetime < abi.LifetimeCount; lifetime++ {
			if sums[lifetime] > 0 {
				s.gauge(gauge.name, sums[lifetime], lifetime.String())
			}
		}
	}
}
