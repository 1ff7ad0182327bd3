package report_test

import (
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/export/text"
	"oakum.io/oakum/agent/internal/report"
)

func TestEveryCompactionStateHasItsOwnCause(t *testing.T) {
	seen := map[string]bool{"": true}
	for state := abi.CompactionStateOff; state.String() != "unknown"; state++ {
		stats := statsOf(&abi.Snapshot{Totals: abi.Totals{CompactionState: state}}, time.Now())
		text, _ := render(t, stats)
		if seen[stats.CompactionCause] || strings.Contains(text, "does not know") || !strings.Contains(text, ": "+stats.CompactionCause+".\n") {
			t.Errorf("%v:\n%s", state, text)
		}
		seen[stats.CompactionCause] = true
	}
	newer := statsOf(&abi.Snapshot{Totals: abi.Totals{CompactionState: 99}}, time.Now())
	if text, _ := render(t, newer); !strings.Contains(text, "Compaction is held up: the allocator gives cause 99") {
		t.Errorf("got\n%s", text)
	}
}

func TestNothingIsClaimedOfAFeatureThatHasNoFigures(t *testing.T) {
	for _, stats := range []text.Stats{statsOf(&abi.Snapshot{}, time.Now()), {Stats: &agentv1.Stats{Active: true}}} {
		text, _ := render(t, stats)
		for _, word := range []string{"compact", "pause", "lifetime", "prediction"} {
			if strings.Contains(strings.ToLower(text), word) {
				t.Errorf("%q is in\n%s", word, text)
			}
		}
	}
}

func TestAContainerSumsCompactionAndLifetimesButNotItsLongestPause(t *testing.T) {
	process := func(liveBytes, longestPauseNs uint64) report.Process {
		return report.Process{Snapshot: &abi.Snapshot{
			Totals: abi.Totals{
				LiveBytes: liveBytes, CompactionState: abi.CompactionStateReady,
				CompactionSavedBytes: 8 << 20, CompactedBytes: 1 << 20, CompactionMappings: 3, MergedPagesTotal: 4, SplitPagesTotal: 5,
				PausesTotal: 6, PausesAbandonedTotal: 7, PausedNsTotal: 8e6, LongestPauseNs: longestPauseNs,
				PlacedSiteCount: 9, HugePagesPromotedTotal: 10, HugePagesDemotedTotal: 11, HugePagesReleasedTotal: 12,
				PredictionsExactTotal: 16, PredictionsOneOffTotal: 3, PredictionsWrongTotal: 1,
			},
			LifetimeClasses: []abi.LifetimeClass{
				abi.LifetimeUnknown: {PredictedBytes: 9}, abi.LifetimeTenSeconds: {LiveBytes: 1, PredictedBytes: 2, HugePageBytes: 2 << 20},
			},
		}}
	}
	text, asJSON := render(t, statsOfAll([]report.Process{process(2, 1e6), process(1, 15e5)}, time.Now()))
	for _, want := range []string{
		"compacted 2.0 MiB on merged pages", "Compaction saves 16.0 MiB",
		"Compaction is on. Pages: 8 merged and 10 split again; merged pages hold 6 mappings.",
		"Pauses: 12 used and 14 given up, 16ms in all; the longest took 1.5ms.",
		"LIFETIME LIVE PREDICTED HUGE PAGES 10 s 2 B 4 B 4.0 MiB Sites packed by lifetime: 18.",
		"20 moved up a class, 22 down, and 24 released",
		"happened: 40; 80% exact, 95% within one class",
		`"compaction_saved_bytes":16777216,`, `"paused_seconds_total":0.016,"longest_pause_seconds":0.0015,`,
		`"lifetime_classes":[{"class":"ten_seconds","live_bytes":2,"predicted_bytes":4,"huge_page_bytes":4194304}]`,
	} {
		if !strings.Contains(strings.Join(strings.Fields(text), " ")+asJSON, want) {
			t.Errorf("want %s in\n%s%s", want, text, asJSON)
		}
	}
}
