package test

import (
	"crypto/x509"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"oakum.io/oakum/injector/contract"
)

func TestAReleaseWithImageVolumesAndACertificateFromElsewhere(t *testing.T) {
	c := startCluster(t, "ImageVolume=true")
	_, err := envtest.InstallCRDs(c.config, envtest.CRDInstallOptions{MaxTime: 3 * time.Minute, CRDs: []*extensionsv1.CustomResourceDefinition{
		decode[extensionsv1.CustomResourceDefinition](t, `
metadata: {name: certificates.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`),
	}})
	must(t, err)
	c.install(t, "injector.delivery=image-volume,injector.certManager.enabled=true,injector.certManager.issuerRef.name=internal")
	r := c.startReplica(t)
	c.issueCertificate(t)
	c.serveWith(t, r)

	t.Run("the library comes as an image volume", func(t *testing.T) {
		pod, _ := c.admit(t, metav1.NamespaceDefault, decode[corev1.Pod](t, labelledPod))
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == contract.VolumeLib && v.Image != nil }) {
			t.Errorf("the volumes are %v", pod.Spec.Volumes)
		}
	})
	t.Run("restricted pods are admitted", c.restrictedPodsAreAdmitted)
	t.Run("the pod of helm test meets restricted Pod Security", func(t *testing.T) {
		pod := decode[corev1.Pod](t, output(t, exec.Command(built(t, "build/tools/helm"), "template", chart, "--show-only", "templates/tests/webhook.yaml")))
		pod.Namespace = c.newNamespace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		c.admit(t, pod.Namespace, pod)
	})
	r.stop()
	t.Run("by default they are used only once a trial has passed on every kind of node", c.imageVolumesAreTriedFirst)
}

// No kubelet runs here, so the test says how each trial ends.
func (c *cluster) imageVolumesAreTriedFirst(t *testing.T) {
	c.install(t, "injector.certManager.enabled=true,injector.certManager.issuerRef.name=internal")
	for name, runtime := range map[string]string{"a": "containerd://2.2.0", "b": "containerd://2.2.0", "c": "cri-o://1.35.0"} {
		_, err := c.CoreV1().Nodes().Create(t.Context(), decode[corev1.Node](t,
			fmt.Sprintf(`{metadata: {name: %s}, status: {nodeInfo: {kubeletVersion: v1.35.1-eks-1, containerRuntimeVersion: %q}}}`, name, runtime)), metav1.CreateOptions{})
		must(t, err)
	}
	pods := c.CoreV1().Pods(systemNamespace)
	trials := func() []corev1.Pod {
		found, err := pods.List(t.Context(), metav1.ListOptions{})
		must(t, err)
		return found.Items
	}
	added := func() int {
		pod, _ := c.admit(t, metav1.NamespaceDefault, decode[corev1.Pod](t, labelledPod))
		return len(pod.Spec.InitContainers)
	}
	for _, last := range []corev1.PodPhase{corev1.PodFailed, corev1.PodSucceeded} {
		r := c.startReplica(t)
		c.serveWith(t, r)
		for _, end := range []corev1.PodPhase{corev1.PodSucceeded, last} {
			eventually(t, "a trial begins", func() bool { return len(trials()) == 1 })
			trial := trials()[0]
			if trial.Spec.Volumes[0].Image == nil || trial.Spec.NodeName == "" || len(trial.OwnerReferences) != 1 || added() != 2 {
				t.Fatalf("pods get %d init containers during the trial %v", added(), trial)
			}
			trial.Status.Phase = end
			_, err := pods.UpdateStatus(t.Context(), &trial, metav1.UpdateOptions{})
			must(t, err)
			eventually(t, "the trial is deleted", func() bool {
				return !slices.ContainsFunc(trials(), func(pod corev1.Pod) bool { return pod.UID == trial.UID })
			})
		}
		if last == corev1.PodSucceeded {
			eventually(t, "the installer is left out", func() bool { return added() == 1 })
		} else if time.Sleep(time.Second); added() != 2 {
			t.Error("image volumes are used though a trial failed")
		}
		r.stop()
		c.service.Store(new(string))
	}
}

// issueCertificate does what cert-manager would: it fills the Secret and the webhooks' caBundle.
func (c *cluster) issueCertificate(t *testing.T) {
	issuer := rotator.CertRotator{CAName: "test", DNSName: "oakum-injector.oakum-system.svc", ExtKeyUsages: &[]x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	begin, end := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	authority, err := issuer.CreateCACert(begin, end)
	must(t, err)
	certificate, key, err := issuer.CreateCertPEM(authority, begin, end)
	must(t, err)
	_, err = c.CoreV1().Secrets(systemNamespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "oakum-injector-tls"},
		Data:       map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}, metav1.CreateOptions{})
	must(t, err)

	configurations := c.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := configurations.Get(t.Context(), "oakum-injector", metav1.GetOptions{})
	must(t, err)
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = authority.CertPEM
	}
	_, err = configurations.Update(t.Context(), configuration, metav1.UpdateOptions{})
	must(t, err)
}
