package report

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/analyze/course"
)

// Processes with stats speak for a subject only if they hold this much of it.
const leastSeenShare = 0.75

// Account is what the kernel says of a subject, with or without the allocator: that of a cgroup, or the
// sum of a process tree.
type Account struct {
	Split   *agentv1.MemorySplit // the newest; nil if it was never read
	History course.History
	// LimitBytes is 0 if there is none. OthersBytes is what processes outside the subject hold of it.
	LimitBytes, OthersBytes uint64
	// Killed is when an OOM kill ended this run; zero if none did.
	Killed time.Time
	// NodeRanOut says that the kill came while the cgroup was within its limit.
	NodeRanOut bool
	// LastKill is the latest before that, of this run or an earlier one.
	LastKill *agentv1.OOMKill
	// OptIn is the label that would inject a container whose pod did not opt in; empty for all others.
	OptIn string
	// Unread is a sentence that says why there is no history, if that is known.
	Unread string

	peakBytes uint64 // as last recorded
}

// Record adds a reading. peakBytes is the most that the subject has ever had, page cache included, or 0.
func (a *Account) Record(split *agentv1.MemorySplit, limitBytes, peakBytes uint64, at time.Time) {
	a.History.Add(course.NewSample(at, split.HeldBytes(), split.TmpfsBytes, a.peakSinceLast(split, limitBytes, peakBytes)))
	a.Split, a.LimitBytes, a.peakBytes = split, limitBytes, peakBytes
}

// peakSinceLast catches a spike that came and went between two readings. The kernel's peak says
// nothing once page cache may have been a large part of it.
func (a *Account) peakSinceLast(split *agentv1.MemorySplit, limitBytes, peakBytes uint64) uint64 {
	cache := max(split.PageCacheBytes, a.Split.GetPageCacheBytes())
	// Before the first reading, cache may have filled the limit, or an earlier agent has seen the peak.
	doubtful := a.Split == nil && (len(a.History.Samples) > 0 || limitBytes > 0 && peakBytes >= limitBytes-limitBytes/50)
	if peakBytes <= a.peakBytes || doubtful || cache > peakBytes/2 {
		return 0
	}
	return peakBytes - cache
}

// HasStats reports whether a process that could be read has been added.
func (s *Subject) HasStats() bool { return len(s.members) > 0 }

// addAccount gives a subject that has no stats the figures that the kernel has.
func (s *Subject) addAccount(r *agentv1.Report) {
	if r.Stats.Note = s.NoStats; s.NoStats != "" {
		r.Notes = append(r.Notes, s.NoStats)
	}
	if s.Account == nil || len(s.Account.History.Samples) == 0 {
		return
	}
	split, samples := s.Account.Split, s.Account.History.Samples
	total := split.HeldBytes() + split.GetPageCacheBytes()
	r.Summary.Memory = &agentv1.Memory{Basis: split.GetBasis(), TotalBytes: total, OutsideMallocBytes: total}
	r.Summary.Taken = timestamppb.New(time.UnixMilli(samples[len(samples)-1].UnixMs))
}

// course prefers the kernel's account. Without one, each process has its footprint's history in its stats.
// Those miss short peaks, tmpfs and the kernel's memory, so no advice rests on them alone.
func (s *Subject) course() (whole course.Course, measured bool) {
	var kernels course.Course
	if s.Account != nil {
		if kernels = course.Of(s.Account.History); kernels.Known {
			return kernels, true
		}
	}
	for _, m := range s.members {
		part := course.Of(footprintHistory(m.Totals, m.clock))
		if m.cyclicSites > 0 {
			part.Rise = course.Rise{} // A segment's history is too short to show the cycle.
		}
		whole = whole.Plus(part)
	}
	if !whole.Known && kernels.PeakBytes > 0 || whole.HeldBytes < leastSeenShare*kernels.HeldBytes {
		return kernels, true
	}
	whole.PeakBytes = max(whole.PeakBytes, kernels.PeakBytes)
	return whole, kernels.PeakBytes > 0
}

func footprintHistory(totals *abi.Totals, clock *abi.HistoryClock) course.History {
	history := course.History{Started: time.UnixMilli(0)}
	for level := range clock.UptimeMs {
		for i, uptimeMs := range clock.UptimeMs[level] {
			if kib := totals.AnonymousHistoryKib[level][i]; uptimeMs > 0 && uptimeMs <= totals.UptimeMs && kib > 0 {
				history.Samples = append(history.Samples, course.NewSample(time.UnixMilli(int64(uptimeMs)), 1024*uint64(kib), 0, 0))
			}
		}
	}
	slices.SortFunc(history.Samples, func(a, b course.Sample) int { return cmp.Compare(a.UnixMs, b.UnixMs) })
	history.Samples = slices.CompactFunc(history.Samples, func(a, b course.Sample) bool { return a.UnixMs == b.UnixMs })
	return history
}

func (s *Subject) trends() []analyze.Process {
	trends := make([]analyze.Process, len(s.members))
	for i, m := range s.members {
		trends[i] = m.Process
	}
	return trends
}
