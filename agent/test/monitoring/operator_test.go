//go:build operator

package monitoring

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"oakum.io/oakum/agent/test/nodetest"
)

// The Operator, Prometheus and the agent are real. The test does the kubelet's part, and discovers the
// agent's pod, which Debian's Prometheus is built without.
func TestADefaultInstallAlertsUnderTheRealOperator(t *testing.T) {
	s := newStack(t, envtest.CRDInstallOptions{Paths: []string{os.Getenv("OPERATOR_DEFINITIONS")}, ErrorIfPathMissing: true})
	startServer(t, "/usr/bin/env", "KUBECONFIG="+s.admin, nodetest.Built(t, "build/prometheus-operator"),
		"--web.listen-address="+nodetest.FreeAddress(t), "--log-level=error", "--prometheus-config-reloader=localhost/reloader:v0.86.1")

	node, agentAddress := node{s.Cluster, t.TempDir(), t.TempDir()}, nodetest.FreeAddress(t)
	startServer(t, nodetest.Built(t, "bin/oakum"), "agent", "--kubeconfig", s.admin, "--node-name", nodeName,
		"--kubelet-pods-dir", node.podsDir, "--cgroup-dir", node.cgroupDir, "--metrics-addr", agentAddress, "--interval", "500ms", "--log-level", "warn")
	discovered := s.discoverAgent(t, agentAddress)
	leaky := nodetest.StartService(t, nodetest.UnderAllocator(t, node.addPod(t, "leaky")), nodetest.CompileService(t))

	leaks := 0
	for _, honoured := range []bool{true, false} {
		t.Run(fmt.Sprint("honorLabels is ", honoured), func(t *testing.T) {
			s.changePrometheus(t, fmt.Sprintf(`{"overrideHonorLabels": %t}`, !honoured))
			p, address := s.runPrometheus(t, discovered, honoured)
			nodetest.Eventually(t, func() error {
				if leaks++; leaks <= mostLeaks {
					leaky.Do(t, "leak")
				}
				return p.hasData(t, target{Expr: `ALERTS{alertname="OakumLeakGrowing", namespace="default", workload="shop", container="app"}`, Instant: true}, nil)
			})
			p.await(t, `oakum_live_bytes{namespace="default", pod="leaky", container="app", exported_pod=""}`)
			kubeconfig := s.withPodProxy(t, address)
			awaitDoctor(t, kubeconfig, "scraping", "scrapes 1 agents")
			awaitDoctor(t, kubeconfig, "alerts", "has loaded ")
		})
	}
}

// discoverAgent describes the DaemonSet's pod as discovery would, at the address where the agent listens.
func (s stack) discoverAgent(t *testing.T, address string) []byte {
	var agents appsv1.DaemonSet
	must(t, s.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "oakum-agent"}, &agents))
	const meta = "__meta_kubernetes_"
	container := agents.Spec.Template.Spec.Containers[0]
	var groups []map[string]any
	for _, port := range container.Ports {
		labels := map[string]string{
			meta + "namespace": releaseNamespace, meta + "pod_name": "oakum-agent-0", meta + "pod_phase": "Running",
			meta + "pod_container_name": container.Name, meta + "pod_container_port_name": port.Name,
		}
		for key, value := range agents.Spec.Template.Labels {
			name := regexp.MustCompile(`\W`).ReplaceAllString(key, "_")
			labels[meta+"pod_label_"+name], labels[meta+"pod_labelpresent_"+name] = value, "true"
		}
		groups = append(groups, map[string]any{"targets": []string{address}, "labels": labels})
	}
	encoded, err := json.Marshal(groups)
	must(t, err)
	return encoded
}

// runPrometheus gives it the configuration and the rules that the Operator wrote.
func (s stack) runPrometheus(t *testing.T, discovered []byte, honoured bool) (prometheus, string) {
	var config []byte
	var rules corev1.ConfigMap
	nodetest.Eventually(t, func() error {
		var secret corev1.Secret
		if err := s.Get(t.Context(), client.ObjectKey{Namespace: "monitoring", Name: "prometheus-stack"}, &secret); err != nil {
			return err
		}
		unpacked, err := gzip.NewReader(bytes.NewReader(secret.Data["prometheus.yaml.gz"]))
		must(t, err)
		config, err = io.ReadAll(unpacked)
		must(t, err)
		if !bytes.Contains(config, []byte("oakum-agent")) || bytes.Contains(config, []byte("honor_labels: true")) != honoured {
			return fmt.Errorf("the configuration is\n%s", config)
		}
		return s.Get(t.Context(), client.ObjectKey{Namespace: "monitoring", Name: "prometheus-stack-rulefiles-0"}, &rules)
	})
	directory, address := t.TempDir(), nodetest.FreeAddress(t)
	for name, text := range rules.Data {
		nodetest.Write(t, filepath.Join(directory, name), []byte(text))
	}
	config = regexp.MustCompile(`kubernetes_sd_configs:\n  - .*\n(    .*\n)*`).ReplaceAllLiteral(config, fmt.Appendf(nil, "static_configs: %s\n", discovered))
	// What the pod's mounts and reloader would supply, and a quicker pace.
	nodetest.Write(t, filepath.Join(directory, "config"), []byte(strings.NewReplacer(
		"/etc/prometheus/rules/prometheus-stack-rulefiles-0", directory, "$(SHARD)", "0", "$(POD_NAME)", "prometheus-stack-0",
		"scrape_interval: 30s", "scrape_interval: 1s",
	).Replace(string(config))))
	startServer(t, "prometheus", "--log.level=error", "--config.file="+filepath.Join(directory, "config"),
		"--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+address)
	connection, err := api.NewClient(api.Config{Address: "http://" + address})
	must(t, err)
	return prometheus{prometheusv1.NewAPI(connection)}, address
}

// withPodProxy returns a kubeconfig through which Prometheus's pod answers. The API server itself
// forwards to no loopback address.
func (s stack) withPodProxy(t *testing.T, prometheusAddress string) string {
	const pod = "/api/v1/namespaces/monitoring/pods/prometheus-stack-0:9090/proxy"
	server, err := url.Parse(s.Config.Host)
	must(t, err)
	toServer := &httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(server) }}
	toServer.Transport, err = rest.TransportFor(s.Config)
	must(t, err)
	routes := http.NewServeMux()
	routes.Handle("/", toServer)
	routes.Handle(pod+"/", http.StripPrefix(pod, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: prometheusAddress})))
	front := httptest.NewServer(routes)
	t.Cleanup(front.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	nodetest.Write(t, path, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: a,
  contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}`, front.URL))
	return path
}
