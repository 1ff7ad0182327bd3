package text

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	k8sduration "k8s.io/apimachinery/pkg/util/duration"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const (
	blank = "-"
	// A time.Duration would overflow not far past this.
	longestForecast = 100 * 365 * 24 * time.Hour
)

// Containers is the output of `oakum top`, in the shape of its JSON.
type Containers struct {
	Containers []*agentv1.Container `json:"containers"`

	Namespaces, Previous, NoHeaders bool `json:"-"`
}

func (c Containers) WriteTable(out io.Writer) error {
	var rows [][]string
	if !c.NoHeaders {
		when, verdict := "FULL-IN", "VERDICT"
		if c.Previous {
			when, verdict = "ENDED", "CAUSE"
		}
		rows = append(rows, []string{"NAMESPACE", "POD", "CONTAINER", "STATE", "MEMORY", "LIMIT", "SPILLED", "LEAKED", "GROWTH", when, verdict, "WORST-SITE"})
	}
	for _, container := range c.Containers {
		rows = append(rows, containerRow(container))
	}
	columns := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = report.Printable(cmp.Or(cell, blank))
		}
		if !c.Namespaces {
			row = row[1:]
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	return columns.Flush()
}

func containerRow(s *agentv1.Container) []string {
	state, growth, when, verdict := s.State, "", "", s.Verdict
	if s.KillSwitch {
		state = "kill-switch"
	}
	if s.WasOOMKilled() && s.OomKill != nil {
		verdict = s.OomKill.Cause
	}
	if s.GrowthBytesPerSecond() > 0 {
		growth = sizeCell(s.GrowthBytesPerSecond()) + "/s"
	}
	switch left := forecastOf(s).ExhaustionSeconds; {
	case s.Ended != nil:
		state, when = s.Ended.Reason, k8sduration.HumanDuration(max(0, time.Since(s.Ended.At.AsTime())))
	case left != nil:
		when = k8sduration.HumanDuration(time.Duration(min(*left, longestForecast.Seconds())) * time.Second)
	}
	return []string{
		s.Namespace, s.Pod, s.Container, state, sizeCell(s.UsedBytes()), sizeCell(s.Forecast.GetLimitBytes()),
		sizeCell(s.SpilledBytes), sizeCell(s.Leaks.GetLiveBytes()), growth, when, verdict, s.Leaks.GetWorstSite(),
	}
}

// sizeCell has no space in it, so that awk and cut can read the table.
func sizeCell[T uint64 | float64](bytes T) string {
	if bytes == 0 {
		return ""
	}
	return strings.ReplaceAll(report.Size(bytes), " ", "")
}

func forecastOf(s *agentv1.Container) *agentv1.Forecast {
	return cmp.Or(s.Forecast, &agentv1.Forecast{})
}
