package local

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

func TestStatsShowsTheHeapAndWhySpillingIsOff(t *testing.T) {
	t.Parallel()
	started := startUnderOakum(t, "--spill-dir", t.TempDir()+"/absent", "--memory-target", "1Gi", compile(t, "testdata/workload.cc"), "leak")
	eventually(t, func() string {
		stats := reportOf[*agentv1.Stats](t, "stats", started.pid)
		var inClasses uint64
		for _, class := range stats.SizeClasses {
			inClasses += class.LiveBytes
		}
		if stats.LiveBytes < 32<<20 || inClasses < 32<<20 || stats.FootprintBytes < 32<<20 || stats.VisibleRatio < 0.8 ||
			stats.MemoryTargetBytes != 1<<30 || stats.SpillState != "directory_missing" {
			return fmt.Sprintf("got %+v", stats)
		}
		return ""
	})
	if got := runOakum(t, "stats", started.pid); !strings.Contains(got.Stdout, "Spilling is off: the spill directory is missing") {
		t.Errorf("got %+v", got)
	}
}

func TestAProcessThatHasNotGrownIsNoError(t *testing.T) {
	started := startUnderOakum(t, "sleep", "30")
	stats := reportOf[map[string]any](t, "stats", started.pid)
	for _, key := range []string{"live_bytes", "stale_bytes", "spilled_bytes", "compaction_saved_bytes", "reclaimed_bytes"} {
		if stats[key] != 0.0 {
			t.Errorf("%s is %v", key, stats[key])
		}
	}
	if stats["active"] != false || stats["footprint_bytes"].(float64) == 0 {
		t.Errorf("got %v", stats)
	}
	if got := runOakum(t, "leaks", "--json", started.pid); got.Status != 0 || !strings.HasPrefix(got.Stdout, `{"sites":[],"verdict":"unknown",`) || !strings.Contains(got.Stderr, "4 MiB") {
		t.Errorf("got %+v", got)
	}
}

func TestATargetWithoutTheAllocatorGetsTheReason(t *testing.T) {
	startShell := func(environment ...string) string {
		command := exec.Command("/bin/sh", "-c", "echo ready; sleep 30; true")
		command.Env = environment
		started := startInBackground(t, command)
		started.line(t)
		return started.pid
	}
	for target, want := range map[string]string{
		startShell("A=b"): "was not started with the allocator",
		startShell("LD_PRELOAD=/absent/liboakum.so"): "did not load it",
		"2147483647": "there is no process",
		"web":        "is not a process id",
	} {
		for _, subcommand := range []string{"stats", "leaks"} {
			if got := runOakum(t, subcommand, target); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
				t.Errorf("%s %s: got %+v, want %s", subcommand, target, got, want)
			}
		}
	}
}
