// Package test runs the built injector and the chart against a real etcd and kube-apiserver on
// loopback. There is no kubelet: what needs one is in e2e/. Run `make test-go` to build the parts.
package test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"
)

const (
	repository      = "../.."
	chart           = repository + "/charts/oakum"
	systemNamespace = "oakum-system"
)

// The test cache knows only of files that this process opens, and it is Helm that reads the chart.
func trackChart(t testing.TB) {
	must(t, filepath.WalkDir(chart, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			_, err = os.Stat(path)
		}
		return err
	}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func built(t testing.TB, target string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(repository, target))
	must(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("run `make %s` first: %v", target, err)
	}
	return path
}

func output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	text, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, text)
	}
	return string(text)
}

func eventually(t testing.TB, what string, check func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 3*time.Minute, true,
		func(context.Context) (bool, error) { return check(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	object := new(T)
	must(t, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

type cluster struct {
	*kubernetes.Clientset
	config     *rest.Config
	kubeconfig string
	// service is the loopback address that stands behind the webhook's Service.
	service atomic.Pointer[string]
}

func startCluster(t testing.TB, featureGates string) *cluster {
	log.SetLogger(logr.Discard())
	c := &cluster{kubeconfig: filepath.Join(t.TempDir(), "admin")}
	c.service.Store(new(string))
	environment := &envtest.Environment{UseExistingCluster: new(bool), ControlPlaneStartTimeout: 5 * time.Minute, ControlPlaneStopTimeout: 2 * time.Minute}
	environment.ControlPlane.Etcd = &envtest.Etcd{Path: built(t, "build/tools/etcd")}
	server := environment.ControlPlane.GetAPIServer()
	server.Path = built(t, "build/tools/kube-apiserver")
	server.Configure().Set("egress-selector-config-file", c.routeServices(t)).Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").Set("feature-gates", featureGates)

	var err error
	c.config, err = environment.Start()
	must(t, err)
	t.Cleanup(func() { must(t, environment.Stop()) })
	c.Clientset, err = kubernetes.NewForConfig(c.config)
	must(t, err)
	must(t, os.WriteFile(c.kubeconfig, environment.KubeConfig, 0o600))
	return c
}

// install installs or upgrades the chart. On a busy machine, a shorter timeout would admit pods
// without the allocator.
func (c *cluster) install(t testing.TB, values string) {
	t.Helper()
	c.helm(t, "upgrade", "--install", "--create-namespace", "--set", "injector.timeoutSeconds=30", "--set", values)
}

// routeServices stands in for kube-proxy, so that the chart's webhook is tested as it is written and
// the API server dials nothing but a local socket. It returns the API server's configuration file.
func (c *cluster) routeServices(t testing.TB) string {
	directory := t.TempDir()
	socket := filepath.Join(directory, "s")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	proxy := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		backend, err := net.Dial("tcp", *c.service.Load())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer func() { _ = backend.Close() }()
		caller, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = caller.Close() }()
		_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(backend, caller) }()
		_, _ = io.Copy(caller, backend)
	})}
	go func() { _ = proxy.Serve(listener) }()
	t.Cleanup(func() { _ = proxy.Close() })

	path := filepath.Join(directory, "egress.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}]`, socket), 0o600))
	return path
}

func (c *cluster) helm(t testing.TB, verb string, arguments ...string) {
	t.Helper()
	trackChart(t)
	command := []string{verb, "oakum", chart}
	if verb == "uninstall" {
		command = command[:2]
	}
	output(t, exec.Command(built(t, "build/tools/helm"),
		slices.Concat(command, []string{"--kubeconfig", c.kubeconfig, "--namespace", systemNamespace}, arguments)...))
}

func freeAddr(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// kubeconfigOf writes a kubeconfig with the rights that the chart gives a service account.
func (c *cluster) kubeconfigOf(t testing.TB, account string) string {
	token, err := c.CoreV1().ServiceAccounts(systemNamespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	config, err := clientcmd.LoadFromFile(c.kubeconfig)
	must(t, err)
	for _, user := range config.AuthInfos {
		user.ClientCertificateData, user.ClientKeyData, user.Token = nil, nil, token.Status.Token
	}
	path := filepath.Join(t.TempDir(), account)
	must(t, clientcmd.WriteToFile(*config, path))
	return path
}

type replica struct {
	addr, healthAddr string
	process          *os.Process
	stop             func()
}

// startReplica runs the injector with the Deployment's arguments and service account.
func (c *cluster) startReplica(t testing.TB, arguments ...string) *replica {
	deployment, err := c.AppsV1().Deployments(systemNamespace).Get(t.Context(), "oakum-injector", metav1.GetOptions{})
	must(t, err)
	pod := deployment.Spec.Template.Spec
	r := &replica{addr: freeAddr(t), healthAddr: freeAddr(t)}
	command := exec.Command(built(t, "bin/oakum-injector"), slices.Concat(pod.Containers[0].Args, arguments, []string{
		"--kubeconfig", c.kubeconfigOf(t, pod.ServiceAccountName), "--addr", r.addr, "--health-addr", r.healthAddr, "--metrics-addr", freeAddr(t),
	})...)
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	command.Stderr, command.Env = logFile, []string{"TMPDIR=" + t.TempDir()}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, command.Start())
	r.process = command.Process
	r.stop = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	t.Cleanup(func() {
		r.stop()
		if text, _ := os.ReadFile(logFile.Name()); t.Failed() {
			t.Logf("the injector's log ends:\n%s", text[max(0, len(text)-1500):])
		}
	})
	return r
}

func (r *replica) ready() bool {
	response, err := http.Get("http://" + r.healthAddr + "/readyz")
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode == http.StatusOK
}

// serveWith puts a replica behind the Service, and waits until pods are injected.
func (c *cluster) serveWith(t testing.TB, r *replica) {
	eventually(t, "the injector is ready", r.ready)
	c.service.Store(&r.addr)
	eventually(t, "pods are injected", func() bool { return c.injects(t) })
}

const labelledPod = `{metadata: {generateName: web-, labels: {oakum.io/inject: "true"}}, spec: {containers: [{name: app, image: shop}]}}`

// injects fails the test if a labelled pod is refused, and otherwise says whether it was injected.
func (c *cluster) injects(t testing.TB) bool {
	pod, _ := c.admit(t, metav1.NamespaceDefault, decode[corev1.Pod](t, labelledPod))
	return isInjected(pod)
}

func isInjected(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers[0].Env, func(e corev1.EnvVar) bool { return e.Name == "LD_PRELOAD" })
}

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func (c *cluster) tryCreate(t testing.TB, namespace string, pod *corev1.Pod, dryRun ...string) (*corev1.Pod, warnings, error) {
	var heard warnings
	config := rest.CopyConfig(c.config)
	config.WarningHandler = &heard
	pod, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	return pod, heard, err
}

// admit returns the pod as the API server would store it.
func (c *cluster) admit(t testing.TB, namespace string, pod *corev1.Pod) (*corev1.Pod, warnings) {
	t.Helper()
	pod, heard, err := c.tryCreate(t, namespace, pod, metav1.DryRunAll)
	must(t, err)
	return pod, heard
}

func (c *cluster) newNamespace(t testing.TB, labels map[string]string) string {
	namespace, err := c.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-", Labels: labels}}, metav1.CreateOptions{})
	must(t, err)
	return namespace.Name
}
