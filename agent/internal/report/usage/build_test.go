package usage_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/report/usage/usagetest"
)

const leakRate = 1 << 20

func leakingSnapshot() *abi.Snapshot {
	snapshot := abitest.History(60, func(seconds float64) float64 { return leakRate * seconds })
	snapshot.Sites[0].StaleBytes, snapshot.Sites[0].UnreachableBytes = 1000, 2000
	snapshot.SizeClasses = []abi.SizeClass{{SlotBytes: 0, LiveBytes: 5}, {SlotBytes: 64, LiveBytes: 7, FragmentationBytes: 3}}
	return snapshot
}

func TestStatsAloneGiveLeaksAndFragmentationButNoScores(t *testing.T) {
	snapshot := leakingSnapshot()
	process := usage.Process{Snapshot: snapshot, Leaks: analyze.Leaks(snapshot)}
	profile := usage.Build(process, process)
	if len(profile.Sites) != 1 || profile.Source != usage.SourceNone || !strings.Contains(profile.Notes[0], "no scores") {
		t.Fatalf("the profile is %+v", profile)
	}
	site := profile.Sites[0]
	if !site.Leaking || site.GrowthBytesPerSecond < 1.9*leakRate || site.LiveBytes != 120*leakRate || site.StaleBytes != 2000 ||
		site.Timeline[len(site.Timeline)-1].LiveBytes != 120*leakRate {
		t.Errorf("two processes with one leak gave %+v", site)
	}
	if site.UnreachableBytes.Known() || site.WastedBytes.Known() || site.Severity.Known() || profile.Totals.Scores.Usage.Known() {
		t.Errorf("it claims what was never measured: %+v", site.Measures)
	}
	if classes := profile.Heap.SizeClasses; len(classes) != 2 || classes[0] != (usage.SizeClass{SlotBytes: 64, LiveBytes: 14, FragmentationBytes: 6}) {
		t.Errorf("the size classes are %+v", classes)
	}
	useFully(t, profile)

	snapshot.Totals.ProvedUptimeMs = 1
	if got := usage.Build(process).Sites[0].UnreachableBytes; got != 2000 {
		t.Errorf("after a scan, %v bytes are unreachable", got)
	}
}

func TestUsageIsReadFromItsSlotOnceItIsThere(t *testing.T) {
	stats := abitest.Slot(1, abitest.Sections(leakingSnapshot())...)
	if _, err := abi.ReadUsage(bytes.NewReader(abitest.Assemble(abi.SegmentHeader{}, stats))); !errors.Is(err, abi.ErrNotReady) {
		t.Errorf("an older allocator's segment gave %v", err)
	}
	segment := abitest.Assemble(abi.SegmentHeader{}, stats, nil, nil, usagetest.Slot(usagetest.Synthetic(5).Usage))
	records, err := abi.ReadUsage(bytes.NewReader(segment))
	must(t, err)
	if len(records.Sites) != 5 || len(records.Stack(4)) != 12 {
		t.Errorf("the records are %+v", records)
	}
}

func TestAnEmptyRunGivesAnEmptyReport(t *testing.T) {
	profile := usage.Build(usagetest.Synthetic(0))
	useFully(t, profile)
	if diff, err := usage.Compare(profile, profile, usage.Limits{Gates: usage.Gates}); err != nil || diff.Regressed || len(profile.Sites) > 0 {
		t.Errorf("got %+v and %v", diff, err)
	}
}

func TestAShortNameKeepsJustTheScopesAndTheFunction(t *testing.T) {
	for function, want := range map[string]string{
		"grow": "grow", "(anonymous namespace)::grow(int)": "grow", "operator new(unsigned long)": "operator new",
		"std::pair<int, long>* shop::Cart<void (*)(int)>::add<char>(char const&)": "shop::Cart::add",
		"shop::Log<int>::operator<<(int)":                                         "shop::Log::operator<<", "shop::cooperator_of<int>(int)": "shop::cooperator_of",
		"<shop::Cart as core::clone::Clone>::clone": "<shop::Cart as core::clone::Clone>::clone",
	} {
		if got := report.ShortName(function); got != want {
			t.Errorf("%s became %s, want %s", function, got, want)
		}
	}
}
