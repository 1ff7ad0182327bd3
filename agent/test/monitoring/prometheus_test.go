package monitoring

import (
	"fmt"
	"math"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"oakum.io/oakum/agent/test/nodetest"
)

// The jobs' names say nothing of oakum, as under a scrape configuration that goes by annotations.
const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: pods, honor_labels: true, static_configs: [{targets: [%q, %q]}]}
`

// startServer runs a program until it is stopped or the test ends.
func startServer(t *testing.T, program string, arguments ...string) (stop func()) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Env, command.Stderr = []string{"TMPDIR=" + t.TempDir()}, t.Output()
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, command.Start())
	stop = sync.OnceFunc(func() { _, _ = command.Process.Kill(), command.Wait() })
	t.Cleanup(stop)
	return stop
}

type prometheus struct{ prometheusv1.API }

func startPrometheus(t *testing.T, agentAddress, injectorAddress string) prometheus {
	t.Helper()
	rules, err := filepath.Abs(rulesPath)
	must(t, err)
	return servePrometheus(t, t.TempDir(), fmt.Appendf(nil, prometheusConfig, rules, agentAddress, injectorAddress))
}

func servePrometheus(t *testing.T, dataDir string, settings []byte) prometheus {
	t.Helper()
	address, config := nodetest.FreeAddress(t), filepath.Join(t.TempDir(), "prometheus.yaml")
	nodetest.Write(t, config, settings)
	startServer(t, "prometheus", "--log.level=error", "--config.file="+config, "--storage.tsdb.path="+dataDir, "--web.listen-address="+address)
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	must(t, err)
	return prometheus{prometheusv1.NewAPI(client)}
}

func (p prometheus) at(t *testing.T, moment time.Time, expression string) (model.Vector, error) {
	result, _, err := p.Query(t.Context(), expression, moment)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", expression, err)
	}
	vector, _ := result.(model.Vector)
	return vector, nil
}

func (p prometheus) await(t *testing.T, expression string) {
	t.Helper()
	nodetest.Eventually(t, func() error { return p.hasData(t, target{Expr: expression, Instant: true}, nil) })
}

// hasData asks as Grafana would, and wants a number.
func (p prometheus) hasData(t *testing.T, query target, variables map[string]string) error {
	expression, now := interpolate(query.Expr, variables), time.Now()
	span := prometheusv1.Range{Start: now.Add(-time.Minute), End: now, Step: time.Second}
	if query.Instant {
		span.Start = now
	}
	result, _, err := p.QueryRange(t.Context(), expression, span)
	if err != nil {
		return fmt.Errorf("%s: %w", expression, err)
	}
	matrix, _ := result.(model.Matrix)
	for _, series := range matrix {
		for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(query.LegendFormat, -1) {
			if series.Metric[model.LabelName(label[1])] == "" {
				return fmt.Errorf("%s has no label %s for its legend", expression, label[1])
			}
		}
		if last := float64(series.Values[len(series.Values)-1].Value); !math.IsNaN(last) && !math.IsInf(last, 0) {
			return nil
		}
	}
	return fmt.Errorf("%s gives no data", expression)
}

func interpolate(query string, variables map[string]string) string {
	replacements := []string{"$__rate_interval", "1m"}
	for name, value := range variables {
		replacements = append(replacements, "${"+name+":percentencode}", url.QueryEscape(value))
	}
	return strings.NewReplacer(replacements...).Replace(query)
}
