package history

import (
	"cmp"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// What a Store keeps at most, besides Config.LimitBytes.
const (
	MaxAge              = 7 * 24 * time.Hour
	MaxRecords          = 512
	MaxNamespaceRecords = 128
)

// nextToEvict returns nil once all bounds hold. Room is always taken from the namespace that has the
// most, so a tenant can cut another down only to its own size.
func nextToEvict(entries []*entry, limitBytes int64) *entry {
	bytes, records := map[string]int64{}, map[string]int64{}
	var allBytes, allRecords int64
	for _, e := range entries {
		bytes[e.Key.Namespace] += e.bytes
		allBytes += e.bytes
		if e.Kind == kindRecord {
			records[e.Key.Namespace]++
			allRecords++
		}
	}
	var isCandidate func(*entry) bool
	if namespace := largest(records); allRecords > MaxRecords || records[namespace] > MaxNamespaceRecords {
		isCandidate = func(e *entry) bool { return e.Key.Namespace == namespace && e.Kind == kindRecord }
	} else if namespace := largest(bytes); allBytes > limitBytes {
		isCandidate = func(e *entry) bool { return e.Key.Namespace == namespace }
	} else {
		return nil
	}
	candidates := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !isCandidate(e) })
	return slices.MinFunc(candidates, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.worth(), b.worth()), a.Written.Compare(b.Written))
	})
}

func largest(amounts map[string]int64) (namespace string) {
	for other, amount := range amounts {
		if amount > amounts[namespace] {
			namespace = other
		}
	}
	return namespace
}

// A rollout ends many healthy containers, which must not push out the one that someone will ask about.
func (e *entry) worth() int {
	switch {
	case e.Kind == kindTrail:
		return 1
	case e.Summary.Leaks.GetSites() > 0 || e.Summary.Reason == agentv1.EndedOOMKilled:
		return 2
	}
	return 0
}
