package export

import (
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/shm"
)

// MaxLeakSites bounds how many sites of one group get series of their own.
const MaxLeakSites = 5

// Group is the processes whose figures are summed into one set of series, such as a container's.
type Group struct {
	Labels    []string // the values of the collector's label names
	Processes []Process
}

// Process is one stats segment.
type Process struct {
	// ID tells the segment from every other that the group has had, as its file name does.
	ID string
	// Reading is nil if the segment could not be read.
	Reading *Reading
}

// Reading is what the metrics need from a snapshot. It takes under a kilobyte, so it can be kept.
type Reading struct {
	Totals shm.Totals
	Leaks  Leak   // all leaking sites together
	Worst  []Leak // at most MaxLeakSites, by name
}

// Leak sums leaking sites.
type Leak struct {
	Name                 string
	Sites                int
	LiveBytes            float64
	GrowthBytesPerSecond float64
}

func (l *Leak) add(other Leak) {
	l.Sites += other.Sites
	l.LiveBytes += other.LiveBytes
	l.GrowthBytesPerSecond += other.GrowthBytesPerSecond
}

// Summarize finds the snapshot's leaks. It calls name for the worst few, with their return addresses;
// if name is nil, no site gets series of its own.
func Summarize(snapshot *shm.Snapshot, name func(stack []uint64) string) *Reading {
	reading := &Reading{Totals: snapshot.Totals}
	for _, found := range analyze.Leaks(snapshot) {
		leak := Leak{Sites: 1, LiveBytes: float64(found.LiveBytes), GrowthBytesPerSecond: found.GrowthBytesPerSecond}
		reading.Leaks.add(leak)
		if name != nil && len(reading.Worst) < MaxLeakSites {
			leak.Name = labelValue(name(found.Stack))
			reading.Worst = append(reading.Worst, leak)
		}
	}
	return reading
}
