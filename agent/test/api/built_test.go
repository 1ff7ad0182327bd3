package api

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/test/nodetest"
)

// runBuiltAgent adds a node, and runs bin/oakum for it with the DaemonSet's arguments and rights.
func (w *world) runBuiltAgent(t *testing.T, node, podsDir, stateDir, address string, flags ...string) (stop func()) {
	command := exec.CommandContext(t.Context(), nodetest.Built(t, "bin/oakum"), slices.Concat(w.daemonSet.Spec.Template.Spec.Containers[0].Args, []string{
		"--node-name", node, "--kubelet-pods-dir", podsDir, "--state-dir", stateDir, "--interval", "200ms", "--log-level", "warn",
		"--metrics-addr", "[127.0.0.1]:0", "--api-addr", address, "--profiles-addr", "127.0.0.1:0",
		"--kubeconfig", w.kubeconfig(t, clientcmdapi.AuthInfo{Token: w.agentToken}),
	}, flags)...)
	// With no PATH it finds no bpftrace to start.
	command.Env, command.Stderr, command.SysProcAttr = []string{}, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	w.addNode(t, node, address)
	return func() {
		must(t, command.Process.Signal(syscall.SIGTERM))
		must(t, command.Wait())
	}
}

func (w *world) testBuiltAgent(t *testing.T) {
	podsDir, address, profiles := t.TempDir(), nodetest.FreeAddress(t), nodetest.FreeAddress(t)
	pod := w.runPod(t, "north", "shop", "real")
	service := nodetest.StartService(t, nodetest.UnderAllocator(t, nodetest.StatsDir(podsDir, pod, "app")), nodetest.CompileService(t))
	service.Do(t, "grow")

	w.runBuiltAgent(t, "north", podsDir, t.TempDir(), address, "--profiles-addr", profiles)

	viewer := w.kubeconfig(t, clientcmdapi.AuthInfo{Token: w.viewer(t, "owner")})
	awaitStats := func(arguments string) {
		nodetest.Eventually(t, func() error {
			var stats *agentv1.Stats
			if got := plugin(t, viewer, arguments); json.Unmarshal([]byte(got.Stdout), &stats) != nil || stats.LiveBytes < 8<<20 {
				return fmt.Errorf("%s: got %+v", arguments, got)
			}
			return nil
		})
	}
	awaitStats("stats pod/real --json")
	nodetest.Eventually(t, func() error {
		if got := plugin(t, viewer, "top -l app=real"); !strings.Contains(got.Stdout, " active ") {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
	plugin(t, viewer, "profile pod/real -o "+filepath.Join(t.TempDir(), "heap.pb.gz")).Succeeded(t)
	if got := (&agent{profilesAddress: profiles}).pull(t, w.token(t, "shop", "owner", "oakum"), "/debug/pprof/heap"); !strings.Contains(got, "shop/real") {
		t.Errorf("pulled %s", got)
	}
	t.Run("usage, proof and snapshot", func(t *testing.T) { w.scanRealPod(t, viewer, address) })

	service.Stop()
	must(t, w.Delete(t.Context(), pod))
	awaitStats("stats pod/real --previous --json")
}
