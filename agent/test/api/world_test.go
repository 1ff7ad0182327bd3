package api

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"oakum.io/oakum/agent/test/nodetest"
)

// Not the usual name, which the plugin must therefore not assume.
const releaseNamespace = "memory-tools"

var must = nodetest.Must

// A world is a cluster with the chart in it. The nodes east and west each have an agent, which knows
// of containers in the namespaces shop and bank.
type world struct {
	*nodetest.Cluster
	kubelet    *kubelet
	daemonSet  appsv1.DaemonSet
	agentToken string
	east, west *agent
	admin      string // a kubeconfig
}

// The API server takes long to start, so all the tests share one.
func TestWithARealAPIServer(t *testing.T) {
	w := newWorld(t)
	t.Run("access", w.testAccess)
	t.Run("limits", w.testLimits)
	t.Run("a scan needs more than reading, and is paced", w.testScans)
	t.Run("collectors", w.testCollectors)
	t.Run("plugin", w.testPlugin)
	t.Run("tickets", w.testTickets)
	t.Run("a node that records all it receives gets no credential", w.testCapturedNode)
	t.Run("the built agent reports on a real process, alive and dead", w.testBuiltAgent)
	t.Run("a deleted namespace's reports do not pass to the next of its name", w.testReusedNamespace)
	t.Run("the release's state and metrics", w.testRelease)
}

func newWorld(t *testing.T) *world {
	w := &world{Cluster: nodetest.StartCluster(t), kubelet: startKubelet(t), admin: filepath.Join(t.TempDir(), "admin")}
	nodetest.Write(t, w.admin, w.KubeConfig)
	for _, name := range []string{releaseNamespace, "shop", "bank", "oakum-system"} {
		must(t, w.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	w.install(t)
	w.agentToken = w.token(t, releaseNamespace, "oakum-agent")
	// No controller is here to aggregate the chart's role into view, so this is the rest of view.
	must(t, w.Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "pod-reader"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list"}}},
	}))

	web, vault, cart := w.runPod(t, "east", "shop", "web"), w.runPod(t, "east", "bank", "vault"), w.runPod(t, "west", "shop", "cart")
	w.east = w.startAgent(t, w.Config.Host, alive(web, 1<<20), dead(web), alive(vault, 0), dead(vault))
	w.west = w.startAgent(t, w.Config.Host, alive(cart, 0), dead(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "deleted"}}))
	w.addNode(t, "east", w.east.grpcAddress)
	w.addNode(t, "west", w.west.grpcAddress)
	return w
}

func (w *world) install(t *testing.T) {
	chart := nodetest.Built(t, "charts/oakum")
	// The test cache knows only of the files that this process looks at.
	must(t, filepath.WalkDir(chart, func(path string, _ fs.DirEntry, _ error) error {
		_, err := os.Stat(path)
		return err
	}))
	rendered := nodetest.Run(t, exec.Command(nodetest.Built(t, "build/tools/helm"), "template", "oakum", chart, "--namespace", releaseNamespace,
		"--show-only", "templates/agent.yaml", "--show-only", "templates/api-rbac.yaml", "--show-only", "templates/kill-switch.yaml",
		"--set", "api.users[0].kind=Group,api.users[0].name=developers,api.users[1].kind=Group,api.users[1].name=system:serviceaccounts:shop"))
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(rendered.Succeeded(t))); ; {
		var object unstructured.Unstructured
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		must(t, w.Create(t.Context(), &object))
	}
	must(t, w.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "oakum-agent"}, &w.daemonSet))
}

func (w *world) runPod(t *testing.T, node, namespace, name string) *corev1.Pod {
	pod := nodetest.InjectedPod(node, name, "app")
	pod.Namespace, pod.Labels = namespace, map[string]string{"app": name}
	pod.Spec.Containers = append([]corev1.Container{{Name: "proxy", Image: "proxy"}}, pod.Spec.Containers...)
	w.Run(t, pod)
	return pod
}

func (w *world) addNode(t *testing.T, name, agentAddress string) {
	must(t, w.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: w.kubelet.port}},
	}}))
	w.runAgentPod(t, releaseNamespace, name, agentAddress)
}

func (w *world) runAgentPod(t *testing.T, namespace, node, address string) {
	template := w.daemonSet.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, "agent-"+node, node
	w.Run(t, pod)
	w.kubelet.routes.Store(namespace+"/"+pod.Name, address)
}

func (w *world) token(t *testing.T, namespace, name string, audiences ...string) string {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	must(t, client.IgnoreAlreadyExists(w.Create(t.Context(), account)))
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	must(t, w.SubResource("token").Create(t.Context(), account, request))
	return request.Status.Token
}

// grant returns once the API server acts on the bindings, and returns the first.
func (w *world) grant(t *testing.T, user, namespace string, roles ...string) (first *rbacv1.RoleBinding) {
	for i, role := range roles {
		binding := &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: role + "-"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
		}
		must(t, w.Create(t.Context(), binding))
		w.awaitRole(t, user, namespace, role)
		if i == 0 {
			first = binding
		}
	}
	return first
}

func (w *world) awaitRole(t *testing.T, user, namespace, name string) {
	var role rbacv1.ClusterRole
	must(t, w.Get(t.Context(), client.ObjectKey{Name: name}, &role))
	rule := role.Rules[0]
	nodetest.Eventually(t, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]},
		}}
		if err := w.Create(t.Context(), review); err != nil || review.Status.Allowed {
			return err
		}
		return errors.New("the binding has no effect")
	})
}

// viewer returns the token of a new service account that may view shop.
func (w *world) viewer(t *testing.T, name string, audiences ...string) string {
	w.grant(t, "system:serviceaccount:shop:"+name, "shop", "oakum-view", "pod-reader")
	return w.token(t, "shop", name, audiences...)
}

// certified returns the configuration of a user who has a client certificate.
func (w *world) certified(t *testing.T, name string, groups ...string) *rest.Config {
	user, err := w.AddUser(envtest.User{Name: name, Groups: groups}, nil)
	must(t, err)
	return user.Config()
}

// kubeconfig has shop as its namespace.
func (w *world) kubeconfig(t *testing.T, user clientcmdapi.AuthInfo) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"test": {Server: w.Config.Host, CertificateAuthorityData: w.Config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": &user},
		Contexts:  map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: "shop"}}, CurrentContext: "test",
	}, path))
	return path
}
