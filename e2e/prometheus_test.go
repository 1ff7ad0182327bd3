//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var prometheus prometheusv1.API

const prometheusConfig = `
global: {scrape_interval: 10s, scrape_timeout: 10s, evaluation_interval: 10s}
scrape_configs:
  - {job_name: oakum, honor_labels: true, http_sd_configs: [{url: %q, refresh_interval: 2s}]}
`

// serveTargets stands in for the Prometheus operator: it lists the ports that the chart's
// PodMonitors select, to be scraped through the API server.
func serveTargets(response http.ResponseWriter, request *http.Request) {
	pods, err := cluster.CoreV1().Pods("").List(request.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
	if err != nil {
		http.Error(response, err.Error(), http.StatusBadGateway)
		return
	}
	groups := []map[string]any{}
	for _, pod := range pods.Items {
		wanted := "oakum-metrics"
		if pod.Namespace == releaseNamespace && pod.Labels["app.kubernetes.io/component"] == "agent" {
			wanted = "metrics"
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, port := range container.Ports {
				if port.Name == wanted {
					groups = append(groups, map[string]any{
						"targets": []string{apiProxy.Listener.Addr().String()},
						"labels": map[string]string{
							"instance":         pod.Name,
							"__metrics_path__": metricsPath(&pod, fmt.Sprint(port.ContainerPort)),
						},
					})
				}
			}
		}
	}
	response.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(response).Encode(groups); err != nil {
		log.Print("list the scrape targets: ", err)
	}
}

// metricsPath is where the API server offers a pod's metrics.
func metricsPath(pod *corev1.Pod, port string) string {
	return fmt.Sprintf("/api/v1/namespaces/%s/pods/%s:%s/proxy/metrics", pod.Namespace, pod.Name, port)
}

// startPrometheus adds moreConfig to the configuration's top level.
func startPrometheus(moreConfig string) (client prometheusv1.API, stop func(), err error) {
	targets := httptest.NewServer(http.HandlerFunc(serveTargets))
	client, stopServer, err := startPrometheusWith(fmt.Sprintf(prometheusConfig, targets.URL) + moreConfig)
	return client, func() {
		stopServer()
		targets.Close()
	}, err
}

func startPrometheusWith(config string) (client prometheusv1.API, stop func(), err error) {
	address, stop, err := startServer(config, "prometheus", "--storage.tsdb.path")
	if err != nil {
		return nil, nil, err
	}
	connection, err := api.NewClient(api.Config{Address: "http://" + address})
	return prometheusv1.NewAPI(connection), stop, err
}

// startServer runs Prometheus or Alertmanager on loopback.
func startServer(config, program, storageFlag string, arguments ...string) (address string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address = listener.Addr().String()
	_ = listener.Close()
	directory, err := os.MkdirTemp("", "oakum-e2e-server")
	if err != nil {
		return "", nil, err
	}
	configPath := filepath.Join(directory, "config.yaml")
	if err := os.WriteFile(configPath, []byte(config), 0o600); err != nil {
		return "", nil, err
	}
	// setpriv ends the server even if the tests time out, which skips their cleanup.
	server := exec.CommandContext(context.Background(), "setpriv", append([]string{
		"--pdeathsig=KILL", program, "--log.level=error", "--config.file=" + configPath, storageFlag + "=" + directory, "--web.listen-address=" + address,
	}, arguments...)...)
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		return "", nil, fmt.Errorf("start %s: %w", program, err)
	}
	var stopping atomic.Bool
	ended := make(chan struct{})
	go func() {
		// Another program could take its port, and get the tests' requests.
		if err := server.Wait(); !stopping.Load() {
			log.Fatalf("%s has ended: %v", program, err)
		}
		close(ended)
	}()
	return address, func() {
		stopping.Store(true)
		_ = server.Process.Kill()
		<-ended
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

// sample runs a query, in which $pod matches the pod's series, that must give just one sample.
func (s *service) sample(format string, arguments ...any) (*model.Sample, error) {
	expression := strings.ReplaceAll(fmt.Sprintf(format, arguments...), "$pod",
		fmt.Sprintf("namespace=%q, pod=%q", s.ns.name, s.admitted.Name))
	samples, err := query(s.ns.t.Context(), expression)
	if err != nil {
		return nil, err
	}
	if len(samples) != 1 {
		return nil, fmt.Errorf("%s gives %d samples, want 1", expression, len(samples))
	}
	return samples[0], nil
}

func (s *service) awaitSeries(format string, arguments ...any) (sample *model.Sample) {
	s.ns.t.Helper()
	eventually(s.ns.t, func() (err error) {
		sample, err = s.sample(format, arguments...)
		return err
	})
	return sample
}

// keepLeakingUntil is awaitSeries for what shows only while the leak goes on.
func (s *service) keepLeakingUntil(format string, arguments ...any) (sample *model.Sample) {
	s.ns.t.Helper()
	eventually(s.ns.t, func() (err error) {
		s.leak(2 * leakPerRequest)
		sample, err = s.sample(format, arguments...)
		return err
	})
	return sample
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
