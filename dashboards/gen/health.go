package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func worstAgents(expression string) line {
	return line{"{{instance}}", fmt.Sprintf("topk(%d, %s and on (job, instance) oakum_agent_build_info)", graphLines, expression)}
}

// rateBy adds up a counter over all agents. Each of its labels is in the legend.
func rateBy(prefix, counter string, labels ...string) line {
	legend := prefix + "{{" + strings.Join(labels, "}}: {{") + "}}"
	return line{legend, fmt.Sprintf("sum by (%s) (%s)", strings.Join(labels, ", "), rate(counter))}
}

func health() *boardBuilder {
	const agentsUp = `up and on (job, instance) last_over_time(oakum_agent_build_info[1d])`

	return newBoard(healthUID, "Whether oakum itself works, and what it costs.").
		WithPanel(figure("Agents up", unitCount, "Agents that answered their last scrape.", "sum("+agentsUp+")")).
		WithPanel(figure("Agents down", unitCount, "Agents that answered in the last day, and are still targets, but do not answer now.",
			"sum(1 - ("+agentsUp+"))")).
		WithPanel(figure("Kill switches on", unitCount, "Containers that their own or the fleet's kill switch holds in observe mode.",
			"sum("+perContainer("oakum_container_kill_switch")+")")).
		WithPanel(figure("Webhook certificate", unitSeconds,
			"Time until the first injector's certificate expires; 0 if one has none. Without it, new pods start without the allocator.",
			"clamp_min(min(oakum_injector_certificate_expiry_timestamp_seconds) - time(), 0)")).
		WithPanel(graph("Age of the last reading", unitSeconds, "The agents whose figures are oldest. They read every 10 seconds by default.",
			worstAgents("timestamp(oakum_agent_last_read_timestamp_seconds) - (oakum_agent_last_read_timestamp_seconds > 0)"))).
		WithPanel(graph("Agent errors", unitPerSecond, "Stats that were refused, failed requests to the API server, saved reports that could not be written or read, and kill switches that could not be set.",
			rateBy("refused: ", "oakum_agent_refused_segments_total", "reason"),
			rateBy("watching ", "oakum_agent_watch_errors_total", "resource"),
			rateBy("state: ", "oakum_agent_state_errors_total", "reason"),
			line{"kill switch", "sum(" + rate("oakum_agent_kill_switch_failures_total") + ")"})).
		WithPanel(graph("Admissions", unitPerSecond, "Pods that reached the webhook, by what it did. After an error, a pod starts without the allocator.",
			rateBy("", "oakum_injector_admissions_total", "result"))).
		WithPanel(graph("Containers", unitCount, "Containers of pods that opted in, by state and reason.",
			line{"{{state}}: {{reason}}", "sum by (state, reason) (oakum_container_state)"})).
		WithRow(dashboard.NewRowBuilder("Agents")).
		WithPanel(graph("Time to read all pods", unitSeconds, "The mean length of a pass, for the slowest agents.",
			worstAgents(rate("oakum_agent_read_duration_seconds_sum")+" / ("+rate("oakum_agent_read_duration_seconds_count")+" > 0)"))).
		WithPanel(graph("Agent CPU", unitShare, "The busiest agents, as a share of one core.", worstAgents(rate("process_cpu_seconds_total")))).
		WithPanel(graph("Agent memory", unitBytes, "Resident memory of the largest agents.", worstAgents("process_resident_memory_bytes"))).
		WithPanel(graph("Agent versions", unitCount, "Agents by version.", line{"{{version}}", "count by (version) (oakum_agent_build_info)"})).
		WithRow(dashboard.NewRowBuilder("Reports and names")).
		WithPanel(graph("Saved state", unitBytes, "The agents that keep most of histories and last reports. At its limit, an agent drops the oldest.",
			worstAgents("oakum_agent_state_bytes"))).
		WithPanel(graph("Last reports", unitCount, "Dead containers for which "+previousCommand+" has an answer.",
			line{"kept", "sum(oakum_agent_state_reports)"})).
		WithPanel(graph("Symbol reads", unitPerSecond, "Modules whose symbols were read. After any result but `ok`, some frames lack a function or a line.",
			rateBy("", "oakum_agent_symbol_reads_total", "result"))).
		WithPanel(graph("Symbol CPU", unitShare, "The child processes that read symbols, as a share of one core. Agent CPU does not include them.",
			worstAgents(rate("oakum_agent_symbol_cpu_seconds_total")))).
		WithRow(dashboard.NewRowBuilder("API, export and tracing")).
		WithPanel(graph("API calls", unitPerSecond, "Calls from `kubectl oakum` and pulls of profiles, by how they ended. Empty for sidecars.",
			rateBy("", "oakum_agent_api_requests_total", "result"))).
		WithPanel(graph("Kubernetes Events", unitPerSecond, "Attempts to tell a pod's owner of a leak. Those limited or failed are made again later.",
			rateBy("", "oakum_agent_events_total", "result"))).
		WithPanel(graph("OTLP state", unitCount, "Agents by whether they export each signal.",
			line{"{{signal}}: {{state}}", "sum by (signal, state) (oakum_agent_otlp_state) > 0"})).
		WithPanel(graph("OTLP requests", unitPerSecond, "Requests to the collector, and leak findings that were given up while it did not answer.",
			rateBy("", "oakum_agent_otlp_requests_total", "signal", "result"),
			line{"findings dropped", "sum(" + rate("oakum_agent_otlp_dropped_findings_total") + ")"})).
		WithPanel(graph("Tracing state", unitCount, "Agents by whether bpftrace is running, or why not. All but the measured faults works without it.",
			line{"{{state}}", "sum by (state) (oakum_agent_tracing_state) > 0"})).
		WithPanel(graph("Traces", unitPerSecond, "Requests to trace a container's growth, and page faults that bpftrace could not time.",
			rateBy("", "oakum_agent_growth_traces_total", "result"),
			line{"untimed faults", "sum(" + rate("oakum_agent_untimed_page_faults_total") + ")"})).
		WithRow(dashboard.NewRowBuilder("Allocator")).
		WithPanel(graph("Allocator CPU", unitShare, "The containers whose allocator threads are busiest, as a share of one core.",
			worstLines(rate("oakum_background_cpu_seconds_total")))).
		WithPanel(graph("Samples", unitPerSecond, "Allocations whose stack was recorded, and those that could not be. Dropped samples can hide a leak.",
			line{"recorded", "sum(" + rate("oakum_samples_total") + ")"}, line{"dropped", "sum(" + rate("oakum_dropped_samples_total") + ")"})).
		WithPanel(graph("Longest pauses", unitSeconds, "The containers that compaction has held still the longest at one time.",
			worstLines("oakum_longest_pause_seconds"))).
		WithPanel(graph("Prediction accuracy", unitShare, accuracyDescription+" If it falls, train the model again.",
			line{"exact", predictionsWithin("exact")}, line{"within one class", predictionsWithin("exact", "one_off")}).Max(1))
}
