package metrics

import (
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const (
	// A process that is missed for a moment must not be counted afresh when it is seen again.
	rememberFor = 10 * time.Minute
	// Past this many, a group's missing processes are forgotten at once.
	maxRemembered = 1024
)

// counterTotals keeps a group's counters from going backwards as its processes come and go.
type counterTotals struct {
	totals    []float64 // of allCounters
	processes map[string]*lastCounts
	seen      time.Time
}

type lastCounts struct {
	counted []float64
	seen    time.Time
}

func newCounterTotals() *counterTotals {
	return &counterTotals{totals: make([]float64, len(allCounters)), processes: map[string]*lastCounts{}}
}

func (c *counterTotals) record(processes []*agentv1.Process, now time.Time) {
	c.seen = now
	for _, process := range processes {
		entry := c.processes[process.Id]
		if entry == nil {
			entry = &lastCounts{counted: make([]float64, len(allCounters))}
			c.processes[process.Id] = entry
		}
		entry.seen = now
		if process.Stats == nil {
			continue
		}
		for i, counter := range allCounters {
			if value := counter.in(process.Stats); value > entry.counted[i] {
				c.totals[i] += value - entry.counted[i]
				entry.counted[i] = value
			}
		}
	}
	for id, entry := range c.processes {
		if absent := now.Sub(entry.seen); absent > rememberFor || absent > 0 && len(c.processes) > maxRemembered {
			delete(c.processes, id)
		}
	}
}
