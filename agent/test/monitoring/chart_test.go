package monitoring

import (
	"encoding/json"
	"io/fs"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"oakum.io/oakum/agent/test/nodetest"
)

const (
	chart            = repository + "charts/oakum"
	releaseNamespace = "oakum-system"

	ruleDefinition = `
metadata: {name: prometheusrules.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PrometheusRule, plural: prometheusrules}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`
)

func helm(t *testing.T, arguments ...string) string {
	t.Helper()
	// Go's test cache knows only of the files that this process looks at.
	must(t, filepath.Walk(chart, func(_ string, _ fs.FileInfo, err error) error { return err }))
	output, err := exec.CommandContext(t.Context(), nodetest.Built(t, "build/tools/helm"), arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("helm %v: %v\n%s", arguments, err, output)
	}
	return string(output)
}

func install(t *testing.T, kubeconfig string, arguments ...string) {
	t.Helper()
	helm(t, append([]string{"upgrade", "--install", "oakum", chart, "--kubeconfig", kubeconfig, "-n", releaseNamespace, "--create-namespace"}, arguments...)...)
}

func dashboardsAreInstalled(t *testing.T, cluster *nodetest.Cluster) {
	var found corev1.ConfigMapList
	must(t, cluster.List(t.Context(), &found, client.MatchingLabels{"grafana_dashboard": "1"}))
	for _, uid := range dashboardUIDs {
		want := string(read(t, repository+"charts/oakum/monitoring/"+uid+".json"))
		if !slices.ContainsFunc(found.Items, func(c corev1.ConfigMap) bool { return c.Data[uid+".json"] == want }) {
			t.Errorf("none of %d ConfigMaps holds %s", len(found.Items), uid)
		}
	}
}

func rulesFollowTheirResource(t *testing.T, cluster *nodetest.Cluster, kubeconfig string) {
	definition := new(extensionsv1.CustomResourceDefinition)
	must(t, yaml.Unmarshal([]byte(ruleDefinition), definition))
	_, err := envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{MaxTime: 3 * time.Minute, CRDs: []*extensionsv1.CustomResourceDefinition{definition}})
	must(t, err)
	install(t, kubeconfig, "--set", "prometheusRule.labels.release=metrics")

	installed := unstructured.Unstructured{Object: map[string]any{"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule"}}
	must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "oakum"}, &installed))
	spec, err := json.Marshal(installed.Object["spec"])
	must(t, err)
	if !reflect.DeepEqual(parseRules(t, spec), parseRules(t, read(t, rulesPath))) || installed.GetLabels()["release"] != "metrics" {
		t.Errorf("the PrometheusRule is %v", installed)
	}
}

func TestValuesChooseWhatTheChartShips(t *testing.T) {
	for _, c := range []struct{ values, present, absent string }{
		{"agent.mode=sidecar", "alert: OakumAgentDown", "OakumAgentsAbsent"},
		{"agent.mode=none", "oakum-injector", "component: monitoring"},
		{"prometheusRule.enabled=false", "grafana_dashboard", "kind: PrometheusRule"},
		{"prometheusRule.for.OakumFragmentationRising=45s", "for: 45s", "for: 1h"},
		{"prometheusRule.runbookURL=https://example.com/run", "runbook_url: https://example.com/run#oakumoomkilled", "url: docs/"},
		{"dashboards.enabled=false", "kind: PrometheusRule", "grafana_dashboard"},
		{"dashboards.labels.grafana_dashboard=platform", "grafana_dashboard: platform", `grafana_dashboard: "1"`},
	} {
		text := helm(t, "template", chart, "--api-versions", "monitoring.coreos.com/v1/PrometheusRule", "--set", c.values)
		if !strings.Contains(text, c.present) || strings.Contains(text, c.absent) {
			t.Errorf("with %s, want %q and no %q", c.values, c.present, c.absent)
		}
	}
}

func TestAMistypedAlertOrDurationIsRefused(t *testing.T) {
	for value, want := range map[string]string{"LeakGrowing=5m": "LeakGrowing is not one of", "OakumLeakGrowing=5min": "does not match pattern"} {
		output, err := exec.CommandContext(t.Context(), nodetest.Built(t, "build/tools/helm"), "template", chart,
			"--api-versions", "monitoring.coreos.com/v1/PrometheusRule", "--set", "prometheusRule.for."+value).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s gives %v: %.300s", value, err, output)
		}
	}
}
