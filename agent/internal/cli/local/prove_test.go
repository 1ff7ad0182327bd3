package local

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/test/nodetest"
)

const lostBytes = 16 << 20

// startLosing runs testdata/lost.cc, and returns once it has stats.
func startLosing(t *testing.T, pattern string, flags ...string) background {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 has pauses, and so scans")
	}
	t.Parallel()
	started := startUnderOakum(t, slices.Concat(flags, []string{"--", "env", "OAKUM_STALE_AFTER=1s", compile(t, "testdata/lost.cc"), pattern})...)
	if pattern != "steady" {
		started.line(t)
	}
	eventually(t, func() string {
		if !reportOf[*agentv1.Stats](t, "stats", started.pid).Active {
			return "it has no stats"
		}
		return ""
	})
	return started
}

// succeed tries again, since a busy machine can make a pause too slow.
func succeed(t *testing.T, arguments ...string) (got nodetest.Outcome) {
	t.Helper()
	eventually(t, func() string {
		if got = runOakum(t, arguments...); got.Status != 0 {
			return got.Stderr
		}
		return ""
	})
	return got
}

func leaksIn(t *testing.T, got nodetest.Outcome) (leaks *agentv1.Leaks) {
	t.Helper()
	if err := json.Unmarshal([]byte(got.Stdout), &leaks); err != nil {
		t.Fatalf("%+v: %v", got, err)
	}
	return leaks
}

func TestProofTellsLostMemoryFromHeldAndASavedSnapshotGivesTheSame(t *testing.T) {
	started := startLosing(t, "once", "--scan", "request", "--memory-target", "96Mi")
	eventually(t, func() string {
		stats := reportOf[*agentv1.Stats](t, "stats", started.pid)
		if stats.Proof != nil {
			t.Fatalf("before any scan, got %+v", stats.Proof)
		}
		if stats.StaleBytes <= stats.WatchedBytes*3/4 {
			return fmt.Sprintf("%d of %d watched bytes are stale", stats.StaleBytes, stats.WatchedBytes)
		}
		return ""
	})

	proven := leaksIn(t, succeed(t, "leaks", "--prove", started.pid, "--json"))
	if math.Abs(float64(proven.Proof.UnreachableBytes)/lostBytes-1) > 0.01 || proven.Proof.ReachableBytes < lostBytes || proven.Proof.ReachableStaleBytes == 0 {
		t.Errorf("got %+v", proven.Proof)
	}
	lost := 0
	for _, site := range proven.Sites {
		if *site.UnreachableBytes > 0 && site.Stack[0].Function == "Lose()" {
			lost++
		} else if *site.UnreachableBytes > 0 {
			t.Errorf("%d bytes from %+v are unreachable", *site.UnreachableBytes, site.Stack)
		}
	}
	if lost != 1 {
		t.Errorf("got %+v", proven.Sites)
	}

	file := filepath.Join(t.TempDir(), "heap.snapshot")
	succeed(t, "snapshot", started.pid, "-o", file)
	own := reportOf[*agentv1.Stats](t, "stats", started.pid).Proof
	segment, err := process.PID(started.Process.Pid).Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	inProcess := report.OfProcess(report.NewProcess("", 0, segment).Proven(), symbolize.New("/", symbolize.Options{DebugInfo: true}).Name, time.Now()).Leaks
	_ = started.Process.Kill()
	got := runOakum(t, "scan", file, "--json")
	saved := leaksIn(t, got)
	if own.AgeSeconds = saved.Proof.AgeSeconds; !proto.Equal(saved.Proof, own) || strings.Contains(got.Stderr, "disagrees") {
		t.Errorf("the process found %+v, and scan %+v: %s", own, saved.Proof, got.Stderr)
	}
	if want, got := unreachableSites(inProcess.Sites), unreachableSites(saved.Sites); len(got) == 0 || !slices.Equal(got, want) {
		t.Errorf("the process found %q, and scan %q", want, got)
	}
}

func unreachableSites(sites []*agentv1.Site) (lines []string) {
	for _, site := range sites {
		if *site.UnreachableBytes > 0 {
			lines = append(lines, fmt.Sprint(site.Stack[0], *site.UnreachableBytes, *site.ReachableStaleBytes))
		}
	}
	return lines
}

func TestAScanThatIsOffSaysSoAndLeavesAnEarlierSnapshotAlone(t *testing.T) {
	started := startLosing(t, "once", "--scan", "off")
	file := filepath.Join(t.TempDir(), "heap.snapshot")
	if err := os.WriteFile(file, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, arguments := range [][]string{{"leaks", "--prove", started.pid}, {"snapshot", started.pid, "-o", file}} {
		if got := runOakum(t, arguments...); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, "OAKUM_SCAN=request") {
			t.Errorf("%s: got %+v", arguments[0], got)
		}
	}
	files, _ := os.ReadDir(filepath.Dir(file))
	if content, _ := os.ReadFile(file); string(content) != "earlier" || len(files) != 1 {
		t.Errorf("the file holds %.20q, among %v", content, files)
	}
}

func TestALeakThatReclaimHoldsFlatIsListedWithItsRateAndNoForecast(t *testing.T) {
	started := startLosing(t, "steady", "--mode", "reclaim", "--memory-target", "1Gi")
	eventually(t, func() string {
		leaks := reportOf[*agentv1.Leaks](t, "leaks", started.pid)
		if len(leaks.Sites) != 1 || !leaks.Sites[0].HeldFlat || leaks.Forecast.ExhaustionWithoutOakumSeconds != nil {
			return fmt.Sprintf("got %+v", leaks)
		}
		// The program sleeps between ticks, so its own pace depends on the machine.
		site, stats := leaks.Sites[0], reportOf[*agentv1.Stats](t, "stats", started.pid)
		if rate := float64(site.LiveBytes+site.ReclaimedBytes) / stats.UptimeSeconds; math.Abs(site.GrowthBytesPerSecond/rate-1) > 0.25 || stats.ReclaimedBytes == 0 {
			return fmt.Sprintf("got %+v, and want a rate of %.0f", site, rate)
		}
		return ""
	})
}

func TestQuarantineReportsADoubleFreeAndTheDanglingSite(t *testing.T) {
	started := startLosing(t, "misuse", "--quarantine")
	eventually(t, func() string {
		stats, sites := reportOf[*agentv1.Stats](t, "stats", started.pid), reportOf[*agentv1.Leaks](t, "leaks", started.pid).DanglingSites
		if *stats.DoubleFreesTotal != 1 || len(sites) != 1 || sites[0].Stack[0].Function != "Misuse()" {
			return fmt.Sprintf("got %d double frees and %+v", *stats.DoubleFreesTotal, sites)
		}
		return ""
	})
}

func TestMisusedScanCommandsSayWhatToDo(t *testing.T) {
	t.Parallel()
	for arguments, want := range map[string]string{
		"leaks 1 --timeout 5s":         "--timeout needs --prove",
		"leaks 1 --prove --timeout 1h": "from 1s to 10m",
		"snapshot 1":                   "name a file",
		"scan":                         "needs one file",
		"scan 412":                     "use 'leaks --prove'",
		"scan testdata":                "is a directory",
		"scan testdata/lost.cc":        "not a snapshot",
	} {
		if got := runOakum(t, strings.Fields(arguments)...); got.Status != 1 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v, want %s", arguments, got, want)
		}
	}
}
