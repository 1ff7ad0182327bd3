package test

import (
	"crypto/x509"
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
