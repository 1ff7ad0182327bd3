package main

import (
	"fmt"
	"strings"
)

// The {} in these expressions is where within puts its matchers.
const (
	leakRate  = `(quantile_over_time(0.5, oakum_leak_growth_bytes_per_second{}[5m]) > 0)`
	freeSpill = `clamp_min(oakum_spill_limit_bytes{} - oakum_spill_file_bytes{}, 0)`

	cannotSpill = `max without (state) (oakum_spill_processes{} unless oakum_spill_processes{state="ready"})`

	// Without a cgroup's limit the forecasts count down to a target, at which nothing is killed.
	towardsKill = ` and ignoring (source) oakum_exhaustion_limit_bytes{source="cgroup"}`

	heldMemory = `sum without (kind) (oakum_container_memory_bytes{} unless oakum_container_memory_bytes{kind="page_cache"})`

	lastKill = `last_over_time(oakum_container_oom_kill_timestamp_seconds{}[1d])`

	heldFlat = `(oakum_leak_held_flat_bytes_per_second{} >= oakum_leak_growth_bytes_per_second{})`

	secondsToSpillCap = freeSpill + ` / ` + leakRate + ` unless ` + cannotSpill + ` unless ` + heldFlat

	faultCost          = `rate(oakum_fault_cost_seconds_total{}[$__rate_interval])`
	pausedShare        = `rate(oakum_paused_seconds_total{}[$__rate_interval])`
	fragmentationShare = `oakum_fragmentation_bytes{} / oakum_footprint_bytes{}`
	spillShare         = `oakum_spill_file_bytes{} / oakum_spill_limit_bytes{}`
)

// within narrows an expression to the series that match.
func within(matchers, expression string) string {
	if matchers != "" {
		matchers = "{" + matchers + "}"
	}
	return strings.ReplaceAll(expression, "{}", matchers)
}

// chosen matches each label to the variable of its name. A link can give a variable any value, and
// Grafana's default escaping lets a double quote through. Percent-encoding does not, and changes no
// Kubernetes name.
func chosen(labels ...string) string {
	matchers := make([]string, len(labels))
	for i, label := range labels {
		matchers[i] = fmt.Sprintf(`%s="${%[1]s:percentencode}"`, label)
	}
	return strings.Join(matchers, ", ")
}

// predictionsWithin is the share of the checked predictions that are of the given kinds.
func predictionsWithin(kinds ...string) string {
	count := func(kinds ...string) string {
		return "sum(oakum_predictions_" + strings.Join(kinds, "_total{} + oakum_predictions_") + "_total{})"
	}
	return count(kinds...) + " / " + count("exact", "one_off", "wrong")
}

func rate(counter string) string { return "rate(" + counter + "{}[$__rate_interval])" }

// measuredFaultCost leaves out anonymous faults, which any growing heap takes.
func measuredFaultCost(matchers ...string) string {
	matchers = append(matchers, `kind!="anonymous"`)
	return "sum without (kind) (" + within(strings.Join(matchers, ", "), rate("oakum_page_fault_seconds_total")) + ")"
}
