package test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// renderedPods returns the pod templates of the chart's workloads, by component.
func renderedPods(t *testing.T, values string, arguments ...string) map[string]corev1.PodTemplateSpec {
	pods := map[string]corev1.PodTemplateSpec{}
	for document := range strings.SplitSeq(output(t, render(t, "dashboards.enabled=false,"+values, arguments...)), "\n---\n") {
		var workload appsv1.DaemonSet // a Deployment has its template in the same place
		if must(t, yaml.Unmarshal([]byte(document), &workload)); len(workload.Spec.Template.Spec.Containers) > 0 {
			pods[strings.TrimPrefix(workload.Name, "oakum-")] = workload.Spec.Template
		}
	}
	return pods
}

func TestNodesPodsKeepOffFargateAndVirtualNodes(t *testing.T) {
	pods := renderedPods(t, "agent.affinity=null")
	for _, component := range []string{"agent", "encryptor"} {
		var wanted metav1.LabelSelector
		for _, rule := range pods[component].Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions {
			wanted.MatchExpressions = append(wanted.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: rule.Key, Operator: metav1.LabelSelectorOperator(rule.Operator), Values: rule.Values})
		}
		selector, err := metav1.LabelSelectorAsSelector(&wanted)
		must(t, err)
		if !selector.Matches(labels.Set{}) || selector.Matches(labels.Set{"type": "virtual-kubelet"}) ||
			selector.Matches(labels.Set{"eks.amazonaws.com/compute-type": "fargate"}) {
			t.Errorf("the %s runs on %s", component, selector)
		}
	}
}

func TestNeitherSELinuxNorAppArmorHidesPodsFromTheAgent(t *testing.T) {
	security := renderedPods(t, "killSwitch=false")["agent"].Spec.Containers[0].SecurityContext
	if security.SELinuxOptions.Type != "spc_t" || security.AppArmorProfile.Type != corev1.AppArmorProfileTypeUnconfined {
		t.Errorf("the agent has %v", security)
	}
	old := renderedPods(t, "killSwitch=false", "--kube-version", "1.29.0")["agent"]
	if old.Spec.Containers[0].SecurityContext.AppArmorProfile != nil || old.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+"agent"] != "unconfined" {
		t.Errorf("before the field existed, the agent has %v", old.Annotations)
	}
}

func TestManagedPlatformsGetWhatTheyDemand(t *testing.T) {
	const grant = "system:openshift:scc:privileged"
	plain := output(t, render(t, "dashboards.enabled=false"))
	if strings.Contains(plain, grant) || !strings.Contains(plain, `admissions.enforcer/disabled: "true"`) {
		t.Error("want no grant for OpenShift, and a webhook that AKS leaves alone")
	}
	openShift := output(t, render(t, "dashboards.enabled=false", "--api-versions", "security.openshift.io/v1"))
	for _, want := range []string{grant, "--delivery=init-container", "serviceAccountName: oakum-encryptor", "ServiceAccount, name: oakum-encryptor"} {
		if !strings.Contains(openShift, want) {
			t.Errorf("on OpenShift there is no %q", want)
		}
	}
}

func TestTheUsualOverridesReachEveryPod(t *testing.T) {
	values := "commonLabels.team=platform"
	for _, component := range []string{"agent", "injector"} {
		values += strings.ReplaceAll(`,$.podLabels.tier=low,$.podLabels.app\.kubernetes\.io/name=other,$.podAnnotations.note=kept,$.podSecurityContext.fsGroup=7`+
			`,$.securityContext.readOnlyRootFilesystem=false,$.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=zone`, "$", component)
	}
	pods := renderedPods(t, values)
	for _, component := range []string{"agent", "encryptor", "injector"} {
		pod := pods[component]
		security := pod.Spec.Containers[0].SecurityContext
		got := fmt.Sprintln(pod.Labels["team"], pod.Labels["tier"], pod.Labels["app.kubernetes.io/name"], pod.Annotations["note"],
			*pod.Spec.SecurityContext.FSGroup, pod.Spec.Affinity.PodAffinity != nil, *security.ReadOnlyRootFilesystem, security.Capabilities != nil)
		if want := fmt.Sprintln("platform low oakum kept 7 true", component == "encryptor", component != "encryptor"); got != want {
			t.Errorf("the %s has %swant %s", component, got, want)
		}
	}
}
