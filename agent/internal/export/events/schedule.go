package events

import (
	"cmp"
	"maps"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const (
	reasonLeak  = "MemoryLeak"
	reasonEnded = "LeakingContainerEnded"

	// The API server forgets an Event after an hour, and a leak that goes on must stay in sight.
	refreshAfter = 30 * time.Minute
	// However a container flaps, its Event is written no more often than this.
	changeAfter = 5 * time.Minute
	retryAfter  = time.Minute
	// An Event is worth more with the site in it, and naming takes seconds.
	waitForName = time.Minute
	// An older death, as a restarted agent finds on its disk, is no news.
	endingIsNewsFor = 15 * time.Minute
)

// A subject has one Event, which is written over as things change.
type subject struct{ podUID, container, reason string }

// An entry is what has been told of a subject.
type entry struct {
	subject
	firstSeen, lastSeen, tried, written time.Time
	news                                string // as last written
	count                               int32  // as the API server has it; 0 if unknown
}

// A task is an Event that is due.
type task struct {
	*entry
	summary *agentv1.Container
}

// A schedule decides when Events are written. It works from the present state and queues nothing, so
// an Event that was held back or refused is simply due again.
type schedule map[subject]*entry

// due puts new subjects first and then the longest untold, so that a noisy pod cannot starve another.
func (s schedule) due(summaries []*agentv1.Container, now time.Time) []task {
	var tasks []task
	for _, summary := range summaries {
		about, worthTelling := subjectOf(summary, now)
		if !worthTelling {
			continue
		}
		if s[about] == nil {
			s[about] = &entry{subject: about, firstSeen: now}
		}
		s[about].lastSeen = now
		if next := (task{s[about], summary}); next.isDue(now) {
			tasks = append(tasks, next)
		}
	}
	maps.DeleteFunc(s, func(_ subject, e *entry) bool { return now.Sub(e.lastSeen) > refreshAfter })
	slices.SortStableFunc(tasks, func(a, b task) int { return cmp.Or(a.tried.Compare(b.tried), a.firstSeen.Compare(b.firstSeen)) })
	return tasks
}

func subjectOf(summary *agentv1.Container, now time.Time) (about subject, worthTelling bool) {
	about = subject{summary.PodUid, summary.Container, reasonLeak}
	worthTelling = summary.Leaks.GetSites() > 0
	if ended := summary.Ended; ended != nil {
		about.reason = reasonEnded
		worthTelling = worthTelling && ended.Reason != agentv1.EndedPodDeleted && now.Sub(ended.At.AsTime()) < endingIsNewsFor
	}
	return about, worthTelling
}

func (t task) isDue(now time.Time) bool {
	switch {
	case now.Sub(t.tried) < retryAfter:
		return false
	case t.written.IsZero():
		return t.summary.Leaks.WorstSite != "" || now.Sub(t.firstSeen) >= waitForName
	case t.currentNews() != t.news:
		return now.Sub(t.written) >= changeAfter
	default:
		return now.Sub(t.written) >= refreshAfter
	}
}

// currentNews leaves out the figures, which change at every reading.
func (t task) currentNews() string {
	if ended := t.summary.Ended; ended != nil {
		return ended.At.AsTime().String()
	}
	return t.summary.Leaks.WorstSite
}

func (t task) record(now time.Time, written bool) {
	t.tried = now
	if written {
		t.written, t.news = now, t.currentNews()
	}
}
