package cgroup

import (
	"time"

	"oakum.io/oakum/agent/internal/analyze/course"
	"oakum.io/oakum/agent/internal/report"
)

// A Recorder turns readings into an account.
type Recorder struct {
	report.Account
	last Reading
}

// Record adds a reading to the history.
func (r *Recorder) Record(reading Reading, at time.Time) {
	split := reading.Split
	r.History.Add(course.NewSample(at, split.HeldBytes(), split.TmpfsBytes, r.peakSinceLast(reading)))
	r.Split, r.LimitBytes, r.last = split, reading.LimitBytes, reading
}

// peakSinceLast catches a spike that came and went between two readings. The kernel's peak includes
// page cache, so it says nothing once that has been a large part of it.
func (r *Recorder) peakSinceLast(now Reading) uint64 {
	cache := max(now.Split.PageCacheBytes, r.last.Split.GetPageCacheBytes())
	resumed := r.last.Split == nil && len(r.History.Samples) > 0
	if now.PeakBytes <= r.last.PeakBytes || resumed || cache > now.PeakBytes/2 {
		return 0
	}
	if filled := now.LimitBytes > 0 && now.PeakBytes >= now.LimitBytes-now.LimitBytes/50; filled && r.last.Split == nil {
		return 0 // Page cache may have filled the limit long ago.
	}
	return now.PeakBytes - cache
}
