package main

import "fmt"

const (
	containerLabels = "namespace, workload, pod, container"
	tableRows       = 50
	graphLines      = 10
)

func perContainer(expression string) string {
	return fmt.Sprintf("max by (%s) (%s)", containerLabels, expression)
}

func worstLines(expression string) line {
	return line{"{{namespace}}/{{pod}} {{container}}", fmt.Sprintf("topk(%d, %s)", graphLines, perContainer(expression))}
}

func fleet() *boardBuilder {
	fastest := fmt.Sprintf("topk(%d, %s)", tableRows, perContainer("oakum_leak_growth_bytes_per_second and oakum_leak_sites > 0"))
	ofFastest := func(expression string) string { return perContainer(expression) + " and " + fastest }
	soonest := func(what, seconds string) string {
		return fmt.Sprintf(`label_replace(min by (%s) (%s), "reaches", %q, "", "")`, containerLabels, seconds, what)
	}

	return newBoard(fleetUID, "Every container that opted in, worst first.").
		WithPanel(figure("Active containers", unitCount, "Containers in which the allocator is at work.",
			`count(`+perContainer(`oakum_container_state{state="active"}`)+`)`)).
		WithPanel(figure("Leaking containers", unitCount, "Containers with a leak that is growing now. A cache that is still filling counts too.",
			`sum(`+perContainer("oakum_leak_growth_bytes_per_second")+` > bool 0)`)).
		WithPanel(figure("Leaked", unitBytes, "Live bytes of all leaking call stacks, in RAM or not.",
			`sum(`+perContainer("oakum_leak_live_bytes")+`)`)).
		WithPanel(figure("Kept out of RAM", unitBytes, "Live bytes that the kernel confirms are on disk only.",
			`sum(`+perContainer("oakum_spilled_bytes")+`)`)).
		WithPanel(ranking("Soonest to run out",
			"When each growing leak reaches its container's spill cap or memory limit, at the rate of the last five minutes. "+
				"At the cap it grows in RAM; at the limit the container is killed.",
			smallestFirst,
			column{"Time left", unitSeconds, fmt.Sprintf("bottomk(%d, %s or %s)", tableRows,
				soonest("memory limit", secondsToMemoryLimit), soonest("spill cap", secondsToSpillCap))})).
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
		WithPanel(ranking("Cannot spill", "Containers that should spill and cannot, with the cause. Their leaks grow in RAM.",
			largestFirst,
			column{"Processes", unitCount, fmt.Sprintf(`topk(%d, max by (%s, state) (oakum_spill_processes{state!~"ready|observing"}))`,
				tableRows, containerLabels)})).
		WithPanel(ranking("Not covered", "Containers that opted in, but are not seen to use the allocator, with the reason.",
			largestFirst,
			column{"Containers", unitCount, fmt.Sprintf(
				`topk(%d, max by (%s, state, reason) (oakum_container_state{state!="active", reason!~"not_running|not_selected"}))`,
				tableRows, containerLabels)}))
}
