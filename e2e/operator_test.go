//go:build e2e && operator

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"oakum.io/oakum/agent/test/nodetest"
)

// Each command is the manual's, the chart's notes' or the alert's. No wait is cut, so it takes 35 minutes.
func TestADefaultInstallUnderTheOperatorLeadsFromAlertToLine(t *testing.T) {
	const alertName, alertWait = "OakumLeakGrowing", 30 * time.Minute
	startOperator(t)
	notes := mustRun(t, "helm", "install", releaseName, chartPath, "-n", releaseNamespace, "--create-namespace",
		"--set", "image.repository="+*productRepository, "--set-string", "image.tag="+*productTag, "--wait")
	release.installed = true
	awaitWebhook(t)
	monitor := startOperatorsPrometheus(t)

	ns := newNamespace(t)
	const optIn = "kubectl label namespace NAME oakum.io/inject=true"
	requireText(t, notes, optIn)
	mustRun(t, "sh", "-c", strings.Replace(optIn, "NAME", ns.name, 1))
	shop := ns.deploy(servicePod("shop", "glibc"))
	stopLeaking := shop.leakSteadily(10*memoryLimit, leakPerRequest/2)

	awaitAlert := func(state prometheusv1.AlertState) (found prometheusv1.Alert) {
		eventually(t, func() error {
			result, err := monitor.Alerts(t.Context())
			for _, found = range result.Alerts {
				if found.Labels["alertname"] == alertName && found.State == state {
					return nil
				}
			}
			return errors.Join(err, fmt.Errorf("%s is not %s among %v", alertName, state, result.Alerts))
		})
		return found
	}
	time.Sleep(time.Until(awaitAlert(prometheusv1.AlertStatePending).ActiveAt.Add(alertWait)))
	fired := awaitAlert(prometheusv1.AlertStateFiring)

	requireText(t, string(fired.Annotations["description"]), ns.name+"/shop")
	requireText(t, mustRun(t, "sh", "-c", string(fired.Annotations["command"])), "parse", fmt.Sprint("service.c:", leakingLine(t)))
	must(t, stopLeaking())
	shop.requireUnharmed()
	if shop.leaked() < memoryLimit {
		t.Errorf("the service has leaked only %d MiB", shop.leaked()/mebibyte)
	}
}

// The Operator runs on the host, where nothing has to be pulled.
func startOperator(t *testing.T) {
	stack := filepath.Join(t.TempDir(), "stack.yaml")
	nodetest.Write(t, stack, []byte(nodetest.StackPrometheus+"\n  replicas: 0"))
	mustRun(t, "kubectl", "create", "--filename", os.Getenv("OPERATOR_DEFINITIONS"))
	mustRun(t, "kubectl", "wait", "customresourcedefinitions", "--all", "--for=condition=Established")
	mustRun(t, "kubectl", "create", "namespace", "monitoring")
	mustRun(t, "kubectl", "create", "--filename", stack)
	operator := exec.CommandContext(t.Context(), "setpriv", append([]string{"--pdeathsig=KILL"}, nodetest.OperatorCommand(t)...)...)
	operator.Stderr = os.Stderr
	must(t, operator.Start())
	t.Cleanup(func() {
		_ = operator.Wait()
		_, err := run(context.Background(), "kubectl", "delete", "--filename", stack, "--filename", os.Getenv("OPERATOR_DEFINITIONS"))
		must(t, err)
	})
}

// It reaches the agent's pod through the API server.
func startOperatorsPrometheus(t *testing.T) prometheusv1.API {
	agents, err := cluster.CoreV1().Pods(releaseNamespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=agent"})
	must(t, err)
	var targets []nodetest.ScrapeTarget
	for _, agent := range agents.Items {
		for _, target := range nodetest.Discover(&agent, apiProxy.Listener.Addr().String()) {
			target.Labels["__metrics_path__"] = metricsPath(&agent, target.Labels["__meta_kubernetes_pod_container_port_number"])
			targets = append(targets, target)
		}
	}
	reader, err := client.New(&rest.Config{Host: apiProxy.URL}, client.Options{})
	must(t, err)
	monitor, stop, err := startPrometheusWith(nodetest.AwaitOperatorsConfig(t, reader, targets, true))
	must(t, err)
	t.Cleanup(stop)
	return monitor
}
