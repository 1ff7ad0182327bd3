//go:build operator

package monitoring

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"oakum.io/oakum/agent/test/nodetest"
)

// The Operator, Prometheus and the agent are real. The test does the kubelet's part.
func TestADefaultInstallAlertsUnderTheRealOperator(t *testing.T) {
	s := newStack(t, envtest.CRDInstallOptions{Paths: []string{os.Getenv("OPERATOR_DEFINITIONS")}, ErrorIfPathMissing: true})
	startServer(t, "/usr/bin/env", "KUBECONFIG="+s.admin, nodetest.Built(t, "build/prometheus-operator"),
		"--web.listen-address="+nodetest.FreeAddress(t), "--log-level=error", "--prometheus-config-reloader=localhost/reloader:v0.86.1")

	node, agentAddress := node{s.Cluster, t.TempDir()}, nodetest.FreeAddress(t)
	startServer(t, nodetest.Built(t, "bin/oakum"), "agent", "--kubeconfig", s.admin, "--node-name", nodeName,
		"--kubelet-pods-dir", node.podsDir, "--metrics-addr", agentAddress, "--interval", "500ms", "--log-level", "warn")
	s.reportAgentPod(t, netip.MustParseAddrPort(agentAddress))
	leaky := nodetest.StartService(t, nodetest.UnderAllocator(t, node.addPod(t, "leaky")), nodetest.CompileService(t))

	leaks := 0
	for _, honoured := range []bool{true, false} {
		t.Run(fmt.Sprint("honorLabels is ", honoured), func(t *testing.T) {
			s.changePrometheus(t, fmt.Sprintf(`{"overrideHonorLabels": %t}`, !honoured))
			p, address := s.runPrometheus(t, honoured)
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

// reportAgentPod makes the DaemonSet's pod, at the address where the agent really listens.
func (s stack) reportAgentPod(t *testing.T, address netip.AddrPort) {
	var agents appsv1.DaemonSet
	must(t, s.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "oakum-agent"}, &agents))
	container := agents.Spec.Template.Spec.Containers[0]
	container.Ports[0].ContainerPort = int32(address.Port())
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: releaseNamespace, Name: "oakum-agent-0", Labels: agents.Spec.Template.Labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: container.Name, Image: container.Image, Ports: container.Ports}}},
	}
	must(t, s.Create(t.Context(), pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address.Addr().String()}
	must(t, s.Status().Update(t.Context(), pod))
}

// runPrometheus gives it the configuration and the rules that the Operator wrote.
func (s stack) runPrometheus(t *testing.T, honoured bool) (prometheus, string) {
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
	// What the pod's mounts, service account and reloader would supply, and a quicker pace.
	nodetest.Write(t, filepath.Join(directory, "config"), []byte(strings.NewReplacer(
		"/etc/prometheus/rules/prometheus-stack-rulefiles-0", directory, "$(SHARD)", "0", "$(POD_NAME)", "prometheus-stack-0",
		"  - role: pod\n", "  - role: pod\n    kubeconfig_file: "+s.admin+"\n", "scrape_interval: 30s", "scrape_interval: 1s",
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
