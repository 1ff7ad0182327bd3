package report

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/analyze/course"
)

// ExplainKill says why the kernel killed at a.Killed. leaks may be nil.
func ExplainKill(a Account, leaks *agentv1.LeakTotals) *agentv1.OOMKill {
	kill := course.Kill{
		History: a.History, AgeSeconds: -1, LimitBytes: float64(a.LimitBytes), TmpfsBytes: float64(a.Split.GetTmpfsBytes()),
		SitesLeak: leaks.GetGrowthBytesPerSecond() > 0,
	}
	if !a.History.Started.IsZero() {
		kill.AgeSeconds = max(0, a.Killed.Sub(a.History.Started).Seconds())
	}
	cause, before := kill.Cause()
	if a.NodeRanOut && cause != agentv1.CauseLeak {
		cause = agentv1.CauseNode
	}
	limit := "the " + Size(a.LimitBytes) + " limit"
	var reason string
	switch {
	case cause == agentv1.CauseLeak && before.BytesPerSecond == 0:
		reason = "A leak took all the memory that it could get."
	case cause == agentv1.CauseLeak:
		reason = fmt.Sprintf("A leak: memory grew for %s, by %s, until it ran out.", Duration(before.RiseSeconds), Rate(before.BytesPerSecond))
	case cause == agentv1.CauseTmpfs:
		reason = fmt.Sprintf("A full tmpfs: files and shared memory took %s of %s.", Size(kill.TmpfsBytes), limit)
	case cause == agentv1.CauseSpike:
		reason = fmt.Sprintf("A spike: memory had been at about %s, and then jumped to %s.", Size(before.MedianBytes), limit)
	case cause == agentv1.CauseLowLimit && before.MedianBytes < kill.LimitBytes/2 && !before.Slowing:
		reason = fmt.Sprintf("A low limit: it reached %s while it was starting, after %s.", limit, Duration(kill.AgeSeconds))
	case cause == agentv1.CauseLowLimit:
		reason = fmt.Sprintf("A low limit: its ordinary work took about %s, too near %s.", Size(before.UsualBytes), limit)
	case cause == agentv1.CauseNode:
		reason = "The node ran out of memory, and the kernel chose this container. It had not reached a limit of its own."
	default:
		reason = "Too little of the run was seen to tell why it reached " + limit + "."
	}
	return &agentv1.OOMKill{At: timestamppb.New(a.Killed), Cause: cause, Reason: reason, LimitBytes: a.LimitBytes}
}

// recentKill is one that would happen again, since the limit is no higher now.
func (f findings) recentKill(d *agentv1.Diagnosis) *agentv1.OOMKill {
	kill := d.OomKill
	if kill == nil || f.now.Sub(kill.At.AsTime()) > killCountsFor || f.account.LimitBytes > kill.LimitBytes || f.account.LimitBytes == 0 && kill.LimitBytes > 0 {
		return nil
	}
	return kill
}

// weighKill lets a kill speak for a run that it ended, and for a later one that has shown nothing yet:
// a container that spikes once an hour is calm in between.
func (f findings) weighKill(d *agentv1.Diagnosis) {
	kill, ended := f.recentKill(d), !f.account.Killed.IsZero()
	if kill == nil || d.Verdict == agentv1.VerdictLeaking && (!ended || kill.Cause == agentv1.CauseLeak) || d.Verdict == agentv1.VerdictGrowing && !ended {
		return
	}
	reason, unseen := kill.Reason, ended || d.Verdict == agentv1.VerdictUnknown
	if !ended {
		reason = fmt.Sprintf("It was OOM-killed %s ago. %s", Duration(f.now.Sub(kill.At.AsTime()).Seconds()), reason)
	}
	switch {
	case kill.Cause == agentv1.CauseSpike:
		d.Verdict, d.Reason, d.NextStep = agentv1.VerdictSpiking, reason, boundTheSpike
	case kill.Cause == agentv1.CauseLowLimit:
		d.Verdict, d.Reason, d.NextStep = agentv1.VerdictTight, reason, raiseTheLimit
	case kill.Cause == agentv1.CauseLeak && unseen:
		d.Verdict, d.Reason, d.NextStep = agentv1.VerdictGrowing, reason, f.howToFindGrowth(false)
	case kill.Cause == agentv1.CauseTmpfs && unseen:
		d.Verdict, d.Reason, d.NextStep = agentv1.VerdictGrowing, reason, emptyTheTmpfs
	case kill.Cause == agentv1.CauseNode && ended:
		d.NextStep = "Set a request that covers its use, so that the scheduler leaves room for it."
	case kill.Cause == agentv1.CauseUnknown && ended:
		d.Verdict, d.Reason, d.NextStep = agentv1.VerdictUnknown, reason, "Ask about its next run."
	}
}
