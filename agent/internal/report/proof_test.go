package report_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/report"
)

func growing() *abi.Snapshot {
	snapshot := abitest.History(30, func(seconds float64) float64 { return seconds * (1 << 20) })
	snapshot.Totals.ScanState = abi.ScanStateNotYet
	return snapshot
}

// allForms returns stats and leaks, as tables and as JSON.
func allForms(t *testing.T, snapshot *abi.Snapshot) string {
	now := time.UnixMilli(0)
	statsTable, statsJSON := render(t, statsOf(snapshot, now))
	leaksTable, leaksJSON := render(t, leaksOf(t, snapshot, now))
	return statsTable + statsJSON + leaksTable + leaksJSON
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in\n%s", part, text)
		}
	}
}

func TestWhatIsNotKnownIsLeftOutAndAProvenZeroIsShown(t *testing.T) {
	snapshot := growing()
	claims := regexp.MustCompile(`reachable_|  unreachable|B unreachable|[Dd]ouble.frees|dangling|"proof"`)
	if got := allForms(t, snapshot); claims.MatchString(got) || !strings.Contains(got, "no scan") {
		t.Errorf("before any scan, got %q in\n%s", claims.FindString(got), got)
	}
	snapshot.Totals.ProvedUptimeMs, snapshot.Totals.QuarantineState = 20000, abi.QuarantineStateProtecting
	wantParts(t, allForms(t, snapshot), `"unreachable_bytes":0,"reachable_stale_bytes":0`, `"double_frees_total":0`,
		"A scan 10s earlier found 0 B unreachable", "at the scan: 0 B unreachable, 0 B reachable but stale", "Double frees: 0.")
}

func TestReclaimAndQuarantineAreShownWithTheDanglingSites(t *testing.T) {
	snapshot := growing()
	totals := &snapshot.Totals
	totals.Mode, totals.ReclaimedBytesTotal, totals.ReclaimedObjectsTotal = abi.ModeReclaim, 5<<20, 80
	totals.QuarantineState, totals.QuarantinedBytes, totals.DanglingBytes, totals.DoubleFreesTotal = abi.QuarantineStateOverflowing, 3<<20, 2<<10, 7
	snapshot.Sites = append(snapshot.Sites, abi.Site{FrameCount: 1, Frames: [abi.MaxFrames]uint64{0xbeef + 1}, DanglingBytes: 2 << 10})
	wantParts(t, allForms(t, snapshot), "Reclaimed           5.0 MiB  80 leaked objects", `"reclaimed_bytes":5242880`,
		"Quarantined         3.0 MiB", `"quarantined_bytes":3145728`, "Quarantine is not protecting", "Double frees: 7.",
		"2.0 KiB dangling\n    0xbeef\n", `"offset":"0xbeef"}],"dangling_bytes":2048}]`)
}

func TestQuarantinedBytesCountAsMallocs(t *testing.T) {
	snapshot := growing()
	totals := &snapshot.Totals
	totals.FootprintBytes, totals.ResidentBytes, totals.MetadataBytes, totals.QuarantinedBytes = 12<<20, 1<<20, 0, 10<<20
	if got := statsOf(snapshot, time.UnixMilli(0)).VisibleBytes; got != 11<<20 {
		t.Errorf("%d bytes are visible, want 11 MiB", got)
	}
}

func TestAContainersProofSaysHowManyProcessesItLeavesOut(t *testing.T) {
	proved := func(uptimeMs, unreachableBytes uint64) report.Process {
		snapshot := growing()
		snapshot.Totals.ProvedUptimeMs, snapshot.Totals.UnreachableBytes = uptimeMs, unreachableBytes
		return report.Process{Snapshot: snapshot}
	}
	table, _ := render(t, statsOfAll([]report.Process{proved(29000, 100), proved(0, 0), proved(10000, 200)}, time.UnixMilli(0)))
	wantParts(t, table, "A scan 20s earlier, of all processes but 1, found 300 B unreachable")
}

func TestEveryWayForAScanToFailHasItsOwnWords(t *testing.T) {
	seen := map[string]bool{"": true}
	for state := abi.ScanStateDone + 1; state.String() != "unknown"; state++ {
		cause := report.ScanCause(state)
		if seen[cause] || strings.Contains(cause, "does not know") {
			t.Errorf("%s has the cause %q", state, cause)
		}
		seen[cause] = true
	}
	wantParts(t, report.ScanCause(99), "cause 99")
}
