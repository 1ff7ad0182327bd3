package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/table"
)

const (
	containerLabels = "namespace, workload, pod, container"
	tableRows       = 50
	graphLines      = 10

	leaksCommand    = "`kubectl oakum leaks pod/NAME`"
	whyCommand      = "`kubectl oakum why pod/NAME`"
	previousCommand = "`kubectl oakum why pod/NAME --previous`"
	needsTracing    = " Empty unless the agent runs bpftrace."

	accuracyDescription = "Of the sites whose lifetime was predicted and then measured, the share that the model got right. Empty without a model."
)

func perContainer(expression string) string {
	return fmt.Sprintf("max by (%s) (%s)", containerLabels, expression)
}

// highestOf keeps one series for each container, with a label that may have had several values.
func highestOf(label, expression string) string {
	return fmt.Sprintf("topk by (%s) (1, max by (%[1]s, %s) (%s))", containerLabels, label, expression)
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

// verdicts is a table of the containers that match, with their verdicts, fullest first.
func verdicts(title, matchers, verdictMatchers string) *table.PanelBuilder {
	judged := highestOf("verdict", "oakum_container_verdict{"+verdictMatchers+"}")
	beside := func(expression string) string {
		return fmt.Sprintf("%s * on (%s) group_left (verdict) %s", perContainer(within(matchers, expression)), containerLabels, judged)
	}
	// One with no limit has no share of it, and a dead one has no figure at all. Both are still listed.
	listed := fmt.Sprintf("topk(%d, %s or 0 * %s)", tableRows, beside(heldMemory+" / ignoring (source) oakum_exhaustion_limit_bytes{}"), judged)
	return ranking(title, "Memory is without page cache. "+whyCommand+" gives the evidence, and the limit to set.", largestFirst,
		column{"Of its limit", unitShare, listed + " > 0"},
		column{"Memory", unitBytes, beside(heldMemory) + " and " + listed},
		column{"Growth", unitBytesPerSecond, beside("oakum_memory_growth_bytes_per_second{}") + " and " + listed},
		column{expression: listed})
}

// oomKills is a table of the last day's kills, among the containers that match.
func oomKills(matchers string) *table.PanelBuilder {
	return ranking("OOM kills", "Each container's latest kill in the last day, with its cause. "+previousCommand+" explains it.", smallestFirst,
		column{"Since", unitSeconds, fmt.Sprintf(`bottomk(%d, time() - %s < 86400)`,
			tableRows, highestOf("cause", within(matchers, lastKill)))}).Span(fullWidth / 2)
}

// withVerdict gives 0 only once some container has been judged.
func withVerdict(pattern string) string {
	return fmt.Sprintf(`count(%s) or 0 * count(oakum_container_verdict{verdict!="unknown"})`, perContainer(`oakum_container_verdict{verdict=~"`+pattern+`"}`))
}

func fleet() *boardBuilder {
	fastest := fmt.Sprintf("topk(%d, %s)", tableRows, perContainer("oakum_leak_growth_bytes_per_second and oakum_leak_sites > 0"))
	ofFastest := func(expression string) string { return perContainer(expression) + " and " + fastest }
	soonest := func(seconds string) string {
		return fmt.Sprintf("bottomk(%d, min by (%s) (%s))", tableRows, containerLabels, seconds)
	}
	killedFirst := soonest("oakum_exhaustion_seconds" + towardsKill)

	board := newBoard(fleetUID, "Which containers are running out of memory, and why.").
		WithPanel(figure("Containers", unitCount, "Containers that the agents watch, injected or not.", withVerdict(".+"))).
		WithPanel(figure("Leaking or growing", unitCount, "Containers whose memory keeps rising. A higher limit would only delay their kill.", withVerdict("leaking|growing"))).
		WithPanel(figure("Spiking or tight", unitCount, "Containers whose memory jumps, or stays too near its limit.", withVerdict("spiking|tight"))).
		WithPanel(figure("OOM-killed today", unitCount, "Containers that were OOM-killed in the last 24 hours.",
			`sum(time() - `+perContainer(lastKill)+` < bool 86400) or 0 * count(oakum_container_verdict)`)).
		WithPanel(ranking("Soonest to run out",
			"When growth gets each container killed: as it is, counting its spill space, and had nothing been spilled. "+
				"0 without oakum means that it would be dead already.",
			smallestFirst,
			column{"Time left", unitSeconds, killedFirst},
			column{"Without oakum", unitSeconds, perContainer("oakum_exhaustion_without_oakum_seconds") + " and " + killedFirst}).Span(fullWidth / 2)).
		WithPanel(oomKills("")).
		WithPanel(verdicts("Not steady", "", `verdict!~"steady|unknown"`)).
		WithRow(dashboard.NewRowBuilder("Leaks")).
		WithPanel(figure("Active containers", unitCount, "Containers in which the allocator is at work.",
			`count(`+perContainer(`oakum_container_state{state="active"}`)+`)`)).
		WithPanel(figure("Leaking containers", unitCount, "Containers with a leak that is growing now. A cache that is still filling counts too.",
			`sum(`+perContainer("oakum_leak_growth_bytes_per_second")+` > bool 0)`)).
		WithPanel(figure("Leaked", unitBytes, "Live bytes of all leaking call stacks, in RAM or not.",
			`sum(`+perContainer("oakum_leak_live_bytes")+`)`)).
		WithPanel(figure("Kept out of RAM", unitBytes, "Live bytes that the kernel confirms are on disk only.",
			`sum(`+perContainer("oakum_spilled_bytes")+`)`)).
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
		WithRow(dashboard.NewRowBuilder("Spilling, compaction and coverage")).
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
		WithPanel(graph("Traced OOM kills", unitCount, "Processes that the kernel killed for want of memory in the hour before each moment."+needsTracing,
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
