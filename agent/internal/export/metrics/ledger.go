package metrics

import "time"

const (
	// A process that is missed for a moment must not be counted afresh when it is seen again.
	rememberFor = 10 * time.Minute
	// Past this many, a group's missing processes are forgotten at once.
	maxRemembered = 1024
)

// A ledger keeps a group's counters from going backwards as its processes come and go.
type ledger struct {
	totals    []float64 // of allCounters
	processes map[string]*account
	seen      time.Time
}

type account struct {
	counted []uint64
	seen    time.Time
}

func newLedger() *ledger {
	return &ledger{totals: make([]float64, len(allCounters)), processes: map[string]*account{}}
}

func (l *ledger) record(processes []Process, now time.Time) {
	l.seen = now
	for _, process := range processes {
		entry := l.processes[process.ID]
		if entry == nil {
			entry = &account{counted: make([]uint64, len(allCounters))}
			l.processes[process.ID] = entry
		}
		entry.seen = now
		if process.Reading == nil {
			continue
		}
		for i, counter := range allCounters {
			if value := counter.value(&process.Reading.Totals); value > entry.counted[i] {
				l.totals[i] += float64(value - entry.counted[i])
				entry.counted[i] = value
			}
		}
	}
	for id, entry := range l.processes {
		if absent := now.Sub(entry.seen); absent > rememberFor || absent > 0 && len(l.processes) > maxRemembered {
			delete(l.processes, id)
		}
	}
}
