package analyze

import (
	"math"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

// In the spill file, an object over half a slice takes whole slices.
const sliceBytes = 64 << 10

const pageBytes = 4096

// glibc puts a header before each object, rounds the two up, and has a smallest chunk.
const glibcHeaderBytes, glibcAlignment, glibcLeastBytes = 8, 16, 32

// A shape says what becomes of each byte that one call stack leaks.
type shape struct {
	touched      float64 // the share that takes RAM outside the spill file
	padded       float64 // what it takes inside
	underGlibc   float64 // the RAM that glibc would take, for each byte of it that oakum does
	spillable    float64 // the share that can leave RAM
	watchedBytes float64
}

// With adopts, the objects of a site that is not routed can leave RAM too.
func shapeOf(snapshot *abi.Snapshot, leak Leak, adopts bool) shape {
	var live, busy, touched, padded, underGlibc, watched float64
	routed := adopts
	for i := range snapshot.Sites {
		site := &snapshot.Sites[i]
		if !leak.Covers(site) {
			continue
		}
		bytes := float64(bounded(site.LiveBytes))
		live, busy, watched = live+bytes, busy+float64(site.BusyBytes), watched+float64(bounded(site.WatchedBytes))
		touched, padded = touched+bytes*touchedShare(site), padded+bytes*paddingRatio(site)
		underGlibc += bytes * touchedShare(site) * glibcRatio(site, snapshot.SizeClasses)
		routed = routed || site.Flags&(abi.SiteRouted|abi.SiteAwaitsShortage) != 0
	}
	if live == 0 {
		return shape{touched: 1, padded: 1, underGlibc: 1}
	}
	found := shape{touched: min(1, touched/live), padded: max(1, padded/live), underGlibc: underGlibc / touched, watchedBytes: watched}
	// Only a routed site's objects are born in the spill file, once memory is short, and those in use do not stay there.
	if routed && busy < live {
		found.spillable = 1 - busy/live
	}
	return found
}

func touchedShare(site *abi.Site) float64 {
	if site.TouchedPerMille == 0 {
		return 1
	}
	return float64(min(site.TouchedPerMille, 1000)) / 1000
}

// glibcRatio compares glibc's chunk for the site's mean object with oakum's slot. A large one does not start
// on a page there, so if it is written in part, that takes half a page more.
func glibcRatio(site *abi.Site, classes []abi.SizeClass) float64 {
	objectBytes := site.LiveBytes / max(site.LiveObjects, 1)
	position := slices.IndexFunc(classes, func(class abi.SizeClass) bool { return class.SlotBytes >= max(objectBytes, 1) })
	switch share := touchedShare(site); {
	case site.LiveObjects == 0, position < 0 && share == 1:
		return 1
	case position < 0:
		return min(2, 1/share, 1+pageBytes/2/(share*float64(max(objectBytes, 1))))
	}
	chunk := max(glibcLeastBytes, math.Ceil((float64(objectBytes)+glibcHeaderBytes)/glibcAlignment)*glibcAlignment)
	// No true slot is far from its chunk, but these figures are a pod's word.
	return min(2, max(0.5, chunk/float64(classes[position].SlotBytes)))
}

func paddingRatio(site *abi.Site) float64 {
	objectBytes := float64(site.LiveBytes) / float64(max(site.LiveObjects, 1))
	if site.LiveObjects == 0 || objectBytes <= sliceBytes/2 {
		return 1
	}
	// The mean size is an estimate, so one just over a whole number of slices is taken to fit.
	return max(1, math.Ceil(objectBytes/sliceBytes-0.02)*sliceBytes/objectBytes)
}
