// Package course says what a container's or a process's memory has done as a whole: whether it grows,
// spikes or stays level, and what led to an OOM kill. It goes by the kernel's figures alone.
// Imports: api/v1.
package course

import (
	"math"
	"slices"
	"time"
)

const (
	// Samples are merged while they span less than this share of their age. A week then takes about 300.
	resolution = 1.0 / 16
	oldest     = 8 * 24 * time.Hour

	spareSamples = 16
)

// History is the past of one run. Its JSON is a stored format.
type History struct {
	Started time.Time `json:"started"`
	Samples []Sample  `json:"samples"` // oldest first
}

// Sample is the memory that the kernel cannot drop, at one moment and since the sample before.
type Sample struct {
	UnixMs   int64  `json:"unix_ms"`
	HeldKib  uint32 `json:"held_kib"`
	TmpfsKib uint32 `json:"tmpfs_kib"` // part of HeldKib
	LowKib   uint32 `json:"low_kib"`
	HighKib  uint32 `json:"high_kib"`
}

// NewSample takes peakBytes for the most that was held since the sample before, if that is known.
func NewSample(at time.Time, heldBytes, tmpfsBytes, peakBytes uint64) Sample {
	kib := func(bytes uint64) uint32 { return uint32(min(bytes/1024, math.MaxUint32)) }
	return Sample{at.UnixMilli(), kib(heldBytes), kib(tmpfsBytes), kib(heldBytes), kib(max(heldBytes, peakBytes))}
}

// Add appends the newest sample and thins the older ones in place. Their lows and highs are never lost.
func (h *History) Add(newest Sample) {
	// A sample from the future means that the clock was set back.
	all := slices.DeleteFunc(h.Samples, func(s Sample) bool {
		return s.UnixMs >= newest.UnixMs || newest.UnixMs-s.UnixMs > oldest.Milliseconds()
	})
	kept := all[:0]
	for _, s := range all {
		last := len(kept) - 1
		if last > 0 && h.isStarting(kept[last-1]) == h.isStarting(kept[last]) && float64(s.UnixMs-kept[last-1].UnixMs) < resolution*float64(newest.UnixMs-s.UnixMs) {
			s.LowKib, s.HighKib = min(s.LowKib, kept[last].LowKib), max(s.HighKib, kept[last].HighKib)
			kept = kept[:last]
		}
		kept = append(kept, s)
	}
	// Doubling would leave most of the room unused for good.
	if h.Samples = kept; len(kept) == cap(kept) || cap(kept)-len(kept) > 2*spareSamples {
		h.Samples = append(make([]Sample, 0, len(kept)+spareSamples), kept...)
	}
	h.Samples = append(h.Samples, newest)
}

// The first sample after start-up is never merged, so that a later spike is not taken for start-up's peak.
func (h *History) isStarting(s Sample) bool {
	return s.UnixMs-h.Started.UnixMilli() < 1000*firstPeakSeconds
}

// Clone returns a copy that Add leaves alone.
func (h History) Clone() History { return History{h.Started, slices.Clone(h.Samples)} }

// Span is the time from the first sample to the last.
func (h History) Span() time.Duration {
	if len(h.Samples) == 0 {
		return 0
	}
	return time.Duration(h.Samples[len(h.Samples)-1].UnixMs-h.Samples[0].UnixMs) * time.Millisecond
}

// A point is a sample in bytes, and in seconds since the run started.
type point struct {
	seconds, held, tmpfs, low, high float64
	// The least that has been held since. Memory that came and went does not raise it.
	retained float64
}

type points []point

func (h History) points() points {
	all, retained := make(points, len(h.Samples)), math.Inf(1)
	for i, s := range slices.Backward(h.Samples) {
		p := point{
			seconds: float64(s.UnixMs-h.Started.UnixMilli()) / 1000,
			held:    1024 * float64(s.HeldKib), tmpfs: 1024 * float64(s.TmpfsKib), low: 1024 * float64(s.LowKib), high: 1024 * float64(s.HighKib),
		}
		p.retained = min(retained, p.held)
		all[i], retained = p, min(retained, p.low)
	}
	return all
}

func (p points) last() point      { return p[len(p)-1] }
func (p points) seconds() float64 { return p.last().seconds - p[0].seconds }
func (p points) growth() float64  { return p.last().retained - p[0].retained }

// since returns those from a time on.
func (p points) since(seconds float64) points {
	for len(p) > 0 && p[0].seconds < seconds {
		p = p[1:]
	}
	return p
}

func (p points) peak() (bytes float64) {
	for i := range p {
		bytes = max(bytes, p[i].high)
	}
	return bytes
}

func (p points) largestFall() (bytes float64) {
	for i := range p {
		bytes = max(bytes, p[i].held-p[i].retained)
	}
	return bytes
}
