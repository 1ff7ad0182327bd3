package text

import (
	"fmt"
	"io"
	"strings"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

// Why is the output of `oakum why`. It fits one screen.
type Why struct{ *agentv1.Diagnosis }

// WriteTable writes the verdict, its evidence and what to do.
func (w Why) WriteTable(out io.Writer) error {
	lines := []string{w.Subject + ": " + w.Verdict, w.Reason, ""}
	row := func(name, format string, values ...any) {
		lines = append(lines, fmt.Sprintf("  %-9s ", name)+fmt.Sprintf(format, values...))
	}
	if w.Split != nil {
		var kinds []string
		for _, kind := range w.Split.Kinds() {
			kinds = append(kinds, report.Size(kind.Bytes)+" "+strings.ReplaceAll(kind.Name, "_", " "))
		}
		row("memory", "%s", strings.Join(kinds, ", "))
	}
	if w.PeakBytes != nil {
		row("peak", "%s without page cache, in %s of history", report.Size(*w.PeakBytes), report.Duration(w.CoveredSeconds))
	}
	forecast := w.GetForecast()
	switch {
	case forecast.GetLimitBytes() == 0 && forecast != nil:
		row("limit", "none")
	case forecast == nil:
	case forecast.ExhaustionSeconds != nil && w.EndedAt == nil:
		row("limit", "%s, which it reaches %s", limitOf(forecast), report.When(*forecast.ExhaustionSeconds))
	default:
		row("limit", "%s", limitOf(forecast))
	}
	if kill := w.OomKill; kill != nil {
		row("OOM kill", "%s, at %s", strings.ReplaceAll(kill.Cause, "_", " "), kill.At.AsTime().Local().Format(time.RFC3339))
		if !strings.Contains(w.Reason, kill.Reason) {
			row("", "%s", kill.Reason)
		}
	} else if w.EndedAt != nil {
		row("ended", "at %s, but not by an OOM kill", w.EndedAt.AsTime().Local().Format(time.RFC3339))
	}
	if lines[len(lines)-1] != "" {
		lines = append(lines, "")
	}
	lines = append(append(append(lines, w.NextStep), w.advice()...), w.Evidence...)
	for i, line := range lines {
		lines[i] = report.Printable(line)
	}
	_, err := fmt.Fprintln(out, strings.TrimRight(strings.Join(lines, "\n"), "\n"))
	return err
}

func limitOf(forecast *agentv1.Forecast) string {
	if forecast.LimitSource == agentv1.LimitTarget {
		return "none, but a target of " + report.Size(forecast.LimitBytes)
	}
	return report.Size(forecast.LimitBytes)
}

func (w Why) advice() (lines []string) {
	if w.AdvisedLimitBytes != nil {
		lead := "Advice"
		if w.AdviceIsGuess {
			lead = "A guess"
		}
		lines = append(lines, fmt.Sprintf("%s: request %s, limit %s.", lead, report.Quantity(w.GetAdvisedRequestBytes()), report.Quantity(*w.AdvisedLimitBytes)), "")
		for line := range strings.SplitSeq(w.Patch, "\n") {
			lines = append(lines, "  "+line)
		}
		lines = append(lines, "")
	}
	if w.LimitWithSpillingBytes != nil {
		lines = append(lines, fmt.Sprintf("With its stale bytes spilled to disk, what it holds now would fit a limit of %s.", report.Quantity(*w.LimitWithSpillingBytes)))
	}
	return lines
}
