package monitoring

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"oakum.io/oakum/agent/test/nodetest"
)

// A reading is a panel with the result of each of its queries.
type reading struct {
	panel   panel
	results []model.Matrix
}

func (r reading) hasSeries() bool { return len(slices.Concat(r.results...)) > 0 }

// A view is the text that a panel shows. See dashboards/display.
type view struct {
	Columns     []string
	SortedBy    string
	Rows, Links [][]string
}

func (v view) String() string {
	var lines []string
	for _, row := range v.Rows {
		lines = append(lines, strings.TrimSpace(strings.Join(row, " | ")))
	}
	return strings.Join(lines, "\n")
}

func findPanel(t *testing.T, uid, title string) panel {
	t.Helper()
	panels := readDashboards(t)[slices.Index(dashboardUIDs, uid)].Panels
	i := slices.IndexFunc(panels, func(p panel) bool { return p.Title == title })
	if i < 0 {
		t.Fatalf("%s has no panel %s", uid, title)
	}
	return panels[i]
}

// read asks as Grafana would, with one moment for all of a panel's queries.
func (p prometheus) read(t *testing.T, panel panel, moment time.Time, variables map[string]string) reading {
	t.Helper()
	r := reading{panel: panel}
	for _, query := range panel.Targets {
		expression, matrix := interpolate(query.Expr, variables), model.Matrix{}
		if query.Instant {
			vector, err := p.at(t, moment, expression)
			must(t, err)
			for _, s := range vector {
				matrix = append(matrix, &model.SampleStream{Metric: s.Metric, Values: []model.SamplePair{{Timestamp: s.Timestamp, Value: s.Value}}})
			}
		} else {
			result, _, err := p.QueryRange(t.Context(), expression, prometheusv1.Range{Start: moment.Add(-time.Minute), End: moment, Step: time.Second})
			must(t, err)
			matrix = append(matrix, result.(model.Matrix)...)
		}
		r.results = append(r.results, matrix)
	}
	return r
}

func display(t *testing.T, readings ...reading) (views []view) {
	t.Helper()
	var requests []map[string]any
	for _, r := range readings {
		requests = append(requests, map[string]any{"panel": r.panel.whole, "results": r.results})
	}
	input, err := json.Marshal(requests)
	must(t, err)
	command := exec.CommandContext(t.Context(), "node", nodetest.Built(t, "build/display/display.js"))
	command.Stdin, command.Stderr = bytes.NewReader(input), t.Output()
	output, err := command.Output()
	must(t, err)
	must(t, json.Unmarshal(output, &views))
	if len(views) != len(readings) {
		t.Fatalf("%d panels gave %d views", len(readings), len(views))
	}
	return views
}

// displayWell also checks what must hold of any panel, whatever its figures.
func displayWell(t *testing.T, readings ...reading) []view {
	t.Helper()
	views := display(t, readings...)
	for i, r := range readings {
		if err := r.check(views[i]); err != nil {
			t.Errorf("%s: %v\n%v", r.panel.Title, err, views[i])
		}
	}
	return views
}

func (r reading) check(v view) error {
	switch r.panel.Type {
	case "table":
		return r.checkTable(v)
	case "stat":
		return r.checkStat(v)
	default:
		return r.checkGraph(v)
	}
}

func (r reading) checkStat(v view) error {
	switch {
	case len(v.Rows) != 1:
		return fmt.Errorf("it has %d figures", len(v.Rows))
	case r.hasSeries():
		return checkUnit(r.panel.Targets[0].Expr, v.Rows[0][0])
	case v.Rows[0][0] != "No data":
		return fmt.Errorf("an unknown figure reads %q", v.Rows[0][0])
	}
	return nil
}

// What a legend is left with when it has no format, or lacks a label.
var unreadableName = regexp.MustCompile(`^(Value.*|Time)?$|oakum_\w+\{|="|\{\{|^[ :/]|[ :/]$`)

func (r reading) checkGraph(v view) error {
	if count := len(slices.Concat(r.results...)); len(v.Rows) != count {
		return fmt.Errorf("%d series make %d lines", count, len(v.Rows))
	}
	named := map[string]bool{}
	for i, result := range r.results {
		for _, series := range result {
			name, value := v.Rows[len(named)][0], v.Rows[len(named)][1]
			if unreadableName.MatchString(name) || named[name] {
				return fmt.Errorf("the name %q does not tell its line from the others", name)
			}
			named[name] = true
			if slices.ContainsFunc(series.Values, isFinite) {
				if err := checkUnit(r.panel.Targets[i].Expr, value); err != nil {
					return err
				}
			} else if value != "" {
				return fmt.Errorf("an unknown figure reads %q", value)
			}
		}
	}
	return nil
}

func isFinite(sample model.SamplePair) bool {
	return !math.IsNaN(float64(sample.Value)) && !math.IsInf(float64(sample.Value), 0)
}

var containerColumns = []string{"namespace", "workload", "pod", "container"}

// The columns of each table that follow the container's. The figures are in the order of their queries.
var tables = map[string]struct{ labels, figures []string }{
	"Soonest to run out":              {nil, []string{"Time left", "Without oakum"}},
	"OOM kills":                       {[]string{"cause"}, []string{"Since"}},
	"Not steady":                      {[]string{"verdict"}, []string{"Of its limit", "Memory", "Growth"}},
	"Verdicts":                        {[]string{"verdict"}, []string{"Of its limit", "Memory", "Growth"}},
	"Top sites":                       {[]string{"site"}, []string{"Growth", "Leaked", "Stale"}},
	"Died in the last day":            {[]string{"reason"}, []string{"Since"}},
	"Fastest leaks":                   {nil, []string{"Growth", "Leaked", "Spilled", "Footprint", "Memory limit"}},
	"Soonest to fill its spill space": {nil, []string{"Time left"}},
	"Cannot spill":                    {[]string{"state"}, []string{"Processes"}},
	"Cannot compact":                  {[]string{"state"}, []string{"Processes"}},
	"Cannot scan":                     {[]string{"state"}, []string{"Processes"}},
	"Not covered":                     {[]string{"state", "reason"}, []string{"Containers"}},
	"Proven leaks":                    {nil, []string{"Unreachable", "Reachable but stale", "Reclaimed", "Age of the proof"}},
	"Under quarantine":                {nil, []string{"Double frees", "Dangling", "Quarantined"}},
}

func (r reading) checkTable(v view) error {
	table, listed := tables[r.panel.Title]
	if !listed {
		return fmt.Errorf("its columns %q are not in tables", v.Columns)
	}
	if !r.hasSeries() && len(v.Rows) == 0 {
		return nil
	}
	labels := slices.Concat(containerColumns, table.labels)
	if want := slices.Concat(labels, table.figures); !slices.Equal(v.Columns, want) {
		return fmt.Errorf("its columns are %q, not %q", v.Columns, want)
	}
	if v.SortedBy != table.figures[0] {
		return fmt.Errorf("it is sorted by %q", v.SortedBy)
	}
	unshown := r.queriesByRow(labels)
	for i, row := range v.Rows {
		name := strings.Join(row[:len(labels)], " | ")
		answered, expected := unshown[name]
		if !expected {
			return fmt.Errorf("the row %q is repeated, or its names were changed", name)
		}
		delete(unshown, name)
		for query, cell := range row[len(labels):] {
			if slices.Contains(answered, query) {
				if err := checkUnit(r.panel.Targets[query].Expr, cell); err != nil {
					return err
				}
			} else if cell != "" {
				return fmt.Errorf("an unknown figure reads %q", cell)
			}
		}
		link := fmt.Sprintf("&var-namespace=%s&var-workload=%s&var-container=%s&var-pod=%s", row[0], row[1], row[3], row[2])
		if links := v.Links[i]; len(links) != 1 || !strings.HasPrefix(links[0], "/d/oakum-workload?") || !strings.HasSuffix(links[0], link) {
			return fmt.Errorf("the row %q links to %q", name, links)
		}
	}
	if len(unshown) > 0 {
		return fmt.Errorf("the rows %q are lost", slices.Sorted(maps.Keys(unshown)))
	}
	return nil
}

// queriesByRow gives the rows that a table should have, each with the queries that have a figure for it.
func (r reading) queriesByRow(labels []string) map[string][]int {
	rows := map[string][]int{}
	for query, result := range r.results {
		for _, series := range result {
			var cells []string
			for _, label := range labels {
				cells = append(cells, string(series.Metric[model.LabelName(label)]))
			}
			name := strings.Join(cells, " | ")
			rows[name] = append(rows[name], query)
		}
	}
	return rows
}
