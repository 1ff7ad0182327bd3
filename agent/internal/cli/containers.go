package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
)

const (
	blank = "-"
	// A time.Duration would overflow not far past this.
	longestForecast = 100 * 365 * 24 * time.Hour
)

// A containerTable is the report of `oakum top`, in the shape of its JSON.
type containerTable struct {
	Containers []insight.Summary `json:"containers"`

	namespaces, previous, noHeaders bool
}

// sortWorstFirst puts the last to die first, and of the living the first to run out of memory.
func sortWorstFirst(containers []insight.Summary) {
	left := func(s insight.Summary) float64 { return *cmp.Or(s.Forecast.ExhaustionSeconds, new(math.Inf(1))) }
	ended := func(s insight.Summary) time.Time { return cmp.Or(s.Ended, &insight.Ending{}).At }
	slices.SortFunc(containers, func(a, b insight.Summary) int {
		return cmp.Or(
			ended(b).Compare(ended(a)),
			cmp.Compare(left(a), left(b)),
			cmp.Compare(b.Leaks.GrowthBytesPerSecond, a.Leaks.GrowthBytesPerSecond),
			cmp.Compare(b.Leaks.LiveBytes, a.Leaks.LiveBytes),
			cmp.Compare(b.Memory.TotalBytes, a.Memory.TotalBytes),
			strings.Compare(a.String(), b.String()),
		)
	})
}

func (c containerTable) WriteTable(out io.Writer) error {
	var rows [][]string
	if !c.noHeaders {
		when := "FULL-IN"
		if c.previous {
			when = "ENDED"
		}
		rows = append(rows, []string{"NAMESPACE", "POD", "CONTAINER", "STATE", "MEMORY", "LIMIT", "SPILLED", "LEAKED", "GROWTH", when, "WORST-SITE"})
	}
	for _, container := range c.Containers {
		rows = append(rows, containerRow(container))
	}
	columns := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = report.Printable(cmp.Or(cell, blank))
		}
		if !c.namespaces {
			row = row[1:]
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	return columns.Flush()
}

func containerRow(s insight.Summary) []string {
	state, growth, when := s.State, "", ""
	if s.Leaks.GrowthBytesPerSecond > 0 {
		growth = sizeCell(s.Leaks.GrowthBytesPerSecond) + "/s"
	}
	switch left := s.Forecast.ExhaustionSeconds; {
	case s.Ended != nil:
		state, when = s.Ended.Reason, duration.HumanDuration(max(0, time.Since(s.Ended.At)))
	case left != nil:
		when = duration.HumanDuration(time.Duration(min(*left, longestForecast.Seconds())) * time.Second)
	}
	return []string{
		s.Namespace, s.Pod, s.Container, state, sizeCell(s.Memory.TotalBytes), sizeCell(s.Forecast.LimitBytes),
		sizeCell(s.SpilledBytes), sizeCell(s.Leaks.LiveBytes), growth, when, s.Leaks.WorstSite,
	}
}

// sizeCell has no space in it, so that awk and cut can read the table.
func sizeCell[T uint64 | float64](bytes T) string {
	if bytes == 0 {
		return ""
	}
	return strings.ReplaceAll(report.Size(bytes), " ", "")
}
