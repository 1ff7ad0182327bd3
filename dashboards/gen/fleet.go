package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/table"
)

const (
	containerLabels = "namespace, workload, pod, container"
	tableRows       = 50
	graphLines      = 10

	leaksCommand    = "`kubectl oakum leaks pod/NAME`"
	previousCommand = "`kubectl oakum leaks pod/NAME --previous`"
	needsTracing    = " Empty unless the agent runs bpftrace."

	accuracyDescription = "Of the sites whose lifetime was predicted and then measured, the share that the model got right. Empty without a model."
)

func perContainer(expression string) string {
	return fmt.Sprintf("max by (%s) (%s)", containerLabels, expression)
}

func worstLines(expression string) line {
	return line{"{{namespace}}/{{pod}} {{container}}", fmt.Sprintf("topk(%d, %s)", graphLines, perContainer(expression))}
}

// topSites is a table of the call stacks that grow fastest, among the containers that match.
func topSites(matchers string) *table.PanelBuilder {
	perSite := func(metric string) string {
		return fmt.Sprintf("max by (%s, site) (%s)", containerLabels, within(matchers, metric+"{}"))
	}
	fastest := fmt.Sprintf("topk(%d, %s)", tableRows, perSite("oakum_leak_site_growth_bytes_per_second"))
	return ranking("Top sites", "The innermost frames of each container's five worst leaking call stacks. "+leaksCommand+" prints them whole.",
		largestFirst,
		column{"Growth", unitBytesPerSecond, fastest},
		column{"Leaked", unitBytes, perSite("oakum_leak_site_live_bytes") + " and " + fastest},
		column{"Stale", unitBytes, perSite("oakum_leak_site_stale_bytes") + " and " + fastest})
}

func fleet() *boardBuilder {
	fastest := fmt.Sprintf("topk(%d, %s)", tableRows, perContainer("oakum_leak_growth_bytes_per_second and oakum_leak_sites > 0"))
	ofFastest := func(expression string) string { return perContainer(expression) + " and " + fastest }
	soonest := func(seconds string) string {
		return fmt.Sprintf("bottomk(%d, min by (%s) (%s))", tableRows, containerLabels, seconds)
	}
	killedFirst := soonest("oakum_exhaustion_seconds" + towardsKill)

	board := newBoard(fleetUID, "Every container that opted in, worst first.").
		WithPanel(figure("Active containers", unitCount, "Containers in which the allocator is at work.",
			`count(`+perContainer(`oakum_container_state{state="active"}`)+`)`)).
		WithPanel(figure("Leaking containers", unitCount, "Containers with a leak that is growing now. A cache that is still filling counts too.",
			`sum(`+perContainer("oakum_leak_growth_bytes_per_second")+` > bool 0)`)).
		WithPanel(figure("Leaked", unitBytes, "Live bytes of all leaking call stacks, in RAM or not.",
			`sum(`+perContainer("oakum_leak_live_bytes")+`)`)).
		WithPanel(figure("Kept out of RAM", unitBytes, "Live bytes that the kernel confirms are on disk only.",
			`sum(`+perContainer("oakum_spilled_bytes")+`)`)).
		WithPanel(ranking("Soonest to run out",
			"When each growing leak gets its container killed: as it is, counting its spill space, and had nothing been spilled. "+
				"0 without oakum means that it would be dead already.",
			smallestFirst,
			column{"Time left", unitSeconds, killedFirst},
			column{"Without oakum", unitSeconds, perContainer("oakum_exhaustion_without_oakum_seconds") + " and " + killedFirst})).
		WithPanel(topSites("")).
		WithPanel(ranking("Died in the last day", "Containers that left a last report, and why they ended. "+previousCommand+" prints it.",
			smallestFirst,
			column{"Since", unitSeconds, fmt.Sprintf(`bottomk(%d, time() - max by (%s, reason) (%s) < 86400)`,
				tableRows, containerLabels, `oakum_previous_report_timestamp_seconds{reason!="Completed"}`)})).
		WithPanel(ranking("Fastest leaks", "Containers with a leak, spilled or not. One that has stopped has a growth of 0.",
			largestFirst,
			column{"Growth", unitBytesPerSecond, fastest},
			column{"Leaked", unitBytes, ofFastest("oakum_leak_live_bytes")},
			column{"Spilled", unitBytes, ofFastest("oakum_spilled_bytes")},
			column{"Footprint", unitBytes, ofFastest("oakum_footprint_bytes")},
			column{"Memory limit", unitBytes, ofFastest("oakum_cgroup_limit_bytes")})).
		WithPanel(graph("Leak growth", unitBytesPerSecond, "The fastest leaks at each moment.",
			worstLines("oakum_leak_growth_bytes_per_second > 0"))).
		WithPanel(graph("Spill cap used", unitShare, "The fullest spill files at each moment. At 100%, spilling stops.",
			worstLines(spillShare))).
		WithPanel(graph("Fault overhead", unitShare, "The containers that lose most to oakum's page faults, as an estimated share of one core.",
			worstLines(faultCost))).
		WithPanel(graph("Fragmentation", unitBytes, "The containers with most free memory pinned between live objects.",
			worstLines("oakum_fragmentation_bytes"))).
		WithPanel(graph("Saved by compaction", unitBytes, "The containers that save most RAM by merging sparse pages.",
			worstLines("oakum_compaction_saved_bytes"))).
		WithPanel(graph("Time paused", unitShare, "The containers whose threads compaction holds still the longest, summed over their processes.",
			worstLines(pausedShare))).
		WithPanel(graph("Measured fault overhead", unitShare,
			"The containers that spend most time in faults on files, spilled memory included, as a share of one core."+needsTracing,
			worstLines(measuredFaultCost()))).
		WithPanel(graph("OOM kills", unitCount, "Processes that the kernel killed for want of memory in the hour before each moment."+needsTracing,
			line{"{{namespace}}/{{workload}}", fmt.Sprintf("topk(%d, round(sum by (namespace, workload) (increase(oakum_oom_kills_total[1h]))))", graphLines)})).
		WithPanel(ranking("Soonest to fill its spill space",
			"When each growing leak reaches its spill cap, at the rate of the last five minutes. From then on it grows in RAM.",
			smallestFirst, column{"Time left", unitSeconds, soonest(secondsToSpillCap)})).
		WithPanel(ranking("Cannot spill", "Containers that should spill and cannot, with the cause. Their leaks grow in RAM.",
			largestFirst,
			column{"Processes", unitCount, fmt.Sprintf(`topk(%d, max by (%s, state) (oakum_spill_processes{state!~"ready|observing"}))`,
				tableRows, containerLabels)})).
		WithPanel(ranking("Cannot compact", "Containers whose compaction is held up, with the cause. `kubectl oakum stats pod/NAME` says what to do.",
			largestFirst,
			column{"Processes", unitCount, fmt.Sprintf(`topk(%d, max by (%s, state) (oakum_compaction_processes{state!~"ready|off"}))`,
				tableRows, containerLabels)})).
		WithPanel(ranking("Not covered", "Containers that opted in, but are not seen to use the allocator, with the reason.",
			largestFirst,
			column{"Containers", unitCount, fmt.Sprintf(
				`topk(%d, max by (%s, state, reason) (oakum_container_state{state!="active", reason!~"not_running|not_selected"}))`,
				tableRows, containerLabels)}))
	return addFleetReachability(board)
}
