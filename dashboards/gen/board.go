package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

const (
	fleetUID    = "oakum-fleet"
	workloadUID = "oakum-workload"
	healthUID   = "oakum-health"
)

type boardBuilder = dashboard.DashboardBuilder //nolint:staticcheck // Its successor's schema needs a recent Grafana.

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// newBoard returns an empty dashboard that links to the other two.
func newBoard(uid, description string) *boardBuilder {
	titles := map[string]string{fleetUID: "Fleet", workloadUID: "Workload", healthUID: "Health"}
	//nolint:staticcheck // See boardBuilder.
	board := dashboard.NewDashboardBuilder("oakum / "+titles[uid]).Uid(uid).Description(description).
		Tags([]string{"oakum"}).Time("now-6h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, other := range []string{fleetUID, workloadUID, healthUID} {
		if other != uid {
			board.Link(dashboard.NewDashboardLinkBuilder(titles[other]).Type(dashboard.DashboardLinkTypeLink).
				Icon("dashboard").Url("/d/" + other).KeepTime(true).IncludeVars(true))
		}
	}
	return board
}

// collapseRows leaves in sight only the panels above the first row, which answer the dashboard's question.
func collapseRows(items []dashboard.PanelOrRowPanel) (kept []dashboard.PanelOrRowPanel) {
	var row *dashboard.RowPanel
	var hiddenHeight uint32
	for _, item := range items {
		switch {
		case item.RowPanel != nil:
			if row != nil {
				hiddenHeight = item.RowPanel.GridPos.Y - row.GridPos.Y - 1
			}
			row, kept = item.RowPanel, append(kept, item)
			row.Collapsed = true
			row.GridPos.Y -= hiddenHeight
		case row != nil:
			item.Panel.GridPos.Y -= hiddenHeight
			row.Panels = append(row.Panels, *item.Panel)
		default:
			kept = append(kept, item)
		}
	}
	return kept
}

// labelVariable offers one of a label's values, among the containers that match.
func labelVariable(label, matchers string) *dashboard.QueryVariableBuilder {
	query := fmt.Sprintf("label_values(oakum_container_verdict{%s}, %s)", matchers, label)
	return dashboard.NewQueryVariableBuilder(label).Datasource(datasource).
		Query(dashboard.StringOrMap{String: &query}).Definition(query).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// workloadLink leads from a table's row to the workload dashboard.
func workloadLink() []map[string]string {
	url := "/d/" + workloadUID + "?${__url_time_range}&${datasource:queryparam}"
	for _, label := range []string{"namespace", "workload", "container", "pod"} {
		url += fmt.Sprintf("&var-%s=${__data.fields.%[1]s:percentencode}", label)
	}
	return []map[string]string{{"title": "Open the workload", "url": url}}
}
