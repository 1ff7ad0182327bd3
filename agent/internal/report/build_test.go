package report_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// worker leaks at one call of /app for each rate, in KiB a second, wherever the module is loaded.
func worker(loadedAt uint64, rateByOffset map[uint64]float64) report.Process {
	offsets := slices.Sorted(maps.Keys(rateByOffset))
	var sites []func(float64) float64
	for _, offset := range offsets {
		sites = append(sites, func(seconds float64) float64 { return seconds * rateByOffset[offset] * 1024 })
	}
	snapshot := abitest.History(60, sites...)
	snapshot.Mappings = []abi.Mapping{{Start: loadedAt, End: loadedAt + 1<<20, LoadBias: loadedAt, Path: "/app"}}
	for i, offset := range offsets {
		snapshot.Sites[i].Frames[0], snapshot.Sites[i].FrameCount = loadedAt+offset+1, 1
	}
	return report.NewProcess(fmt.Sprint(loadedAt), 0, snapshot)
}

func build(detail report.Detail, names symbolize.Namer, processes ...report.Process) *agentv1.Report {
	subject := &report.Subject{Detail: detail}
	for _, process := range processes {
		subject.Add(process, names)
	}
	return report.Build(&agentv1.Container{}, subject, time.UnixMilli(0))
}

func byOffset() symbolize.Namer { return symbolize.New("", symbolize.Options{}).Name }

func labels(r *agentv1.Report) (all []string) {
	for _, site := range r.Leaks.Sites {
		all = append(all, report.Label(site.Stack))
	}
	return all
}

func TestALeakThatIsSmallInEachWorkerCanBeTheWorst(t *testing.T) {
	var workers []report.Process
	for i := range uint64(20) {
		rates := map[uint64]float64{0x10: 100}
		for own := range uint64(6) {
			rates[0x1000+16*i+own] = 1000
		}
		workers = append(workers, worker((i+1)<<32, rates))
	}
	for _, detail := range []report.Detail{report.Brief, report.Bounded, report.Full} {
		got := build(detail, byOffset(), workers...)
		if got.Summary.Leaks.WorstSite != "app+0x10" || got.Leaks.Sites[0].GrowthBytesPerSecond != 20*100*1024 || got.Summary.Leaks.Sites != 20*6+1 {
			t.Errorf("with %+v, got %v and %v", detail, got.Summary.Leaks, got.Leaks.Sites[0])
		}
	}
}

func TestEveryDetailRanksSitesAlike(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var workers []report.Process
		for i := range uint64(1 + random.IntN(12)) {
			rates := map[uint64]float64{}
			for range 30 {
				rates[random.Uint64N(100)] = float64(100 + random.IntN(1000))
			}
			workers = append(workers, worker((i+1)<<32, rates))
		}
		full := labels(build(report.Full, byOffset(), workers...))
		for _, detail := range []report.Detail{report.Brief, report.Bounded} {
			if got, want := labels(build(detail, byOffset(), workers...)), full[:min(len(full), detail.Sites)]; len(got) < 5 || !slices.Equal(got, want) {
				t.Errorf("seed %d: got %q, want %q", seed, got, want)
			}
		}
	}
}

func TestNoOtherSiteIsCalledTheWorstWhileThatOneHasNoName(t *testing.T) {
	allButFirst := func(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
		frames, _ := byOffset()(stacks)
		frames[0] = nil
		return frames, nil
	}
	got := build(report.Brief, allButFirst, worker(1<<32, map[uint64]float64{1: 1000, 2: 100}))
	if got.Summary.Leaks.WorstSite != "" || got.Summary.Leaks.Sites != 2 || !slices.Equal(labels(got), []string{"app+0x2"}) {
		t.Errorf("got %v and %q", got.Summary.Leaks, labels(got))
	}
}

func TestSitesThatAreLeftOutAreCountedOnce(t *testing.T) {
	rates := map[uint64]float64{}
	for offset := range uint64(200) {
		rates[offset] = 100
	}
	got := build(report.Bounded, byOffset(), worker(1<<32, rates), worker(2<<32, rates))
	if len(got.Leaks.Sites) != 64 || !slices.Contains(got.Notes, "136 smaller leaking sites are left out.") {
		t.Errorf("got %d sites and %q", len(got.Leaks.Sites), got.Notes)
	}
}

// This fails for a field that is added to Stats and never filled in, or that is summed by mistake.
func TestEveryNumberOfStatsIsFilledInAndAddsUpUnlessItIsShared(t *testing.T) {
	snapshot := &abi.Snapshot{Header: abi.SegmentHeader{PID: 7}}
	totals := reflect.ValueOf(&snapshot.Totals).Elem()
	for i := range totals.NumField() {
		if field := totals.Field(i); field.CanUint() && field.CanSet() {
			field.SetUint(1)
		}
	}
	shared := regexp.MustCompile(`^(pid|uptime_seconds|stale_after_seconds|visible_ratio|longest_.*|cgroup_.*|.*_(limit|target)_bytes)$`)
	process := report.Process{Snapshot: snapshot}
	one, two := build(report.Full, nil, process).Stats.ProtoReflect(), build(report.Full, nil, process, process).Stats.ProtoReflect()
	fields := one.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		single, err := strconv.ParseFloat(one.Get(field).String(), 64)
		if err != nil {
			continue // It is not a number.
		}
		want := 2 * single
		if shared.MatchString(field.TextName()) {
			want = single
		}
		if got, _ := strconv.ParseFloat(two.Get(field).String(), 64); single == 0 || got != want {
			t.Errorf("%s is %v for one process and %v for two", field.Name(), single, got)
		}
	}
}

func TestATargetKeepsItsSourceWhicheverProcessHasIt(t *testing.T) {
	large := report.Process{Snapshot: &abi.Snapshot{Totals: abi.Totals{LiveBytes: 9}}}
	small := report.Process{Snapshot: &abi.Snapshot{Totals: abi.Totals{MemoryTargetBytes: 5, TargetSource: abi.TargetSourceSetting}}}
	if got := build(report.Full, nil, large, small).Stats; got.MemoryTargetBytes != 5 || got.MemoryTargetSource != abi.TargetSourceSetting.String() {
		t.Errorf("got %d bytes from %s", got.MemoryTargetBytes, got.MemoryTargetSource)
	}
}

func TestAnOutlineKeepsItsLabelsAndLeavesTheReportAlone(t *testing.T) {
	deep := func(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
		frames := []symbolize.Frame{{Function: "xmalloc"}, {Function: "a", File: "a.c"}, {Function: "b"}, {Function: "c", File: "c.c"}, {Function: "d"}}
		return slices.Repeat([][]symbolize.Frame{frames}, len(stacks)), nil
	}
	whole := build(report.Brief, deep, worker(1<<32, map[uint64]float64{1: 1000}))
	outline := report.Outline(whole)
	if !slices.Equal(labels(outline), labels(whole)) || len(outline.Leaks.Sites[0].Stack) != 3 || len(whole.Leaks.Sites[0].Stack) != 5 {
		t.Errorf("got %v from %v", outline.Leaks, whole.Leaks)
	}
}
