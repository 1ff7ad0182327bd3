package monitoring

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"oakum.io/oakum/agent/test/nodetest"
)

const (
	// In Grafana's units of 38 pixels.
	screenHeight = 22

	repository = "../../../"
	rulesPath  = repository + "charts/oakum/monitoring/rules.yaml"
)

var (
	must          = nodetest.Must
	dashboardUIDs = []string{"oakum-fleet", "oakum-workload", "oakum-health"}
)

type dashboard struct {
	UID        string
	Links      []struct{ URL string }
	Panels     []panel
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
}

type panel struct {
	Type, Title, Description string
	FieldConfig              struct{ Defaults struct{ Unit string } }
	Targets                  []target
	// Those of a row.
	Panels    []panel
	Collapsed bool
	GridPos   struct{ Y, H int }

	whole json.RawMessage
}

func (p *panel) UnmarshalJSON(content []byte) error {
	type fields panel
	p.whole = slices.Clone(content)
	return json.Unmarshal(content, (*fields)(p))
}

type target struct {
	Expr, LegendFormat string
	Instant            bool
}

type ruleFile struct {
	Groups []struct{ Rules []rule }
}

type rule struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func readDashboards(t *testing.T) []dashboard {
	t.Helper()
	boards := make([]dashboard, len(dashboardUIDs))
	for i, uid := range dashboardUIDs {
		must(t, json.Unmarshal(read(t, repository+"charts/oakum/monitoring/"+uid+".json"), &boards[i]))
		for _, top := range boards[i].Panels {
			if boards[i].Panels = append(boards[i].Panels, top.Panels...); top.Type == "row" != top.Collapsed || !top.Collapsed && top.GridPos.Y+top.GridPos.H > screenHeight {
				t.Errorf("in %s, %s is neither on the first screen nor in a collapsed row", uid, top.Title)
			}
		}
		boards[i].Panels = slices.DeleteFunc(boards[i].Panels, func(p panel) bool { return p.Type == "row" })
		if len(boards[i].Panels) == 0 {
			t.Fatalf("%s has no panels", uid)
		}
	}
	return boards
}

func parseRules(t *testing.T, content []byte) (rules []rule) {
	t.Helper()
	var file ruleFile
	must(t, yaml.Unmarshal(content, &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatalf("no rules in:\n%s", content)
	}
	return rules
}

func TestEveryPanelHasAUnitADescriptionAndAQuery(t *testing.T) {
	for _, board := range readDashboards(t) {
		for _, panel := range board.Panels {
			if panel.FieldConfig.Defaults.Unit == "" || panel.Description == "" || len(panel.Targets) == 0 {
				t.Errorf("%s has the panel %+v", board.UID, panel)
			}
		}
	}
}

func TestEachDashboardLinksToTheOthers(t *testing.T) {
	for _, board := range readDashboards(t) {
		for _, other := range dashboardUIDs {
			if other != board.UID && !slices.Contains(board.Links, struct{ URL string }{"/d/" + other}) {
				t.Errorf("%s has no link to %s", board.UID, other)
			}
		}
	}
}

func TestVariablesEnterQueriesOnlyEncodedAndComparedAsText(t *testing.T) {
	safe := regexp.MustCompile(`\w="\$\{\w+:percentencode\}"|\[\$__rate_interval\]`)
	for _, board := range readDashboards(t) {
		var queries []string
		for _, variable := range board.Templating.List {
			queries = append(queries, variable.Query)
		}
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				queries = append(queries, target.Expr)
			}
		}
		for _, query := range queries {
			if rest := safe.ReplaceAllString(query, ""); strings.Contains(rest, "$") || strings.Contains(rest, "[[") {
				t.Errorf("%s has an unsafe variable in %s", board.UID, query)
			}
		}
	}
}

func TestEveryAlertHasARunbookAndRuleTests(t *testing.T) {
	runbooks := string(read(t, repository+"docs/alerts.md"))
	for _, rule := range parseRules(t, read(t, rulesPath)) {
		if rule.Annotations["runbook_url"] != "docs/alerts.md#"+strings.ToLower(rule.Alert) || !strings.Contains(runbooks, "\n## "+rule.Alert+"\n") {
			t.Errorf("%s has no runbook, or does not point to it", rule.Alert)
		}
		var tests []byte
		for _, name := range []string{"leaks", "costs", "coverage", "quarantine"} {
			tests = append(tests, read(t, repository+"dashboards/alerts/"+name+"_test.yaml")...)
		}
		for _, outcome := range []string{`\n +exp_alerts:\n`, `, exp_alerts: \[\]`} {
			if !regexp.MustCompile("alertname: " + rule.Alert + outcome).Match(tests) {
				t.Errorf("%s needs a rule test in which it fires, and one in which it does not", rule.Alert)
			}
		}
	}
}
