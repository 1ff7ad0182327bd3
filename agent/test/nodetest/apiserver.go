package nodetest

import (
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"oakum.io/oakum/injector/contract"
)

// Cluster is a real API server with no nodes behind it, and an administrator's client.
type Cluster struct {
	client.Client
	*envtest.Environment
}

// StartCluster runs etcd and kube-apiserver on loopback until the test ends.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	environment := &envtest.Environment{
		BinaryAssetsDirectory:    filepath.Dir(Built(t, "build/tools/kube-apiserver")),
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}
	environment.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	config, err := environment.Start()
	Must(t, err)
	t.Cleanup(func() { Must(t, environment.Stop()) })
	admin, err := client.New(config, client.Options{})
	Must(t, err)
	return &Cluster{admin, environment}
}

// Kubeconfig returns the file of a new user, who may do only what the rules allow.
func (c *Cluster) Kubeconfig(t testing.TB, user string, rules ...rbacv1.PolicyRule) string {
	t.Helper()
	name := metav1.ObjectMeta{Name: user}
	Must(t, c.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules}))
	Must(t, c.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
	}))
	account, err := c.AddUser(envtest.User{Name: user}, nil)
	Must(t, err)
	content, err := account.KubeConfig()
	Must(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Write(t, path, content)
	return path
}

// AgentRules are the rights that docs/security.md lists for reading pods.
func AgentRules(configMap string) []rbacv1.PolicyRule {
	core, follow := []string{""}, []string{"list", "watch"}
	return []rbacv1.PolicyRule{
		{APIGroups: core, Resources: []string{"pods"}, Verbs: follow},
		{APIGroups: core, Resources: []string{"namespaces"}, Verbs: []string{"get"}},
		{APIGroups: core, Resources: []string{"configmaps"}, ResourceNames: []string{configMap}, Verbs: follow},
	}
}

// InjectedPod returns a pod in the default namespace with the record and volume that the injector adds.
func InjectedPod(node, name string, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(0)), Volumes: []corev1.Volume{{
			Name: contract.VolumeStats, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}},
		}}},
	}
	for _, container := range containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: container, Image: "app"})
	}
	contract.Record{Injected: containers}.Write(pod.Annotations)
	return pod
}

// Run creates the pod, and reports its containers as running as a kubelet would.
func (c *Cluster) Run(t testing.TB, pod *corev1.Pod) {
	t.Helper()
	Must(t, c.Create(t.Context(), pod))
	pod.Status.Phase = corev1.PodRunning
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, ContainerID: "containerd://" + ContainerID(pod.Name+"/"+container.Name),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	Must(t, c.Status().Update(t.Context(), pod))
}

// Kill reports that the pod's first container has ended, as a kubelet would. The pod fails with it.
func (c *Cluster) Kill(t testing.TB, pod *corev1.Pod, reason string, started time.Time) {
	t.Helper()
	status := &pod.Status.ContainerStatuses[0]
	pod.Status.Phase, status.State = corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ContainerID: status.ContainerID, Reason: reason, ExitCode: 137, StartedAt: metav1.NewTime(started), FinishedAt: metav1.Now(),
	}}
	Must(t, c.Status().Update(t.Context(), pod))
}

// StatsDir is where a kubelet keeps the container's OAKUM_STATS_DIR.
func StatsDir(kubeletPodsDir string, pod *corev1.Pod, container string) string {
	return filepath.Join(kubeletPodsDir, string(pod.UID), "volumes/kubernetes.io~empty-dir/oakum-stats", container)
}
