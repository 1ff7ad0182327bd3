package monitoring

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"oakum.io/oakum/agent/test/nodetest"
)

var chosen = map[string]string{"namespace": "default", "workload": "shop", "container": "app", "pod": "leaky"}

// traced matches the metrics that exist only while bpftrace runs, which it does not here.
var traced = regexp.MustCompile(`oakum_(page_fault\w+|oom_kills_total|agent_untimed_page_faults_total)`)

// madeUp matches the queries that need what withLimit, withLongLife or withNoHeadroom writes in.
var madeUp = regexp.MustCompile(`oakum_cgroup_|source="cgroup"|state!~"ready\|off"|state!~"done|` +
	`oakum_(compaction_(saved|mappings)|compacted|merged|split|pause|longest_pause|placed|huge_pages|predictions|lifetime_(predicted|huge))`)

// scanned matches the queries that need the pod in reclaim mode and under quarantine.
var scanned = regexp.MustCompile(`oakum_\w*(reachable|proof|scans?_|reclaimed|quarantined|dangling|double_frees|unchecked)`)

var guardedPod = map[string]string{"namespace": "default", "workload": "shop", "container": "app", "pod": "guarded"}

var copied = map[string]string{"namespace": "default", "workload": "shop", "container": "app", "pod": "limited"}

func TestAgainstARealPrometheus(t *testing.T) {
	log.SetLogger(logr.Discard())
	cluster := nodetest.StartCluster(t)
	admin := filepath.Join(t.TempDir(), "admin")
	nodetest.Write(t, admin, cluster.KubeConfig)
	install(t, admin)

	node := node{cluster, t.TempDir(), t.TempDir()}
	agentAddress, injectorAddress := nodetest.FreeAddress(t), nodetest.FreeAddress(t)
	p := startPrometheus(t, agentAddress, injectorAddress)
	stopAgent := startServer(t, nodetest.Built(t, "bin/oakum"), "agent", "--kubeconfig", admin, "--node-name", nodeName,
		"--kubelet-pods-dir", node.podsDir, "--cgroup-dir", node.cgroupDir, "--metrics-addr", agentAddress, "--interval", "500ms", "--log-level", "warn",
		"--api-addr", nodetest.FreeAddress(t), "--state-dir", t.TempDir())
	startServer(t, nodetest.Built(t, "bin/oakum-injector"), "serve", "--kubeconfig", admin, "--image", "localhost/oakum", "--rotate-for", "oakum-injector",
		"--metrics-addr", injectorAddress, "--addr", nodetest.FreeAddress(t), "--health-addr", nodetest.FreeAddress(t))

	program := nodetest.CompileService(t)
	start := func(statsDir, spillLimit string) *nodetest.Service {
		return nodetest.StartService(t, append(nodetest.UnderAllocator(t, statsDir),
			"OAKUM_SPILL_LIMIT="+spillLimit, "OAKUM_STALE_AFTER=1s", "OAKUM_MEMORY_TARGET=64Mi"), program)
	}
	leakyDir := node.addPod(t, "leaky")
	leaky, capped := start(leakyDir, "512Mi"), start(node.addPod(t, "capped"), "4Mi")
	start(node.addPod(t, "steady"), "1Gi").Do(t, "grow")
	guarded := nodetest.StartService(t, append(nodetest.UnderAllocator(t, node.addPod(t, "guarded")), "OAKUM_MODE=reclaim", "OAKUM_QUARANTINE=true"), program)
	guarded.Do(t, "grow")
	guarded.Do(t, "misuse")
	node.addPod(t, "uncovered")
	doomed := start(node.addPod(t, "doomed"), "1Gi")
	doomed.Do(t, "grow")
	p.await(t, `oakum_live_bytes{pod="doomed"}`)
	doomed.Stop()
	node.reportKilled(t, "doomed")

	leaks := 0
	leakUntil := func(t *testing.T, check func() error) {
		t.Helper()
		nodetest.Eventually(t, func() error {
			if leaks++; leaks <= mostLeaks {
				leaky.Do(t, "leak")
				capped.Do(t, "leak")
				guarded.Do(t, "leak")
			}
			return check()
		})
	}
	leakUntilSeen := func(t *testing.T, expression string) {
		t.Helper()
		leakUntil(t, func() error { return p.hasData(t, target{Expr: expression, Instant: true}, nil) })
	}

	t.Run("a leak alerts although it is being spilled", func(t *testing.T) {
		leakUntilSeen(t, `ALERTS{alertname="OakumLeakGrowing", workload="shop"} and on (workload) (oakum_spilled_bytes{pod="leaky"} > 0`+
			` and on (pod) oakum_leak_growth_bytes_per_second > 0)`)
	})
	node.addCopy(t, "limited", leakyDir, withLimit, withLongLife, withNoHeadroom)
	t.Run("each fault starts its alert", func(t *testing.T) {
		for _, matchers := range []string{
			`alertname="OakumExhaustionSoon", workload="shop"`,
			`alertname="OakumSpillNearCap", workload="capped"`,
			`alertname="OakumSpillStopped", workload="capped", state="limit_reached"`,
			`alertname="OakumInjectedButInactive", workload="uncovered", reason="library_not_loaded"`,
			`alertname="OakumDoubleFree", workload="shop"`,
			`alertname="OakumQuarantineNotProtecting", workload="shop"`,
			`alertname="OakumOOMKilled", workload="shop", cause="node"`,
		} {
			leakUntilSeen(t, "ALERTS{"+matchers+"}")
		}
	})
	t.Run("every query of every panel gives data, unless it needs bpftrace", func(t *testing.T) {
		for _, board := range readDashboards(t) {
			for _, panel := range board.Panels {
				for _, target := range panel.Targets {
					if !traced.MatchString(target.Expr) {
						leakUntil(t, func() error { return p.targetHasData(t, target) })
					} else if _, err := p.at(t, time.Now(), interpolate(target.Expr, chosen)); err != nil {
						t.Error(err)
					}
				}
			}
		}
	})
	t.Run("every panel reads well", func(t *testing.T) { p.panelsReadWell(t, leakUntil) })
	t.Run("every container with a verdict is listed", p.verdictsAreListed)
	t.Run("the dashboard and the alert give one forecast", p.forecastsAgree)
	t.Run("accuracy is the share of the checked predictions", p.accuracyIsAShare)
	t.Run("every variable offers the leaking container", p.variablesOfferValues)
	t.Run("a variable's value cannot change a query", p.variablesStayText)
	t.Run("every rule evaluates, over metrics that exist", p.rulesEvaluate)
	t.Run("the steady container never starts an alert", func(t *testing.T) {
		p.await(t, `oakum_live_bytes{pod="steady"} unless on (workload) last_over_time(ALERTS[1h])`)
	})
	t.Run("promtool accepts the agent's scrape", func(t *testing.T) { checkMetrics(t, agentAddress) })
	t.Run("the chart installs the dashboards", func(t *testing.T) { dashboardsAreInstalled(t, cluster) })
	t.Run("the chart installs the rules once their resource exists", func(t *testing.T) { rulesFollowTheirResource(t, cluster, admin) })
	t.Run("an agent that dies starts its alert", func(t *testing.T) {
		p.await(t, `absent(ALERTS{alertname=~"OakumAgent.*"})`)
		stopAgent()
		p.await(t, fmt.Sprintf(`ALERTS{alertname="OakumAgentDown", instance=%q}`, agentAddress))
		p.await(t, `ALERTS{alertname="OakumAgentsAbsent"}`)
	})
}

// targetHasData accepts the pod with made-up figures only for a query that needs them.
func (p prometheus) targetHasData(t *testing.T, query target) error {
	if madeUp.MatchString(query.Expr) {
		return p.hasData(t, query, copied)
	}
	query.Expr = "(" + query.Expr + `) unless on (pod) oakum_live_bytes{pod="limited"}`
	if scanned.MatchString(query.Expr) {
		return p.hasData(t, query, guardedPod)
	}
	return p.hasData(t, query, chosen)
}

func (p prometheus) panelsReadWell(t *testing.T, leakUntil func(*testing.T, func() error)) {
	var all []reading
	for _, board := range readDashboards(t) {
		for _, panel := range board.Panels {
			leakUntil(t, func() error {
				var readings []reading
				for _, pod := range []map[string]string{chosen, guardedPod, copied} {
					readings = append(readings, p.read(t, panel, time.Now(), pod))
				}
				if !slices.ContainsFunc(readings, reading.hasSeries) && !traced.MatchString(panel.Targets[0].Expr) {
					return fmt.Errorf("%s is empty", panel.Title)
				}
				all = append(all, readings...)
				return nil
			})
		}
	}
	displayWell(t, all...)
}

func (p prometheus) verdictsAreListed(t *testing.T) {
	now := time.Now()
	judged, err := p.at(t, now, `oakum_container_verdict{workload="shop"}`)
	must(t, err)
	shown := displayWell(t, p.read(t, findPanel(t, "oakum-workload", "Verdicts"), now, chosen))[0]
	if len(judged) == 0 || len(shown.Rows) != len(judged) {
		t.Errorf("the verdicts\n%v\nare shown as\n%v", judged, shown)
	}
}

func (p prometheus) forecastsAgree(t *testing.T) {
	rules := parseRules(t, read(t, rulesPath))
	alert := rules[slices.IndexFunc(rules, func(r rule) bool { return r.Alert == "OakumExhaustionSoon" })]
	panels := readDashboards(t)[1].Panels
	panel := panels[slices.IndexFunc(panels, func(p panel) bool { return p.Title == "Time left" })]
	p.await(t, fmt.Sprintf(`min((%s) and on (workload) oakum_live_bytes{pod="limited"}) == min((%s) and on (pod) oakum_live_bytes{pod="limited"})`, alert.Expr, interpolate(panel.Targets[0].Expr, chosen)))
}

func (p prometheus) accuracyIsAShare(t *testing.T) {
	for _, board := range readDashboards(t)[1:] {
		panel := board.Panels[slices.IndexFunc(board.Panels, func(p panel) bool { return p.Title == "Prediction accuracy" })]
		for i, share := range []string{"5 / 8", "7 / 8"} {
			p.await(t, fmt.Sprintf("(%s) == %s", interpolate(panel.Targets[i].Expr, copied), share))
		}
	}
}

func (p prometheus) variablesOfferValues(t *testing.T) {
	for _, variable := range readDashboards(t)[1].Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(interpolate(variable.Query, chosen))
		if parts == nil {
			t.Fatalf("%s has the query %s", variable.Name, variable.Query)
		}
		values, _, err := p.LabelValues(t.Context(), parts[2], parts[1:2], time.Now().Add(-time.Hour), time.Now())
		if err != nil || !slices.Contains(values, model.LabelValue(chosen[variable.Name])) {
			t.Errorf("%s offers %v: %v", variable.Name, values, err)
		}
	}
}

func (p prometheus) variablesStayText(t *testing.T) {
	for _, value := range []string{`.*`, `default\`, `default", pod!="`, "default\n'`}"} {
		variables := map[string]string{"namespace": value, "workload": "shop", "container": "app", "pod": "leaky"}
		for _, panel := range readDashboards(t)[1].Panels {
			for _, target := range panel.Targets {
				if samples, err := p.at(t, time.Now(), interpolate(target.Expr, variables)); err != nil || len(samples) > 0 {
					t.Errorf("for the namespace %q, %s gives %v: %v", value, panel.Title, samples, err)
				}
			}
		}
	}
}

func (p prometheus) rulesEvaluate(t *testing.T) {
	for _, rule := range parseRules(t, read(t, rulesPath)) {
		_, err := p.at(t, time.Now(), rule.Expr)
		for _, metric := range regexp.MustCompile(`oakum_\w+`).FindAllString(rule.Expr, -1) {
			if !traced.MatchString(metric) {
				err = errors.Join(err, p.hasData(t, target{Expr: metric}, nil))
			}
		}
		if err != nil {
			t.Errorf("%s: %v", rule.Alert, err)
		}
	}
	loaded, err := p.Rules(t.Context())
	must(t, err)
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			if alert, _ := rule.(prometheusv1.AlertingRule); alert.Health != prometheusv1.RuleHealthGood {
				t.Errorf("%s is %q: %s", alert.Name, alert.Health, alert.LastError)
			}
		}
	}
}

func checkMetrics(t *testing.T, address string) {
	response, err := http.Get("http://" + address + "/metrics")
	must(t, err)
	defer response.Body.Close()
	check := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	check.Stdin = response.Body
	if output, err := check.CombinedOutput(); err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("%s, %v:\n%s", response.Status, err, output)
	}
}
