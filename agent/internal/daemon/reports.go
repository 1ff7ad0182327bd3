package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/analyze/usage"
	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

const maxReportedSites, maxDanglingSites, maxSymbolNotes = 64, 10, 8

// withFigures fills in what the readings say.
func withFigures(summary insight.Summary, processes []metrics.Process, overview metrics.Overview) insight.Summary {
	var takenUnixMs uint64
	for _, p := range processes {
		if p.Reading == nil {
			continue
		}
		totals := &p.Reading.Totals
		summary.Processes++
		summary.LiveBytes += totals.LiveBytes
		summary.FootprintBytes += totals.FootprintBytes
		summary.StaleBytes += totals.StaleBytes
		summary.SpilledBytes += totals.SpilledBytes
		takenUnixMs = max(takenUnixMs, totals.TakenUnixMs)
	}
	if summary.Processes == 0 {
		return summary
	}
	// The time is the pod's word, and one far in the future could not even be encoded.
	summary.Taken = time.UnixMilli(int64(min(takenUnixMs, uint64(time.Now().UnixMilli())))).UTC()
	summary.Memory, summary.Forecast = overview.Memory, overview.Forecast
	summary.Leaks = insight.LeakTotals{
		Sites: overview.Leaks.Sites, LiveBytes: uint64(overview.Leaks.LiveBytes), GrowthBytesPerSecond: overview.Leaks.GrowthBytesPerSecond,
	}
	if len(overview.Worst) > 0 {
		summary.Leaks.WorstSite = overview.Worst[0].Name
	}
	return summary
}

type namedLeak struct {
	analyze.Leak
	frames []symbolize.Frame
}

// buildReport needs one or more processes. It waits for their names until ctx ends.
func buildReport(ctx context.Context, summary insight.Summary, processes []process, names *isolated.Container, now time.Time) *insight.Report {
	plain, readings := make([]report.Process, len(processes)), make([]metrics.Process, len(processes))
	for i, p := range processes {
		plain[i], readings[i] = p.Process, metrics.Process{Reading: metrics.NewReading(p.Snapshot, p.Verdict, nil)}
		if p.PID == 0 || summary.Ended != nil {
			plain[i].PID = int(p.Snapshot.Header.PID)
		}
	}
	overview := metrics.OverviewOf(readings)
	summary = withFigures(summary, readings, overview)
	found, problems := nameLeaks(ctx, processes, names)
	sites := make([]report.Site, min(len(found), maxReportedSites))
	for i := range sites {
		sites[i] = report.NewSite(found[i].Leak, found[i].frames)
	}
	if len(found) > 0 {
		summary.Leaks.WorstSite = metrics.LabelValue(symbolize.Label(found[0].frames))
	}

	stats := report.ContainerStats(plain, now)
	leaks := report.LeaksOf(sites, stats)
	leaks.DanglingSites = nameDangling(ctx, processes, names)
	if rest := len(found) - len(sites); rest > 0 {
		leaks.Notes = append(leaks.Notes, fmt.Sprintf("%d smaller leaking sites are left out.", rest))
	}
	if overview.CyclicSites > 0 {
		leaks.Notes = append(leaks.Notes, fmt.Sprintf("Growth at %d sites is left out, as they were as large on an earlier day and fell back.", overview.CyclicSites))
	}
	leaks.Notes = append(leaks.Notes, symbolNotes(problems)...)
	return &insight.Report{Summary: summary, Stats: stats, Leaks: leaks, Notes: slices.Clone(leaks.Notes)}
}

// nameLeaks returns all processes' leaks, worst first. Workers that leak at the same place are one site.
func nameLeaks(ctx context.Context, processes []process, names *isolated.Container) (found []namedLeak, problems map[string]error) {
	problems = map[string]error{}
	positions := map[string]int{}
	for _, p := range processes {
		leaks := p.Verdict.Leaks[:min(len(p.Verdict.Leaks), 2*maxReportedSites)]
		stacks := make([][]uint64, len(leaks))
		for i, leak := range leaks {
			stacks[i] = leak.Stack
		}
		frames, missing := resolve(ctx, names, p.Snapshot.Mappings, stacks)
		maps.Copy(problems, missing)
		for i, leak := range leaks {
			place := placeOf(frames[i])
			if position, seen := positions[place]; seen {
				found[position].Leak = found[position].Plus(leak)
				continue
			}
			positions[place] = len(found)
			found = append(found, namedLeak{leak, frames[i]})
		}
	}
	slices.SortStableFunc(found, func(a, b namedLeak) int { return analyze.WorstFirst(a.Leak, b.Leak) })
	return found, problems
}

// nameDangling sums workers' sites as nameLeaks does, and returns the largest few.
func nameDangling(ctx context.Context, processes []process, names *isolated.Container) (found []report.DanglingSite) {
	positions := map[string]int{}
	for _, p := range processes {
		sites := analyze.DanglingSites(p.Snapshot)
		stacks := make([][]uint64, min(len(sites), maxDanglingSites))
		for i := range stacks {
			stacks[i] = sites[i].Stack
		}
		frames, _ := resolve(ctx, names, p.Snapshot.Mappings, stacks)
		for i := range stacks {
			place := placeOf(frames[i])
			if _, seen := positions[place]; !seen {
				positions[place], found = len(found), append(found, report.DanglingSite{Stack: report.NewStack(frames[i])})
			}
			found[positions[place]].DanglingBytes += sites[i].Bytes
		}
	}
	slices.SortStableFunc(found, func(a, b report.DanglingSite) int { return cmp.Compare(b.DanglingBytes, a.DanglingBytes) })
	return found[:min(len(found), maxDanglingSites)]
}

// placeOf is the same for one stack wherever its modules were loaded.
func placeOf(frames []symbolize.Frame) string {
	place := sha256.New()
	for _, frame := range frames {
		fmt.Fprintln(place, frame.Module, frame.Offset)
	}
	return string(place.Sum(nil))
}

func resolve(ctx context.Context, names *isolated.Container, mappings []abi.Mapping, stacks [][]uint64) ([][]symbolize.Frame, map[string]error) {
	if len(stacks) == 0 {
		return nil, nil
	}
	return names.Resolve(ctx, mappings, stacks)
}

func buildProfile(ctx context.Context, processes []process, names *isolated.Container) ([]byte, error) {
	heaps := make([]pprof.Process, len(processes))
	for i, p := range processes {
		heaps[i].Snapshot = p.Snapshot
		heaps[i].Frames, _ = resolve(ctx, names, p.Snapshot.Mappings, pprof.Stacks(p.Snapshot))
	}
	var file bytes.Buffer
	err := pprof.Write(&file, heaps...)
	return file.Bytes(), err
}

func buildUsage(ctx context.Context, key insight.Key, processes []process, names *isolated.Container) ([]byte, error) {
	parts := make([]usage.Process, len(processes))
	for i, p := range processes {
		part := &parts[i]
		*part = usage.Process{PID: cmp.Or(p.PID, int(p.Snapshot.Header.PID)), Snapshot: p.Snapshot, Usage: p.usage, Leaks: p.Verdict.Leaks}
		var problems map[string]error
		part.Frames, problems = resolve(ctx, names, part.Mappings(), part.Stacks())
		part.Notes = symbolNotes(problems)
	}
	whole := usage.Build(parts...)
	whole.Target = key.String()
	var file bytes.Buffer
	err := whole.Save(&file)
	return file.Bytes(), err
}

func symbolNotes(problems map[string]error) (notes []string) {
	for _, module := range slices.Sorted(maps.Keys(problems))[:min(len(problems), maxSymbolNotes)] {
		notes = append(notes, report.MissingSymbols(module, problems[module]))
	}
	return notes
}

func hasNames(r *insight.Report) bool {
	return slices.ContainsFunc(r.Leaks.Sites, func(site report.Site) bool {
		return slices.ContainsFunc(site.Stack, func(frame report.Frame) bool { return frame.Function != "" })
	})
}
