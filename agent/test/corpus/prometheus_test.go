//go:build corpus

package corpus

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"oakum.io/oakum/agent/test/nodetest"
)

const prometheusConfig = `
global: {scrape_interval: %[1]s, evaluation_interval: %[1]s}
rule_files: [rules.yaml]
scrape_configs: [{job_name: corpus, file_sd_configs: [{files: ["*.target.yaml"]}]}]
`

// scaled turns a duration of the shipped rules into one of this pass.
func scaled(shipped time.Duration) model.Duration {
	return model.Duration(shipped / time.Duration(*speedup))
}

// scaledRules shortens every duration, including the hour within which exhaustion is "soon".
// Thresholds on sizes and rates stay as shipped. The memory target stands in for a cgroup's limit.
func scaledRules(t *testing.T) []byte {
	shipped, err := os.ReadFile(nodetest.Built(t, "charts/oakum/monitoring/rules.yaml"))
	must(t, err)
	rules := regexp.MustCompile(`\b\d+[smhd]\b`).ReplaceAllStringFunc(string(shipped), func(text string) string {
		duration, err := model.ParseDuration(text)
		must(t, err)
		return scaled(time.Duration(duration)).String()
	})
	return []byte(strings.NewReplacer("< 3600", fmt.Sprint("< ", 3600 / *speedup), `source="cgroup"`, `source="target"`).Replace(rules))
}

type prometheus struct {
	api       prometheusv1.API
	directory string
}

func startPrometheus(t *testing.T) prometheus {
	directory, address := t.TempDir(), nodetest.FreeAddress(t)
	nodetest.Write(t, filepath.Join(directory, "rules.yaml"), scaledRules(t))
	nodetest.Write(t, filepath.Join(directory, "prometheus.yaml"), fmt.Appendf(nil, prometheusConfig, scaled(time.Minute)))
	command := exec.Command("prometheus", "--log.level=error", "--config.file=prometheus.yaml",
		"--storage.tsdb.path=data", "--web.listen-address="+address)
	command.Dir, command.SysProcAttr = directory, new(syscall.SysProcAttr)
	background(t, command)
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	must(t, err)
	p := prometheus{prometheusv1.NewAPI(client), directory}
	nodetest.Eventually(t, func() error {
		_, _, err := p.api.Query(t.Context(), "up", time.Now())
		return err
	})
	return p
}

// scrape labels a run as the node agent would label a pod.
func (p prometheus) scrape(t *testing.T, name, address string) {
	path := filepath.Join(p.directory, name)
	nodetest.Write(t, path, fmt.Appendf(nil, `[{targets: [%q], labels: {namespace: corpus, workload: %q, container: main}}]`, address, name))
	must(t, os.Rename(path, path+".target.yaml"))
}

// An alertRecord is what Prometheus made of one run.
type alertRecord struct {
	fired      []string
	leakHeld   time.Duration // the longest that OakumLeakGrowing's condition held without a break
	seenShare  float64       // of scrapes, those that had a process's stats
	namedShare float64       // of those, the ones that listed a site
}

func (p prometheus) record(t *testing.T, name string, began time.Time) (record alertRecord) {
	span := model.Duration(time.Since(began).Truncate(time.Second))
	fill := strings.NewReplacer("RUN", fmt.Sprintf("workload=%q", name), "SPAN", span.String(), "STEP", scaled(time.Minute).String())
	query := func(expression string) model.Vector {
		result, _, err := p.api.Query(t.Context(), fill.Replace(expression), time.Now())
		must(t, err)
		return result.(model.Vector)
	}
	number := func(expression string) float64 {
		return float64(query("max(" + expression + ") or vector(0)")[0].Value)
	}

	for _, alert := range query(`max by (alertname) (max_over_time(ALERTS{RUN, alertstate="firing"}[SPAN]))`) {
		record.fired = append(record.fired, string(alert.Metric[model.AlertNameLabel]))
	}
	slices.Sort(record.fired)
	const activeSince = `ALERTS_FOR_STATE{RUN, alertname="OakumLeakGrowing"}`
	record.leakHeld = seconds(number(`max_over_time((timestamp(` + activeSince + `) - ` + activeSince + `)[SPAN:STEP])`))
	record.seenShare = number(`count_over_time(oakum_leak_sites{RUN}[SPAN]) / count_over_time(up{RUN}[SPAN])`)
	record.namedShare = number(`avg_over_time((oakum_leak_sites{RUN} > bool 0)[SPAN:STEP])`)
	return record
}
