package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

func describe(processes []Process) About {
	about := About{Source: SourceNone, Processes: len(processes), Notes: []string{}}
	heaps := &report.Subject{Detail: report.Detail{EmptyClasses: true}}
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
			heaps.Add(report.Process{Snapshot: s}, nil)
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
	about.Heap = heapOf(report.Build(&agentv1.Container{}, heaps, about.Taken).Stats)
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

func heapOf(s *agentv1.Stats) *Heap {
	if !s.Active {
		return nil
	}
	heap := &Heap{
		LiveBytes: s.LiveBytes, FootprintBytes: s.FootprintBytes, ResidentBytes: s.ResidentBytes, FragmentationBytes: s.FragmentationBytes,
		StaleBytes: s.StaleBytes, SpilledBytes: s.SpilledBytes, UnreachableBytes: Unknown, CompactionSavedBytes: s.CompactionSavedBytes,
		MemoryTargetBytes: s.MemoryTargetBytes, CgroupLimitBytes: s.CgroupLimitBytes,
		SizeClasses: []SizeClass{}, LifetimeClasses: []LifetimeClass{},
	}
	if s.Proof != nil {
		heap.UnreachableBytes, heap.ScanAgeSeconds = Figure(s.Proof.UnreachableBytes), new(s.Proof.AgeSeconds)
	}
	if s.FootprintBytes > 0 {
		heap.VisibleRatio = new(s.VisibleRatio)
	}
	for _, class := range s.SizeClasses {
		heap.SizeClasses = append(heap.SizeClasses, SizeClass{class.SlotBytes, class.LiveBytes, class.FragmentationBytes})
	}
	for _, class := range s.LifetimeClasses {
		heap.LifetimeClasses = append(heap.LifetimeClasses, LifetimeClass{class.Class, class.LiveBytes})
	}
	return heap
}

// SetVerdict takes it from a report.
func (a *About) SetVerdict(r *agentv1.Report) {
	if d := r.Diagnosis; d != nil {
		a.Verdict = &Verdict{d.Verdict, d.Reason, d.NextStep, r.Summary.GetLeaks().GetWorstSite()}
	}
}

// Unseen is the profile of something that has no stats. It has nothing but a verdict.
func Unseen(r *agentv1.Report, why string) *Profile {
	p := &Profile{Totals: unmeasured(), About: About{
		Source: SourceNone, Command: r.Stats.GetCommand(), PID: int(r.Stats.GetPid()), Taken: time.Now().UTC().Truncate(time.Second),
		Duration: time.Duration(r.Diagnosis.GetCoveredSeconds()) * time.Second, Notes: []string{why},
	}}
	if r.Summary.GetPod() != "" {
		p.Target = r.Summary.Key().String()
	}
	p.Totals.LiveBytes, p.Totals.PeakBytes = Unknown, Unknown
	p.SetVerdict(r)
	p.judge()
	return p
}
