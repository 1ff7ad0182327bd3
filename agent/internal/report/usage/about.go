package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

func describe(processes []Process) About {
	about := About{Source: SourceNone, Processes: len(processes), Notes: []string{}}
	var dropped uint64
	for i := range processes {
		p := &processes[i]
		pid, command := p.PID, ""
		if s := p.Snapshot; s != nil {
			pid, command = cmp.Or(pid, int(s.Header.PID)), s.Command
			about.Taken = unixMilli(s.Totals.TakenUnixMs)
			if p.Usage == nil {
				about.Duration = max(about.Duration, milliseconds(s.Totals.UptimeMs))
			}
			about.Heap = addHeap(about.Heap, s)
		}
		if p.Usage != nil {
			s := &p.Usage.Summary
			pid, command = cmp.Or(pid, int(s.PID)), cmp.Or(command, p.Usage.Command)
			about.addSummary(s)
			dropped += s.DroppedChunks
		}
		if i == 0 {
			about.PID, about.Command = pid, command
		}
		for _, note := range p.Notes {
			if note = clip(note); len(about.Notes) < maxNotes && !slices.Contains(about.Notes, note) {
				about.Notes = append(about.Notes, note)
			}
		}
	}
	if about.Source == SourceNone {
		about.Notes = append(about.Notes,
			"No access has been watched yet, so there are no scores. Watching starts as the heap grows, unless OAKUM_USAGE is false.")
	}
	if dropped > 0 {
		about.Notes = append(about.Notes, fmt.Sprintf("%d chunks are left out, since the process had no room for their sites.", dropped))
	}
	return about
}

func (a *About) addSummary(s *abi.UsageSummary) {
	duration := time.Duration(min(s.DurationNs, maxDuration))
	if s.Source != abi.UsageSourceExact {
		a.Source = SourceSampled
	} else if a.Source == SourceNone {
		a.Source = SourceExact
	}
	a.Taken = unixMilli(s.StartedUnixMs).Add(duration.Truncate(time.Millisecond))
	a.Duration, a.AtExit = max(a.Duration, duration), s.Flags&abi.UsageAtExit != 0
	r := &a.Resolution
	r.Time = max(r.Time, time.Duration(min(s.TimeResolutionNs, maxDuration)))
	r.RangeBytes, r.SamplePeriodBytes = max(r.RangeBytes, s.RangeResolution), max(r.SamplePeriodBytes, s.SamplePeriodBytes)
}

func milliseconds(ms uint64) time.Duration {
	return time.Duration(min(ms, maxDuration/uint64(time.Millisecond))) * time.Millisecond
}

// unixMilli stays within the years that JSON can hold.
func unixMilli(ms uint64) time.Time { return time.UnixMilli(int64(min(ms, 1<<46))).UTC() }

func addHeap(heap *Heap, snapshot *abi.Snapshot) *Heap {
	if heap == nil {
		heap = &Heap{UnreachableBytes: Unknown, SizeClasses: []SizeClass{}, LifetimeClasses: []LifetimeClass{}}
	}
	t := &snapshot.Totals
	heap.LiveBytes += t.LiveBytes
	heap.FootprintBytes += t.FootprintBytes
	heap.ResidentBytes += t.ResidentBytes
	heap.FragmentationBytes += t.FragmentationBytes
	heap.StaleBytes += t.StaleBytes
	heap.SpilledBytes += t.SpilledBytes
	heap.CompactionSavedBytes += t.CompactionSavedBytes
	heap.MemoryTargetBytes = max(heap.MemoryTargetBytes, t.MemoryTargetBytes)
	heap.CgroupLimitBytes = max(heap.CgroupLimitBytes, t.CgroupLimitBytes)
	if t.ProvedUptimeMs > 0 {
		heap.UnreachableBytes = heap.UnreachableBytes.plus(Figure(t.UnreachableBytes))
	}
	for _, class := range snapshot.SizeClasses {
		// Less one, the 0 of large objects wraps around to come last.
		at, found := slices.BinarySearchFunc(heap.SizeClasses, class.SlotBytes,
			func(c SizeClass, slotBytes uint64) int { return cmp.Compare(c.SlotBytes-1, slotBytes-1) })
		if !found {
			if len(heap.SizeClasses) == maxSizeClasses {
				continue
			}
			heap.SizeClasses = slices.Insert(heap.SizeClasses, at, SizeClass{SlotBytes: class.SlotBytes})
		}
		heap.SizeClasses[at].LiveBytes += class.LiveBytes
		heap.SizeClasses[at].FragmentationBytes += class.FragmentationBytes
	}
	for i, class := range snapshot.LifetimeClasses {
		if i == len(heap.LifetimeClasses) {
			heap.LifetimeClasses = append(heap.LifetimeClasses, LifetimeClass{Class: abi.Lifetime(i).String()})
		}
		heap.LifetimeClasses[i].LiveBytes += class.LiveBytes
	}
	return heap
}
