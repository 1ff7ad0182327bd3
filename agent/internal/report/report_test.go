package report_test

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"
	"unicode"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/export/text"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

type table interface{ WriteTable(io.Writer) error }

func statsOf(snapshot *abi.Snapshot, now time.Time) text.Stats {
	return statsOfAll([]report.Process{report.NewProcess("", 1, snapshot)}, now)
}

func statsOfAll(processes []report.Process, now time.Time) text.Stats {
	subject := &report.Subject{Detail: report.Full}
	for _, process := range processes {
		subject.Add(process, nil)
	}
	return text.Stats{Stats: report.Build(&agentv1.Container{}, subject, now).Stats}
}

type notedLeaks struct {
	text.Leaks
	Notes []string
}

func leaksOf(t *testing.T, snapshot *abi.Snapshot, now time.Time) notedLeaks {
	found := report.OfProcess(report.NewProcess("", 1, snapshot), symbolize.New(t.TempDir(), symbolize.Options{}).Name, now)
	return notedLeaks{text.Leaks{Leaks: found.Leaks}, found.Notes}
}

func render(t *testing.T, r table) (asTable, asJSON string) {
	var tableText, jsonText strings.Builder
	if err := r.WriteTable(&tableText); err != nil {
		t.Fatal(err)
	}
	if err := report.WriteJSON(&jsonText, r); err != nil {
		t.Fatal(err)
	}
	return tableText.String(), jsonText.String()
}

func TestLeaksHaveExactlyTheDocumentedJSON(t *testing.T) {
	none := leaksOf(t, abitest.History(9), time.Now())
	if _, got := render(t, none); got != `{"sites":[],"verdict":"unknown",`+
		`"reason":"Its stats are only 9s old, which is too young to judge.","next_step":"Ask again in half a minute."}`+"\n" {
		t.Errorf("got %s", got)
	}
	one := &agentv1.Leaks{Sites: []*agentv1.Site{{
		Stack: []*agentv1.Frame{{Function: "f<int>", File: "a.cc", Line: 3}}, LiveBytes: 9, StaleBytes: 4, GrowthBytesPerSecond: 2,
	}}}
	want := `{"sites":[{"stack":[{"function":"f<int>","file":"a.cc","line":3}],"live_bytes":9,"stale_bytes":4,"growth_bytes_per_second":2}]}`
	if _, got := render(t, text.Leaks{Leaks: one}); got != want+"\n" {
		t.Errorf("got %s", got)
	}
}

func TestStatsSayThatSpillingIsOnOnlyIfItIs(t *testing.T) {
	for name, c := range map[string]struct {
		processes []abi.Shortage // the largest first
		state     abi.SpillState
		shortage  string
		sentence  string
	}{
		"with room":          {[]abi.Shortage{abi.ShortageRoom}, abi.SpillStateReady, "room", "\nThere is room, so memory is only watched."},
		"with room, no disk": {[]abi.Shortage{abi.ShortageRoom}, abi.SpillStateDiskFull, "room", "\nSpilling is off: "},
		"asked":              {[]abi.Shortage{abi.ShortageAsked}, abi.SpillStateReady, "asked", "\nSpilling is on."},
		"one of two short":   {[]abi.Shortage{abi.ShortageRoom, abi.ShortageShort}, abi.SpillStateReady, "short", "\nMemory is short. Spilling is on."},
	} {
		var processes []report.Process
		for i, shortage := range c.processes {
			snapshot := abitest.History(9)
			snapshot.Totals.Shortage, snapshot.Totals.SpillState, snapshot.Totals.FootprintBytes = shortage, c.state, 1<<30>>i
			processes = append(processes, report.NewProcess("", 1+i, snapshot))
		}
		table, asJSON := render(t, statsOfAll(processes, time.Now()))
		if !strings.Contains(table, c.sentence) || strings.Contains(table, "is on.") != strings.Contains(c.sentence, "is on.") ||
			!strings.Contains(asJSON, `"shortage":"`+c.shortage+`"`) {
			t.Errorf("%s:\n%s\n%s", name, table, asJSON)
		}
	}
}

func TestStaleBytesAndThoseOfUnknownStalenessShowInObserveModeToo(t *testing.T) {
	snapshot := abitest.History(9, func(seconds float64) float64 { return seconds * 1e7 })
	totals, site := &snapshot.Totals, &snapshot.Sites[0]
	totals.Mode, totals.StaleBytes, totals.StalenessUnknownBytes, site.StalenessUnknownBytes = abi.ModeObserve, 7<<20, 5<<20, 3<<20
	stats, statsJSON := render(t, statsOf(snapshot, time.Now()))
	leaks, leaksJSON := render(t, leaksOf(t, snapshot, time.Now()))
	all := strings.Join(strings.Fields(stats+statsJSON+leaks+leaksJSON), " ")
	for _, want := range []string{
		"stale 7.0 MiB untouched", "perhaps stale 5.0 MiB", `"staleness_unknown_bytes":5242880`,
		"3.0 MiB perhaps stale", `"staleness_unknown_bytes":3145728`,
	} {
		if !strings.Contains(all, want) {
			t.Errorf("no %q in %s", want, all)
		}
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const hostile = "é\x1b[2J\r\nforged\u009b\u202e\x7f\U000e0001"
	snapshot := abitest.History(9, func(seconds float64) float64 { return seconds * 1e6 })
	snapshot.Command, snapshot.SpillDirectory = hostile, hostile+"\x9b"
	snapshot.Mappings = []abi.Mapping{{End: 9, Path: hostile}}
	leaks := leaksOf(t, snapshot, time.Now())
	leaks.Sites[0].Stack = append(leaks.Sites[0].Stack, &agentv1.Frame{Function: hostile, File: hostile})
	leaksTable, leaksJSON := render(t, leaks)
	statsTable, statsJSON := render(t, statsOf(snapshot, time.Now()))
	for _, text := range []string{leaksTable, leaksJSON, statsTable, statsJSON, strings.Join(leaks.Notes, " ")} {
		if !strings.Contains(text, "é") || strings.Contains(text, "\nforged") || strings.Contains(text, "\x9b") ||
			strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("got %q", text)
		}
	}
	var decoded agentv1.Stats
	if err := json.Unmarshal([]byte(statsJSON), &decoded); err != nil || decoded.Command != hostile {
		t.Errorf("JSON gave back %q (%v)", decoded.Command, err)
	}
}

func TestEverySpillStateHasItsOwnCause(t *testing.T) {
	seen := map[string]bool{}
	for state := abi.SpillStateObserving; state.String() != "unknown"; state++ {
		stats := statsOf(&abi.Snapshot{Totals: abi.Totals{SpillState: state}}, time.Now())
		text, _ := render(t, stats)
		if seen[stats.SpillCause] || strings.Contains(text, "does not know") || !strings.Contains(text, "Spilling is off: "+stats.SpillCause) {
			t.Errorf("%v:\n%s", state, text)
		}
		seen[stats.SpillCause] = true
	}
}

func TestAReportSaysWhatItCannotSee(t *testing.T) {
	snapshot := &abi.Snapshot{Totals: abi.Totals{TakenUnixMs: 1000, FootprintBytes: 1000, ResidentBytes: 90, MetadataBytes: 10}}
	now := time.UnixMilli(61000)
	text, _ := render(t, statsOf(snapshot, now))
	notes := strings.Join(leaksOf(t, snapshot, now).Notes, " ")
	for _, got := range []string{text, notes} {
		if !strings.Contains(got, "10% of the footprint") || !strings.Contains(got, "1m0s old") {
			t.Errorf("got %s", got)
		}
	}
}

func TestBothReportsShowTheSplitAndBothForecasts(t *testing.T) {
	snapshot := abitest.History(100, func(seconds float64) float64 { return seconds * (1 << 20) })
	snapshot.Sites[0].Flags = abi.SiteRouted
	totals := &snapshot.Totals
	totals.LiveBytes, totals.SpilledBytes, totals.ResidentBytes, totals.FootprintBytes = 100<<20, 70<<20, 30<<20, 32<<20
	totals.WatchedBytes = totals.SpilledBytes
	totals.CgroupUsageBytes, totals.CgroupLimitBytes, totals.SpillLimitBytes = 40<<20, 64<<20, 568<<20
	if text, _ := render(t, statsOf(snapshot, time.Now())); !strings.Contains(text, "any process of the cgroup that is not shown") {
		t.Errorf("other processes' heaps pass for memory outside malloc in\n%s", text)
	}
	for _, r := range []table{statsOf(snapshot, time.Now()), leaksOf(t, snapshot, time.Now())} {
		text, asJSON := render(t, r)
		for _, want := range []string{
			"Of the cgroup's 40.0 MiB in RAM: in use 30.0 MiB 75%", "outside malloc 10.0 MiB 25%",
			"limit of 64.0 MiB: as it is in 10 min", "without oakum already",
			`"memory":{"basis":"cgroup","total_bytes":41943040,`, `"exhaustion_seconds":598,"exhaustion_without_oakum_seconds":0}`,
		} {
			if !strings.Contains(strings.Join(strings.Fields(text), " ")+asJSON, want) {
				t.Errorf("want %s in\n%s%s", want, text, asJSON)
			}
		}
	}
}
