// Package report is the one way from sources to outputs. Sources add what they read to a Subject, and
// Build sums it, ranks and names its sites, and looks ahead. Outputs only read what Build returns, and
// share the wording that is here.
// Imports: abi, analyze, analyze/course, api/v1, symbolize.
package report

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Below this share of the footprint, finding no leak in the heap says little.
const lowVisibility = 0.5

// Why there is no report. They come wrapped in errors that a user can read.
var (
	ErrNotFound = errors.New("not found")      // no such container, or no report of a dead one
	ErrNoStats  = errors.New("no stats")       // the container exists, but has nothing to profile or trace
	ErrNoProof  = errors.New("no proof")       // the scan was refused or not finished
	ErrBusy     = errors.New("try again soon") // the pod's files are slow, or it has had its share of the agent
)

// Build reports on a subject as of now. summary says which one it is, and gets its figures filled in.
// The report's Summary, Stats and Leaks are never nil.
func Build(summary *agentv1.Container, subject *Subject, now time.Time) *agentv1.Report {
	r := &agentv1.Report{Summary: summary, Stats: &agentv1.Stats{}, Leaks: &agentv1.Leaks{}, Processes: subject.processes}
	if len(subject.members) > 0 {
		subject.addStats(r, now)
		subject.addOutlook(r)
		subject.addTotals(r)
		subject.addSites(r)
	} else {
		subject.addAccount(r)
	}
	subject.addDiagnosis(r, now)
	return r
}

// OfProcess reports in full on a saved process. That is evidence, so every stack keeps its own figures.
func OfProcess(p Process, names symbolize.Namer, now time.Time) *agentv1.Report {
	subject := &Subject{Detail: Full}
	subject.Detail.ByStack = true
	subject.Add(p, names)
	return Build(&agentv1.Container{}, subject, now)
}

// Inactive reports on something that has no stats. Those that are given say why, in their Note.
func Inactive(summary *agentv1.Container, stats *agentv1.Stats) *agentv1.Report {
	r := &agentv1.Report{Summary: summary, Stats: stats, Leaks: &agentv1.Leaks{}, Notes: []string{stats.Note}}
	new(Subject).addDiagnosis(r, time.Now())
	return r
}

func (s *Subject) addStats(r *agentv1.Report, now time.Time) {
	stats := sum(s.members, s.largest)
	stats.Command, stats.SpillDirectory = s.command, s.spillDirectory
	stats.SizeClasses, stats.LifetimeClasses = s.classes.sizes(), s.classes.lifetimes()
	if stats.Note = ageNote(s.largest.Totals, now); stats.Note != "" {
		r.Notes = append(r.Notes, stats.Note)
	}
	if s.runtimeNote != "" {
		r.Notes = append(r.Notes, s.runtimeNote)
	}
	r.Stats, r.Leaks.Proof = stats, stats.Proof
	r.Summary.LiveBytes, r.Summary.FootprintBytes = stats.LiveBytes, stats.FootprintBytes
	r.Summary.StaleBytes, r.Summary.SpilledBytes = stats.StaleBytes, stats.SpilledBytes
}

func (s *Subject) addOutlook(r *agentv1.Report) {
	totals := make([]*abi.Totals, len(s.members))
	for i, m := range s.members {
		totals[i] = m.Totals
	}
	memory, forecast := analyze.SplitMemory(totals), analyze.ForecastExhaustion(s.trends())
	r.Summary.Memory, r.Summary.Forecast = memory, forecast
	if memory.TotalBytes > 0 { // Without /proc, the allocator cannot measure its footprint.
		r.Stats.Memory, r.Stats.Forecast = memory, forecast
		r.Leaks.Memory, r.Leaks.Forecast = memory, forecast
	}
}

func (s *Subject) addTotals(r *agentv1.Report) {
	leaks := &agentv1.LeakTotals{}
	var takenUnixMs uint64
	for _, m := range s.members {
		leaks.LiveBytes += m.leaks.LiveBytes
		leaks.GrowthBytesPerSecond += m.leaks.GrowthBytesPerSecond
		r.HeldFlatBytesPerSecond += m.heldFlatBytesPerSecond
		r.CyclicSites += int32(m.cyclicSites)
		takenUnixMs = max(takenUnixMs, m.Totals.TakenUnixMs)
	}
	r.Summary.Processes, r.Summary.Leaks = int32(len(s.members)), leaks
	// The time is the pod's word, and one far in the future could not even be encoded.
	r.Summary.Taken = timestamppb.New(time.UnixMilli(int64(min(takenUnixMs, uint64(time.Now().UnixMilli())))))
}

func (s *Subject) addSites(r *agentv1.Report) {
	dangling := s.dangling.first(s.Detail.DanglingSites)
	var problems map[string]error
	if s.Detail.Sites > 0 {
		problems = name(slices.Concat(s.leaks.sites, dangling, s.caches.sites))
	}
	lines := slices.Clone(s.leaks.sites)
	if !s.Detail.ByStack {
		lines = byLine(lines)
	}
	lines = slices.DeleteFunc(lines, func(line *site) bool {
		if !line.isBlameless() {
			return false
		}
		r.Summary.Leaks.LiveBytes -= line.leak.LiveBytes
		r.Summary.Leaks.GrowthBytesPerSecond = max(0, r.Summary.Leaks.GrowthBytesPerSecond-line.leak.GrowthBytesPerSecond)
		return true
	})
	pin(lines)
	for _, cache := range byLine(s.caches.sites) {
		if cache.stack != nil {
			r.Leaks.Caches = append(r.Leaks.Caches, cache.leaking())
		}
	}
	lineCount := s.leaks.count - len(s.leaks.sites) + len(lines)
	r.Summary.Leaks.Sites = int32(lineCount)
	leaking := lines[:min(len(lines), s.Detail.Sites)]
	for _, site := range leaking {
		if site.stack != nil {
			r.Leaks.Sites = append(r.Leaks.Sites, site.leaking())
		}
	}
	for _, site := range dangling {
		if site.stack != nil {
			r.Leaks.DanglingSites = append(r.Leaks.DanglingSites, &agentv1.DanglingSite{Stack: site.stack, DanglingBytes: site.danglingBytes})
		}
	}
	if len(leaking) > 0 && leaking[0].stack != nil {
		r.Summary.Leaks.WorstSite = Label(leaking[0].stack)
	}

	note := func(format string, value any) { r.Notes = append(r.Notes, fmt.Sprintf(format, value)) }
	if len(leaking) == 0 && !s.seesManagedHeap && r.Stats.VisibleRatio < lowVisibility {
		note("Only %.0f%% of the footprint comes from malloc; oakum cannot see a leak in the rest.", 100*r.Stats.VisibleRatio)
	}
	if rest := lineCount - len(leaking); rest > 0 {
		note("%d smaller leaking sites are left out.", rest)
	}
	if r.CyclicSites > 0 {
		note("Growth at %d sites is left out, as they were as large on an earlier day and fell back.", r.CyclicSites)
	}
	r.Notes = append(r.Notes, MissingSymbols(problems, s.Detail.SymbolNotes)...)
}

// Outline returns what metrics and summaries show of a Brief report, for keeping. Its stacks are only
// long enough for their Label.
func Outline(whole *agentv1.Report) *agentv1.Report {
	leaks := proto.CloneOf(whole.Leaks)
	for _, site := range leaks.Sites {
		site.Stack, site.Callers = OwnFrames(site.Stack, labelFrames), nil
	}
	for _, site := range leaks.DanglingSites {
		site.Stack = OwnFrames(site.Stack, labelFrames)
	}
	return &agentv1.Report{
		Summary: whole.Summary, Stats: whole.Stats, Leaks: leaks, Processes: whole.Processes,
		CyclicSites: whole.CyclicSites, HeldFlatBytesPerSecond: whole.HeldFlatBytesPerSecond,
	}
}
