package report

import (
	"fmt"
	"math"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const (
	// Room for the program's own files, and for a peak a little higher than any that was seen.
	limitMargin, requestMargin = 1.18, 1.05
	// A kill shows only that the peak is above the limit.
	guessFactor = 2
	// A runtime needs about half of this to start a container.
	leastLimitBytes = 16 << 20
	// Less than a day may miss the day's peak.
	fullDaySeconds = 24 * 3600
)

// advise gives no limit for memory that grows, since every limit would be reached.
func (f findings) advise(d *agentv1.Diagnosis) {
	note := func(format string, values ...any) { d.Evidence = append(d.Evidence, fmt.Sprintf(format, values...)) }
	kill, peak := f.recentKill(d), f.PeakBytes
	if leaks := f.summary.Leaks; leaks.GetSites() > 0 && f.BytesPerSecond > 2*leaks.GrowthBytesPerSecond {
		note("Memory as a whole grows by %s, so most of the growth is not at those sites.", Rate(f.BytesPerSecond))
	}
	if kill.GetCause() == agentv1.CauseLeak && f.Seconds > 0 && f.AgeSeconds < 120 && !f.account.Killed.IsZero() {
		note("It lived for only %s. A start-up that loads more than the limit looks the same.", Duration(f.AgeSeconds))
	}
	switch {
	case d.Verdict != agentv1.VerdictSpiking && d.Verdict != agentv1.VerdictTight && d.Verdict != agentv1.VerdictSteady:
		f.adviseSpilling(d, f.HeldBytes)
		return
	case kill.GetCause() == agentv1.CauseSpike || kill.GetCause() == agentv1.CauseLowLimit:
		d.AdviceIsGuess, d.AdvisedLimitBytes = true, roundUp(guessFactor*float64(kill.LimitBytes))
		usual := f.UsualBytes
		if kill.Cause == agentv1.CauseLowLimit || usual == 0 {
			usual = float64(kill.LimitBytes)
		}
		d.AdvisedRequestBytes = roundUp(requestMargin * usual)
		note("The kill hid the true peak, so the advice is a guess. Ask again after a run that survives.")
		return
	case kill != nil && kill.Cause != agentv1.CauseNode:
		note("This run has not yet shown what killed the last one, so there is no advice.")
		return
	case d.OomKill.GetCause() == agentv1.CauseSpike || d.OomKill.GetCause() == agentv1.CauseLowLimit:
		peak = max(peak, float64(d.OomKill.LimitBytes)) // It has needed more than that before.
	}
	if !f.measured {
		return // The processes' own histories miss short peaks, files in tmpfs and the kernel's memory.
	}
	d.AdvisedLimitBytes, d.AdvisedRequestBytes = roundUp(max(leastLimitBytes, limitMargin*peak)), roundUp(requestMargin*f.UsualBytes)
	f.adviseSpilling(d, peak)
	if f.Seconds < fullDaySeconds {
		note("The advice covers only %s. Check that this included the busiest time.", Duration(f.Seconds))
	}
	if cache := f.account.Split.GetPageCacheBytes(); cache > max(leastLimitBytes, uint64(peak)/2) {
		note("It leaves out %s of page cache, which the kernel can drop. Add what the program needs for speed.", Size(cache))
	}
}

func (f findings) adviseSpilling(d *agentv1.Diagnosis, neededBytes float64) {
	if stale := float64(f.summary.Memory.GetStaleBytes()); f.stats.Active && stale >= neededBytes/10 && stale < neededBytes {
		d.LimitWithSpillingBytes = roundUp(max(leastLimitBytes, limitMargin*(neededBytes-stale)))
	}
}

// roundUp gives whole MiB, in steps of at most a thirty-second.
func roundUp(bytes float64) *uint64 {
	step := max(1<<20, math.Exp2(math.Floor(math.Log2(max(1, bytes)))-5))
	return new(uint64(math.Ceil(max(1, bytes)/step) * step))
}
