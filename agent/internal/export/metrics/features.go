package metrics

import (
	"slices"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// A feature's series begin together, once one of them is above 0. Most containers never use most
// features, and a scrape's cost grows with its series.
type feature struct {
	counters []figure
	gauges   []figure
	// chosen, if true of a process, begins them earlier: a counter that first appears above 0 shows no increase.
	chosen func(*agentv1.Stats) bool
}

func (f feature) begun(totals []float64, r *agentv1.Report) bool {
	return slices.Max(totals) > 0 ||
		slices.ContainsFunc(f.gauges, func(gauge figure) bool { return gauge.in(r.Stats) > 0 }) ||
		f.chosen != nil && slices.ContainsFunc(r.Processes, func(p *agentv1.Process) bool { return f.chosen(p.Stats) })
}

var features = []feature{
	{
		counters: []figure{
			stat("oakum_adopted_pages_total", "Cold pages that were born in RAM, and moved to the spill file."),
		},
		gauges: []figure{
			stat("oakum_over_target_bytes", "By how much the memory target is missed."),
			stat("oakum_in_use_bytes", "While the target is missed: memory that was tried, and found to be in use."),
			stat("oakum_unmovable_bytes", "While the target is missed: memory that cannot leave RAM."),
		},
	},
	{
		counters: []figure{
			stat("oakum_merged_pages_total", "Sparse pages that were merged onto shared physical memory."),
			stat("oakum_split_pages_total", "Merged pages that got physical memory of their own again."),
		},
		gauges: []figure{
			stat("oakum_compaction_saved_bytes", "RAM saved by merging sparse pages, and by giving back the free pages among them."),
			stat("oakum_compacted_bytes", "Live bytes on merged pages."),
			stat("oakum_compaction_mappings", "Memory mappings held by merged pages."),
		},
	},
	{
		counters: []figure{
			stat("oakum_pauses_total", "Pauses of all threads in which the allocator did its work."),
			stat("oakum_pauses_abandoned_total", "Pauses that were begun, and given up with nothing done."),
			stat("oakum_long_pauses_total", "Compaction's pauses that took 2 ms or more."),
			stat("oakum_paused_seconds_total", "Time in pauses, given up or not."),
		},
		gauges: []figure{
			stat("oakum_longest_pause_seconds", "The longest pause in the life of any running process."),
		},
	},
	{
		counters: []figure{
			stat("oakum_huge_pages_promoted_total", "Huge pages that missed their deadline, and moved up a lifetime class."),
			stat("oakum_huge_pages_demoted_total", "Huge pages whose objects died early, and that moved down a lifetime class."),
			stat("oakum_huge_pages_released_total", "Huge pages given back to the kernel whole."),
		},
		gauges: []figure{
			stat("oakum_placed_sites", "Call stacks whose objects are packed by lifetime."),
		},
	},
	{
		counters: []figure{
			stat("oakum_predictions_exact_total", "Sites whose measured lifetime class was the predicted one."),
			stat("oakum_predictions_one_off_total", "Sites whose measured lifetime class was next to the predicted one."),
			stat("oakum_predictions_wrong_total", "Sites whose measured lifetime class was two or more from the predicted one."),
		},
	},
	{
		counters: []figure{
			stat("oakum_scans_total", "Scans for unreachable memory that were completed."),
			stat("oakum_scans_skipped_total", "Scans that were refused or given up."),
			stat("oakum_scan_cpu_seconds_total", "CPU time of the processes that mark snapshots."),
		},
	},
	{
		chosen: func(s *agentv1.Stats) bool { return s.GetMode() == abi.ModeReclaim.String() },
		counters: []figure{
			stat("oakum_reclaimed_bytes_total", "Leaked bytes that the allocator freed."),
			stat("oakum_reclaimed_objects_total", "Leaked objects that the allocator freed."),
		},
	},
	{
		chosen: hasQuarantine,
		counters: []figure{
			stat("oakum_double_frees_total", "Frees of an object that was already in quarantine."),
			stat("oakum_released_unchecked_bytes_total", "Bytes that left an overflowing quarantine without a mark."),
		},
		gauges: []figure{
			stat("oakum_quarantined_bytes", "Bytes that were freed and may not be reused yet."),
			stat("oakum_dangling_bytes", "Quarantined bytes that the last mark found a pointer to."),
		},
	},
}

// allCounters is the order in which counterTotals holds them.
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
	value      func(*agentv1.LifetimeClass) uint64
}{
	{"oakum_lifetime_live_bytes", "Live bytes by their site's lifetime class: as measured, or else as predicted.",
		(*agentv1.LifetimeClass).GetLiveBytes},
	{"oakum_lifetime_predicted_bytes", "Live bytes by the lifetime class that the model predicted for their site.",
		(*agentv1.LifetimeClass).GetPredictedBytes},
	{"oakum_lifetime_huge_page_bytes", "Huge pages packed for a lifetime class.",
		(*agentv1.LifetimeClass).GetHugePageBytes},
}

// sendFeatures takes the counters' totals from the first feature's on.
func (s groupSeries) sendFeatures(totals []float64, r *agentv1.Report) {
	for _, feature := range features {
		own := totals[:len(feature.counters)]
		totals = totals[len(own):]
		if feature.begun(own, r) {
			s.sendCounters(feature.counters, own)
			if r.Stats.Active {
				s.sendFigures(feature.gauges, r.Stats)
			}
		}
	}
}

func hasQuarantine(s *agentv1.Stats) bool { return s != nil && s.DanglingBytes != nil }

func (s groupSeries) sendLifetimes(classes []*agentv1.LifetimeClass) {
	for _, gauge := range lifetimeGauges {
		for _, class := range classes {
			if bytes := gauge.value(class); bytes > 0 {
				s.gauge(gauge.name, float64(bytes), class.Class)
			}
		}
	}
}
