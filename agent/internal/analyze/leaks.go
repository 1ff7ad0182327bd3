// Package analyze decides which sites leak, from the history in one snapshot. It keeps no state.
// Imports: abi, analyze/course, api/v1.
package analyze

import (
	"math"
	"slices"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// Leaks are ranked by their untouched or unreachable bytes plus what they would add in this time.
const rankingHorizonSeconds = 600

// Leak is a call stack whose memory is leaking.
type Leak struct {
	Stack []uint64 // return addresses, innermost first
	// Shared says that it is the sum of many stacks, which go on from Stack in different ways.
	Shared bool
	// Lost says that a scan found part of it unreachable, and that it was lost bit by bit.
	Lost bool
	Heap string // as in agentv1.Site
	// Growing is false for a leak that has stopped and still holds its bytes. Its rate is then 0.
	Growing bool
	// HeldFlat means that reclaim frees what the site leaks, so that its rate takes no memory.
	HeldFlat              bool
	GrowthBytesPerSecond  float64
	LiveBytes             uint64
	LiveBytesError        uint64 // one standard deviation
	LiveObjects           uint64
	StaleBytes            uint64
	StalenessUnknownBytes uint64
	SpilledBytes          uint64
	ReclaimedBytes        uint64
	// Proved says that a scan has seen the site. Until then the two figures after it are not known.
	Proved              bool
	UnreachableBytes    uint64
	ReachableStaleBytes uint64
}

// figuresOf passes no judgement on the site.
func figuresOf(totals *abi.Totals, site *abi.Site) Leak {
	leak := Leak{
		Stack: slices.Clone(site.Stack()), LiveBytes: site.LiveBytes, LiveBytesError: site.LiveBytesError, LiveObjects: site.LiveObjects,
		StaleBytes: site.StaleBytes, StalenessUnknownBytes: site.StalenessUnknownBytes,
		SpilledBytes: site.SpilledBytes, ReclaimedBytes: site.ReclaimedBytesTotal,
	}
	switch {
	case site.Flags&abi.SiteGoroutines != 0:
		leak.Heap = agentv1.HeapGoroutines
	case isManaged(site):
		leak.Heap = agentv1.HeapManaged
	case totals.ProvedUptimeMs > 0 && site.FirstSeenUptimeMs <= totals.ProvedUptimeMs:
		leak.Proved, leak.UnreachableBytes, leak.ReachableStaleBytes = true, site.UnreachableBytes, site.ReachableStaleBytes
	}
	return leak
}

// Leaks returns the leaking call stacks, worst first.
func Leaks(snapshot *abi.Snapshot) []Leak {
	var leaks []Leak
	j := judge{totals: &snapshot.Totals, clock: orderClock(snapshot)}
	var native []*abi.Site
	for _, site := range mergeStacks(snapshot.Sites) {
		if abi.BlamedLine(site.Stack()) < 0 {
			if !isScratch(snapshot, site) {
				native = append(native, site)
			}
		} else if leak, found := j.site(site); found && !growsByNature(snapshot, site) {
			leaks = append(leaks, leak)
		}
	}
	for _, family := range branchesAt(native, 0) {
		leaks = append(leaks, j.family(family)...)
	}
	slices.SortStableFunc(leaks, WorstFirst)
	return leaks
}

// A judge is for the sites of one snapshot.
type judge struct {
	totals *abi.Totals
	clock  *clock
	past   history // kept for its buffer
}

func (j *judge) site(site *abi.Site) (leak Leak, found bool) {
	if !j.clock.mayHaveGrown(site) && site.RisingSecondsTotal < heldRiseSeconds && site.ReclaimedBytesTotal+site.UnreachableBytes == 0 {
		return leak, false
	}
	past := &j.past
	past.load(j.clock, site)
	rate, growing := past.currentGrowth()
	doublingRate, risingSeconds := past.doubling()
	lossRate, lost := past.losing()
	if doublingRate > 0 && (!growing || site.LiveObjects > 0 && site.LiveObjects <= 2) {
		rate, growing = doublingRate, true
	}
	if !growing {
		rate = past.reclaimedRate(j.totals)
	}
	// A larger site would have shown its growth by itself.
	if rate == 0 && lossRate > 0 && site.ReclaimedBytesTotal == 0 && site.LiveBytes < 4*minGrowthBytes {
		rate, growing = lossRate, true
	}
	if lost = lost && site.ReclaimedBytesTotal == 0; rate == 0 && !lost && !past.leftBehind() && !past.holdsOn(max(risingSeconds, float64(site.RisingSecondsTotal))) {
		return leak, false
	}
	leak = figuresOf(j.totals, site)
	leak.Growing, leak.HeldFlat, leak.GrowthBytesPerSecond, leak.Lost = rate > 0, rate > 0 && !growing, rate, lost
	return leak, true
}

func (l Leak) severity() float64 {
	return float64(max(l.StaleBytes, l.SpilledBytes, l.UnreachableBytes)) + l.GrowthBytesPerSecond*rankingHorizonSeconds
}

// mergeStacks sums the records of one stack: the allocator keeps one for each size class, and a
// buffer that grows by realloc moves from one to the next. The stacks of one source line count as one,
// for which the heaviest stands.
func mergeStacks(sites []abi.Site) []*abi.Site {
	merged := make([]*abi.Site, 0, len(sites))
	positions := make(map[[abi.MaxFrames]uint64]int, len(sites))
	heaviest := make([]uint64, 0, len(sites))
	for i := range sites {
		site := &sites[i]
		var key [abi.MaxFrames]uint64
		copy(key[:], abi.LeakKey(site.Stack()))
		position, seen := positions[key]
		switch weight := weightOf(site); {
		case !seen:
			positions[key] = len(merged)
			merged, heaviest = append(merged, site), append(heaviest, weight)
		case weight > heaviest[position]:
			merged[position], heaviest[position] = sum(*site, merged[position]), weight
		default:
			merged[position] = sum(*merged[position], site)
		}
	}
	return merged
}

// A line that keeps whole objects says more than the lines of their constructor, which allocate the parts.
func weightOf(site *abi.Site) uint64 {
	const directWeight = 16
	if stack := site.Stack(); abi.BlamedLine(stack) == slices.IndexFunc(stack, abi.IsSourceLine) {
		return bounded(site.LiveBytes) * directWeight
	}
	return bounded(site.LiveBytes)
}

func sum(total abi.Site, site *abi.Site) *abi.Site {
	// Objects of one size that make way for those of another are being replaced, as in a cache.
	total.ReusedBytes += min(givenUp(&total), site.LiveBytes) + min(givenUp(site), total.LiveBytes)
	total.LiveBytes += site.LiveBytes
	total.LiveBytesError = uint64(math.Hypot(float64(total.LiveBytesError), float64(site.LiveBytesError)))
	total.LiveObjects += site.LiveObjects
	total.AllocatedBytesTotal += site.AllocatedBytesTotal
	total.WatchedBytes += site.WatchedBytes
	total.StaleBytes += site.StaleBytes
	total.StalenessUnknownBytes += site.StalenessUnknownBytes
	total.SpilledBytes += site.SpilledBytes
	total.BusyBytes += site.BusyBytes
	total.ReusedBytes += site.ReusedBytes
	total.Flags |= site.Flags &^ (abi.SiteManaged | abi.SiteGoroutines) // Those are the heaviest's.
	total.UnreachableBytes += site.UnreachableBytes
	total.ReachableStaleBytes += site.ReachableStaleBytes
	total.ReclaimedBytesTotal += site.ReclaimedBytesTotal
	total.DanglingBytes += site.DanglingBytes
	total.FirstSeenUptimeMs = min(total.FirstSeenUptimeMs, site.FirstSeenUptimeMs)
	total.RisingSecondsTotal = max(total.RisingSecondsTotal, site.RisingSecondsTotal)
	for level := range total.HistoryKib {
		for i, kib := range site.HistoryKib[level] {
			total.HistoryKib[level][i] += kib
		}
	}
	return &total
}
