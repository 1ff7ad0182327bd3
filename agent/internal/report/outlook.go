package report

import (
	"fmt"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
)

// Process is a snapshot, and what was found in it.
type Process struct {
	PID      int
	Snapshot *abi.Snapshot
	Verdict  analyze.Verdict
}

func judgedAlone(pid int, snapshot *abi.Snapshot) []Process {
	return []Process{{pid, snapshot, analyze.Verdict{Leaks: analyze.Leaks(snapshot)}}}
}

// outlook is nil where the allocator could not measure the footprint, as without /proc.
func outlook(processes []Process) (*analyze.Split, *analyze.Forecast) {
	totals, trends := make([]*abi.Totals, len(processes)), make([]analyze.Process, len(processes))
	for i, process := range processes {
		totals[i] = &process.Snapshot.Totals
		trends[i] = analyze.Process{Totals: totals[i], Trend: analyze.TrendOf(process.Snapshot, process.Verdict)}
	}
	split := analyze.SplitMemory(totals)
	if split.TotalBytes == 0 {
		return nil, nil
	}
	return &split, new(analyze.ForecastExhaustion(trends))
}

func writeSplit(text *strings.Builder, split *analyze.Split) {
	if split == nil {
		return
	}
	whole := "the footprint of"
	if split.Basis == analyze.BasisCgroup {
		whole = "the cgroup's"
	}
	fmt.Fprintf(text, "\nOf %s %s in RAM:\n", whole, Size(split.TotalBytes))
	for _, part := range split.Parts() {
		fmt.Fprintf(text, "  %-15s %9s  %3.0f%%\n", strings.ReplaceAll(part.Name, "_", " "), Size(part.Bytes), 100*share(part.Bytes, split.TotalBytes))
	}
}

func writeForecast(text *strings.Builder, forecast *analyze.Forecast) {
	if forecast == nil || forecast.GrowthBytesPerSecond == 0 {
		return
	}
	fmt.Fprintf(text, "\nMemory grows by %s/s", Size(forecast.GrowthBytesPerSecond))
	if forecast.ExhaustionWithoutOakumSeconds == nil {
		text.WriteString(", and has no limit or target to run into.\n")
		return
	}
	limit := "limit"
	if forecast.LimitSource == analyze.LimitTarget {
		limit = "target"
	}
	asItIs := "not before the spill disk is full"
	if forecast.ExhaustionSeconds != nil {
		asItIs = When(*forecast.ExhaustionSeconds)
	}
	fmt.Fprintf(text, ". It reaches the %s of %s:\n  as it is        %s\n  without oakum   %s\n",
		limit, Size(forecast.LimitBytes), asItIs, When(*forecast.ExhaustionWithoutOakumSeconds))
}

// When words a time to exhaustion, such as "in 5 min" or "already".
func When(seconds float64) string {
	const minute, hour, day = 60, 3600, 24 * 3600
	switch {
	case seconds < 1:
		return "already"
	case seconds < 2*minute:
		return fmt.Sprintf("in %.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("in %.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("in %.1f h", seconds/hour)
	case seconds < 365*day:
		return fmt.Sprintf("in %.1f days", seconds/day)
	}
	return "in over a year"
}
