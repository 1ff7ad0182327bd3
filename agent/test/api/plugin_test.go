package api

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/google/pprof/profile"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"oakum.io/oakum/agent/test/nodetest"
)

// kubectl runs the real one, with the plugin on its PATH.
func kubectl(t *testing.T, kubeconfig string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), nodetest.Built(t, "build/tools/kubectl"), arguments...)
	command.Env = []string{
		"PATH=" + filepath.Dir(nodetest.Built(t, "bin/kubectl-oakum")) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir(),
	}
	return command
}

func plugin(t *testing.T, kubeconfig, arguments string) nodetest.Outcome {
	t.Helper()
	got := nodetest.Run(t, kubectl(t, kubeconfig, strings.Fields("oakum "+arguments)...))
	if strings.ContainsFunc(got.Stdout+got.Stderr, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("%s printed a control character: %q", arguments, got.Stdout+got.Stderr)
	}
	return got
}

func podsOf(t *testing.T, listing string) string {
	t.Helper()
	var top struct{ Containers []struct{ Pod string } }
	must(t, json.Unmarshal([]byte(listing), &top))
	var pods []string
	for _, container := range top.Containers {
		pods = append(pods, container.Pod)
	}
	return strings.Join(pods, ",")
}

// execUser has a credential plugin that prints this status.
func execUser(t *testing.T, status map[string]string) clientcmdapi.AuthInfo {
	const version = "client.authentication.k8s.io/v1"
	credential, err := json.Marshal(map[string]any{"apiVersion": version, "kind": "ExecCredential", "status": status})
	must(t, err)
	path := filepath.Join(t.TempDir(), "credential")
	nodetest.Write(t, path, credential)
	return clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{APIVersion: version, Command: "cat", Args: []string{path}, InteractiveMode: "Never"}}
}

func (w *world) testPlugin(t *testing.T) {
	token, certified := w.viewer(t, "on-call"), w.certified(t, "developer", "developers")
	w.grant(t, "developer", "shop", "oakum-view", "pod-reader")
	viewer := w.kubeconfig(t, clientcmdapi.AuthInfo{Token: token})
	// It has the agent's labels and service account, in the namespace where oakum usually is.
	w.runAgentPod(t, "oakum-system", "east", w.west.grpcAddress)

	for name, user := range map[string]clientcmdapi.AuthInfo{
		"a token":                         {Token: token},
		"a client certificate":            {ClientCertificateData: certified.CertData, ClientKeyData: certified.KeyData},
		"an exec plugin's token":          execUser(t, map[string]string{"token": token}),
		"an exec plugin's certificate":    execUser(t, map[string]string{"clientCertificateData": string(certified.CertData), "clientKeyData": string(certified.KeyData)}),
		"an administrator who acts as it": {ClientCertificateData: w.Config.CertData, ClientKeyData: w.Config.KeyData, Impersonate: "system:serviceaccount:shop:on-call"},
	} {
		t.Run("a viewer with "+name+" lists only their namespace", func(t *testing.T) {
			if got := podsOf(t, plugin(t, w.kubeconfig(t, user), "top -A --json").Succeeded(t)); got != "web,cart" {
				t.Errorf("got %s", got)
			}
		})
	}

	t.Run("each command prints its report", func(t *testing.T) {
		for arguments, want := range map[string]string{
			"leaks pod/web":                "web-active.c:12",
			"leaks cart -c app -o json":    `"file":"cart-active.c","line":12`,
			"leaks pod/web --previous":     "web-ended.c:12",
			"leaks pod/deleted --previous": "deleted-ended.c:12",
			"leaks deploy/shop":            "web-active.c:12",
			"leaks -l app=cart":            "cart-active.c:12",
			"why deployments.apps/shop":    "shop/web/app: leaking",
			"why pod/deleted -p --json":    `"verdict":"leaking"`,
			"stats pod/web":                "64.0 MiB",
			"stats po/web --json":          `"live_bytes":67108864`,
			"top":                          "1.0MiB/s   5m ",
			"top --previous --node west":   "deleted   app         OOMKilled",
		} {
			if got := plugin(t, viewer, arguments).Succeeded(t); !strings.Contains(got, want) {
				t.Errorf("%s: got %s, want %s", arguments, got, want)
			}
		}
		if got := podsOf(t, plugin(t, viewer, "top -l app=cart --json").Succeeded(t)); got != "cart" {
			t.Errorf("with a selector, got %s", got)
		}
		if got := plugin(t, w.admin, "trace pod/vault -n bank --duration 2s").Succeeded(t); !strings.Contains(got, "vault.c:7") {
			t.Errorf("got %s", got)
		}
	})

	t.Run("profile saves a pprof file", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "heap.pb.gz")
		plugin(t, viewer, "profile pod/deleted -p -o "+path).Succeeded(t)
		file, err := os.ReadFile(path)
		must(t, err)
		if saved, err := profile.ParseData(file); err != nil || saved.Function[0].Name != "in_deleted" {
			t.Errorf("got %v: %v", saved, err)
		}
	})

	t.Run("a failure names its cause", func(t *testing.T) {
		for arguments, want := range map[string]string{
			"leaks pod/deleted":         "add --previous",
			"leaks pod/cart --previous": "no agent has a report",
			"leaks pod/web -c db":       "only proxy, app",
			"leaks ./web":               "is not a pod or a workload",
			"why sts/shop":              "found no container of the StatefulSet shop",
			"leaks pod/vault -n bank":   "forbidden",
			"top -n bank --previous":    `may not list reports.oakum.io in the namespace "bank"`,
			"top -n bank -p --watch":    "may not watch",
			"trace pod/web":             "may not create traces.oakum.io",
			"leaks pod/web --prove -p":  "a dead container cannot be scanned",
			"profile pod/web":           "name a file",
			"stats 1 --previous":        "are for pods",
		} {
			if got := plugin(t, viewer, arguments); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
				t.Errorf("%s: got %+v, want %s", arguments, got, want)
			}
		}
		outsider := w.kubeconfig(t, clientcmdapi.AuthInfo{Token: w.token(t, "bank", "teller")})
		if got := plugin(t, outsider, "top -A"); !strings.Contains(got.Stderr, "api.users") {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("top goes on without a node, and says so", func(t *testing.T) {
		const west = releaseNamespace + "/agent-west"
		w.kubelet.routes.Delete(west)
		defer w.kubelet.routes.Store(west, w.west.grpcAddress)
		if got := plugin(t, viewer, "top --json"); podsOf(t, got.Stdout) != "web" || !strings.Contains(got.Stderr, "node west") || !strings.Contains(got.Stderr, "connection refused") {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("top --watch prints until it is interrupted", func(t *testing.T) {
		command := kubectl(t, viewer, "oakum", "top", "--watch", "--json")
		output, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())
		for lines, whole := bufio.NewReader(output), 0; whole < 2; {
			line, err := lines.ReadString('\n')
			must(t, err)
			if podsOf(t, line) == "web,cart" {
				whole++
			}
		}
		must(t, command.Process.Signal(os.Interrupt))
		must(t, command.Wait())
	})

	t.Run("kubectl completes pods, containers and contexts", func(t *testing.T) {
		nodetest.Built(t, "bin/kubectl_complete-oakum")
		for typed, want := range map[string]string{"leaks pod/w": "pod/web\n", "leaks pod/web -c a": "app\n", "top --context t": "test\n"} {
			if got := nodetest.Run(t, kubectl(t, viewer, strings.Fields("__complete oakum "+typed)...)); !strings.HasPrefix(got.Stdout, want) {
				t.Errorf("%s: got %+v", typed, got)
			}
		}
	})

	t.Run("a pod that poses as the agent in another namespace is never contacted", func(t *testing.T) {
		plugin(t, w.admin, "top -A").Succeeded(t)
		if _, reached := w.kubelet.reached.Load("oakum-system/agent-east"); reached {
			t.Error("a port was forwarded to it")
		}
	})
}
