package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

const (
	proveCommand    = "`kubectl oakum leaks --prove pod/NAME`"
	untilScanned    = " Empty until there has been a scan; " + proveCommand + " asks for one."
	needsReclaim    = " Empty outside reclaim mode."
	needsQuarantine = " Empty without quarantine."
)

// addReachability shows the chosen pod's proof, and what reclaim and quarantine make of it.
func addReachability(board *boardBuilder) {
	board.WithRow(dashboard.NewRowBuilder("Proof, reclaim and quarantine in the chosen pod")).
		WithPanel(graph("Proof", unitBytes,
			"Live bytes at the latest scan. Unreachable ones are lost for certain. Reachable but stale ones are held, and may be forgotten."+untilScanned,
			of("unreachable", "oakum_unreachable_bytes{}"), of("reachable but stale", "oakum_reachable_stale_bytes{}"),
			of("reachable", "oakum_reachable_bytes{}"))).
		WithPanel(graph("Proof by site", unitBytes, "The same for the five worst leaking call stacks."+untilScanned,
			by("site", "unreachable: {{site}}", "oakum_leak_site_unreachable_bytes"),
			by("site", "reachable but stale: {{site}}", "oakum_leak_site_reachable_stale_bytes"))).
		WithPanel(graph("Age of the proof", unitSeconds, "Time since the latest scan. A heap that does not grow is not scanned again."+untilScanned,
			of("age", "oakum_proof_age_seconds{}"))).
		WithPanel(graph("Scans", unitPerSecond, "Scans that were completed, and those refused or given up. `kubectl oakum stats pod/NAME` says why.",
			of("done", rate("oakum_scans_total")), of("skipped", rate("oakum_scans_skipped_total")))).
		WithPanel(graph("Scan CPU", unitShare, "The processes that mark snapshots, as a share of one core."+untilScanned,
			of("marking", rate("oakum_scan_cpu_seconds_total")))).
		WithPanel(graph("Scan pause", unitSeconds, "How long the latest scan held the threads still."+untilScanned,
			of("pause", "oakum_scan_pause_seconds{}"))).
		WithPanel(graph("Reclaimed", unitBytesPerSecond, "Leaked memory that the allocator frees. Where it matches the leak, memory and disk stay flat."+needsReclaim,
			of("reclaimed", rate("oakum_reclaimed_bytes_total")))).
		WithPanel(graph("Quarantine", unitBytes, "Freed memory that may not be reused yet, and the part of it that a pointer still leads to."+needsQuarantine,
			of("quarantined", "oakum_quarantined_bytes{}"), of("dangling", "oakum_dangling_bytes{}"))).
		WithPanel(graph("Dangling by site", unitBytes, "The call stacks that allocated most of the freed memory that pointers still lead to."+needsQuarantine,
			by("site", "{{site}}", "oakum_dangling_site_bytes"))).
		WithPanel(graph("Double frees", unitPerSecond, "Frees of an object that was in quarantine already. Each is a bug in the program."+needsQuarantine,
			of("double frees", rate("oakum_double_frees_total")))).
		WithPanel(graph("Reused unchecked", unitBytesPerSecond, "Memory that left an overflowing quarantine without a mark, and so was not protected."+needsQuarantine,
			of("unchecked", rate("oakum_released_unchecked_bytes_total"))))
}

// addFleetReachability ranks containers by the same.
func addFleetReachability(board *boardBuilder) *boardBuilder {
	mostLost := fmt.Sprintf("topk(%d, %s)", tableRows, perContainer("oakum_unreachable_bytes"))
	ofMostLost := func(expression string) string { return perContainer(expression) + " and " + mostLost }
	mostDoubleFrees := fmt.Sprintf("topk(%d, %s)", tableRows, perContainer("oakum_double_frees_total"))

	return board.WithRow(dashboard.NewRowBuilder("Proof, reclaim and quarantine")).
		WithPanel(ranking("Proven leaks", "Containers with most memory that no pointer leads to, at their latest scan."+untilScanned,
			largestFirst,
			column{"Unreachable", unitBytes, mostLost},
			column{"Reachable but stale", unitBytes, ofMostLost("oakum_reachable_stale_bytes")},
			column{"Reclaimed", unitBytes, ofMostLost("oakum_reclaimed_bytes_total")},
			column{"Age of the proof", unitSeconds, ofMostLost("oakum_proof_age_seconds")})).
		WithPanel(ranking("Cannot scan", "Containers whose last scan was skipped, with the cause. `kubectl oakum stats pod/NAME` says what to do.",
			largestFirst,
			column{"Processes", unitCount, fmt.Sprintf(`topk(%d, max by (%s, state) (oakum_scan_processes{state!~"done|not_yet|off"}))`,
				tableRows, containerLabels)})).
		WithPanel(ranking("Under quarantine", "Double frees so far, and freed memory that pointers still lead to. "+leaksCommand+" lists its sites."+needsQuarantine,
			largestFirst,
			column{"Double frees", unitCount, mostDoubleFrees},
			column{"Dangling", unitBytes, perContainer("oakum_dangling_bytes") + " and " + mostDoubleFrees},
			column{"Quarantined", unitBytes, perContainer("oakum_quarantined_bytes") + " and " + mostDoubleFrees}))
}
