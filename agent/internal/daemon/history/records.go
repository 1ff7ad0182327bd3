package history

import (
	"errors"
	"fmt"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/analyze/course"
	"oakum.io/oakum/agent/internal/report"
)

// Record is what a dead container leaves. Its Summary has an Ending.
type Record struct {
	Report  *agentv1.Report `json:"report"`
	Profile []byte          `json:"profile"` // gzipped pprof; empty if there was no room for it
	Origin  Origin          `json:"-"`       // for Keep, which puts it in the heading
}

// Trail is what an agent has learnt of a live container, for the agent that follows it.
type Trail struct {
	PodUID string         `json:"pod_uid"`
	Points []Point        `json:"points"`
	Cycles analyze.Cycles `json:"cycles"`
	Run    *Run           `json:"run,omitempty"` // nil if its cgroup was not read
}

// Run is the past of one run's cgroup.
type Run struct {
	ID      string         `json:"id"` // the container's
	History course.History `json:"history"`
}

// Keep replaces the record of the same container.
func (s *Store) Keep(record Record) error {
	return s.write(heading{Kind: kindRecord, Key: record.Report.Summary.Key(), Summary: record.Report.Summary, Origin: record.Origin}, record)
}

// Record returns the last one kept for a container.
func (s *Store) Record(key agentv1.Key) (Record, error) {
	var record Record
	err := s.read(slotOf(kindRecord, key), &record)
	if r := record.Report; err == nil && (r.GetSummary() == nil || r.Stats == nil || r.Leaks == nil) {
		err = fmt.Errorf("%w: it holds no report", ErrCorrupt)
	}
	if errors.Is(err, report.ErrNotFound) {
		return Record{}, fmt.Errorf("no earlier run of %s has left a report on this node: %w", key, err)
	}
	if err != nil {
		return Record{}, fmt.Errorf("the last report of %s: %w", key, err)
	}
	return record, nil
}

// Summary is that of a container's record, and does no I/O.
func (s *Store) Summary(key agentv1.Key) (summary *agentv1.Container, found bool) {
	if kept, _ := s.lookUp(slotOf(kindRecord, key)); kept != nil {
		return kept.Summary, true
	}
	return summary, false
}

// Summaries are those of all records, in no order.
func (s *Store) Summaries() []*agentv1.Container {
	var summaries []*agentv1.Container
	for _, kept := range s.list() {
		if kept.Kind == kindRecord {
			summaries = append(summaries, kept.Summary)
		}
	}
	return summaries
}

// SaveTrail replaces a container's trail. Without a directory there is no point, and it does nothing.
func (s *Store) SaveTrail(key agentv1.Key, trail Trail) error {
	if s.config.Directory == "" {
		return nil
	}
	return s.write(heading{Kind: kindTrail, Key: key}, trail)
}

// Trail returns an empty one unless one was saved for this very pod.
func (s *Store) Trail(key agentv1.Key, podUID string) Trail {
	var trail Trail
	if s.read(slotOf(kindTrail, key), &trail) != nil || trail.PodUID != podUID {
		return Trail{PodUID: podUID}
	}
	trail.Cycles.Retain(func(string) bool { return true }) // drops a null
	return trail
}

// Tidy removes what has grown too old, and the trails of containers that no longer exist.
func (s *Store) Tidy(exists func(agentv1.Key) bool) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for _, kept := range s.list() {
		if time.Since(kept.Written) > MaxAge || kept.Kind == kindTrail && !exists(kept.Key) {
			s.discard(kept)
		}
	}
}
