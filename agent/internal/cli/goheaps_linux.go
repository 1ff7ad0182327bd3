package cli

import (
	"fmt"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/goheap"
	"oakum.io/oakum/agent/internal/source/process"
)

const readGoEvery = time.Second

// goHeaps are the Go programs of a process tree. They keep no history, so the command does, for as long as it runs.
type goHeaps struct {
	group *goheap.Group
	watch goWatch
}

func newGoHeaps(watch goWatch, byStack bool) *goHeaps {
	return &goHeaps{process.NewGoGroup(goheap.Detail{Sites: abi.MaxSites, ByStack: byStack}), watch}
}

// withGo returns the target with its Go programs among its members, once they have a history that long.
func (t processTarget) withGo(heaps *goHeaps, watch goWatch) processTarget {
	_, _ = process.NewFamily(t.pid).FollowGo(heaps.group)
	readings := heaps.group.Read()
	var goBytes, otherBytes, watchedMs uint64
	for _, r := range readings {
		goBytes, watchedMs = goBytes+r.Snapshot.Totals.FootprintBytes, max(watchedMs, r.Snapshot.Totals.UptimeMs)
	}
	for _, m := range t.members {
		otherBytes += m.Snapshot.Totals.FootprintBytes
	}
	// A small helper in Go is no reason to keep the user waiting.
	if began := time.Now().Add(-time.Duration(watchedMs) * time.Millisecond); time.Since(began) < watch.least.Duration && goBytes > otherBytes/10 {
		if watch.least.Duration-time.Since(began) > readGoEvery {
			PrintNotes(t.command, fmt.Sprintf("A Go program keeps no history, so this watches for %s. A slow leak needs a longer --for.", report.Duration(watch.least.Seconds())))
		}
		readings = t.watchGo(heaps.group, readings, began.Add(watch.least.Duration))
		if time.Since(began) >= watch.least.Duration && needsLonger(&watch, readings) {
			PrintNotes(t.command, watch.goingOn())
			readings = t.watchGo(heaps.group, readings, began.Add(watch.most))
		}
		t.members, _ = t.pid.Tree()
	}
	t.members = slices.Clip(t.members)
	for _, r := range readings {
		if slices.ContainsFunc(t.members, func(m process.Member) bool { return int(m.PID) == r.PID }) {
			r = r.BesideSegment()
		}
		t.members = append(t.members, process.Member{PID: process.PID(r.PID), Snapshot: r.Snapshot})
	}
	return t
}

func needsLonger(watch *goWatch, readings []goheap.Reading) bool {
	var leaks []analyze.Leak
	for _, r := range readings {
		leaks = append(leaks, analyze.Leaks(r.Snapshot)...)
	}
	if len(leaks) == 0 {
		return false
	}
	worst := slices.MinFunc(leaks, analyze.WorstFirst)
	return watch.goesOnFor(worst.GrowthBytesPerSecond, worst.LiveBytes, worst.LiveBytesError)
}

// watchGo returns the last readings that there were.
func (t processTarget) watchGo(group *goheap.Group, last []goheap.Reading, until time.Time) []goheap.Reading {
	for time.Now().Before(until) {
		time.Sleep(min(readGoEvery, time.Until(until)))
		next := group.Read()
		if len(next) == 0 {
			PrintNotes(t.command, "It ended while it was being watched.")
			break
		}
		last = next
	}
	return last
}
