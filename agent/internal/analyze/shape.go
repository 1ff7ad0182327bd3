package analyze

import (
	"math"

	"oakum.io/oakum/agent/internal/abi"
)

// In the spill file, an object over half a slice takes whole slices.
const sliceBytes = 64 << 10

// A shape says what becomes of each byte that one call stack leaks.
type shape struct {
	touched      float64 // the share that takes RAM outside the spill file
	padded       float64 // what it takes inside
	spillable    float64 // the share that can leave RAM
	watchedBytes float64
}

// With adopts, the objects of a site that is not routed can leave RAM too.
func shapeOf(sites []abi.Site, leak Leak, adopts bool) shape {
	var live, busy, touched, padded, watched float64
	routed := adopts
	for i := range sites {
		site := &sites[i]
		if !leak.Covers(site) {
			continue
		}
		bytes := float64(bounded(site.LiveBytes))
		live, busy, watched = live+bytes, busy+float64(site.BusyBytes), watched+float64(bounded(site.WatchedBytes))
		touched, padded = touched+bytes*touchedShare(site), padded+bytes*paddingRatio(site)
		routed = routed || site.Flags&(abi.SiteRouted|abi.SiteAwaitsShortage) != 0
	}
	if live == 0 {
		return shape{touched: 1, padded: 1}
	}
	found := shape{touched: min(1, touched/live), padded: max(1, padded/live), watchedBytes: watched}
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

func paddingRatio(site *abi.Site) float64 {
	objectBytes := float64(site.LiveBytes) / float64(max(site.LiveObjects, 1))
	if site.LiveObjects == 0 || objectBytes <= sliceBytes/2 {
		return 1
	}
	// The mean size is an estimate, so one just over a whole number of slices is taken to fit.
	return max(1, math.Ceil(objectBytes/sliceBytes-0.02)*sliceBytes/objectBytes)
}
