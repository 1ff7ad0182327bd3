//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"
)

const alertingConfig = `
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
`

type (
	alertmanager struct{ address string }
	alert        struct{ Labels, Annotations map[string]string }
)

// startAlerting runs an Alertmanager, and a Prometheus that sends it the chart's alerts.
func startAlerting(t *testing.T) alertmanager {
	t.Helper()
	address, stop, err := startServer("{route: {receiver: nobody}, receivers: [{name: nobody}]}",
		"prometheus-alertmanager", "--storage.path", "--cluster.listen-address=")
	must(t, err)
	t.Cleanup(stop)
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(rules, impatientRules(t), 0o600))
	_, stop, err = startPrometheus(fmt.Sprintf(alertingConfig, rules, address))
	must(t, err)
	t.Cleanup(stop)
	return alertmanager{address}
}

// impatientRules are those of the chart's PrometheusRule. Only the waits of two alerts are cut.
func impatientRules(t *testing.T) []byte {
	t.Helper()
	var resource struct{ Spec json.RawMessage }
	must(t, yaml.Unmarshal([]byte(mustRun(t, "helm", "template", releaseName, chartPath, "--kube-version", "1.34.0",
		"--api-versions", "monitoring.coreos.com/v1/PrometheusRule", "--show-only", "templates/prometheusrule.yaml",
		"--set", "prometheusRule.for.OakumLeakGrowing=1m,prometheusRule.for.OakumExhaustionSoon=20s")), &resource))
	return resource.Spec
}

// alerts lists what is firing for a bare pod, by name.
func (a alertmanager) alerts(s *service) (map[string]alert, error) {
	response, err := http.Get("http://" + a.address + "/api/v2/alerts")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var all []alert
	err = json.NewDecoder(response.Body).Decode(&all)
	found := map[string]alert{}
	for _, one := range all {
		if one.Labels["namespace"] == s.ns.name && one.Labels["workload"] == s.admitted.Name {
			found[one.Labels["alertname"]] = one
		}
	}
	return found, err
}

func (a alertmanager) await(s *service, name string) (fired alert) {
	s.ns.t.Helper()
	eventually(s.ns.t, func() error {
		alerts, err := a.alerts(s)
		if fired = alerts[name]; err == nil && fired.Labels == nil {
			return fmt.Errorf("no %s has arrived for %s, only %v", name, s.admitted.Name, alerts)
		}
		return err
	})
	return fired
}
