package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oakum.io/oakum/injector/contract"
)

const (
	sampleImage    = "oakum-doctor" // never pulled
	expiryWarnings = 14 * 24 * time.Hour
)

// An installation is the injector's webhooks. It is nil if they could not be read.
type installation struct {
	webhooks []admissionv1.MutatingWebhook
	// Of the Helm release.
	release, namespace string
}

func (c Cluster) readInstallation(ctx context.Context) (*installation, error) {
	configurations, err := list[admissionv1.MutatingWebhookConfiguration](ctx, c.Client,
		"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", labelled(ownLabels+"injector"))
	if err != nil {
		return nil, err
	}
	installed := &installation{namespace: "oakum-system"}
	for _, configuration := range configurations {
		installed.webhooks = append(installed.webhooks, configuration.Webhooks...)
		installed.release = cmp.Or(configuration.Labels["app.kubernetes.io/instance"], "oakum")
	}
	if !installed.absent() && installed.webhooks[0].ClientConfig.Service != nil {
		installed.namespace = installed.webhooks[0].ClientConfig.Service.Namespace
	}
	return installed, nil
}

func (i *installation) absent() bool { return i != nil && len(i.webhooks) == 0 }

// excludes reports whether the injector leaves the namespace alone whatever its labels.
func (i *installation) excludes(namespace string) bool {
	if strings.HasPrefix(namespace, "kube-") || strings.HasPrefix(namespace, "openshift-") {
		return true
	}
	if i == nil || i.absent() || i.webhooks[0].NamespaceSelector == nil {
		return false
	}
	return slices.ContainsFunc(i.webhooks[0].NamespaceSelector.MatchExpressions, func(rule metav1.LabelSelectorRequirement) bool {
		return rule.Key == corev1.LabelMetadataName && rule.Operator == metav1.LabelSelectorOpNotIn && slices.Contains(rule.Values, namespace)
	})
}

func (i *installation) judgeCertificate() verdict {
	if i.absent() {
		return Unchecked.because("the injector is not installed")
	}
	var expiries []time.Time
	for _, webhook := range i.webhooks {
		expiries = append(expiries, lastExpiry(webhook.ClientConfig.CABundle))
	}
	switch expiry := slices.MinFunc(expiries, time.Time.Compare); {
	case expiry.IsZero():
		return Failed.because("the webhook has no certificate authority yet; the injector, or cert-manager, sets it once it runs")
	case time.Now().After(expiry):
		return Failed.because("the webhook's certificate authority expired on %s", expiry.Format(time.DateOnly))
	case time.Until(expiry) < expiryWarnings:
		return Warning.because("the webhook's certificate authority expires on %s", expiry.Format(time.DateOnly))
	default:
		return OK.because("the webhook's certificate authority is valid until %s", expiry.Format(time.DateOnly))
	}
}

// During a rotation, a bundle holds the old authority too.
func lastExpiry(bundle []byte) (last time.Time) {
	for block, others := pem.Decode(bundle); block != nil; block, others = pem.Decode(others) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && certificate.NotAfter.After(last) {
			last = certificate.NotAfter
		}
	}
	return last
}

// checkAdmission has the API server call the webhook. It fails open, so only the pod shows the outcome.
func (c Cluster) checkAdmission(ctx context.Context, namespace string, installed *installation) (*corev1.Pod, verdict) {
	if installed.absent() {
		return nil, Failed.because("the injector is not installed, so no pod gets the allocator; install charts/oakum")
	}
	if installed.excludes(namespace) {
		return nil, Unchecked.because("the injector never touches the namespace %s; give another with --namespace", namespace)
	}
	admitted, warnings, err := c.dryRun(ctx, namespace, samplePod("true"))
	switch {
	case err != nil:
		if _, _, plainErr := c.dryRun(ctx, namespace, samplePod("false")); plainErr == nil {
			return nil, Failed.because("a dry-run pod in %s is admitted only without the allocator: %v", namespace, err)
		}
		return nil, Unchecked.because("a dry-run pod was refused; give another --namespace: %v", err)
	case len(contract.ReadRecord(admitted.Annotations).Injected) > 0 && len(warnings) > 0:
		return admitted, Warning.because("a dry-run pod in %s was injected, but: %s", namespace, strings.Join(warnings, "; "))
	case len(contract.ReadRecord(admitted.Annotations).Injected) > 0:
		return admitted, OK.because("a dry-run pod in %s was injected, so the API server reaches the webhook and trusts its certificate", namespace)
	case len(warnings) > 0:
		return admitted, Failed.because("a dry-run pod in %s was not injected: %s", namespace, strings.Join(warnings, "; "))
	}
	return admitted, Failed.because("a dry-run pod in %s was not injected, so new pods start without the allocator: %s", namespace, c.likelyCause(ctx))
}

func (c Cluster) likelyCause(ctx context.Context) string {
	injectors, _ := list[appsv1.Deployment](ctx, c.Client, "/apis/apps/v1/deployments", labelled(ownLabels+"injector"))
	if len(injectors) > 0 && injectors[0].Status.ReadyReplicas == 0 {
		return "no injector is ready; see 'kubectl -n " + injectors[0].Namespace + " describe deployment " + injectors[0].Name + "'"
	}
	return "the API server cannot reach the webhook, or does not trust its certificate; its log says which"
}

func (c Cluster) dryRun(ctx context.Context, namespace string, pod *corev1.Pod) (admitted *corev1.Pod, warnings []string, err error) {
	result := c.Client.Post().Namespace(namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).
		WarningHandler(rest.NoWarnings{}).Body(pod).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, nil, err
	}
	for _, warning := range result.Warnings() {
		if strings.HasPrefix(warning.Text, "oakum: ") {
			warnings = append(warnings, warning.Text)
		}
	}
	body, _ := result.Raw()
	admitted = new(corev1.Pod)
	return admitted, warnings, json.Unmarshal(body, admitted)
}

// samplePod passes restricted Pod Security, and quotas that demand limits.
func samplePod(inject string) *corev1.Pod {
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "oakum-doctor-", Labels: map[string]string{contract.LabelInject: inject}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: sampleImage, Resources: corev1.ResourceRequirements{Limits: resources},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}}},
	}
}

func hasSidecar(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == contract.SidecarContainer })
}
