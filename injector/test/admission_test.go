package test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"oakum.io/oakum/injector/contract"
	"oakum.io/oakum/injector/manifest"
)

func (c *cluster) onlyPodsThatOptInAreInjected(t *testing.T) {
	plain, optedIn := c.newNamespace(t, nil), c.newNamespace(t, map[string]string{contract.LabelInject: "True"})
	for _, each := range []struct {
		namespace, label string
		want             bool
	}{
		{plain, "", false}, {plain, "true", true}, {optedIn, "", true}, {optedIn, "true", true}, {optedIn, "false", false},
		{"kube-system", "true", false}, {systemNamespace, "true", false},
	} {
		pod := decode[corev1.Pod](t, labelledPod)
		if pod.Labels[contract.LabelInject] = each.label; each.label == "" {
			pod.Labels = nil
		}
		// An excluded namespace would draw a warning if the webhook were called at all.
		if got, heard := c.admit(t, each.namespace, pod); isInjected(got) != each.want || len(heard) > 0 {
			t.Errorf("%+v: injected is %v, with warnings %q", each, isInjected(got), heard)
		}
	}
}

func (c *cluster) aBadAnnotationWarnsAndThePodIsAdmitted(t *testing.T) {
	pod := decode[corev1.Pod](t, labelledPod)
	pod.Annotations = map[string]string{contract.AnnotationSpillLimit: "lots\n\x1b"}
	got, heard := c.admit(t, metav1.NamespaceDefault, pod)
	if isInjected(got) || len(got.Spec.Volumes) > 0 || len(heard) != 1 || !strings.Contains(heard[0], contract.AnnotationSpillLimit) {
		t.Errorf("got warnings %q and %v", heard, got.Spec)
	}
}

func (c *cluster) restrictedPodsAreAdmitted(t *testing.T) {
	namespace := c.newNamespace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	if _, _, err := c.tryCreate(t, namespace, decode[corev1.Pod](t, labelledPod)); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
		t.Fatalf("Pod Security is not being enforced: %v", err)
	}
	const user = "runAsNonRoot: true, runAsUser: 1000680000, seccompProfile: {type: RuntimeDefault}"
	for _, levels := range [][2]string{{user, ""}, {"", user}} {
		got, heard := c.admit(t, namespace, decode[corev1.Pod](t, fmt.Sprintf(`
metadata: {name: web, labels: {oakum.io/inject: "true"}}
spec:
  securityContext: {%s}
  containers:
  - {name: app, image: shop, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, %s}}`,
			levels[0], levels[1])))
		if !isInjected(got) || len(heard) > 0 {
			t.Errorf("got warnings %q and %v", heard, got.Spec)
		}
	}
}

func (c *cluster) theQoSClassIsUnchanged(t *testing.T) {
	for resources, want := range map[string]corev1.PodQOSClass{
		"{}":                                     corev1.PodQOSBestEffort,
		"{requests: {cpu: 100m}}":                corev1.PodQOSBurstable,
		"{limits: {memory: 128Mi}}":              corev1.PodQOSBurstable,
		"{limits: {cpu: 100m, memory: 128Mi}}":   corev1.PodQOSGuaranteed,
		"{limits: {example.com/accelerator: 1}}": corev1.PodQOSBestEffort,
	} {
		pod := decode[corev1.Pod](t, labelledPod)
		pod.Spec.Containers[0].Resources = *decode[corev1.ResourceRequirements](t, resources)
		if got, _ := c.admit(t, metav1.NamespaceDefault, pod); !isInjected(got) || got.Status.QOSClass != want {
			t.Errorf("with %s the class is %s, want %s and an injected pod", resources, got.Status.QOSClass, want)
		}
	}
}

func (c *cluster) aPodThatExactlyFitsItsQuotaStillFits(t *testing.T) {
	namespace := c.newNamespace(t, nil)
	_, err := c.CoreV1().LimitRanges(namespace).Create(t.Context(), decode[corev1.LimitRange](t,
		`{metadata: {name: range}, spec: {limits: [{type: Container, min: {cpu: 250m, memory: 128Mi}, max: {cpu: 250m, memory: 128Mi}}]}}`), metav1.CreateOptions{})
	must(t, err)
	quota, err := c.CoreV1().ResourceQuotas(namespace).Create(t.Context(), decode[corev1.ResourceQuota](t,
		`{metadata: {name: quota}, spec: {hard: {requests.cpu: 250m, limits.cpu: 250m, requests.memory: 128Mi, limits.memory: 128Mi}}}`), metav1.CreateOptions{})
	must(t, err)
	// No controller runs here to fill in the status, which is what admission reads.
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range quota.Spec.Hard {
		quota.Status.Used[name] = resource.Quantity{}
	}
	_, err = c.CoreV1().ResourceQuotas(namespace).UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	must(t, err)

	tooLarge := decode[corev1.Pod](t, `{metadata: {name: big}, spec: {containers: [{name: a, image: a}, {name: b, image: b}]}}`)
	eventually(t, "the quota is enforced", func() bool {
		_, _, err := c.tryCreate(t, namespace, tooLarge, metav1.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "exceeded quota")
	})
	if got, _ := c.admit(t, namespace, decode[corev1.Pod](t, labelledPod)); !isInjected(got) {
		t.Error("the pod was not injected")
	}
}

func (c *cluster) aResizedPodReservesOnlyWhatItsOwnContainersAskFor(t *testing.T) {
	namespace, pod := c.newNamespace(t, nil), decode[corev1.Pod](t, labelledPod)
	pod.Spec.Containers[0].Resources = *decode[corev1.ResourceRequirements](t, "{requests: {cpu: 2, memory: 4Gi}}")
	pod, _, err := c.tryCreate(t, namespace, pod)
	must(t, err)
	smaller := *decode[corev1.ResourceList](t, "{cpu: 50m, memory: 64Mi}")
	pod.Spec.Containers[0].Resources.Requests = smaller
	pod, err = c.CoreV1().Pods(namespace).UpdateResize(t.Context(), pod.Name, pod, metav1.UpdateOptions{})
	must(t, err)
	if len(pod.Spec.InitContainers) != 2 {
		t.Errorf("the init containers are %v", pod.Spec.InitContainers)
	}
	for _, added := range pod.Spec.InitContainers {
		if held := added.Resources.Requests; held.Cpu().Cmp(*smaller.Cpu()) > 0 || held.Memory().Cmp(*smaller.Memory()) > 0 {
			t.Errorf("%s still holds %v", added.Name, held)
		}
	}
}

func (c *cluster) aPodThatPassesItsLimitRangeStillDoes(t *testing.T) {
	for _, limits := range []string{
		"min: {cpu: 300m, memory: 100Mi}, defaultRequest: {cpu: 300m, memory: 100Mi}",
		"maxLimitRequestRatio: {cpu: 2, memory: 1500m}",
	} {
		namespace, pod := c.newNamespace(t, nil), decode[corev1.Pod](t, labelledPod)
		_, err := c.CoreV1().LimitRanges(namespace).Create(t.Context(), decode[corev1.LimitRange](t,
			`{metadata: {name: range}, spec: {limits: [{type: Container, `+limits+`}]}}`), metav1.CreateOptions{})
		must(t, err)
		pod.Spec.Containers[0].Resources = *decode[corev1.ResourceRequirements](t, "{requests: {cpu: 1m, memory: 1Mi}, limits: {cpu: 1, memory: 1Gi}}")
		eventually(t, "the range is enforced", func() bool {
			_, _, err := c.tryCreate(t, namespace, pod, metav1.DryRunAll)
			return err != nil
		})
		pod.Spec.Containers[0].Resources.Requests = *decode[corev1.ResourceList](t, "{cpu: 500m, memory: 800Mi}")
		if got, _ := c.admit(t, namespace, pod); !isInjected(got) {
			t.Errorf("with %s, the pod was not injected", limits)
		}
	}
}

func (c *cluster) reinvocationCoversWhatAnotherWebhookDid(t *testing.T) {
	mesh := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		patchType := admissionv1.PatchTypeJSONPatch
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: &patchType, Patch: []byte(`[
			{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "mesh"}},
			{"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "LD_PRELOAD", "value": "/mesh.so"}}]`)}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer mesh.Close()
	// Webhooks run in the order of their configurations' names.
	configuration := decode[registrationv1.MutatingWebhookConfiguration](t, fmt.Sprintf(`
metadata: {name: zz-mesh}
webhooks:
- {name: mesh.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q}, objectSelector: {matchLabels: {mesh: "true"}},
   rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`, mesh.URL))
	configuration.Webhooks[0].ClientConfig.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mesh.Certificate().Raw})
	_, err := c.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), configuration, metav1.CreateOptions{})
	must(t, err)

	pod := decode[corev1.Pod](t, labelledPod)
	pod.Labels["mesh"] = "true"
	var got *corev1.Pod
	eventually(t, "the other webhook runs", func() bool {
		got, _ = c.admit(t, metav1.NamespaceDefault, pod)
		return len(got.Spec.Containers) == 2
	})
	var initContainers []string
	for _, container := range got.Spec.InitContainers {
		initContainers = append(initContainers, container.Name)
	}
	env := got.Spec.Containers[0].Env
	spill := got.Spec.Volumes[slices.IndexFunc(got.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == contract.VolumeSpill })]
	summary := fmt.Sprint(got.Annotations[contract.AnnotationInjected], initContainers, env[len(env)-1].Value, " ", spill.EmptyDir.SizeLimit)
	if want := "app,proxy[oakum-install oakum-inspect-app oakum-inspect-proxy]/mesh.so:/oakum/lib/liboakum.so 10304Mi"; summary != want {
		t.Errorf("got %s, want %s", summary, want)
	}
}

func (c *cluster) offlineInjectionMatchesAdmission(t *testing.T) {
	pod := decode[corev1.Pod](t, labelledPod)
	pod.APIVersion, pod.Kind = "v1", "Pod"
	text, err := yaml.Marshal(pod)
	must(t, err)
	text, _, err = manifest.Inject(strings.NewReader(string(text)), false, manifest.DefaultConfig())
	must(t, err)
	offline := decode[corev1.Pod](t, string(text))
	offline.Labels = nil // so that the API server only fills in defaults

	want, _ := c.admit(t, metav1.NamespaceDefault, pod)
	got, _ := c.admit(t, metav1.NamespaceDefault, offline)
	if !isInjected(got) || !equality.Semantic.DeepEqual(got.Spec, want.Spec) {
		t.Errorf("offline: %v\nadmitted: %v", got.Spec, want.Spec)
	}
}
