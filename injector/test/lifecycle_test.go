package test

import (
	"bytes"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oakum.io/oakum/injector/contract"
)

// TestAReleaseFromInstallToUninstall shares one control plane, which is slow to start, among steps
// that run in order.
func TestAReleaseFromInstallToUninstall(t *testing.T) {
	c := startCluster(t, "ImageVolume=false")
	c.install(t, "")
	first, second := c.startReplica(t), c.startReplica(t)
	c.serveWith(t, first)

	t.Run("only pods that opt in are injected", c.onlyPodsThatOptInAreInjected)
	t.Run("a bad annotation warns and the pod is admitted", c.aBadAnnotationWarnsAndThePodIsAdmitted)
	t.Run("restricted pods are admitted", c.restrictedPodsAreAdmitted)
	t.Run("the QoS class is unchanged", c.theQoSClassIsUnchanged)
	t.Run("a pod that exactly fits its quota still fits", c.aPodThatExactlyFitsItsQuotaStillFits)
	t.Run("a pod that passes its LimitRange still does", c.aPodThatPassesItsLimitRangeStillDoes)
	t.Run("a resized pod reserves only what its own containers ask for", c.aResizedPodReservesOnlyWhatItsOwnContainersAskFor)
	t.Run("reinvocation covers what another webhook did", c.reinvocationCoversWhatAnotherWebhookDid)
	t.Run("offline injection matches admission", c.offlineInjectionMatchesAdmission)
	t.Run("expired tickets are deleted, and no other request", c.expiredTicketsAreDeleted)
	t.Run("the command behind helm test tells a good webhook from a bad one", func(t *testing.T) { c.check(t, first) })

	t.Run("pods are admitted while the webhook is down, and the other replica takes over", func(t *testing.T) {
		first.stop()
		c.expectPlainAdmission(t)
		c.serveWith(t, second)
	})
	t.Run("an expired certificate is renewed with no restart", func(t *testing.T) {
		expired := c.expireCertificate(t)
		eventually(t, "the certificate is replaced", func() bool { return !bytes.Equal(c.secret(t).Data[corev1.TLSCertKey], expired) })
		eventually(t, "the new one is served", func() bool { return c.checkCommand(t, second).Run() == nil })
	})
	t.Run("an upgrade keeps the certificate and sets the kill switch", func(t *testing.T) {
		before := c.secret(t).Data[corev1.TLSCertKey]
		c.install(t, "killSwitch=true")
		if position := c.killSwitch(t); position != "true" || !bytes.Equal(before, c.secret(t).Data[corev1.TLSCertKey]) {
			t.Errorf("the kill switch is %q, or the certificate changed", position)
		}
		c.serveWith(t, second)
	})
	t.Run("an upgrade keeps a kill switch that was set by hand", c.anUpgradeKeepsAKillSwitchThatWasSetByHand)
	t.Run("pods are admitted while the webhook hangs", func(t *testing.T) {
		c.install(t, "injector.timeoutSeconds=2")
		must(t, second.process.Signal(syscall.SIGSTOP))
		defer second.stop()
		c.expectPlainAdmission(t)
	})
	t.Run("pods are admitted while the certificate is expired and nothing renews it", func(t *testing.T) {
		c.expireCertificate(t)
		stuck := c.startReplica(t, "--rotate-for=")
		c.service.Store(&stuck.addr)
		eventually(t, "the expired certificate is served", func() bool {
			text, _ := c.checkCommand(t, stuck).CombinedOutput()
			return strings.Contains(string(text), "certificate has expired")
		})
		c.expectPlainAdmission(t)
		if stuck.ready() {
			t.Error("the replica says that it is ready")
		}
	})
	t.Run("with sidecars, and image volumes that the API server lacks", func(t *testing.T) {
		c.install(t, "agent.mode=sidecar,injector.delivery=image-volume")
		c.serveWith(t, c.startReplica(t))
		pod, _ := c.admit(t, metav1.NamespaceDefault, decode[corev1.Pod](t, labelledPod))
		if added := pod.Spec.InitContainers; len(added) != 3 || added[0].Name != contract.InstallContainer || added[2].Name != contract.SidecarContainer {
			t.Errorf("the init containers are %v", added)
		}
		t.Run("restricted pods are admitted", c.restrictedPodsAreAdmitted)
		t.Run("the QoS class is unchanged", c.theQoSClassIsUnchanged)
		t.Run("a pod that passes its LimitRange still does", c.aPodThatPassesItsLimitRangeStillDoes)
	})
	t.Run("uninstalling removes the webhook", func(t *testing.T) {
		c.helm(t, "uninstall")
		left, err := c.AdmissionregistrationV1().MutatingWebhookConfigurations().List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=oakum-injector"})
		must(t, err)
		if len(left.Items) > 0 {
			t.Error("the webhook is still registered")
		}
	})
}

func (c *cluster) killSwitch(t *testing.T) string {
	configMap, err := c.CoreV1().ConfigMaps(systemNamespace).Get(t.Context(), "oakum-kill-switch", metav1.GetOptions{})
	must(t, err)
	return configMap.Data[contract.KillSwitchKey]
}

func (c *cluster) anUpgradeKeepsAKillSwitchThatWasSetByHand(t *testing.T) {
	if c.install(t, "killSwitch=false"); c.killSwitch(t) != "false" {
		t.Fatal("the chart's value no longer turns it off")
	}
	_, err := c.CoreV1().ConfigMaps(systemNamespace).Patch(t.Context(), "oakum-kill-switch", types.MergePatchType,
		[]byte(`{"data":{"kill-switch":"true"}}`), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	must(t, err)
	if c.install(t, "image.tag=next"); c.killSwitch(t) != "true" {
		t.Error("the upgrade turned it off")
	}
}

func (c *cluster) expectPlainAdmission(t *testing.T) {
	t.Helper()
	if c.injects(t) {
		t.Error("the pod was injected, so the webhook has not failed")
	}
}

func (c *cluster) secret(t testing.TB) *corev1.Secret {
	secret, err := c.CoreV1().Secrets(systemNamespace).Get(t.Context(), "oakum-injector-tls", metav1.GetOptions{})
	must(t, err)
	return secret
}

func (c *cluster) checkCommand(t *testing.T, r *replica, arguments ...string) *exec.Cmd {
	authority := filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(authority, c.secret(t).Data["ca.crt"], 0o600))
	host, port, err := net.SplitHostPort(r.addr)
	must(t, err)
	return exec.Command(built(t, "bin/oakum-injector"), append([]string{"check", "--host", host, "--port", port, "--ca-file", authority}, arguments...)...)
}

func (c *cluster) check(t *testing.T, r *replica) {
	output(t, c.checkCommand(t, r))
	if c.checkCommand(t, r, "--server-name", "another.svc").Run() == nil {
		t.Error("a certificate for another name passed")
	}
}

// expireCertificate stores a certificate that the right authority signed, and that ended a minute ago.
func (c *cluster) expireCertificate(t *testing.T) []byte {
	secret := c.secret(t)
	pair, err := tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"])
	must(t, err)
	key, ok := pair.PrivateKey.(*rsa.PrivateKey)
	if !ok {
		t.Fatalf("the authority's key is a %T", pair.PrivateKey)
	}
	issuer := rotator.CertRotator{DNSName: "oakum-injector.oakum-system.svc", ExtKeyUsages: &[]x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], err = issuer.CreateCertPEM(
		&rotator.KeyPairArtifacts{Cert: pair.Leaf, Key: key}, time.Now().Add(-time.Hour), time.Now().Add(-time.Minute))
	must(t, err)
	_, err = c.CoreV1().Secrets(systemNamespace).Update(t.Context(), secret, metav1.UpdateOptions{})
	must(t, err)
	return secret.Data[corev1.TLSCertKey]
}
