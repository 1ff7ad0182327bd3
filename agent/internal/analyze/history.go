package analyze

import (
	"cmp"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

// A tick is one time in the history, and where a site's value for it is found.
type tick struct {
	uptimeMs     uint64
	level, index int
	// Of the whole process: live in its heap, and in anonymous pages. Each is 0 if unknown.
	heapBytes, anonymousBytes float64
	managedBytes              float64 // at the sites of a runtime's own heap
}

// A clock orders a snapshot's history once for all its sites.
type clock struct {
	ticks []tick // of all levels, oldest first, without repeats; the last is the present
	// For each level, positions in ticks that are about evenly spaced, and end with the present.
	levels [abi.HistoryLevels]window
}

func orderClock(snapshot *abi.Snapshot) *clock {
	now := snapshot.Totals.UptimeMs
	c := new(clock)
	for level, times := range snapshot.Clock.UptimeMs {
		for index, uptimeMs := range times {
			if uptimeMs > 0 && uptimeMs < now {
				c.ticks = append(c.ticks, tick{
					uptimeMs, level, index,
					float64(snapshot.Totals.LiveHistoryKib[level][index]) * 1024, float64(snapshot.Totals.AnonymousHistoryKib[level][index]) * 1024, 0,
				})
			}
		}
	}
	slices.SortStableFunc(c.ticks, func(a, b tick) int { return cmp.Compare(a.uptimeMs, b.uptimeMs) })
	c.ticks = slices.CompactFunc(c.ticks, func(a, b tick) bool { return a.uptimeMs == b.uptimeMs })

	stepMs := uint64(1000)
	for level, times := range snapshot.Clock.UptimeMs {
		for position, t := range c.ticks {
			if now-t.uptimeMs >= stepMs/2 && slices.Contains(times[:], t.uptimeMs) {
				c.levels[level] = append(c.levels[level], position)
			}
		}
		c.levels[level] = append(c.levels[level], len(c.ticks))
		stepMs *= 10
	}
	c.ticks = append(c.ticks, tick{
		uptimeMs: now, heapBytes: float64(snapshot.Totals.LiveBytes), anonymousBytes: float64(minus(snapshot.Totals.FootprintBytes, snapshot.Totals.SpillCacheBytes)),
	})
	for i := range snapshot.Sites {
		if site := &snapshot.Sites[i]; isManaged(site) {
			for position, t := range c.ticks[:len(c.ticks)-1] {
				c.ticks[position].managedBytes += float64(site.HistoryKib[t.level][t.index]) * 1024
			}
			c.ticks[len(c.ticks)-1].managedBytes += float64(site.LiveBytes)
		}
	}
	return c
}

// mayHaveGrown spares most sites the real analysis. Every kind of leak rises to a new height at least
// twice, which a steady site or one that was loaded at once does not.
func (c *clock) mayHaveGrown(site *abi.Site) bool {
	if site.LiveBytes < minGrowthBytes {
		return false
	}
	var peakKib uint32
	heights := 0
	for _, t := range c.ticks[:len(c.ticks)-1] {
		if kib := site.HistoryKib[t.level][t.index]; kib > peakKib {
			peakKib = kib
			heights++
		}
	}
	return heights >= 2
}

type point struct {
	seconds, bytes float64
	// The least that the site has held since. Memory that came and went does not raise it.
	retained float64
	peak     float64 // the most that it had held by then
}

// A history is one site's live bytes over time.
type history struct {
	*clock
	site        *abi.Site
	points      []point // one for each tick
	largestFall float64
}

func (h *history) load(c *clock, site *abi.Site) {
	*h = history{clock: c, site: site, points: h.points[:0]}
	var peak float64
	for i, t := range c.ticks {
		kib := uint64(site.HistoryKib[t.level][t.index])
		if i == len(c.ticks)-1 {
			kib = site.LiveBytes / 1024
		}
		bytes := float64(kib) * 1024
		peak = max(peak, bytes)
		h.points = append(h.points, point{seconds: float64(t.uptimeMs) / 1000, bytes: bytes, peak: peak})
	}
	h.largestFall = largestFall(h.points)
	retained := peak
	for i := len(h.points) - 1; i >= 0; i-- {
		retained = min(retained, h.points[i].bytes)
		h.points[i].retained = retained
	}
}

func largestFall(points []point) (fall float64) {
	var peak float64
	for _, p := range points {
		peak = max(peak, p.bytes)
		fall = max(fall, peak-p.bytes)
	}
	return fall
}

// A window is a run of one level's positions, oldest first.
type window []int

func (h *history) ends(w window) (first, last point) { return h.points[w[0]], h.points[w[len(w)-1]] }

// part returns one of a window's about equal parts.
func (w window) part(index, parts int) window {
	intervals := len(w) - 1
	return w[index*intervals/parts : (index+1)*intervals/parts+1]
}
