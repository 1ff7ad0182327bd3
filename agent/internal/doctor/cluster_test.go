package doctor

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"oakum.io/oakum/agent/internal/client/kube"
	"oakum.io/oakum/agent/test/nodetest"
	"oakum.io/oakum/injector/contract"
)

// The rights that docs/commands.md asks for.
var doctorRules = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"nodes", "namespaces", "pods"}, Verbs: []string{"list"}},
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create"}},
	{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{fleetSwitchName}, Verbs: []string{"list"}},
	{APIGroups: []string{"apps"}, Resources: []string{"daemonsets", "deployments"}, Verbs: []string{"list"}},
	{APIGroups: []string{admissionv1.GroupName}, Resources: []string{"mutatingwebhookconfigurations"}, Verbs: []string{"list"}},
}

func connect(t *testing.T, kubeconfig string) Cluster {
	t.Helper()
	config, err := kube.UserConfig(kubeconfig, "")
	must(t, err)
	config.QPS = -1
	api, err := kube.NewClient(config)
	must(t, err)
	return Cluster{Client: api}
}

func (c Cluster) await(t *testing.T, name string, status Status, words string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		if got := c.Check(t.Context()).find(name); got.status != status || !strings.Contains(got.message, words) {
			return fmt.Errorf("%s: got %s %q, want %s with %q", name, got.status, got.message, status, words)
		}
		return nil
	})
}

func own(component string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "oakum-system", Name: "oakum-" + component,
		Labels: map[string]string{"app.kubernetes.io/name": "oakum", "app.kubernetes.io/component": component},
	}
}

func node(name, kernel, architecture, runtime string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{
		OperatingSystem: "linux", KernelVersion: kernel, Architecture: architecture, ContainerRuntimeVersion: runtime,
	}}}
}

func selfSigned(t *testing.T, lifetime time.Duration) (certificate, key []byte) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: "127.0.0.1", MaxAge: lifetime})
	must(t, err)
	return certificate, key
}

// startInjector runs the real webhook on loopback, and registers it for namespaces that opt in.
func startInjector(t *testing.T, cluster *nodetest.Cluster) (configuration *admissionv1.MutatingWebhookConfiguration, stop func()) {
	t.Helper()
	certificate, key := selfSigned(t, 365*24*time.Hour)
	must(t, cluster.Create(t.Context(), &corev1.Secret{
		ObjectMeta: own("injector-tls"), Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}))
	address := nodetest.FreeAddress(t)
	kubeconfig := cluster.Kubeconfig(t, "injector", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}})
	injector := exec.Command(nodetest.Built(t, "bin/oakum-injector"), "serve", "--kubeconfig", kubeconfig,
		"--image=oakum", "--addr", address, "--metrics-addr=0", "--health-addr=0")
	injector.Env, injector.Stderr = []string{"TMPDIR=" + t.TempDir()}, t.Output()
	must(t, injector.Start())
	stop = func() { _, _ = injector.Process.Kill(), injector.Wait() }
	t.Cleanup(stop)

	configuration = &admissionv1.MutatingWebhookConfiguration{ObjectMeta: own("injector"), Webhooks: []admissionv1.MutatingWebhook{{
		Name: "namespace.inject.oakum.io", AdmissionReviewVersions: []string{"v1"},
		SideEffects: new(admissionv1.SideEffectClassNone), FailurePolicy: new(admissionv1.Ignore),
		ClientConfig: admissionv1.WebhookClientConfig{URL: new("https://" + address + "/mutate/namespace"), CABundle: certificate},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{contract.LabelInject: "true"}},
	}}}
	must(t, cluster.Create(t.Context(), configuration))
	return configuration, stop
}

func TestTheDoctorFollowsARealClusterFromBareToWorkingToBroken(t *testing.T) {
	t.Parallel()
	cluster, ctx := nodetest.StartCluster(t), t.Context()
	doctor := connect(t, cluster.Kubeconfig(t, "doctor", doctorRules...))
	doctor.await(t, "kubernetes", OK, "Kubernetes v1.")
	doctor.await(t, "nodes", Failed, "no Linux node")
	doctor.await(t, "webhook", Failed, "not installed")
	doctor.await(t, "agents", Warning, "no agent")
	doctor.await(t, "namespaces", OK, "none has opted in")

	early := samplePod("true")
	early.ObjectMeta = metav1.ObjectMeta{Namespace: "shop", Name: "early"}
	optedOut := samplePod("false")
	optedOut.Namespace = "shop"
	agents := &appsv1.DaemonSet{ObjectMeta: own("agent"), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: own("agent").Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: own("agent"), Spec: samplePod("").Spec},
	}}
	must(t, errors.Join(
		cluster.Create(ctx, node("a", "6.1.0-28", "amd64", "containerd://1.6.20")),
		cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "oakum-system"}}),
		cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{
			contract.LabelInject: "true", "pod-security.kubernetes.io/enforce": "restricted",
		}}}),
		cluster.Create(ctx, early.DeepCopy()), cluster.Create(ctx, optedOut), cluster.Create(ctx, agents)))
	reportAgents := func(ready int32) {
		agents.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, NumberReady: ready}
		must(t, cluster.Status().Update(ctx, agents))
	}
	configuration, stopInjector := startInjector(t, cluster)
	reportAgents(1)
	doctor.await(t, "webhook", OK, "in shop was injected")
	doctor.await(t, "agents", Failed, "1 of 2")
	doctor.await(t, "pods", Warning, "1 of 1 opted-in pods do not have the allocator, which is added only when a pod is created: shop/early")

	must(t, errors.Join(cluster.Delete(ctx, early), cluster.Create(ctx, early)))
	reportAgents(2)
	doctor.await(t, "encryption", Failed, "there is no encryptor")
	encryptors := &appsv1.DaemonSet{ObjectMeta: own("encryptor"), Spec: agents.Spec}
	must(t, cluster.Create(ctx, encryptors))
	reportEncryptors := func(ready int32) {
		encryptors.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, NumberReady: ready}
		must(t, cluster.Status().Update(ctx, encryptors))
	}
	reportEncryptors(1)
	doctor.await(t, "encryption", Failed, "1 of 2 encryptors")
	reportEncryptors(2)
	doctor.await(t, "pods", OK, "1 of 1")
	if report := doctor.Check(ctx); report.Status != OK {
		t.Errorf("a working cluster gave %+v", report)
	}
	must(t, cluster.Create(ctx, &corev1.ConfigMap{ObjectMeta: own("kill-switch"), Data: map[string]string{contract.KillSwitchKey: "true"}}))
	doctor.await(t, "kill_switch", Warning, "is on")
	var pods corev1.PodList
	if must(t, cluster.List(ctx, &pods)); len(pods.Items) != 2 {
		t.Errorf("the doctor left pods behind: there are %d", len(pods.Items))
	}

	must(t, cluster.Create(ctx, &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "disk"}, Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("100Mi")}}},
	}}))
	doctor.await(t, "webhook", Warning, "may spill only 50Mi")
	must(t, cluster.DeleteAllOf(ctx, &corev1.LimitRange{}, client.InNamespace("shop")))

	trusted := configuration.Webhooks[0].ClientConfig.CABundle
	trust := func(bundle []byte) {
		configuration.Webhooks[0].ClientConfig.CABundle = bundle
		must(t, cluster.Update(ctx, configuration))
	}
	expired, _ := selfSigned(t, time.Minute) // Its validity starts an hour ago.
	trust(expired)
	doctor.await(t, "certificate", Failed, "expired")
	doctor.await(t, "webhook", Failed, "does not trust its certificate")
	trust(trusted)
	doctor.await(t, "webhook", OK, "injected")
	stopInjector()
	doctor.await(t, "webhook", Failed, "cannot reach the webhook")

	if report := connect(t, cluster.Kubeconfig(t, "nobody")).Check(ctx); report.Status != Unchecked || len(report.Names(OK)) != 1 {
		t.Errorf("a user without rights got %+v", report)
	}
}

func TestNodesThatWillNotWorkAreNamed(t *testing.T) {
	windows := node("win", "10.0.17763", "386", "")
	windows.Status.NodeInfo.OperatingSystem = "windows"
	nodes := []corev1.Node{*node("new", "6.8.0", "arm64", ""), *windows}
	expect(t, "good", judgeNodes(nodes), OK, "Linux 6.8.0 on arm64")
	nodes = append(nodes, *node("middling", "5.10.0", "amd64", ""))
	expect(t, "middling", judgeNodes(nodes), Warning, "(middling)")
	nodes = append(nodes, *node("old", "5.4.0", "amd64", ""), *node("mainframe", "6.8.0", "s390x", ""))
	expect(t, "old", judgeNodes(nodes), Failed, "(old)")
	expect(t, "mainframe", judgeNodes(nodes), Failed, "not s390x (mainframe)")
}

func TestAnImageVolumeOnARuntimeWithoutThemFails(t *testing.T) {
	admitted := &corev1.Pod{Spec: corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{Image: new(corev1.ImageVolumeSource)}}}}}
	for runtime, status := range map[string]Status{
		"containerd://2.1.3": OK, "cri-o://1.33.1": OK, "containerd://2.0.5-k3s1": Failed, "cri-o://1.30.0": Failed, "docker://27.1.1": Failed,
	} {
		nodes := []corev1.Node{*node("a", "6.1", "amd64", runtime)}
		expect(t, runtime, Cluster{}.checkImageVolumes(t.Context(), "", nodes, admitted), status, "image volume")
	}
}

func TestNamespacesWhoseLabelDoesNothingAreNamed(t *testing.T) {
	installed := &installation{webhooks: []admissionv1.MutatingWebhook{{NamespaceSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"bank"}}},
	}}}}
	namespaces := optIn{yes: []string{"bank", "kube-system", "shop"}}
	expect(t, "excluded", judgeNamespaces(namespaces, installed), Warning, ": bank, kube-system")
	expect(t, "unclear", judgeNamespaces(optIn{unclear: []string{"shop"}}, installed), Warning, "neither true nor false")
	if got := (Cluster{}).trialNamespace(namespaces, installed); got != "shop" {
		t.Errorf("pods would be tried in %s", got)
	}
}
