//go:build operator

package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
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
	startServer(t, "/usr/bin/env", append([]string{"KUBECONFIG=" + s.admin}, nodetest.OperatorCommand(t)...)...)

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

// discoverAgent describes the DaemonSet's pod, at the address where the agent listens.
func (s stack) discoverAgent(t *testing.T, address string) []nodetest.ScrapeTarget {
	var agents appsv1.DaemonSet
	must(t, s.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "oakum-agent"}, &agents))
	pod := &corev1.Pod{ObjectMeta: agents.Spec.Template.ObjectMeta, Spec: agents.Spec.Template.Spec}
	pod.Namespace, pod.Name = releaseNamespace, "oakum-agent-0"
	return nodetest.Discover(pod, address)
}

// runPrometheus gives it the configuration and the rules that the Operator wrote, at a quicker pace.
func (s stack) runPrometheus(t *testing.T, discovered []nodetest.ScrapeTarget, honoured bool) (prometheus, string) {
	config := nodetest.AwaitOperatorsConfig(t, s, discovered, honoured)
	path, address := filepath.Join(t.TempDir(), "config"), nodetest.FreeAddress(t)
	nodetest.Write(t, path, []byte(strings.ReplaceAll(config, "scrape_interval: 30s", "scrape_interval: 1s")))
	startServer(t, "prometheus", "--log.level=error", "--config.file="+path,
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
