//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const hogLimit = 64 * mebibyte

type diagnosis struct {
	Verdict, Patch    string
	CoveredSeconds    float64 `json:"covered_seconds"`
	PeakBytes         int64   `json:"peak_bytes"`
	AdvisedLimitBytes int64   `json:"advised_limit_bytes"`
	AdviceIsGuess     bool    `json:"advice_is_guess"`
	Forecast          struct {
		ExhaustionSeconds *float64 `json:"exhaustion_seconds"`
	}
	OOMKill struct {
		Cause string
		At    time.Time
	} `json:"oom_kill"`
}

// hogPod runs images/hog.c, and does not opt in.
func hogPod(name, mode string, limitBytes int64) *corev1.Pod {
	pod := servicePod(name, "static")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
	}}}
	container := &pod.Spec.Containers[0]
	container.Command, container.VolumeMounts = []string{"/app/hog", mode}, []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	container.Resources.Limits[corev1.ResourceMemory] = *resource.NewQuantity(limitBytes, resource.BinarySI)
	return pod
}

func (ns *namespace) why(arguments string) (string, error) {
	return run(ns.t.Context(), "kubectl", strings.Fields("oakum why --for 1s --namespace "+ns.name+" "+arguments)...)
}

func (ns *namespace) awaitDiagnosis(arguments string, holds func(diagnosis) bool) (got diagnosis) {
	ns.t.Helper()
	eventually(ns.t, func() (err error) {
		if got, err = decode[diagnosis](ns.why(arguments + " --json")); err == nil && !holds(got) {
			err = fmt.Errorf("why %s: %+v", arguments, got)
		}
		return err
	})
	text, err := ns.why(arguments)
	must(ns.t, err)
	ns.t.Logf("why %s\n%s", arguments, text)
	return got
}

func TestWhyTellsFourKillsApart(t *testing.T) {
	if testing.Short() {
		t.Skip("the short form does not build the plugin")
	}
	release.install(t)
	ns := newNamespace(t)
	ns.create(hogPod("steady", "steady", hogLimit))
	ns.awaitDiagnosis("pod/steady", func(d diagnosis) bool { return d.Verdict == "steady" })

	// Two are restarted, and two end with their pods.
	for _, mode := range []string{"spike", "load"} {
		pod := hogPod(mode, mode, hogLimit)
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		_, err := cluster.AppsV1().Deployments(ns.name).Create(t.Context(), &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		}}, metav1.CreateOptions{})
		must(t, err)
	}
	ns.create(hogPod("tmpfs", "tmpfs", hogLimit))
	ns.create(hogPod("leak", "leak", hogLimit))

	var forecast time.Time
	var left float64
	ns.awaitDiagnosis("-l app=leak", func(d diagnosis) bool {
		if d.Forecast.ExhaustionSeconds != nil {
			left, forecast = *d.Forecast.ExhaustionSeconds, time.Now()
		}
		return d.Verdict == "growing" && !forecast.IsZero()
	})

	dead := map[string]diagnosis{}
	for target, want := range map[string]struct {
		verdict, cause string
		guess          bool
	}{
		"pod/leak": {"growing", "leak", false}, "pod/tmpfs": {"growing", "tmpfs", false},
		"deploy/spike": {"spiking", "spike", true}, "deploy/load": {"tight", "low_limit", true},
	} {
		got := ns.awaitDiagnosis(target+" --previous", func(d diagnosis) bool { return d.OOMKill.Cause != "" })
		if dead[target] = got; got.Verdict != want.verdict || got.OOMKill.Cause != want.cause || got.AdviceIsGuess != want.guess || (got.AdvisedLimitBytes > 0) != want.guess {
			t.Errorf("%s: got %+v, want %+v", target, got, want)
		}
	}
	lived := dead["pod/leak"].OOMKill.At.Sub(forecast).Seconds()
	if t.Logf("%.0f s before the kill, the forecast was %.0f s", lived, left); math.Abs(left/lived-1) > 0.15 {
		t.Error("that is not within 15%")
	}
	requireText(t, mustRun(t, "kubectl", "oakum", "top", "--previous", "--namespace", ns.name), "low_limit", "OOMKilled")
	requireText(t, mustRun(t, "kubectl", "oakum", "top", "--all-namespaces"), "uninjected", "steady")

	for _, mode := range []string{"spike", "load"} {
		mustRun(t, "sh", "-c", dead["deploy/"+mode].Patch)
	}
	// The least limit that works lies between one that kills and one that does not.
	for mode, verdict := range map[string]string{"spike": "spiking", "load": "steady"} {
		advised := ns.awaitDiagnosis("deploy/"+mode, func(d diagnosis) bool {
			return d.Verdict == verdict && !d.AdviceIsGuess && d.AdvisedLimitBytes > 0
		}).AdvisedLimitBytes
		ns.create(hogPod(mode+"-advised", mode, advised))
		ns.create(hogPod(mode+"-less", mode, advised*4/5))
	}
	for mode, verdict := range map[string]string{"spike": "spiking", "load": "steady"} {
		ns.awaitDiagnosis("pod/"+mode+"-less --previous", func(d diagnosis) bool { return d.OOMKill.Cause != "" })
		ns.awaitDiagnosis("pod/"+mode+"-advised", func(d diagnosis) bool { return d.Verdict == verdict && d.OOMKill.Cause == "" })
	}
}
