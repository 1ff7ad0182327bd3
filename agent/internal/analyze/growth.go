package analyze

import "math"

const (
	minGrowthBytes = 256 << 10
	// Growth must exceed this many standard deviations of the sampling error.
	significance = 3
	// The error of past points is not recorded. An estimate of n bytes, from a sample every s bytes,
	// has a variance of n*s; this is the s that is assumed.
	assumedSampleBytes = 256 << 10

	// A larger rise is not put down to chance, however few objects make it up.
	largestChanceBytes = 16 << 20

	// A window is cut into parts, and each must grow at a share of the whole window's rate. A single
	// step touches at most two. The last part's share is higher, which rules out growth that fades.
	windowParts   = 4
	partShare     = 0.25
	lastPartShare = 0.5

	// A rise must beat the earlier peak by so many of the largest fall. A sawtooth's tops and floors lie
	// between the points, and its teeth differ.
	toothMargin = 1.5

	// The fewest points that can show a site taking over from others.
	takeoverPoints = 3

	// Growth is fading when each part of a window has at most these shares of the rates one and two parts
	// before it. Samples blur the difference between neighbours.
	fadingShare, fadedShare = 0.95, 0.6
	nearlyAllShare          = 0.75

	// A stretch that grows at less than this share of the rate is a pause.
	pauseShare = 0.25
	// Growth has stopped when the present pause is this much longer than twice any earlier one.
	pauseSlackSeconds = 1.5

	// Growth that the program is seen to use is more likely a cache, and must last longer.
	busyGrowthSeconds = 15

	// What a site must have done, before it stopped, to differ from a load at start-up.
	sustainedSeconds   = 5
	sustainedIntervals = 3
	sustainedShare     = 0.1 // of its live bytes
	// This many seconds of new highs are enough even after the history has lost their shape.
	longRiseSeconds = 15
)

// currentGrowth returns the site's rate, if it is growing steadily on any level. The finest level
// that gives a precise rate wins, since it is the most recent.
func (h *history) currentGrowth() (bytesPerSecond float64, growing bool) {
	best := estimate{relativeError: math.Inf(1)}
	for _, level := range h.levels {
		w := h.longestRise(level)
		if w == nil {
			continue
		}
		rate := h.estimateRate(w)
		if rate.bytesPerSecond > 0 && rate.relativeError < best.relativeError && !h.stopped(w) {
			best = rate
		}
		if best.relativeError < preciseEnough {
			break
		}
	}
	for _, level := range h.levels {
		if best.bytesPerSecond > 0 && h.fades(level) {
			return 0, false
		}
	}
	return best.bytesPerSecond, best.bytesPerSecond > 0
}

// fades reports whether a level's growth has slowed part by part, and has not just picked up again. A
// cache does that as its hit rate climbs, yet looks steady in any short window. A leak beneath such a
// cache shows once it keeps the rate from falling further.
func (h *history) fades(w window) bool {
	// The interval in which the growth began is partly quiet, so it is left out too.
	for began := false; len(w) > 1 && !began; w = w[1:] {
		began = h.points[w[1]].bytes > h.points[w[0]].bytes
	}
	if len(w) <= windowParts {
		return false
	}
	site := func(position int) float64 { return h.points[position].bytes }
	heap := func(position int) float64 { return h.ticks[position].heapBytes }
	// The heap is counted exactly, so it speaks for a site that makes up nearly all of its growth.
	isNearlyAll := func(half window) bool {
		return math.Abs(h.rateOf(site, half)/h.rateOf(heap, half)-1) < 1-nearlyAllShare
	}
	return h.slows(site, w) || !isManaged(h.site) && isNearlyAll(w.part(0, 2)) && isNearlyAll(w.part(1, 2)) && h.slows(heap, w)
}

func (h *history) slows(bytesAt func(position int) float64, w window) bool {
	var ceiling float64
	for part, previous, earlier := 0, math.Inf(1), math.Inf(1); part < windowParts; part++ {
		rate := h.rateOf(bytesAt, w.part(part, windowParts))
		if ceiling = min(fadingShare*previous, fadedShare*earlier); rate <= 0 || rate > ceiling {
			return false
		}
		previous, earlier = rate, previous
	}
	return h.rateOf(bytesAt, w[len(w)-2:]) <= ceiling
}

func (h *history) rateOf(bytesAt func(position int) float64, w window) float64 {
	first, last := h.ends(w)
	return (bytesAt(w[len(w)-1]) - bytesAt(w[0])) / (last.seconds - first.seconds)
}

func (h *history) longestRise(level window) window {
	for w := level; len(w) > windowParts; w = w[1:] {
		first, last := h.ends(w)
		if last.retained-first.retained < minGrowthBytes {
			break // No shorter window has more.
		}
		if h.site.BusyBytes > h.site.LiveBytes/2 && last.seconds-first.seconds < busyGrowthSeconds {
			break
		}
		if h.risesSteadily(w) {
			return w
		}
	}
	return nil
}

func (h *history) risesSteadily(w window) bool {
	first, last := h.ends(w)
	growth := last.retained - first.retained
	if growth < minGrowthBytes || growth < significance*h.growthError(first.retained, growth) || h.mayBeChance(growth) || h.mayBeStep(w) {
		return false
	}
	if last.retained-first.peak <= toothMargin*h.largestFall {
		return false
	}
	rate := growth / (last.seconds - first.seconds)
	intervals := len(w) - 1
	parts := min(windowParts, intervals)
	for part := range parts {
		from, to := h.ends(w.part(part, parts))
		share := partShare
		if part == parts-1 {
			share = lastPartShare
		}
		if to.retained-from.retained < share*rate*(to.seconds-from.seconds) {
			return false
		}
	}
	// A site that frees most of what it allocates may have begun to take over only just now.
	shortest := len(w) - intervals/2
	if h.freesMost() {
		shortest = min(shortest, takeoverPoints)
	}
	for recent := w[intervals/2:]; len(recent) >= shortest; recent = recent[1:] {
		if h.replacesOthers(recent) {
			return false
		}
	}
	return true
}

// replacesOthers reports whether the whole heap stayed level while the site grew, as when a table that
// was loaded from one call stack is refreshed from another.
func (h *history) replacesOthers(w window) bool {
	least, most := math.Inf(1), 0.0
	for _, position := range w {
		bytes := h.ticks[position].heapBytes
		if isManaged(h.site) {
			bytes = h.ticks[position].managedBytes
		}
		least, most = min(least, bytes), max(most, bytes)
	}
	first, last := h.ends(w)
	return least > 0 && most-least < (last.retained-first.retained)/2
}

func (h *history) freesMost() bool { return h.site.AllocatedBytesTotal > 2*h.site.LiveBytes }

// mayBeChance reports whether a few objects that come and go could have lined up into this rise. Two
// counts of such a population of n objects differ by about sqrt(2n).
func (h *history) mayBeChance(growth float64) bool {
	site := h.site
	// One or two objects that rise steadily are buffers that grow.
	if site.LiveObjects <= 2 || !h.freesMost() || growth >= largestChanceBytes {
		return false
	}
	objects := float64(site.LiveObjects)
	return growth < significance*math.Sqrt(2*objects)*float64(site.LiveBytes)/objects
}

// mayBeStep reports whether a site of short-lived objects may have reached its level in the window's
// first part, with the rest of the rise being the error of two samples. A managed heap is counted
// after a collection, so it shows no such objects.
func (h *history) mayBeStep(w window) bool {
	first, last := h.ends(w)
	if !h.freesMost() || isManaged(h.site) || first.retained > last.retained/2 {
		return false
	}
	_, stepped := h.ends(w.part(0, min(windowParts, len(w)-1)))
	return last.retained-stepped.retained < significance*math.Sqrt2*float64(h.site.LiveBytesError)
}

// growthError is one standard deviation of a rise that began at base.
func (h *history) growthError(base, growth float64) float64 {
	// The assumption is harsh on small sites, so growing by half is always enough to outweigh it.
	baseError := min(math.Sqrt(base*assumedSampleBytes), base/2/significance)
	if growth <= float64(h.site.WatchedBytes) {
		return baseError // The new bytes were counted, not sampled.
	}
	return math.Hypot(baseError, float64(h.site.LiveBytesError))
}

// stopped tells a cache that has just filled from a leak between two bursts, by whether the site has
// paused for this long before. It uses the points of every level.
func (h *history) stopped(w window) bool {
	first, last := h.ends(w)
	rate := (last.retained - first.retained) / (last.seconds - first.seconds)
	slow := pauseShare * rate
	points := h.points[w[0]:]
	// The quiet before the growth began is not one of its pauses.
	for points[0].retained-first.retained < partShare/windowParts*(last.retained-first.retained) {
		points = points[1:]
	}
	pauseStart := func(end int) int {
		start := 0
		for start < end && points[end].bytes-points[start].bytes >= slow*(points[end].seconds-points[start].seconds) {
			start++
		}
		return start
	}
	present := pauseStart(len(points) - 1)
	// Where memory also comes and goes, a leak needs time to make up for a fall.
	excess := last.seconds - points[present].seconds - pauseSlackSeconds - largestFall(points)/rate
	for end := 0; end <= present && excess > 0; end++ {
		if 2*(points[end].seconds-points[pauseStart(end)].seconds) >= excess {
			return false
		}
	}
	return excess > 0
}

// leftBehind reports whether the site once grew for a sustained time, and its bytes now lie unused.
func (h *history) leftBehind() bool {
	site := h.site
	if max(site.StaleBytes, site.SpilledBytes) <= site.LiveBytes/2 || site.BusyBytes > site.LiveBytes/4 {
		return false
	}
	if site.RisingSecondsTotal >= longRiseSeconds && site.LiveBytes >= minGrowthBytes {
		return true
	}
	for _, level := range h.levels {
		for start := range level {
			for end := start + sustainedIntervals; end < len(level); end++ {
				w := level[start : end+1]
				first, last := h.ends(w)
				if last.seconds-first.seconds >= sustainedSeconds &&
					last.retained-first.retained >= sustainedShare*float64(site.LiveBytes) && h.risesSteadily(w) {
					return true
				}
			}
		}
	}
	return false
}
