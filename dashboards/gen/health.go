package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func worstAgents(expression string) line {
	return line{"{{instance}}", fmt.Sprintf("topk(%d, %s and on (job, instance) oakum_agent_build_info)", graphLines, expression)}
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
		WithRow(dashboard.NewRowBuilder("Agents")).
		WithPanel(graph("Age of the last reading", unitSeconds, "The agents whose figures are oldest. They read every 10 seconds by default.",
			worstAgents("timestamp(oakum_agent_last_read_timestamp_seconds) - (oakum_agent_last_read_timestamp_seconds > 0)"))).
		WithPanel(graph("Time to read all pods", unitSeconds, "The mean length of a pass, for the slowest agents.",
			worstAgents(rate("oakum_agent_read_duration_seconds_sum")+" / ("+rate("oakum_agent_read_duration_seconds_count")+" > 0)"))).
		WithPanel(graph("Agent CPU", unitShare, "The busiest agents, as a share of one core.", worstAgents(rate("process_cpu_seconds_total")))).
		WithPanel(graph("Agent memory", unitBytes, "Resident memory of the largest agents.", worstAgents("process_resident_memory_bytes"))).
		WithPanel(graph("Agent errors", unitPerSecond, "Stats that were refused, failed requests to the API server, and kill switches that could not be set.",
			line{"refused: {{reason}}", "sum by (reason) (" + rate("oakum_agent_refused_segments_total") + ")"},
			line{"watching {{resource}}", "sum by (resource) (" + rate("oakum_agent_watch_errors_total") + ")"},
			line{"kill switch", "sum(" + rate("oakum_agent_kill_switch_failures_total") + ")"})).
		WithPanel(graph("Agent versions", unitCount, "Agents by version.", line{"{{version}}", "count by (version) (oakum_agent_build_info)"})).
		WithRow(dashboard.NewRowBuilder("Injector and allocator")).
		WithPanel(graph("Admissions", unitPerSecond, "Pods that reached the webhook, by what it did. After an error, a pod starts without the allocator.",
			line{"{{result}}", "sum by (result) (" + rate("oakum_injector_admissions_total") + ")"})).
		WithPanel(graph("Containers", unitCount, "Containers of pods that opted in, by state and reason.",
			line{"{{state}}: {{reason}}", "sum by (state, reason) (oakum_container_state)"})).
		WithPanel(graph("Allocator CPU", unitShare, "The containers whose allocator threads are busiest, as a share of one core.",
			worstLines(rate("oakum_background_cpu_seconds_total")))).
		WithPanel(graph("Samples", unitPerSecond, "Allocations whose stack was recorded, and those that could not be. Dropped samples can hide a leak.",
			line{"recorded", "sum(" + rate("oakum_samples_total") + ")"}, line{"dropped", "sum(" + rate("oakum_dropped_samples_total") + ")"}))
}
