package metrics

import "oakum.io/oakum/agent/internal/abi"

// A figure is a metric that comes straight from a process's totals.
type figure struct {
	name, help string
	value      func(*abi.Totals) uint64
	perUnit    float64 // how many of value make one base unit
}

func (f figure) sum(readings []*Reading) (sum float64) {
	for _, reading := range readings {
		sum += float64(f.value(&reading.Totals))
	}
	return sum / f.perUnit
}

func (f figure) largest(readings []*Reading) float64 {
	var largest uint64
	for _, reading := range readings {
		largest = max(largest, f.value(&reading.Totals))
	}
	return float64(largest) / f.perUnit
}

const nanosecondsPerSecond = 1e9

var gauges = []figure{
	{"oakum_live_bytes", "Bytes allocated and not freed, in RAM or not.",
		func(t *abi.Totals) uint64 { return t.LiveBytes }, 1},
	{"oakum_watched_bytes", "Live bytes of growing sites, which are aged and can be spilled.",
		func(t *abi.Totals) uint64 { return t.WatchedBytes }, 1},
	{"oakum_resident_bytes", "Heap pages in RAM; an upper bound.",
		func(t *abi.Totals) uint64 { return t.ResidentBytes }, 1},
	{"oakum_fragmentation_bytes", "Free slots in resident spans that also hold live objects.",
		func(t *abi.Totals) uint64 { return t.FragmentationBytes }, 1},
	{"oakum_cached_bytes", "Resident and wholly free memory that the allocator keeps for reuse.",
		func(t *abi.Totals) uint64 { return t.CachedBytes }, 1},
	{"oakum_stale_bytes", "Watched bytes untouched for OAKUM_STALE_AFTER; 0 in observe mode.",
		func(t *abi.Totals) uint64 { return t.StaleBytes }, 1},
	{"oakum_spilled_bytes", "Live bytes that the kernel confirms are out of RAM.",
		func(t *abi.Totals) uint64 { return t.SpilledBytes }, 1},
	{"oakum_spill_file_bytes", "Disk space held by spill files.",
		func(t *abi.Totals) uint64 { return t.SpillFileBytes }, 1},
	{"oakum_metadata_bytes", "Memory in the allocator's own tables.",
		func(t *abi.Totals) uint64 { return t.MetadataBytes }, 1},
	{"oakum_footprint_bytes", "Anonymous and shared memory, page tables and cached spill pages, from malloc or not.",
		func(t *abi.Totals) uint64 { return t.FootprintBytes }, 1},
}

// The processes of a container share these, so a group has the largest, and no series if that is 0.
var sharedGauges = []figure{
	{"oakum_memory_target_bytes", "The memory use that spilling tries to stay under.",
		func(t *abi.Totals) uint64 { return t.MemoryTargetBytes }, 1},
	{"oakum_spill_limit_bytes", "The cap on oakum_spill_file_bytes.",
		func(t *abi.Totals) uint64 { return t.SpillLimitBytes }, 1},
	{"oakum_cgroup_limit_bytes", "The memory limit of the cgroup.",
		func(t *abi.Totals) uint64 { return t.CgroupLimitBytes }, 1},
	{"oakum_cgroup_usage_bytes", "The memory use of the cgroup, if it has a limit.",
		func(t *abi.Totals) uint64 { return t.CgroupUsageBytes }, 1},
}

var counters = []figure{
	{"oakum_evicted_bytes_total", "Bytes that left RAM for the spill file.",
		func(t *abi.Totals) uint64 { return t.EvictedBytesTotal }, 1},
	{"oakum_returned_bytes_total", "Spilled bytes that came back because the program touched them.",
		func(t *abi.Totals) uint64 { return t.ReturnedBytesTotal }, 1},
	{"oakum_rewarmed_bytes_total", "Watched bytes that stayed busy, and were detached from the spill file.",
		func(t *abi.Totals) uint64 { return t.RewarmedBytesTotal }, 1},
	{"oakum_released_bytes_total", "Free memory given back to the kernel.",
		func(t *abi.Totals) uint64 { return t.ReleasedBytesTotal }, 1},
	{"oakum_ageing_faults_total", "Minor faults on pages that ageing unmapped; an upper bound.",
		func(t *abi.Totals) uint64 { return t.AgeingFaultsTotal }, 1},
	{"oakum_spill_faults_total", "Major faults on spilled pages.",
		func(t *abi.Totals) uint64 { return t.SpillFaultsTotal }, 1},
	{"oakum_fault_cost_seconds_total", "Estimated time that the program lost to ageing and spill faults.",
		func(t *abi.Totals) uint64 { return t.FaultCostNsTotal }, nanosecondsPerSecond},
	{"oakum_samples_total", "Allocations whose stack was recorded.",
		func(t *abi.Totals) uint64 { return t.SamplesTotal }, 1},
	{"oakum_dropped_samples_total", "Samples that could not be recorded.",
		func(t *abi.Totals) uint64 { return t.DroppedSamplesTotal }, 1},
	{"oakum_background_cpu_seconds_total", "CPU time of the allocator's own threads.",
		func(t *abi.Totals) uint64 { return t.BackgroundCPUNsTotal }, nanosecondsPerSecond},
}
