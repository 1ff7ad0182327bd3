package main

import "github.com/grafana/grafana-foundation-sdk/go/dashboard"

// Two tables of this height and a row of graphs fit one screen.
const firstScreenHeight = 6

func workload() *boardBuilder {
	board := newBoard(workloadUID, "Whether one container of a workload runs out of memory, and why.").
		WithVariable(labelVariable("namespace", `namespace!=""`)).
		WithVariable(labelVariable("workload", chosen("namespace"))).
		WithVariable(labelVariable("container", chosen("namespace", "workload"))).
		WithVariable(labelVariable("pod", chosen("namespace", "workload", "container")))
	addAllPods(board)
	addOnePod(board)
	addFragmentation(board)
	addReachability(board)
	return board
}

func addAllPods(board *boardBuilder) {
	matchers := chosen("namespace", "workload", "container")
	highest := func(expression string) line {
		return line{"{{pod}}", "max by (pod) (" + within(matchers, expression) + ")"}
	}
	soonest := func(what, seconds string) line {
		return line{"{{pod}}: " + what, "min by (pod) (" + within(matchers, seconds) + ")"}
	}

	board.WithPanel(verdicts("Verdicts", matchers, matchers).Span(fullWidth / 2).Height(firstScreenHeight)).
		WithPanel(oomKills(matchers).Height(firstScreenHeight)).
		WithPanel(graph("Memory and limit", unitBytes, "What each pod holds, without the page cache that the kernel can drop.",
			highest(heldMemory), line{"limit", "max(" + within(matchers, "oakum_exhaustion_limit_bytes{}") + ")"})).
		WithPanel(graph("Time left", unitSeconds,
			"Until growth reaches the memory limit, or the target if there is no limit: as it is, counting spill space, and had "+
				"nothing been spilled. Also until it reaches the spill cap. Empty without growth.",
			soonest("as it is", "oakum_exhaustion_seconds{}"), soonest("without oakum", "oakum_exhaustion_without_oakum_seconds{}"),
			soonest("spill cap", secondsToSpillCap))).
		WithPanel(topSites(matchers).Height(firstScreenHeight)).
		WithRow(dashboard.NewRowBuilder("All pods")).
		WithPanel(graph("Leak growth", unitBytesPerSecond, "Growth of all leaking call stacks, spilled or not.",
			highest("oakum_leak_growth_bytes_per_second{}"))).
		WithPanel(graph("Leaked", unitBytes, "Live bytes of all leaking call stacks, in RAM or not.",
			highest("oakum_leak_live_bytes{}"))).
		WithPanel(graph("Footprint", unitBytes, "RAM in use, from malloc or not. It stays level while a leak is being spilled.",
			highest("oakum_footprint_bytes{}"))).
		WithPanel(graph("Fragmentation", unitShare, "Free memory pinned between live objects, as a share of the footprint.",
			highest(fragmentationShare))).
		WithPanel(graph("Fault overhead", unitShare,
			"Time lost to ageing and spill faults, as a share of one core. It is estimated for a fast disk, not measured.",
			highest(faultCost))).
		WithPanel(graph("Measured fault overhead", unitShare,
			"Time in faults on files, as a share of one core: oakum's ageing and spill faults, and those on the program's own files."+needsTracing,
			line{"{{pod}}", "max by (pod) (" + measuredFaultCost(matchers) + ")"})).
		WithPanel(graph("Traced OOM kills", unitCount,
			"Processes that the kernel killed for want of memory in the hour before each moment. "+previousCommand+" says why."+needsTracing,
			highest("round(increase(oakum_oom_kills_total{}[1h]))")))
}

var chosenPod = chosen("namespace", "workload", "container", "pod")

// of is one line for the chosen pod.
func of(legend, expression string) line {
	return line{legend, "max(" + within(chosenPod, expression) + ")"}
}

// by is a line for each of a label's values in the chosen pod.
func by(label, legend, metric string) line {
	return line{legend, "max by (" + label + ") (" + metric + "{" + chosenPod + "})"}
}

func addOnePod(board *boardBuilder) {
	perKind := func(counter string) string { return "sum by (kind) (" + within(chosenPod, rate(counter)) + ")" }

	board.WithRow(dashboard.NewRowBuilder("The chosen pod")).
		WithPanel(stacked("Kinds of memory", unitBytes, "The cgroup's memory. The kernel can drop page cache, but none of the rest.",
			by("kind", "{{kind}}", "oakum_container_memory_bytes"))).
		WithPanel(stacked("Where the memory is", unitBytes,
			"Parts that add up to the cgroup's usage, or to the footprint if there is no limit. Spilled bytes are not in RAM, so not here.",
			by("part", "{{part}}", "oakum_memory_part_bytes"))).
		WithPanel(graph("Leaked by site", unitBytes, "Live bytes of the five worst leaking call stacks, in RAM or not.",
			by("site", "{{site}}", "oakum_leak_site_live_bytes"))).
		WithPanel(graph("Memory and its limits", unitBytes,
			"Live bytes can pass the limit, since some are on disk. The cgroup's usage includes file cache, and shows only with a limit.",
			of("live", "oakum_live_bytes{}"), of("footprint", "oakum_footprint_bytes{}"), of("target", "oakum_memory_target_bytes{}"),
			of("cgroup usage", "oakum_cgroup_usage_bytes{}"), of("limit", "oakum_cgroup_limit_bytes{}"))).
		WithPanel(graph("Stale and spilled", unitBytes,
			"Stale bytes have gone untouched. Once memory is short, the new bytes of growing sites are watched, and can be spilled out of RAM.",
			of("watched", "oakum_watched_bytes{}"), of("stale", "oakum_stale_bytes{}"), of("spilled", "oakum_spilled_bytes{}"))).
		WithPanel(graph("The heap in RAM", unitBytes, "Resident heap pages, the two kinds of free memory among them, and the allocator's tables.",
			of("resident", "oakum_resident_bytes{}"), of("fragmentation", "oakum_fragmentation_bytes{}"),
			of("cached", "oakum_cached_bytes{}"), of("metadata", "oakum_metadata_bytes{}"))).
		WithPanel(graph("Share that oakum can see", unitShare,
			"An upper bound on the part of the footprint that came from malloc. A leak in the rest, such as a Go or JVM heap, is neither found nor spilled.",
			of("visible", "clamp_max((oakum_resident_bytes{} + oakum_metadata_bytes{}) / oakum_footprint_bytes{}, 1)")).Max(1)).
		WithPanel(graph("Spill space", unitBytes, "Disk held by spill files, which `du` does not show, and their cap.",
			of("used", "oakum_spill_file_bytes{}"), of("cap", "oakum_spill_limit_bytes{}"))).
		WithPanel(graph("Spill traffic", unitBytesPerSecond, "Bytes that leave RAM, that come back when touched, and that stay busy and leave the spill file. A true leak only leaves RAM.",
			of("evicted", rate("oakum_evicted_bytes_total")), of("returned", rate("oakum_returned_bytes_total")),
			of("rewarmed", rate("oakum_rewarmed_bytes_total")))).
		WithPanel(graph("Page faults", unitPerSecond, "Ageing faults are cheap. Each spill fault waits for the disk.",
			of("ageing", rate("oakum_ageing_faults_total")), of("spill", rate("oakum_spill_faults_total")))).
		WithPanel(graph("Fault latency", unitSeconds,
			"The mean time of a page fault. Ageing faults are of the kind `file`, spill faults are `major`, and heap growth is `anonymous`."+needsTracing,
			line{"{{kind}}", perKind("oakum_page_fault_seconds_total") + " / (" + perKind("oakum_page_faults_total") + " > 0)"})).
		WithPanel(graph("Sites", unitCount, "Call stacks that leak, and those that grow no further than their daily cycle explains.",
			of("leaking", "oakum_leak_sites{}"), of("cyclic", "oakum_cyclic_sites{}"))).
		WithPanel(graph("State", unitCount, "The container's state and kill switch, as 0 or 1, and its processes by whether they can spill and compact.",
			by("state, reason", "{{state}}: {{reason}}", "oakum_container_state"), of("kill switch", "oakum_container_kill_switch{}"),
			by("state", "spill: {{state}}", "oakum_spill_processes"), by("state", "compaction: {{state}}", "oakum_compaction_processes")))
}

func addFragmentation(board *boardBuilder) {
	const untilMerged = " Empty until compaction has saved something."
	board.WithRow(dashboard.NewRowBuilder("The chosen pod's compaction and lifetimes")).
		WithPanel(graph("Compaction", unitBytes, "RAM saved on sparse pages, and the live bytes on those that are merged."+untilMerged,
			of("saved", "oakum_compaction_saved_bytes{}"), of("compacted", "oakum_compacted_bytes{}"))).
		WithPanel(graph("Merges and splits", unitPerSecond, "Pages merged, and pages split again. If the two keep level, compaction gains nothing."+untilMerged,
			of("merged", rate("oakum_merged_pages_total")), of("split", rate("oakum_split_pages_total")))).
		WithPanel(graph("Pauses", unitPerSecond, "Times that compaction held all threads still, and times that it gave up trying.",
			of("used", rate("oakum_pauses_total")), of("given up", rate("oakum_pauses_abandoned_total")))).
		WithPanel(graph("Time paused", unitShare, "Time in pauses, given up or not, summed over the container's processes.",
			of("paused", pausedShare))).
		WithPanel(graph("Longest pause", unitSeconds, "The longest pause in the life of any running process.",
			of("longest", "oakum_longest_pause_seconds{}"))).
		WithPanel(graph("Mappings", unitCount, "Memory mappings held by merged pages. Each process keeps to a share of vm.max_map_count."+untilMerged,
			of("mappings", "oakum_compaction_mappings{}"))).
		WithPanel(stacked("Live by lifetime", unitBytes, "Live bytes by the time within which 95% of their site's objects die: as measured, or else as predicted.",
			by("class", "{{class}}", "oakum_lifetime_live_bytes"))).
		WithPanel(stacked("Live by predicted lifetime", unitBytes, "Live bytes by the class that the model predicted for their site. Empty without a model.",
			by("class", "{{class}}", "oakum_lifetime_predicted_bytes"))).
		WithPanel(stacked("Huge pages by lifetime", unitBytes, "The 2 MiB pages packed for each class.",
			by("class", "{{class}}", "oakum_lifetime_huge_page_bytes"))).
		WithPanel(graph("Huge page moves", unitPerSecond, "Pages that outlived their class and moved up, that emptied early and moved down, and that were released whole.",
			of("up", rate("oakum_huge_pages_promoted_total")), of("down", rate("oakum_huge_pages_demoted_total")),
			of("released", rate("oakum_huge_pages_released_total")))).
		WithPanel(graph("Placed sites", unitCount, "Call stacks whose objects are packed by lifetime.", of("sites", "oakum_placed_sites{}"))).
		WithPanel(graph("Prediction accuracy", unitShare, accuracyDescription,
			line{"exact", within(chosenPod, predictionsWithin("exact"))},
			line{"within one class", within(chosenPod, predictionsWithin("exact", "one_off"))}).Max(1))
}
