package analyze

import "oakum.io/oakum/agent/internal/abi"

const (
	// Python's lists grow by an eighth, Go's slices by a quarter, and most others by half or more.
	leastStepRatio = 1.1
	// A container is one object, and an arena that doubles has a few dozen.
	fewObjects = 64
	// The last two steps are at least this far apart, which those of a quick load are not.
	leastStepSeconds = 3
	// The next step is overdue after this many times its expected wait.
	overdue = 1.3
	// Each stretch must fill at this share of the rate before it, or else it is a cache filling up.
	leastFillShare = 0.5
)

// A step is a rise between two neighbouring points.
type step struct{ before, after int }

// doubling recognises a vector, hash table or arena that grows in ever larger steps, ever further apart.
// It is full at each step, which gives the rate at which it fills. seconds is 0 if it is no such site.
func (h *history) doubling() (bytesPerSecond, seconds float64) {
	site, steps := h.site, h.steps()
	few := site.LiveObjects > 0 && site.LiveObjects <= fewObjects
	if site.LiveBytes < 4*minGrowthBytes || site.LiveBytesError > site.LiveBytes/8 || len(steps) < 2 || !few && len(steps) < 4 {
		return 0, 0
	}
	previous, last := steps[len(steps)-2], steps[len(steps)-1]
	size := func(position int) float64 { return h.points[position].retained }
	at := func(s step) float64 { return (h.points[s.before].seconds + h.points[s.after].seconds) / 2 }
	gap, present := at(last)-at(previous), len(h.points)-1
	if !few && previous.after == last.before || gap < leastStepSeconds ||
		size(last.before) > leastStepRatio*size(previous.after) || size(present) > leastStepRatio*size(last.after) {
		return 0, 0
	}
	// A step that the heap as a whole did not take is the sampler's error, or another site's loss.
	if h.replacesOthers(window{last.before, last.after}) {
		return 0, 0
	}
	// Far back the history is coarse, so the stretch before is given the longest that it may have taken.
	since, rate := point{seconds: float64(site.FirstSeenUptimeMs) / 1000}, (size(last.before)-size(previous.before))/gap
	if len(steps) > 2 {
		since = h.points[steps[len(steps)-3].before]
	} else if h.points[previous.before].seconds-since.seconds < gap/4 &&
		max(h.pace(heapOf, last.after, present), h.pace(anonymousOf, last.after, present)) < pauseShare*rate {
		return 0, 0 // For all that is known, it was loaded at once and has grown once since.
	}
	if rate*(h.points[previous.after].seconds-since.seconds) < leastFillShare*(size(previous.before)-since.retained) {
		return 0, 0
	}
	if h.points[previous.after].seconds-h.points[previous.before].seconds > gap/4 {
		rate = (size(last.before) - size(steps[0].before)) / (at(last) - at(steps[0]))
	}
	seconds = at(last) - h.points[steps[0].before].seconds + gap // It went on filling for a while after that.
	if h.points[present].seconds-h.points[last.after].seconds > overdue*(size(last.after)-size(last.before))/rate || h.stoppedFilling(previous, last, rate) {
		return 0, seconds
	}
	return rate, seconds
}

// steps returns the rises that set a new height and were kept.
func (h *history) steps() (steps []step) {
	for i := 1; i < len(h.points); i++ {
		before, after := h.points[i-1], h.points[i]
		// While one is copied to the next, both are live.
		if after.retained > 0 && after.retained >= leastStepRatio*before.retained && after.retained > h.points[max(0, i-2)].peak {
			steps = append(steps, step{i - 1, i})
		}
	}
	return steps
}

// stoppedFilling need not wait for the next step if the process as a whole rose between steps, and has
// ceased to: the pages of a vector are touched as it fills, and the nodes of a table are allocated.
func (h *history) stoppedFilling(previous, last step, rate float64) bool {
	present := len(h.points) - 1
	recent := present
	for recent > last.after && h.points[present].seconds-h.points[recent].seconds < max(leastStepSeconds, (h.points[last.before].seconds-h.points[previous.after].seconds)/8) {
		recent--
	}
	if h.points[present].seconds-h.points[recent].seconds < leastStepSeconds {
		return false
	}
	ceased := func(gauge func(tick) float64) bool {
		usual := max(h.pace(gauge, previous.after, last.before), h.pace(gauge, last.after, recent))
		return usual >= pauseShare*rate && h.pace(gauge, recent, present) < pauseShare*usual/2
	}
	// What is spilled leaves the anonymous pages level.
	return ceased(heapOf) || h.site.Flags&abi.SiteRouted == 0 && h.site.SpilledBytes == 0 && ceased(anonymousOf)
}

func heapOf(t tick) float64      { return t.heapBytes }
func anonymousOf(t tick) float64 { return t.anonymousBytes }

// pace is how fast a gauge of the whole process rose between two points.
func (h *history) pace(gauge func(tick) float64, from, to int) float64 {
	if from >= to {
		return 0
	}
	return (gauge(h.ticks[to]) - gauge(h.ticks[from])) / (h.points[to].seconds - h.points[from].seconds)
}
