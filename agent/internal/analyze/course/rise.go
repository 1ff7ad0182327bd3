package course

import "math"

const (
	// Windows end at the present, and each is this much shorter than the one before.
	windowStep            = 0.75
	shortestWindowSeconds = 15

	leastGrowthBytes = 1 * mib
	// Growth that adds less than this share in a day is no news.
	leastDailyShare = 0.02

	// A quarter of a window counts as rising with this share of the whole growth. Three must, so that a
	// load at start-up, or two, is not growth.
	risingShare = 0.04
	// Growth is slowing when each quarter has at most this share of that before it, as when a cache fills.
	slowingShare = 0.75
	// The later half of a window must gain this share of what the earlier half did.
	leastLaterShare = 0.4
	// Floors of so many parts rise in order by chance once in 40,320 times.
	floorParts = 8

	// A stretch that gains less than this share of the rate is a pause.
	pauseShare, pauseSlackSeconds = 0.25, 3

	// A rate is taken from the shortest window that strays no further from its line than this.
	preciseShare = 0.04
)

// Rise is growth that is still going on. Its zero value is none.
type Rise struct {
	BytesPerSecond float64
	RiseSeconds    float64 // how long it has lasted, at least
	// SwingBytes is how far above the present its peaks lie. They reach a limit first.
	SwingBytes float64
	InTmpfs    bool
	// Slowing is growth that seems to be levelling off. It has no rate.
	Slowing bool
}

// windows yields ever shorter ends of p.
func (p points) windows(yield func(points) bool) {
	shortest := min(shortestWindowSeconds, windowStep*windowStep*p.seconds())
	for w := p; len(w) >= leastSamples && w.seconds() >= shortest; w = w[1:].since(w.last().seconds - windowStep*w.seconds()) {
		if !yield(w) {
			return
		}
	}
}

// rise goes by the longest window that rises, since a short one cannot tell that growth is slowing.
func (p points) rise() Rise {
	// A thin history would spread the load at start-up over the long time to its next point.
	if later := p.since(firstPeakSeconds); len(later) >= leastSamples && later[0].seconds > p[0].seconds+shortestWindowSeconds {
		p = later
	}
	for w := range p.windows {
		growth := w.growth()
		if growth < leastGrowthBytes {
			break // No shorter window has more.
		}
		quarters := w.quarters()
		if growth/w.seconds()*24*3600 < leastDailyShare*w.last().held || !w.rises(quarters) || p.repeats(w) {
			continue
		}
		if slows(quarters) {
			return Rise{Slowing: quarters[3] >= max(leastGrowthBytes, w.last().held/100) && !w.stopped()}
		}
		// A warm-up and then a creep add up to a rate that was never true. A shorter window judges the creep.
		if w.stopped() || quarters[2]+quarters[3] < leastLaterShare*(quarters[0]+quarters[1]) {
			continue
		}
		rate, swing := w.line()
		return Rise{BytesPerSecond: rate, RiseSeconds: w.seconds(), SwingBytes: swing, InTmpfs: w.last().tmpfs-w[0].tmpfs > growth/2}
	}
	return Rise{}
}

// quarters returns what each quarter of the window's time gained and kept.
func (p points) quarters() (gains [4]float64) {
	from := p[0].retained
	for i := range gains {
		to := p.retainedAt(p[0].seconds + p.seconds()*float64(i+1)/4)
		gains[i], from = to-from, to
	}
	return gains
}

func (p points) retainedAt(seconds float64) float64 {
	for i := 1; i < len(p); i++ {
		if from, to := p[i-1], p[i]; to.seconds >= seconds {
			return from.retained + (to.retained-from.retained)*(seconds-from.seconds)/(to.seconds-from.seconds)
		}
	}
	return p.last().retained
}

func (p points) rises(quarters [4]float64) bool {
	rising := 0
	for _, gain := range quarters {
		if gain >= risingShare*p.growth() {
			rising++
		}
	}
	// The last point may be the top of a tooth, which is not yet known to be kept.
	return rising >= 3 && (p.growth() > 3*p.largestFall() && p.growth() > 2*p.largestFallInFloors() || p.floorsRise())
}

// largestFallInFloors is largestFall for what thinning has hidden between the points.
func (p points) largestFallInFloors() (bytes float64) {
	for i := 1; i < len(p); i++ {
		bytes = max(bytes, p[i-1].held-p[i].low)
	}
	return bytes
}

// floorsRise finds growth beneath a collector's sawtooth, however large its teeth are.
func (p points) floorsRise() bool {
	var floors [floorParts]float64
	for _, at := range p {
		part := min(floorParts-1, int((at.seconds-p[0].seconds)/p.seconds()*floorParts))
		if floors[part] == 0 || at.low < floors[part] {
			floors[part] = at.low
		}
	}
	growth := floors[floorParts-1] - floors[0]
	for i := 1; i < floorParts; i++ {
		if floors[i-1] == 0 || floors[i]-floors[i-1] < risingShare*growth {
			return false
		}
	}
	return growth >= leastGrowthBytes
}

func slows(quarters [4]float64) bool {
	for i := 1; i < len(quarters); i++ {
		if quarters[i] > slowingShare*quarters[i-1] {
			return false
		}
	}
	return true
}

// repeats reports whether memory has been up like this before, for a like time, and came back: the
// window is then one tooth of a saw, or one morning of a daily cycle.
func (p points) repeats(w points) bool {
	earlier := p[:len(p)-len(w)]
	// The last quarter may hold a brief peak, such as a compiler's, on top of the tooth.
	if len(earlier) == 0 || w.retainedAt(w.last().seconds-w.seconds()/4) > earlier.peak()+earlier.largestFall()/4 {
		return false
	}
	from := earlier[0].seconds
	for _, at := range earlier {
		if at.held-at.retained < w.growth()/4 {
			from = at.seconds
		} else if at.seconds-from > w.seconds()/3 {
			return true
		}
	}
	return false
}

// pauses returns how long growth has now stood still, and the longest that it did so earlier.
func (p points) pauses() (present, longest float64) {
	slow, start := pauseShare*p.growth()/p.seconds(), 0
	for i := 1; i < len(p); i++ {
		if p[i].retained-p[start].retained < slow*(p[i].seconds-p[start].seconds) {
			continue
		}
		// The quiet before the growth began is not one of its pauses.
		if p[start].retained-p[0].retained > risingShare*p.growth() && i-1 > start {
			longest = max(longest, p[i].seconds-p[start].seconds)
		}
		start = i
	}
	return p.last().seconds - p[start].seconds, longest
}

// stopped tells a cache that has filled from a leak between two bursts.
func (p points) stopped() bool {
	present, longest := p.pauses()
	return present > 2*longest+max(pauseSlackSeconds, p.seconds()/20)
}

// line returns the recent rate, and how far above the present the peaks of that time would lie now.
func (p points) line() (bytesPerSecond, swingBytes float64) {
	_, pause := p.pauses()
	best, leastError := p, math.Inf(1)
	for w := range p.windows {
		if w.seconds() < 4*pause && len(w) < len(p) || w.growth() < leastGrowthBytes {
			break
		}
		if _, stray := w.fit(); stray/w.growth() < max(leastError, preciseShare) {
			best, leastError = w, stray/w.growth()
		}
	}
	bytesPerSecond, _ = best.fit()
	now := best.last()
	for _, at := range best.since(now.seconds - best.seconds()/2) {
		swingBytes = max(swingBytes, at.high+bytesPerSecond*(now.seconds-at.seconds)-now.held)
	}
	return bytesPerSecond, swingBytes
}

// fit returns the slope of the least-squares line through what was kept, with each point weighed by its
// time, and how far the furthest point strays from that line.
func (p points) fit() (slope, stray float64) {
	weight := func(i int) float64 { return (p[min(i+1, len(p)-1)].seconds - p[max(i-1, 0)].seconds) / 2 / p.seconds() }
	var meanSeconds, meanBytes, covariance, variance float64
	for i, at := range p {
		meanSeconds, meanBytes = meanSeconds+weight(i)*at.seconds, meanBytes+weight(i)*at.retained
	}
	for i, at := range p {
		covariance += weight(i) * (at.seconds - meanSeconds) * (at.retained - meanBytes)
		variance += weight(i) * (at.seconds - meanSeconds) * (at.seconds - meanSeconds)
	}
	slope = covariance / variance
	for _, at := range p {
		stray = max(stray, math.Abs(at.retained-meanBytes-slope*(at.seconds-meanSeconds)))
	}
	return slope, stray
}
