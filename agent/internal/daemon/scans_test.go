package daemon

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestAContainersProofSumsItsWorkersAndNamesOneThatRefuses(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 has pauses, and so scans")
	}
	t.Parallel()
	pod, dir := podOf(t, "app")
	pods, program := given(pod), nodetest.CompileService(t)
	agent := startAgent(t, Config{Pods: pods})
	start := func(scan string) *nodetest.Service {
		service := nodetest.StartService(t, append(nodetest.UnderAllocator(t, dir), "OAKUM_SCAN="+scan), program)
		service.Do(t, "grow")
		return service
	}
	start("request")
	start("request")
	refuser := start("off")
	agent.await(t, "oakum_processes", 3)
	agent.awaitNone(t, "oakum_unreachable_bytes")

	// A busy machine can make a pause too slow.
	nodetest.Eventually(t, func() error {
		found, err := agent.source.Prove(t.Context(), appKey, time.Minute)
		if err != nil {
			return err
		}
		notes, proof := strings.Join(found.Notes, "\n"), found.Leaks.Proof
		if proof.UnprovenProcesses != 1 || proof.UnreachableBytes < 15*mebibyte || proof.UnreachableBytes > 17*mebibyte || len(found.Leaks.Sites) != 1 ||
			!strings.Contains(notes, "Only 2 of the 3") || !strings.Contains(notes, fmt.Sprintf("pid %d: the scan was skipped (off)", refuser.PID)) {
			return fmt.Errorf("got %+v and %d sites, with the notes\n%s", proof, len(found.Leaks.Sites), notes)
		}
		return nil
	})
	agent.awaitAbove(t, "oakum_unreachable_bytes", 15*mebibyte)
	if left, _ := filepath.Glob(filepath.Join(dir, "*"+abi.ScanRequestSuffix)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}

	pods.set(withKillSwitch(pod, discover.On))
	agent.await(t, `oakum_processes mode="observe"`, 3)
	if _, err := agent.source.Prove(t.Context(), appKey, time.Minute); !errors.Is(err, report.ErrNoProof) || !strings.Contains(err.Error(), "kill switch") {
		t.Errorf("under the kill switch, got %v", err)
	}
}
