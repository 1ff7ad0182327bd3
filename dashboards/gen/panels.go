package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// Grafana's grid is 24 wide.
const (
	fullWidth   = 24
	panelHeight = 8
)

// A line is one query of a graph.
type line struct{ legend, expression string }

// A column is one query of a table. One with no title is hidden, and only adds its rows.
type column struct{ title, unit, expression string }

type order bool

const (
	largestFirst  order = true
	smallestFirst order = false
)

func refID(index int) string { return string(rune('A' + index)) }

func query(index int, expression string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().Datasource(datasource).RefId(refID(index)).Expr(within("", expression))
}

func figure(title, unit, description, expression string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Description(description).Unit(unit).Datasource(datasource).
		Span(fullWidth / 4).Height(panelHeight / 2).
		ColorMode(common.BigValueColorModeNone).GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		WithTarget(query(0, expression).Instant())
}

func graph(title, unit, description string, lines ...line) *timeseries.PanelBuilder {
	panel := timeseries.NewPanelBuilder().Title(title).Description(description).Unit(unit).Datasource(datasource).
		Span(fullWidth / 2).Height(panelHeight).Min(0).ShowPoints(common.VisibilityModeNever).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).
			DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, line := range lines {
		panel.WithTarget(query(i, line.expression).Range().LegendFormat(line.legend))
	}
	return panel
}

// stacked is a graph whose lines are the parts of a whole.
func stacked(title, unit, description string, lines ...line) *timeseries.PanelBuilder {
	return graph(title, unit, description, lines...).FillOpacity(60).
		Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal).Group("A"))
}

// ranking is a table of containers, ordered by its first column. Each pod links to its workload.
func ranking(title, description string, order order, columns ...column) *table.PanelBuilder {
	hidden := map[string]bool{"Time": true}
	panel := table.NewPanelBuilder().Title(title).Description(description).Unit(unitText).Datasource(datasource).
		Span(fullWidth).Height(panelHeight).Filterable(true).
		SortBy([]cog.Builder[common.TableSortByFieldState]{
			common.NewTableSortByFieldStateBuilder().DisplayName(columns[0].title).Desc(bool(order)),
		}).
		OverrideByName("pod", []dashboard.DynamicConfigValue{{Id: "links", Value: workloadLink()}})
	for i, column := range columns {
		// Grafana tells the value fields apart only when there are several.
		field := "Value"
		if len(columns) > 1 {
			field += " #" + refID(i)
		}
		panel.WithTarget(query(i, column.expression).Instant().Format(prometheus.PromQueryFormatTable))
		if column.title == "" {
			hidden[field] = true
		} else {
			panel.OverrideByName(field, []dashboard.DynamicConfigValue{{Id: "displayName", Value: column.title}, {Id: "unit", Value: column.unit}})
		}
	}
	return panel.WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: map[string]any{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: map[string]any{
			"excludeByName": hidden,
			"indexByName": map[string]int{
				"namespace": 0, "workload": 1, "pod": 2, "container": 3, "site": 4, "verdict": 5, "cause": 6, "state": 7, "reason": 8,
			},
		}})
}

const (
	unitBytes          = units.BytesIEC
	unitBytesPerSecond = units.BytesPerSecondIEC
	unitCount          = units.Short
	unitPerSecond      = units.CountsPerSecond
	unitSeconds        = units.Seconds
	// A table's labels must stay as they are, even a pod's name that is all digits.
	unitText  = "string"
	unitShare = units.PercentUnit
)
