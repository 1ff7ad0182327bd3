package text

import (
	"fmt"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

func writeSplit(text *strings.Builder, split *agentv1.Memory) {
	if split == nil {
		return
	}
	whole := "the footprint of"
	if split.Basis == agentv1.BasisCgroup {
		whole = "the cgroup's"
	}
	fmt.Fprintf(text, "\nOf %s %s in RAM:\n", whole, report.Size(split.TotalBytes))
	for _, part := range split.Parts() {
		fmt.Fprintf(text, "  %-15s %9s  %3.0f%%\n", strings.ReplaceAll(part.Name, "_", " "), report.Size(part.Bytes), 100*report.Share(part.Bytes, split.TotalBytes))
	}
}

func writeForecast(text *strings.Builder, forecast *agentv1.Forecast) {
	if forecast == nil || forecast.GrowthBytesPerSecond == 0 {
		return
	}
	fmt.Fprintf(text, "\nMemory grows by %s/s", report.Size(forecast.GrowthBytesPerSecond))
	if forecast.ExhaustionWithoutOakumSeconds == nil {
		text.WriteString(", and has no limit or target to run into.\n")
		return
	}
	limit := "limit"
	if forecast.LimitSource == agentv1.LimitTarget {
		limit = "target"
	}
	asItIs := "not before the spill disk is full"
	if forecast.ExhaustionSeconds != nil {
		asItIs = report.When(*forecast.ExhaustionSeconds)
	}
	fmt.Fprintf(text, ". It reaches the %s of %s:\n  as it is        %s\n  without oakum   %s\n",
		limit, report.Size(forecast.LimitBytes), asItIs, report.When(*forecast.ExhaustionWithoutOakumSeconds))
}
