package analyze

import (
	"cmp"
	"math"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	// With no sign yet of whether its bytes are used, a site must have risen for this long to stay listed.
	heldRiseSeconds = 10
	settledPoints   = 4

	// A site that keeps losing objects has reached so many new heights.
	leastLosses = 4

	// A smaller cache is not worth a word.
	leastCacheBytes, leastCacheShare = 4 << 20, 0.1
)

// Caches returns the sites that grew for a while, levelled off, and are in use. The largest comes first.
func Caches(snapshot *abi.Snapshot, leaks []Leak) (caches []Leak) {
	for _, site := range mergeStacks(snapshot.Sites) {
		large := site.LiveBytes >= leastCacheBytes && float64(site.LiveBytes) >= leastCacheShare*float64(snapshot.Totals.LiveBytes)
		if large && site.RisingSecondsTotal >= sustainedSeconds && isInUse(site) &&
			!slices.ContainsFunc(leaks, func(leak Leak) bool { return leak.Covers(site) }) {
			caches = append(caches, figuresOf(&snapshot.Totals, site))
		}
	}
	slices.SortStableFunc(caches, func(a, b Leak) int { return cmp.Compare(b.LiveBytes, a.LiveBytes) })
	return caches
}

func isInUse(site *abi.Site) bool { return max(site.BusyBytes, site.ReusedBytes) > site.LiveBytes/4 }

// givenUp is how far a site is below its peak.
func givenUp(site *abi.Site) uint64 {
	var peakKib uint32
	for level := range site.HistoryKib {
		peakKib = max(peakKib, slices.Max(site.HistoryKib[level][:]))
	}
	return minus(1024*uint64(peakKib), site.LiveBytes)
}

// holdsOn reports whether a site that rose for so long has kept its bytes, and is not seen to use them.
// It stands in for leftBehind until they have had the time to go stale.
func (h *history) holdsOn(risingSeconds float64) bool {
	if isManaged(h.site) {
		return h.stalled()
	}
	live := float64(h.site.LiveBytes)
	if risingSeconds < heldRiseSeconds || live < 4*minGrowthBytes || isInUse(h.site) || h.site.ReclaimedBytesTotal > 0 || len(h.points) <= settledPoints {
		return false
	}
	recent := h.points[len(h.points)-settledPoints:]
	if largestFall(recent) > live/64 || h.points[len(h.points)-1].peak > 1.6*live || h.freesMost() && h.site.LiveObjects > fewObjects && h.largestFall > live/4 {
		return false
	}
	var secondHalf window
	for position, p := range h.points {
		if p.retained <= live/2 {
			secondHalf = secondHalf[:0]
		}
		secondHalf = append(secondHalf, position)
	}
	return h.standsStill() && !h.replacesOthers(secondHalf) && !slices.ContainsFunc(h.levels[:], h.fades)
}

// standsStill tells a load that has stopped from a cache. One that still fills is slowing down, and the
// estimate of one that evicts wanders, with a new height now and then that hides its reuse.
func (h *history) standsStill() bool {
	intervals := 1
	if h.largestFall > 0 {
		intervals = 2
	}
	now := h.points[len(h.points)-1].bytes
	return !slices.ContainsFunc(h.points[len(h.points)-1-intervals:], func(p point) bool { return math.Abs(p.bytes-now) >= now/1024 })
}

// losing reports whether a site that rose bit by bit has unreachable bytes. Any will do: a scan takes old
// words for pointers, so it may prove only a few of many lost objects. However small, such a site may
// hold a count on much more. The rate is 0 if it has not risen lately.
func (h *history) losing() (bytesPerSecond float64, lost bool) {
	if h.site.UnreachableBytes == 0 || h.site.RisingSecondsTotal < leastLosses {
		return 0, false
	}
	var first, latest point
	for _, p := range h.points {
		if first.bytes == 0 {
			first = p
		}
		if p.retained > latest.retained {
			latest = p
		}
	}
	if span := latest.seconds - first.seconds; span > 0 && h.points[len(h.points)-1].seconds-latest.seconds < span/leastLosses {
		bytesPerSecond = (latest.retained - first.retained) / span
	}
	return bytesPerSecond, true
}
