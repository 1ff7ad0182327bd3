package metrics

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// A figure is a metric that shows one number of the report.
type figure struct {
	name, help string
	field      protoreflect.FieldDescriptor
}

// stat shows the field of Stats that has the metric's name.
func stat(name, help string) figure {
	fields, own := new(agentv1.Stats).ProtoReflect().Descriptor().Fields(), strings.TrimPrefix(name, "oakum_")
	return figure{name, help, cmp.Or(fields.ByTextName(own), fields.ByTextName(strings.TrimSuffix(own, "_total")))}
}

func proof(name, field, help string) figure {
	return figure{name, help, new(agentv1.Proof).ProtoReflect().Descriptor().Fields().ByTextName(field)}
}

func (f figure) in(message proto.Message) float64 {
	value := message.ProtoReflect().Get(f.field)
	if f.field.Kind() == protoreflect.DoubleKind {
		return value.Float()
	}
	return float64(value.Uint())
}

var gauges = []figure{
	stat("oakum_live_bytes", "Bytes allocated and not freed, in RAM or not."),
	stat("oakum_watched_bytes", "Live bytes of growing sites, which are aged and can be spilled."),
	stat("oakum_resident_bytes", "Heap pages in RAM; an upper bound."),
	stat("oakum_fragmentation_bytes", "Free slots in resident spans that also hold live objects."),
	stat("oakum_cached_bytes", "Resident and wholly free memory that the allocator keeps for reuse."),
	stat("oakum_stale_bytes", "Live bytes untouched for OAKUM_STALE_AFTER; exact for watched bytes, and estimated for the rest."),
	stat("oakum_spilled_bytes", "Live bytes that the kernel confirms are out of RAM."),
	stat("oakum_spill_file_bytes", "Disk space held by spill files."),
	stat("oakum_metadata_bytes", "Memory in the allocator's own tables."),
	stat("oakum_footprint_bytes", "Anonymous and shared memory, page tables and cached spill pages, from malloc or not."),
}

// The processes of a container share these, and one that is 0 has no series.
var sharedGauges = []figure{
	stat("oakum_memory_target_bytes", "The memory use that spilling tries to stay under."),
	stat("oakum_spill_limit_bytes", "The cap on oakum_spill_file_bytes."),
	stat("oakum_cgroup_limit_bytes", "The memory limit of the cgroup."),
	stat("oakum_cgroup_usage_bytes", "The memory use of the cgroup, if it has a limit."),
}

var counters = []figure{
	stat("oakum_evicted_bytes_total", "Bytes that left RAM for the spill file."),
	stat("oakum_returned_bytes_total", "Spilled bytes that came back because the program touched them."),
	stat("oakum_rewarmed_bytes_total", "Watched bytes that stayed busy, and were detached from the spill file."),
	stat("oakum_released_bytes_total", "Free memory given back to the kernel."),
	stat("oakum_ageing_faults_total", "Minor faults on pages that ageing unmapped; an upper bound."),
	stat("oakum_spill_faults_total", "Major faults on spilled pages."),
	stat("oakum_fault_cost_seconds_total", "Estimated time that the program lost to ageing and spill faults."),
	stat("oakum_samples_total", "Allocations whose stack was recorded."),
	stat("oakum_dropped_samples_total", "Samples that could not be recorded."),
	stat("oakum_background_cpu_seconds_total", "CPU time of the allocator's own threads."),
}

// These have series only once a process has completed a scan, since until then they are not known.
var proofGauges = []figure{
	proof("oakum_unreachable_bytes", "unreachable_bytes", "Live bytes that the latest scans found no pointer to."),
	proof("oakum_reachable_bytes", "reachable_bytes", "Live bytes that the latest scans found a pointer to."),
	proof("oakum_reachable_stale_bytes", "reachable_stale_bytes", "Reachable bytes that were stale at the latest scans."),
	proof("oakum_proof_age_seconds", "age_seconds", "Time since the oldest of the processes' latest scans."),
	proof("oakum_scan_pause_seconds", "pause_seconds", "The longest pause among the processes' latest scans."),
}
