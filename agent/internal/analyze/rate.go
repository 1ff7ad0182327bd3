package analyze

import "math"

const (
	preciseEnough    = 0.03
	minRateIntervals = 3
	// How far a point's time may be off, in intervals. It makes the longer of two clean runs win.
	timingError = 0.1
	// Among many short runs, one looks clean by luck. It must cut the error to this share to be chosen.
	clearlyBetter = 0.6
)

type estimate struct {
	bytesPerSecond, relativeError float64
}

// estimateRate fits a line to the end of the window that promises the smallest error. That leaves out
// the time before the leak began, and prefers exact counts of watched objects to earlier samples.
func (h *history) estimateRate(w window) estimate {
	best := estimate{relativeError: math.Inf(1)}
	swing := largestFall(h.points[w[0]:])
	for ; len(w) > minRateIntervals; w = w[1:] {
		if relativeError := h.rateError(w, swing); relativeError < clearlyBetter*best.relativeError {
			best = estimate{h.slope(w), relativeError}
		}
	}
	return best
}

// swing is how far the site's memory comes and goes: a clean run may be just one tooth of a saw.
func (h *history) rateError(w window, swing float64) float64 {
	first, last := h.ends(w)
	growth := last.bytes - first.bytes
	if growth <= 0 {
		return math.Inf(1)
	}
	rate := growth / (last.seconds - first.seconds)
	intervals := float64(len(w) - 1)

	var scatter float64
	for i := 1; i < len(w); i++ {
		from, to := h.points[w[i-1]], h.points[w[i]]
		scatter += square(to.bytes - from.bytes - rate*(to.seconds-from.seconds))
	}
	// A few intervals can agree by luck, so their scatter counts for more.
	variance := scatter*intervals/(intervals-2) + square(swing)

	// A leak's sampled bytes are its oldest: what it allocated after it was routed is watched.
	live := float64(h.site.LiveBytes)
	if sampled := live - float64(h.site.WatchedBytes); sampled > first.bytes {
		variance += square(float64(h.site.LiveBytesError)) * (sampled - first.bytes) / sampled
	}
	if h.site.LiveObjects > 0 {
		variance += square(live / float64(h.site.LiveObjects)) // growth comes in whole objects
	}
	return math.Hypot(math.Sqrt(variance)/growth, timingError/intervals)
}

// slope is that of the least-squares line.
func (h *history) slope(w window) float64 {
	var meanSeconds, covariance, variance float64
	for _, position := range w {
		meanSeconds += h.points[position].seconds / float64(len(w))
	}
	for _, position := range w {
		p := h.points[position]
		covariance += (p.seconds - meanSeconds) * (p.bytes - h.points[w[0]].bytes)
		variance += square(p.seconds - meanSeconds)
	}
	return covariance / variance
}

func square(x float64) float64 { return x * x }
