package metrics

import (
	"cmp"
	"maps"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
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

// Reading is what the metrics need from a snapshot. It takes little over a kilobyte, so it can be kept.
type Reading struct {
	Totals      abi.Totals
	Lifetimes   []abi.LifetimeClass // as in a snapshot
	Leaks       Leak                // all leaking sites together
	Worst       []Leak              // at most MaxLeakSites, by name
	Dangling    []DanglingSite      // at most MaxLeakSites
	Trend       analyze.Trend
	CyclicSites int
}

// Leak sums leaking sites.
type Leak struct {
	Name                   string
	Sites                  int
	LiveBytes              float64
	StaleBytes             float64
	GrowthBytesPerSecond   float64
	HeldFlatBytesPerSecond float64 // the part of that which reclaim frees
	// Proved says that a scan has seen any of them. Until then the two figures after it are not known.
	Proved              bool
	UnreachableBytes    float64
	ReachableStaleBytes float64
}

func (l *Leak) add(other Leak) {
	l.Sites += other.Sites
	l.LiveBytes += other.LiveBytes
	l.StaleBytes += other.StaleBytes
	l.GrowthBytesPerSecond += other.GrowthBytesPerSecond
	l.HeldFlatBytesPerSecond += other.HeldFlatBytesPerSecond
	l.Proved = l.Proved || other.Proved
	l.UnreachableBytes += other.UnreachableBytes
	l.ReachableStaleBytes += other.ReachableStaleBytes
}

// Summarize is NewReading for a caller that knows nothing of the snapshot's past.
func Summarize(snapshot *abi.Snapshot, name func(stack []uint64) string) *Reading {
	return NewReading(snapshot, analyze.Verdict{Leaks: analyze.Leaks(snapshot)}, name)
}

// NewReading calls name for the worst few leaks and dangling sites, with their return addresses. If name
// is nil or gives "", the site gets no series of its own.
func NewReading(snapshot *abi.Snapshot, verdict analyze.Verdict, name func(stack []uint64) string) *Reading {
	reading := &Reading{
		Totals: snapshot.Totals, Lifetimes: snapshot.LifetimeClasses,
		Trend: analyze.TrendOf(snapshot, verdict), CyclicSites: verdict.CyclicSites,
	}
	for rank, found := range verdict.Leaks {
		leak := Leak{
			Sites: 1, LiveBytes: float64(found.LiveBytes), StaleBytes: float64(found.StaleBytes),
			GrowthBytesPerSecond: found.GrowthBytesPerSecond,
			Proved:               found.Proved, UnreachableBytes: float64(found.UnreachableBytes), ReachableStaleBytes: float64(found.ReachableStaleBytes),
		}
		if found.HeldFlat {
			leak.HeldFlatBytesPerSecond = found.GrowthBytesPerSecond
		}
		reading.Leaks.add(leak)
		if name != nil && rank < MaxLeakSites {
			if leak.Name = LabelValue(name(found.Stack)); leak.Name != "" {
				reading.Worst = append(reading.Worst, leak)
			}
		}
	}
	if name != nil {
		dangling := analyze.DanglingSites(snapshot)
		for _, site := range dangling[:min(len(dangling), MaxLeakSites)] {
			if label := LabelValue(name(site.Stack)); label != "" {
				reading.Dangling = append(reading.Dangling, DanglingSite{label, float64(site.Bytes)})
			}
		}
	}
	return reading
}

// Overview is what follows from all the readings of a group together.
type Overview struct {
	Memory      analyze.Split
	Forecast    analyze.Forecast
	Leaks       Leak
	Worst       []Leak // at most MaxLeakSites, worst first
	CyclicSites int
}

// OverviewOf leaves out the processes that could not be read.
func OverviewOf(processes []Process) Overview {
	var overview Overview
	var totals []*abi.Totals
	var trends []analyze.Process
	byName := map[string]Leak{}
	for _, reading := range readingsOf(processes) {
		totals = append(totals, &reading.Totals)
		trends = append(trends, analyze.Process{Totals: &reading.Totals, Trend: reading.Trend})
		overview.Leaks.add(reading.Leaks)
		overview.CyclicSites += reading.CyclicSites
		for _, leak := range reading.Worst {
			leak.add(byName[leak.Name])
			byName[leak.Name] = leak
		}
	}
	overview.Memory, overview.Forecast = analyze.SplitMemory(totals), analyze.ForecastExhaustion(trends)
	worst := slices.SortedFunc(maps.Values(byName), func(a, b Leak) int {
		return cmp.Or(analyze.WorstFirst(a.ranked(), b.ranked()), cmp.Compare(b.LiveBytes, a.LiveBytes), cmp.Compare(a.Name, b.Name))
	})
	overview.Worst = worst[:min(len(worst), MaxLeakSites)]
	return overview
}

func (l *Leak) ranked() analyze.Leak {
	return analyze.Leak{
		Growing: l.GrowthBytesPerSecond > 0, GrowthBytesPerSecond: l.GrowthBytesPerSecond,
		LiveBytes: uint64(l.LiveBytes), StaleBytes: uint64(l.StaleBytes), UnreachableBytes: uint64(l.UnreachableBytes),
	}
}

func readingsOf(processes []Process) []*Reading {
	var readings []*Reading
	for _, process := range processes {
		if process.Reading != nil {
			readings = append(readings, process.Reading)
		}
	}
	return readings
}
