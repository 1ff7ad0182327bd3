package analyze

import (
	"cmp"
	"math"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

// MaxTrackedSites bounds the sites of one container whose days are remembered.
const MaxTrackedSites = 32

// Verdict is a process's leaks, once daily cycles are accounted for.
type Verdict struct {
	Leaks []Leak // worst first
	// CyclicSites looked like leaks in the snapshot, but have been as high on an earlier day.
	CyclicSites int
	// Cycles is true if the heap's present slope is partly a cycle's.
	Cycles bool
}

// Cycles remembers, for days, the sites of one container that have looked like leaks. The zero value
// is ready, and its JSON is a stored format.
//
// A track belongs to one process: memory that fell because a process was killed is no cycle.
type Cycles struct {
	Tracks []*Track `json:"tracks"`
}

// Track is the past of one site.
type Track struct {
	Process string   `json:"process"`
	Stack   []uint64 `json:"stack"`
	Shared  bool     `json:"shared,omitempty"` // as in Leak
	Hours   []Hour   `json:"hours"`            // oldest first; hours with no reading are missing
}

// Hour is the least and the most that a site held in one hour of its process's uptime.
type Hour struct {
	Number  uint32 `json:"number"`
	LowKib  uint32 `json:"low_kib"`
	HighKib uint32 `json:"high_kib"`
}

// Record notes a snapshot of a process, and starts to follow the leaks that were found in it.
func (c *Cycles) Record(process string, snapshot *abi.Snapshot, leaks []Leak) {
	for _, leak := range leaks[:min(len(leaks), MaxTrackedSites)] {
		if c.find(process, leak.Stack) == nil && c.makeRoom(leak.LiveBytes) {
			c.Tracks = append(c.Tracks, &Track{Process: process, Stack: leak.Stack, Shared: leak.Shared})
			c.Tracks[len(c.Tracks)-1].record(hourOf(snapshot), leak.LiveBytes)
		}
	}
	for _, track := range c.Tracks {
		if track.Process == process {
			track.record(hourOf(snapshot), siteAt(snapshot, track).LiveBytes)
		}
	}
}

// Retain forgets the processes that have ended.
func (c *Cycles) Retain(lives func(process string) bool) {
	c.Tracks = slices.DeleteFunc(c.Tracks, func(track *Track) bool { return track == nil || !lives(track.Process) })
}

// Clone returns a copy that Record and Retain leave alone.
func (c *Cycles) Clone() Cycles {
	var clone Cycles
	for _, track := range c.Tracks {
		clone.Tracks = append(clone.Tracks, &Track{track.Process, track.Stack, track.Shared, slices.Clone(track.Hours)})
	}
	return clone
}

// Judge drops the leaks that a daily cycle explains, and adds those that one hides.
func (c *Cycles) Judge(process string, snapshot *abi.Snapshot, leaks []Leak) Verdict {
	verdict := Verdict{Leaks: slices.Clone(leaks)}
	for _, track := range c.Tracks {
		if track.Process != process {
			continue
		}
		site := siteAt(snapshot, track)
		if site.ReclaimedBytes > 0 {
			continue // Its falls are the allocator's doing, and no cycle of the program's.
		}
		past := days{track.Hours, hourOf(snapshot), float64(site.LiveBytes) / 1024, float64(site.LiveBytesError) / 1024}
		position := slices.IndexFunc(verdict.Leaks, func(leak Leak) bool { return abi.SameLeak(leak.Stack, track.Stack) })
		switch shape, creep := past.shape(position >= 0 && verdict.Leaks[position].Growing); {
		case shape == creeping:
			site.Growing, site.GrowthBytesPerSecond, verdict.Cycles = true, creep, true
			if position >= 0 {
				verdict.Leaks = slices.Delete(verdict.Leaks, position, position+1)
			}
			verdict.Leaks = append(verdict.Leaks, site)
		case shape == cycling && position >= 0 && (verdict.Leaks[position].Growing || past.fellToday()):
			verdict.Leaks = slices.Delete(verdict.Leaks, position, position+1)
			verdict.CyclicSites++
			verdict.Cycles = true
		}
	}
	if verdict.Cycles {
		slices.SortStableFunc(verdict.Leaks, WorstFirst)
	}
	return verdict
}

// Plus sums two leaks at the same place, as in two workers.
func (l Leak) Plus(other Leak) Leak {
	l.HeldFlat = (l.HeldFlat || other.HeldFlat) && l.HeldFlat == l.Growing && other.HeldFlat == other.Growing
	l.Growing, l.Lost = l.Growing || other.Growing, l.Lost || other.Lost
	l.GrowthBytesPerSecond += other.GrowthBytesPerSecond
	l.LiveBytes += other.LiveBytes
	l.LiveBytesError = uint64(math.Hypot(float64(l.LiveBytesError), float64(other.LiveBytesError)))
	l.LiveObjects += other.LiveObjects
	l.StaleBytes += other.StaleBytes
	l.StalenessUnknownBytes += other.StalenessUnknownBytes
	l.SpilledBytes += other.SpilledBytes
	l.ReclaimedBytes += other.ReclaimedBytes
	l.Proved = l.Proved || other.Proved
	l.UnreachableBytes += other.UnreachableBytes
	l.ReachableStaleBytes += other.ReachableStaleBytes
	return l
}

// WorstFirst orders leaks as Leaks does. A loss that is proven, and goes on, comes before any other.
func WorstFirst(a, b Leak) int {
	certainty := func(l Leak) int {
		if l.Lost && l.Growing {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(certainty(b), certainty(a)), cmp.Compare(b.severity(), a.severity()))
}

func (c *Cycles) find(process string, stack []uint64) *Track {
	for _, track := range c.Tracks {
		if track.Process == process && abi.SameLeak(track.Stack, stack) {
			return track
		}
	}
	return nil
}

// A newcomer displaces only a much smaller site, so that similar ones do not take turns.
func (c *Cycles) makeRoom(liveBytes uint64) bool {
	if len(c.Tracks) < MaxTrackedSites {
		return true
	}
	smallest, least := 0, uint32(math.MaxUint32)
	for i, track := range c.Tracks {
		if peak := track.peakKib(); peak < least {
			smallest, least = i, peak
		}
	}
	if liveBytes/1024 <= 2*uint64(least) {
		return false
	}
	c.Tracks = slices.Delete(c.Tracks, smallest, smallest+1)
	return true
}

func (t *Track) peakKib() (peak uint32) {
	for _, hour := range t.Hours {
		peak = max(peak, hour.HighKib)
	}
	return peak
}

func (t *Track) record(number uint32, liveBytes uint64) {
	kib := uint32(min(liveBytes/1024, math.MaxUint32))
	if last := len(t.Hours) - 1; last >= 0 && t.Hours[last].Number >= number {
		t.Hours[last].LowKib, t.Hours[last].HighKib = min(t.Hours[last].LowKib, kib), max(t.Hours[last].HighKib, kib)
		return
	}
	t.Hours = slices.DeleteFunc(t.Hours, func(hour Hour) bool { return number-hour.Number > rememberedDays*hoursPerDay })
	t.Hours = append(t.Hours, Hour{number, kib, kib})
}

func hourOf(snapshot *abi.Snapshot) uint32 {
	return uint32(min(snapshot.Totals.UptimeMs/3_600_000, math.MaxInt32))
}

// siteAt sums the records of one stack. A site too small to be published holds nothing.
func siteAt(snapshot *abi.Snapshot, track *Track) Leak {
	total := Leak{Stack: track.Stack, Shared: track.Shared}
	for i := range snapshot.Sites {
		if site := &snapshot.Sites[i]; total.Covers(site) {
			total = total.Plus(figuresOf(&snapshot.Totals, site))
		}
	}
	return total
}
