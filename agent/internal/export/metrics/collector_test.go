package metrics_test

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

var update = flag.Bool("update", false, "rewrite the golden scrape")

// scraper returns a function that scrapes one collector, which sees the given groups.
func scraper(t *testing.T) func(...metrics.Group) string {
	var current []metrics.Group
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector([]string{"pod"}, func() []metrics.Group { return current }))
	return func(groups ...metrics.Group) string {
		current = groups
		response := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		if response.Code != http.StatusOK {
			t.Fatal(response.Body)
		}
		return response.Body.String()
	}
}

// A process is a snapshot whose stacks all have one name.
type process struct {
	report.Process
	site string
}

func newProcess(id, site string, snapshot *abi.Snapshot) process {
	return process{report.NewProcess(id, 0, snapshot), site}
}

func unreadable(id string) process { return process{Process: report.Process{ID: id}} }

func (p process) names(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
	var frames []symbolize.Frame
	for function := range strings.SplitSeq(p.site, " < ") {
		frames = append(frames, symbolize.Frame{Function: function, Module: p.site})
	}
	return slices.Repeat([][]symbolize.Frame{frames}, len(stacks)), nil
}

func pod(name string, processes ...process) metrics.Group {
	subject := &report.Subject{Detail: report.Brief}
	for _, p := range processes {
		subject.Add(p.Process, p.names)
	}
	return metrics.Group{Labels: []string{name}, Report: report.Build(&agentv1.Container{}, subject, time.Now())}
}

func leaking(id, site string) process {
	snapshot := abitest.History(30, func(seconds float64) float64 { return seconds * (1 << 20) })
	snapshot.Totals = abi.Totals{
		UptimeMs: 30000, Mode: abi.ModeTolerate, SpillState: abi.SpillStateDiskFull,
		MemoryTargetBytes: 1, SpillLimitBytes: 2, LiveBytes: 3, WatchedBytes: 4, ResidentBytes: 5, FragmentationBytes: 6,
		CachedBytes: 7, StaleBytes: 8, SpilledBytes: 9, SpillFileBytes: 10, MetadataBytes: 11, FootprintBytes: 12,
		CgroupUsageBytes: 14, EvictedBytesTotal: 15, ReturnedBytesTotal: 16, RewarmedBytesTotal: 17,
		ReleasedBytesTotal: 18, AgeingFaultsTotal: 19, SpillFaultsTotal: 20, FaultCostNsTotal: 21e6, SamplesTotal: 22,
		DroppedSamplesTotal: 23, BackgroundCPUNsTotal: 24e6,
		AdoptionState: abi.AdoptionStatePauseUnsafe, AdoptedPagesTotal: 64, OverTargetBytes: 65, InUseBytes: 66, UnmovableBytes: 67,
		CompactionState: abi.CompactionStatePauseSlow, CompactionSavedBytes: 25, CompactedBytes: 26, CompactionMappings: 27,
		MergedPagesTotal: 28, SplitPagesTotal: 29, PausesTotal: 30, PausesAbandonedTotal: 31, PausedNsTotal: 32e6, LongestPauseNs: 33e5,
		PlacedSiteCount: 34, HugePagesPromotedTotal: 35, HugePagesDemotedTotal: 36, HugePagesReleasedTotal: 37,
		PredictionsExactTotal: 38, PredictionsOneOffTotal: 39, PredictionsWrongTotal: 40, LongPausesTotal: 47,
		ScanState: abi.ScanStateNoHeadroom, ScansTotal: 48, ScansSkippedTotal: 49, ScanCPUNsTotal: 50e6, ProvedUptimeMs: 25000, ScanPauseNs: 51e5,
		ReachableBytes: 52, UnreachableBytes: 53, ReachableStaleBytes: 54, ReclaimedBytesTotal: 55, ReclaimedObjectsTotal: 56,
		QuarantineState: abi.QuarantineStateOverflowing, QuarantinedBytes: 57, DanglingBytes: 58, DoubleFreesTotal: 59, ReleasedUncheckedBytesTotal: 60,
	}
	snapshot.Sites[0].UnreachableBytes, snapshot.Sites[0].ReachableStaleBytes, snapshot.Sites[0].DanglingBytes = 61, 62, 63
	snapshot.LifetimeClasses = []abi.LifetimeClass{
		abi.LifetimeUnknown:   {LiveBytes: 45, PredictedBytes: 46},
		abi.LifetimeOneSecond: {LiveBytes: 41}, abi.LifetimeImmortal: {LiveBytes: 42, PredictedBytes: 43, HugePageBytes: 44},
	}
	p := newProcess(id, site, snapshot)
	snapshot.Totals.CgroupLimitBytes, p.Trend.BytesPerSecond = 1300, 5
	return p
}

func TestAScrapeMatchesTheGoldenFile(t *testing.T) {
	const golden = "testdata/scrape.txt"
	web := pod("web", leaking("1", "grow < main"), leaking("2", "grow < main"), unreadable("3"))
	web.Report.HeldFlatBytesPerSecond = 128
	got := scraper(t)(web)
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(golden); err != nil || got != string(want) {
		t.Errorf("the scrape differs from %s (%v):\n%s", golden, err, got)
	}
	if problems, err := promlint.New(strings.NewReader(got)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestCountersNeverGoBackwardsOrCountTwice(t *testing.T) {
	faults := func(id string, count uint64) process {
		return newProcess(id, "", &abi.Snapshot{Totals: abi.Totals{SpillFaultsTotal: count}})
	}
	scrape := scraper(t)
	for _, step := range []struct {
		event     string
		processes []process
		want      int
	}{
		{"two start", []process{faults("a", 10), faults("b", 5)}, 15},
		{"one is missed", []process{faults("a", 11)}, 16},
		{"it is back", []process{faults("a", 11), faults("b", 6)}, 17},
		{"one is unreadable", []process{unreadable("a"), faults("b", 6)}, 17},
		{"an older slot is read", []process{faults("a", 10)}, 17},
		{"both are replaced", []process{faults("c", 2)}, 19},
	} {
		want := fmt.Sprintf("oakum_spill_faults_total{pod=\"web\"} %d\n", step.want)
		if got := scrape(pod("web", step.processes...)); !strings.Contains(got, want) {
			t.Fatalf("after %s, want %s in\n%s", step.event, want, got)
		}
	}
}

func TestAFeatureHasSeriesOnlyOnceItIsUsedAndThenKeepsThem(t *testing.T) {
	scrape := scraper(t)
	with := func(id string, totals abi.Totals) string {
		return scrape(pod("web", newProcess(id, "", &abi.Snapshot{Totals: totals, LifetimeClasses: make([]abi.LifetimeClass, abi.LifetimeCount)})))
	}
	others := regexp.MustCompile(`oakum_\w*(pause|lifetime|huge_pages|placed|predictions)`)
	if got := with("a", abi.Totals{}); others.MatchString(got) || strings.Contains(strings.ReplaceAll(got, "oakum_compaction_processes", ""), "compact") || strings.Contains(got, "_pages_") {
		t.Errorf("with no feature in use:\n%s", got)
	}
	got := with("a", abi.Totals{MergedPagesTotal: 16, CompactionSavedBytes: 4096})
	if others.MatchString(got) || !strings.Contains(got, "oakum_split_pages_total{pod=\"web\"} 0\n") {
		t.Errorf("after a merge:\n%s", got)
	}
	got = with("b", abi.Totals{})
	for _, want := range []string{"oakum_merged_pages_total{pod=\"web\"} 16\n", "oakum_compaction_saved_bytes{pod=\"web\"} 0\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("after the process is replaced, want %s in\n%s", want, got)
		}
	}
	if got := scrape(pod("web", unreadable("b"))); strings.Contains(got, "oakum_compaction_saved_bytes") {
		t.Errorf("a saving is claimed for an unreadable process:\n%s", got)
	}
}

func TestProofAndDoubleFreesHaveNoSeriesWhileTheyAreNotKnown(t *testing.T) {
	with := func(totals abi.Totals) string {
		snapshot := abitest.History(30, func(seconds float64) float64 { return seconds * (1 << 20) })
		totals.UptimeMs = snapshot.Totals.UptimeMs
		snapshot.Totals = totals
		return scraper(t)(pod("web", newProcess("", "grow", snapshot)))
	}
	unknown := regexp.MustCompile(`(?m)^oakum_\w*(reachable|proof|double_frees|dangling|quarantine|reclaimed).*`)
	if got := with(abi.Totals{ScanState: abi.ScanStateNoHeadroom, ScansSkippedTotal: 1}); unknown.MatchString(got) {
		t.Errorf("with no scan, got %s", unknown.FindString(got))
	}
	got := with(abi.Totals{Mode: abi.ModeReclaim, ProvedUptimeMs: 1, QuarantineState: abi.QuarantineStateProtecting})
	for _, want := range []string{
		`oakum_unreachable_bytes{pod="web"} 0`, `oakum_leak_site_unreachable_bytes{pod="web",site="grow"} 0`,
		`oakum_double_frees_total{pod="web"} 0`, `oakum_reclaimed_bytes_total{pod="web"} 0`,
	} {
		if !strings.Contains(got, want+"\n") {
			t.Errorf("after a scan that found nothing, want %s", want)
		}
	}
}

func TestSeriesAreBoundedAndEndWithTheirGroup(t *testing.T) {
	var processes []process
	for i := range 1000 {
		process := leaking(fmt.Sprint(i), fmt.Sprint(i, strings.Repeat("é", 500)))
		process.Snapshot.Totals.Mode, process.Snapshot.Totals.SpillState = abi.Mode(i), abi.SpillState(i)
		process.Snapshot.Totals.CompactionState, process.Snapshot.Totals.AdoptionState = abi.CompactionState(i), abi.AdoptionState(i)
		process.Snapshot.Totals.ScanState, process.Snapshot.Totals.QuarantineState = abi.ScanState(i), abi.QuarantineState(i)
		process.Snapshot.LifetimeClasses[i%abi.LifetimeCount] = abi.LifetimeClass{LiveBytes: 1, PredictedBytes: 1, HugePageBytes: 1}
		process.Snapshot.Sites[0].Frames[0], process.Verdict.Leaks[0].Stack[0] = uint64(i), uint64(i)
		processes = append(processes, process)
	}
	scrape, web := scraper(t), pod("web", processes...)
	web.Report.HeldFlatBytesPerSecond = 64
	web.Report.Summary.Split, web.Report.Summary.OomKill = &agentv1.MemorySplit{KernelBytes: new(uint64)}, &agentv1.OOMKill{}
	if series := strings.Count(scrape(web), "\noakum_"); series != 196 {
		t.Errorf("got %d series, and the documented bound is 196", series)
	}
	if got := scrape(); got != "" {
		t.Errorf("left over:\n%s", got)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	got := scraper(t)(pod("w\xffb", leaking("1", "a\"}1\nfake\x1b[2J\xff")))
	if want := `oakum_leak_site_live_bytes{pod="w�b",site="a\"}1�fake�[2J�"}`; !strings.Contains(got, want) {
		t.Errorf("want %s in\n%s", want, got)
	}
}

// One scrape of 250 containers, each a process whose 100 sites were loaded at start-up but for one leak.
func BenchmarkScrapeOf250Processes(b *testing.B) {
	sites := []func(float64) float64{func(seconds float64) float64 { return seconds * 1e5 }}
	for range 99 {
		sites = append(sites, func(float64) float64 { return 4e6 })
	}
	segment := bytes.NewReader(abitest.Segment(abitest.History(30000, sites...)))
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector([]string{"pod"}, func() (groups []metrics.Group) {
		for i := range 250 {
			snapshot, err := abi.Read(segment)
			if err != nil {
				panic(err)
			}
			groups = append(groups, pod(fmt.Sprint(i), newProcess("", "grow", snapshot)))
		}
		return groups
	}))
	for b.Loop() {
		if _, err := registry.Gather(); err != nil {
			b.Fatal(err)
		}
	}
}
