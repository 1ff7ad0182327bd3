package text

import (
	"fmt"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const leastPartShare = 0.1

// writeOutlook takes two lines, unless all is asked for.
func writeOutlook(text *strings.Builder, split *agentv1.Memory, forecast *agentv1.Forecast, all bool) {
	if all {
		writeSplit(text, split)
		writeForecast(text, forecast)
		return
	}
	if split != nil {
		var parts []string
		for _, part := range split.Parts() {
			if share := report.Share(part.Bytes, split.TotalBytes); share >= leastPartShare {
				parts = append(parts, fmt.Sprintf("%s %s %.0f%%", strings.ReplaceAll(part.Name, "_", " "), report.Size(part.Bytes), 100*share))
			}
		}
		fmt.Fprintf(text, "\nOf %s %s in RAM: %s\n", wholeOf(split), report.Size(split.TotalBytes), strings.Join(parts, ", "))
	}
	var outlook strings.Builder
	if writeForecast(&outlook, forecast); outlook.Len() > 0 {
		fmt.Fprintln(text, strings.Join(strings.Fields(strings.Replace(outlook.String(), "\n  without", "; without", 1)), " "))
	}
}

func wholeOf(split *agentv1.Memory) string {
	if split.Basis == agentv1.BasisCgroup {
		return "the cgroup's"
	}
	return "the footprint of"
}

func writeSplit(text *strings.Builder, split *agentv1.Memory) {
	if split == nil {
		return
	}
	fmt.Fprintf(text, "\nOf %s %s in RAM:\n", wholeOf(split), report.Size(split.TotalBytes))
	for _, part := range split.Parts() {
		fmt.Fprintf(text, "  %-15s %9s  %3.0f%%\n", strings.ReplaceAll(part.Name, "_", " "), report.Size(part.Bytes), 100*report.Share(part.Bytes, split.TotalBytes))
	}
	if split.Basis == agentv1.BasisCgroup {
		text.WriteString("The last part includes the page cache, and any process of the cgroup that is not shown.\n")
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
