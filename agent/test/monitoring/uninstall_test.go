package monitoring

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"oakum.io/oakum/agent/test/nodetest"
)

func (s stack) uninstallErasesTheNodesState(t *testing.T) {
	state := t.TempDir()
	ours, others := filepath.Join(state, "report.state"), filepath.Join(state, "notes")
	stopAgentAfter := func(event func()) {
		address := nodetest.FreeAddress(t)
		agent := exec.CommandContext(t.Context(), nodetest.Built(t, "bin/oakum"), "agent", "--kubeconfig", s.admin, "--node-name", nodeName,
			"--kubelet-pods-dir", t.TempDir(), "--metrics-addr", address, "--log-level", "error",
			"--state-dir", state, "--kill-switch-configmap", releaseNamespace+"/oakum-kill-switch", "--erase-state-on-uninstall")
		agent.Stderr = t.Output()
		must(t, agent.Start())
		nodetest.Eventually(t, func() error {
			response, err := http.Get("http://" + address + "/readyz")
			if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
				err = fmt.Errorf("the agent answers %s", response.Status)
			}
			return err
		})
		nodetest.Write(t, ours, nil)
		nodetest.Write(t, others, nil)
		event()
		must(t, agent.Process.Signal(syscall.SIGTERM))
		must(t, agent.Wait())
	}
	stopAgentAfter(func() {})
	if _, err := os.Stat(ours); err != nil {
		t.Errorf("after a restart: %v", err)
	}
	stopAgentAfter(func() { helm(t, "uninstall", "oakum", "--kubeconfig", s.admin, "-n", releaseNamespace) })
	if left, _ := filepath.Glob(filepath.Join(state, "*")); len(left) != 1 || left[0] != others {
		t.Errorf("after an uninstall there is %s", left)
	}
}
