package course

const (
	mib = 1 << 20

	// Less than this says nothing.
	leastAgeSeconds, leastSeconds, leastSamples = 10, 4.5, 6

	// A spike rises by half of what was held before and after it, and is over within an hour.
	spikeShare, leastSpikeBytes, longestSpikeSeconds = 0.5, 16 * mib, 3600
	firstPeakSeconds                                 = 5
	spikesCountForSeconds                            = 24 * 3600

	usualShareOfTime = 0.9
)

// Course is what a history shows.
type Course struct {
	// Known is false while the run is too young, or has been watched too briefly.
	Known               bool
	AgeSeconds, Seconds float64 // of the run, and of its history

	HeldBytes, PeakBytes float64
	MedianBytes          float64
	UsualBytes           float64 // is not exceeded for nine tenths of the time
	// SpikeBytes is how far the largest spike of the last day rose; 0 if there was none.
	SpikeBytes float64
	Rise
}

// Of judges a history as of its last sample.
func Of(h History) Course {
	p := h.points()
	if len(p) == 0 {
		return Course{}
	}
	c := Course{
		AgeSeconds: p.last().seconds, Seconds: p.seconds(),
		HeldBytes: p.last().held, PeakBytes: p.peak(), MedianBytes: p.quantile(0.5), UsualBytes: p.quantile(usualShareOfTime),
	}
	if c.Known = c.AgeSeconds >= leastAgeSeconds && c.Seconds >= leastSeconds && len(p) >= leastSamples; c.Known {
		c.Rise, c.SpikeBytes = p.rise(), p.largestSpike()
	}
	return c
}

// Plus is for processes that each have a history of their own. A worker that is too young to judge
// does not hide what the others show.
func (c Course) Plus(other Course) Course {
	c.Known = c.Known || other.Known
	c.AgeSeconds, c.Seconds = max(c.AgeSeconds, other.AgeSeconds), max(c.Seconds, other.Seconds)
	c.HeldBytes += other.HeldBytes
	c.PeakBytes += other.PeakBytes
	c.MedianBytes += other.MedianBytes
	c.UsualBytes += other.UsualBytes
	c.SpikeBytes = max(c.SpikeBytes, other.SpikeBytes)
	c.BytesPerSecond += other.BytesPerSecond
	c.SwingBytes += other.SwingBytes
	c.RiseSeconds, c.Slowing = max(c.RiseSeconds, other.RiseSeconds), c.Slowing || other.Slowing
	return c
}

// quantile weighs each point by the time that it stands for. Halving the range costs less than sorting.
func (p points) quantile(share float64) float64 {
	if p.seconds() <= 0 {
		return p.last().held
	}
	low, high := 0.0, p.peak()
	for low < high {
		var seconds float64
		middle, below, above := (low+high)/2, low, high
		for i := 1; i < len(p); i++ {
			if held := p[i].held; held > middle {
				above = min(above, held)
			} else {
				seconds, below = seconds+p[i].seconds-p[i-1].seconds, max(below, held)
			}
		}
		if seconds >= share*p.seconds() {
			high = below
		} else {
			low = above
		}
	}
	return low
}

// largestSpike leaves out start-up, whose peak comes only once.
func (p points) largestSpike() (bytes float64) {
	p = p.since(max(firstPeakSeconds, p.last().seconds-spikesCountForSeconds))
	for i := 1; i < len(p); i++ {
		top := p[i]
		if top.high-top.retained < max(leastSpikeBytes, bytes) {
			continue
		}
		before, after := min(top.low, p[i-1].held), top.held
		for j := i - 1; j >= 0 && top.seconds-p[j].seconds < longestSpikeSeconds/2; j-- {
			before = min(before, p[j].held)
		}
		for j := i + 1; j < len(p) && p[j].seconds-top.seconds < longestSpikeSeconds/2; j++ {
			after = min(after, p[j].low)
		}
		if base := max(before, after); top.high-base >= max(leastSpikeBytes, spikeShare*base) {
			bytes = max(bytes, top.high-base)
		}
	}
	return bytes
}
