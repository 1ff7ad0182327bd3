//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	// This fills the limit in four minutes.
	steadyBytesPerSecond = 2 * leakPerRequest
	developer            = "developer"
)

// Leaks take minutes to judge, so these steps share three pods: one that survives its leak, one that
// only observes it and so is killed, and one that leaks nothing.
func TestOnCallGetsFromAlertToSourceLine(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form builds neither Alertmanager nor the glibc image")
	}
	release.install(t, "api.users[0].kind=ServiceAccount", "api.users[0].name="+developer, "api.users[0].namespace=default")
	pager := startAlerting(t)
	shop := newNamespace(t)
	tolerated, healthy := shop.inject(servicePod("tolerated", "glibc")), shop.inject(servicePod("healthy", "glibc"))
	doomed := newNamespace(t).inject(annotated(servicePod("doomed", "glibc"), contract.AnnotationMode, "observe"))
	must(t, awaitLoadPod())
	for _, s := range []*service{tolerated, healthy, doomed} {
		s.awaitAnswer()
	}

	stopLeaking := tolerated.leakSteadily(10*memoryLimit, steadyBytesPerSecond)
	began, lost := time.Now(), make(chan error, 1)
	go func() { lost <- doomed.tryToLeak(2*memoryLimit, steadyBytesPerSecond) }()

	t.Run("the alerts reach Alertmanager", func(t *testing.T) {
		requireText(t, pager.await(doomed.in(t), "OakumExhaustionSoon").Annotations["description"], doomed.ns.name+"/doomed")
		requireText(t, pager.await(tolerated.in(t), "OakumLeakGrowing").Annotations["description"], shop.name+"/tolerated")
		healthy.in(t).awaitSeries(`oakum_container_state{$pod, state="active"}`)
		if alerts, err := pager.alerts(healthy); err != nil || len(alerts) > 0 {
			t.Errorf("the healthy pod has the alerts %v: %v", alerts, err)
		}
	})
	t.Run("an Event names the leak", func(t *testing.T) { tolerated.in(t).awaitEvent("MemoryLeak") })
	t.Run("the commands work through a port-forward", func(t *testing.T) { requireCommands(tolerated.in(t)) })
	t.Run("a user sees only their namespace", func(t *testing.T) { requireOneNamespace(tolerated.in(t), doomed.in(t)) })
	must(t, stopLeaking())
	t.Run("the parts add up to memory.current", func(t *testing.T) { requireTrueSplit(tolerated.in(t)) })
	tolerated.requireUnharmed()

	killed := doomed.requireKilled(<-lost)
	t.Run("the forecast was near the kill", func(t *testing.T) { requireTrueForecast(doomed.in(t), began, killed) })
	requirePrevious := func(t *testing.T) {
		if live := doomed.in(t).awaitLeakingLine("--previous"); live < doomed.leaked()*3/4 || live > doomed.leaked()*5/4 {
			t.Errorf("the site held %d MiB of the %d that leaked", live/mebibyte, doomed.leaked()/mebibyte)
		}
	}
	t.Run("previous prints the line after the kill", requirePrevious)
	t.Run("an Event tells of the kill", func(t *testing.T) { doomed.in(t).awaitEvent("LeakingContainerEnded") })

	// With the pod gone too, only the agent's own directory can have the report.
	mustRun(t, "kubectl", "delete", "pod", "doomed", "--namespace", doomed.ns.name)
	mustRun(t, "kubectl", "delete", "pod", "--selector", "app.kubernetes.io/component=agent", "--namespace", releaseNamespace)
	t.Run("previous prints the line after the pod and the agent are gone", requirePrevious)
}

func (s *service) awaitEvent(reason string) {
	t := s.ns.t
	t.Helper()
	eventually(t, func() error {
		events, err := cluster.CoreV1().Events(s.ns.name).List(t.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.uid=" + string(s.admitted.UID) + ",reason=" + reason,
		})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			if strings.Contains(event.Message, "parse") {
				t.Log(event.Message)
				return nil
			}
		}
		return fmt.Errorf("no %s Event names the function: %v", reason, events.Items)
	})
}

func requireCommands(s *service) {
	t := s.ns.t
	t.Helper()
	leaked := s.awaitLeakingLine()

	top := mustRun(t, "kubectl", "oakum", "top", "--namespace", s.ns.name, "--no-headers")
	requireText(t, top, "healthy", "parse")
	if !strings.HasPrefix(top, s.admitted.Name) {
		t.Error("the leaking pod is not first")
	}

	stats, err := decode[struct {
		Mode       string
		LiveBytes  int `json:"live_bytes"`
		LimitBytes int `json:"cgroup_limit_bytes"`
	}](s.oakum("stats", "--json"))
	if err != nil || stats.Mode != "tolerate" || stats.LimitBytes != memoryLimit || stats.LiveBytes < leaked*3/4 {
		t.Errorf("after a leak of %d bytes, stats gives %+v: %v", leaked, stats, err)
	}

	path := filepath.Join(t.TempDir(), "heap.pb.gz")
	_, err = s.oakum("profile", "--output", path)
	must(t, err)
	file, err := os.ReadFile(path)
	must(t, err)
	heap, err := profile.ParseData(file)
	must(t, err)
	inUse := slices.IndexFunc(heap.SampleType, func(kind *profile.ValueType) bool { return kind.Type == "inuse_space" })
	var stack []frame
	for _, location := range slices.MaxFunc(heap.Sample, func(a, b *profile.Sample) int { return int(a.Value[inUse] - b.Value[inUse]) }).Location {
		for _, line := range location.Line {
			stack = append(stack, frame{line.Function.Name, line.Function.Filename, int(line.Line)})
		}
	}
	must(t, checkLeakingFrame(t, stack))
}

func requireOneNamespace(own, foreign *service) {
	t := own.ns.t
	t.Helper()
	mustRun(t, "kubectl", "create", "serviceaccount", developer, "--namespace", "default")
	defer mustRun(t, "kubectl", "delete", "serviceaccount", developer, "--namespace", "default")
	account := "--serviceaccount=default:" + developer
	mustRun(t, "kubectl", "create", "rolebinding", "view", "--clusterrole=view", account, "--namespace", own.ns.name)
	// With the right to read the other pod, the refusal can come only from the agent.
	mustRun(t, "kubectl", "create", "role", "pods", "--verb=get", "--resource=pods", "--namespace", foreign.ns.name)
	mustRun(t, "kubectl", "create", "rolebinding", "pods", "--role=pods", account, "--namespace", foreign.ns.name)

	kubeconfig := "--kubeconfig=" + filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(strings.TrimPrefix(kubeconfig, "--kubeconfig="),
		[]byte(mustRun(t, "kubectl", "config", "view", "--minify", "--flatten")), 0o600))
	mustRun(t, "kubectl", "config", "set-credentials", developer, kubeconfig,
		"--token", mustRun(t, "kubectl", "create", "token", developer, "--namespace", "default"))
	mustRun(t, "kubectl", "config", "set-context", "--current", "--user", developer, kubeconfig)

	namespaces := func(flags ...string) (seen []string) {
		top, err := decode[topReport](run(t.Context(), "kubectl", append([]string{"oakum", "top", "-A", "--json"}, flags...)...))
		must(t, err)
		for _, container := range top.Containers {
			seen = append(seen, container.Namespace)
		}
		return slices.Compact(slices.Sorted(slices.Values(seen)))
	}
	if all := namespaces(); !slices.Contains(all, own.ns.name) || !slices.Contains(all, foreign.ns.name) {
		t.Errorf("the administrator sees %v", all)
	}
	if seen := namespaces(kubeconfig); !slices.Equal(seen, []string{own.ns.name}) {
		t.Errorf("the user sees %v", seen)
	}
	own.awaitLeakingLine(kubeconfig)
	requireText(t, mustRun(t, "kubectl", "get", "certificatesigningrequests", "--field-selector", "spec.signerName="+contract.TicketSigner),
		"system:serviceaccount:default:"+developer)
	_, err := foreign.oakum("leaks", kubeconfig)
	requireText(t, fmt.Sprint(err), "reports.oakum.io")
	_, err = own.oakum("trace", kubeconfig)
	requireText(t, fmt.Sprint(err), "traces.oakum.io")
}

func requireTrueSplit(s *service) {
	t := s.ns.t
	t.Helper()
	// The shell that reads the figure is itself in the cgroup.
	const slack = 2 * mebibyte
	eventually(t, func() error {
		sum, err := s.sample(`sum(oakum_memory_part_bytes{$pod}) and on () oakum_memory_usage_bytes{$pod, basis="cgroup"}`)
		if err != nil {
			return err
		}
		kernel := s.number("cat /sys/fs/cgroup/memory.current")
		comparison := fmt.Errorf("the parts add up to %.1f MiB, and memory.current is %.1f MiB", sum.Value/mebibyte, float64(kernel)/mebibyte)
		if math.Abs(float64(sum.Value)-float64(kernel)) > slack {
			return comparison
		}
		t.Log(comparison)
		return nil
	})
}

// requireTrueForecast judges the forecasts that were scraped in the second quarter of the leak.
func requireTrueForecast(s *service, began, killed time.Time) {
	t := s.ns.t
	t.Helper()
	quarter := killed.Sub(began) / 4
	result, _, err := prometheus.Query(t.Context(), fmt.Sprintf(`oakum_exhaustion_seconds{namespace=%q, pod=%q}[%.0fs]`,
		s.ns.name, s.admitted.Name, quarter.Seconds()), began.Add(2*quarter))
	must(t, err)
	series, _ := result.(model.Matrix)
	if len(series) != 1 {
		t.Fatalf("the forecasts were %v", result)
	}
	var errors []float64
	for _, forecast := range series[0].Values {
		left := killed.Sub(forecast.Timestamp.Time()).Seconds()
		t.Logf("%.0f s before the kill, the forecast was %.0f s", left, forecast.Value)
		errors = append(errors, math.Abs(float64(forecast.Value)/left-1))
	}
	slices.Sort(errors)
	if median := errors[len(errors)/2]; median > 0.15 {
		t.Errorf("the median error is %.0f%%", 100*median)
	}
}
