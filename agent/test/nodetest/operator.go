package nodetest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StackPrometheus has the selectors of kube-prometheus-stack, and Debian's version.
const StackPrometheus = `
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: stack, namespace: monitoring}
spec:
  version: v2.42.0
  evaluationInterval: 1s
  podMonitorSelector: {matchLabels: {release: stack}}
  podMonitorNamespaceSelector: {}
  ruleSelector: {matchLabels: {release: stack}}
  ruleNamespaceSelector: {}`

// OperatorCommand runs the Prometheus Operator, which reads KUBECONFIG.
func OperatorCommand(t *testing.T) []string {
	return []string{
		Built(t, "build/prometheus-operator"), "--web.listen-address=" + FreeAddress(t), "--log-level=error",
		"--prometheus-config-reloader=localhost/reloader:v0.86.1",
	}
}

// A ScrapeTarget is a port of a pod, as Kubernetes discovery gives it. Debian's Prometheus is built
// without that discovery.
type ScrapeTarget struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// Discover describes each port of the pod's first container, to be scraped at the address.
func Discover(pod *corev1.Pod, address string) (targets []ScrapeTarget) {
	const meta = "__meta_kubernetes_"
	container := pod.Spec.Containers[0]
	for _, port := range container.Ports {
		labels := map[string]string{
			meta + "namespace": pod.Namespace, meta + "pod_name": pod.Name, meta + "pod_phase": "Running",
			meta + "pod_container_name": container.Name, meta + "pod_container_port_name": port.Name,
			meta + "pod_container_port_number": fmt.Sprint(port.ContainerPort),
		}
		for key, value := range pod.Labels {
			name := regexp.MustCompile(`\W`).ReplaceAllString(key, "_")
			labels[meta+"pod_label_"+name], labels[meta+"pod_labelpresent_"+name] = value, "true"
		}
		targets = append(targets, ScrapeTarget{[]string{address}, labels})
	}
	return targets
}

// AwaitOperatorsConfig returns what the Operator wrote for StackPrometheus, once that scrapes the
// agents and has rules. It supplies what the pod's mounts and reloader would.
func AwaitOperatorsConfig(t *testing.T, cluster client.Reader, targets []ScrapeTarget, honoursLabels bool) string {
	var config []byte
	var rules corev1.ConfigMap
	Eventually(t, func() error {
		var secret corev1.Secret
		if err := cluster.Get(t.Context(), client.ObjectKey{Namespace: "monitoring", Name: "prometheus-stack"}, &secret); err != nil {
			return err
		}
		unpacked, err := gzip.NewReader(bytes.NewReader(secret.Data["prometheus.yaml.gz"]))
		if err != nil {
			return err
		}
		if config, err = io.ReadAll(unpacked); err != nil {
			return err
		}
		if !bytes.Contains(config, []byte("oakum-agent")) || bytes.Contains(config, []byte("honor_labels: true")) != honoursLabels {
			return fmt.Errorf("the configuration is\n%s", config)
		}
		if err := cluster.Get(t.Context(), client.ObjectKey{Namespace: "monitoring", Name: "prometheus-stack-rulefiles-0"}, &rules); err != nil || len(rules.Data) == 0 {
			return fmt.Errorf("there are no rules: %w", err)
		}
		return nil
	})
	directory := t.TempDir()
	for name, text := range rules.Data {
		Write(t, filepath.Join(directory, name), []byte(text))
	}
	discovered, err := json.Marshal(targets)
	Must(t, err)
	config = regexp.MustCompile(`kubernetes_sd_configs:\n  - .*\n(    .*\n)*`).ReplaceAllLiteral(config, fmt.Appendf(nil, "static_configs: %s\n", discovered))
	return strings.NewReplacer(
		"/etc/prometheus/rules/prometheus-stack-rulefiles-0", directory, "$(SHARD)", "0", "$(POD_NAME)", "prometheus-stack-0",
	).Replace(string(config))
}
