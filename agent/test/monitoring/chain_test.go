package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"oakum.io/oakum/agent/test/nodetest"
)

// A stack is a cluster that had the Operator's resources and a Prometheus before the chart came.
type stack struct {
	*nodetest.Cluster
	admin      string
	prometheus *unstructured.Unstructured
}

func newStack(t *testing.T, definitions envtest.CRDInstallOptions) stack {
	log.SetLogger(logr.Discard())
	s := stack{nodetest.StartCluster(t), filepath.Join(t.TempDir(), "admin"), new(unstructured.Unstructured)}
	nodetest.Write(t, s.admin, s.KubeConfig)
	definitions.MaxTime = 3 * time.Minute
	_, err := envtest.InstallCRDs(s.Config, definitions)
	must(t, err)
	must(t, yaml.Unmarshal([]byte(nodetest.StackPrometheus), s.prometheus))
	must(t, s.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "monitoring"}}))
	must(t, s.Create(t.Context(), s.prometheus))
	install(t, s.admin)
	return s
}

func (s stack) changePrometheus(t *testing.T, spec string) {
	must(t, s.Patch(t.Context(), s.prometheus, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
}

// awaitDoctor returns a check's message, once it has these words.
func awaitDoctor(t *testing.T, kubeconfig, name, words string) (message string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		// Other checks fail, since there is no node.
		output, _ := exec.CommandContext(t.Context(), nodetest.Built(t, "bin/oakum"), "doctor", "--cluster", "--json", "--kubeconfig", kubeconfig).Output()
		var report struct {
			Checks []struct{ Name, Message string }
		}
		must(t, json.Unmarshal(output, &report))
		for _, check := range report.Checks {
			if check.Name == name {
				message = check.Message
			}
		}
		if !strings.Contains(message, words) {
			return fmt.Errorf("%s says %q, want %q", name, message, words)
		}
		return nil
	})
	return message
}

// mend runs the command that the doctor prints, as a user would from a clone.
func (s stack) mend(t *testing.T, name, complaint string) {
	t.Helper()
	_, script, _ := strings.Cut(awaitDoctor(t, s.admin, name, complaint), "run: ")
	command := exec.CommandContext(t.Context(), "sh", "-c", script)
	command.Dir = repository
	command.Env = append(os.Environ(), "KUBECONFIG="+s.admin, "PATH="+filepath.Dir(nodetest.Built(t, "build/tools/kubectl")))
	if output, err := command.CombinedOutput(); err != nil || script == "" {
		t.Fatalf("%q: %v\n%s", script, err, output)
	}
}

func TestTheChartFindsPrometheussSelectorsAndTheDoctorMendsEachLink(t *testing.T) {
	var definitions []*extensionsv1.CustomResourceDefinition
	for kind, plural := range map[string]string{"PrometheusRule": "prometheusrules", "PodMonitor": "podmonitors", "Prometheus": "prometheuses"} {
		definition := new(extensionsv1.CustomResourceDefinition)
		must(t, yaml.Unmarshal([]byte(strings.NewReplacer("PrometheusRule", kind, "prometheusrules", plural).Replace(ruleDefinition)), definition))
		definitions = append(definitions, definition)
	}
	s := newStack(t, envtest.CRDInstallOptions{CRDs: definitions})
	const monitorSelected, ruleSelected = "monitoring/stack selects the PodMonitor", "monitoring/stack selects the PrometheusRule"
	awaitDoctor(t, s.admin, "scraping", monitorSelected)
	awaitDoctor(t, s.admin, "alerts", ruleSelected)

	s.changePrometheus(t, `{"podMonitorSelector": {"matchExpressions": [{"key": "example.com/tier", "operator": "In", "values": ["1"]}]},
		"podMonitorNamespaceSelector": {"matchLabels": {"watched": "yes"}}, "ruleNamespaceSelector": null}`)
	s.mend(t, "scraping", "kubectl label namespace oakum-system watched=yes")
	s.mend(t, "scraping", "selects a PodMonitor by example.com/tier in (1)")
	awaitDoctor(t, s.admin, "scraping", monitorSelected)
	s.mend(t, "alerts", "/spec/ruleNamespaceSelector")
	awaitDoctor(t, s.admin, "alerts", ruleSelected)

	grafana := new(appsv1.Deployment)
	must(t, yaml.Unmarshal([]byte(`
metadata: {name: grafana, namespace: monitoring, labels: {app.kubernetes.io/name: grafana}}
spec:
  selector: {matchLabels: {app: grafana}}
  template:
    metadata: {labels: {app: grafana}}
    spec: {containers: [{name: grafana-sc-dashboard, image: sidecar, env: [{name: LABEL, value: grafana_dashboard}, {name: LABEL_VALUE, value: "1"}]}]}`), grafana))
	must(t, s.Create(t.Context(), grafana))
	awaitDoctor(t, s.admin, "dashboards", "only in monitoring")
	sidecar := &grafana.Spec.Template.Spec.Containers[0]
	sidecar.Env = append(sidecar.Env, corev1.EnvVar{Name: "NAMESPACE", Value: "ALL"})
	must(t, s.Update(t.Context(), grafana))
	awaitDoctor(t, s.admin, "dashboards", "selects 3 dashboards")

	t.Run("an uninstall erases the node's state", s.uninstallErasesTheNodesState)
}
