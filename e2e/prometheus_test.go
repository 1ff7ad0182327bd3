//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

var prometheus prometheusv1.API

// prometheusConfig finds what the chart's PodMonitors select, and scrapes it through the API server.
const prometheusConfig = `
global: {scrape_interval: 5s, scrape_timeout: 5s}
scrape_configs:
  - job_name: oakum
    honor_labels: true
    kubernetes_sd_configs: [{role: pod, api_server: "http://PROXY"}]
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component, __meta_kubernetes_pod_container_port_name]
        regex: agent;metrics|.*;oakum-metrics
      - source_labels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name, __meta_kubernetes_pod_container_port_number]
        regex: (.+);(.+);(.+)
        target_label: __metrics_path__
        replacement: /api/v1/namespaces/$1/pods/$2:$3/proxy/metrics
      - {source_labels: [__meta_kubernetes_pod_name], target_label: instance}
      - {target_label: __address__, replacement: "PROXY"}
`

func startPrometheus() (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	_ = listener.Close()
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	if err != nil {
		return nil, err
	}
	prometheus = prometheusv1.NewAPI(client)

	directory, err := os.MkdirTemp("", "oakum-e2e-prometheus")
	if err != nil {
		return nil, err
	}
	configPath := filepath.Join(directory, "prometheus.yaml")
	config := strings.ReplaceAll(prometheusConfig, "PROXY", apiProxy.Listener.Addr().String())
	if err := os.WriteFile(configPath, []byte(config), 0o600); err != nil {
		return nil, err
	}
	// setpriv ends Prometheus even if the tests time out, which skips their cleanup.
	server := exec.CommandContext(context.Background(), "setpriv", "--pdeathsig=KILL", "prometheus", "--log.level=error",
		"--config.file="+configPath, "--storage.tsdb.path="+directory, "--web.listen-address="+address)
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("start Prometheus: %w", err)
	}
	return func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(directory)
	}, nil
}

func query(ctx context.Context, expression string) (model.Vector, error) {
	result, _, err := prometheus.Query(ctx, expression, time.Time{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", expression, err)
	}
	vector, _ := result.(model.Vector)
	return vector, nil
}

// awaitSeries waits until a query, in which $pod matches the pod's series, gives just one sample.
func (s *service) awaitSeries(format string, arguments ...any) *model.Sample {
	t := s.ns.t
	t.Helper()
	expression := strings.ReplaceAll(fmt.Sprintf(format, arguments...), "$pod",
		fmt.Sprintf("namespace=%q, pod=%q", s.ns.name, s.admitted.Name))
	var samples model.Vector
	eventually(t, func() (err error) {
		if samples, err = query(t.Context(), expression); err == nil && len(samples) != 1 {
			return fmt.Errorf("%s gives %d samples, want 1", expression, len(samples))
		}
		return err
	})
	return samples[0]
}

// awaitReported waits until the agent has seen all that the service has leaked.
func (s *service) awaitReported() {
	s.ns.t.Helper()
	s.awaitSeries(`oakum_live_bytes{$pod} >= %d`, s.leaked())
}

// lastFigures lists the last value of each series of a namespace, also of processes that have died.
func lastFigures(namespace string) string {
	samples, err := query(context.Background(), fmt.Sprintf(`last_over_time({namespace=%q}[15m])`, namespace))
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, sample := range samples {
		for _, label := range []model.LabelName{"namespace", "job", "instance", "workload", "workload_kind"} {
			delete(sample.Metric, label)
		}
		lines = append(lines, fmt.Sprintf("%v %v", sample.Metric, sample.Value))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
