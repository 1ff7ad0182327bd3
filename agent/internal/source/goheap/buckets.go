package goheap

import (
	"math"
)

// The layouts are those of runtime/mprof.go.
const (
	bucketNext, bucketType, bucketSize, bucketDepth, bucketStack = 8, 16, 32, 40, 48
	memoryBucket                                                 = 1
	maxBucketDepth                                               = 1024
	// After the stack come the published counts, and then those of three cycles of the collector.
	countsBytes, cycles = 32, 3

	maxSites = 1 << 14
	// No machine has this much, and sums of figures below it stay finite.
	largestCount = 1 << 50
)

// A tally is a site's estimated bytes as of some moment.
type tally struct{ allocated, live float64 }

// A heapSite sums the runtime's buckets for one line.
type heapSite struct {
	stack stack // nil unless it has live samples
	// A sample counts as freed only once a collection has been swept. So there are two moments at which live
	// bytes are known: the collection before the last, and the last one when its sweep is over.
	published, swept tally
	allocated        float64 // up to now
	objects          float64 // allocated up to now
	// Of the samples that were live at either moment.
	heldBytes, heldObjects float64
}

// A heapReading is the runtime's heap profile.
type heapReading struct {
	sites      map[uint64]*heapSite
	sampleRate float64 // 0 if the program takes no samples
	// The sweep is over once neither changes from one reading to the next.
	cycle, frees uint64
}

// readBuckets follows the runtime's list, which only ever grows at its head.
func (p *program) readBuckets(m *memory, byStack bool) heapReading {
	r := heapReading{sites: map[uint64]*heapSite{}, sampleRate: float64(max(0, int64(m.word(p.sampleRate)))), cycle: m.uint32(p.cycle) >> 1}
	var frames stack
	for bucket := m.word(p.buckets); r.sampleRate > 0 && m.word(bucket+bucketType) == memoryBucket; bucket = m.word(bucket + bucketNext) {
		depth, size := min(m.word(bucket+bucketDepth), maxBucketDepth), float64(min(m.word(bucket+bucketSize), largestCount))
		frames = frames[:0]
		for i := range min(depth, maxStackDepth) {
			if l := p.lineAt(m, m.word(bucket+bucketStack+8*i)); !l.isPlumbing() {
				frames = append(frames, l)
			}
		}
		if len(frames) == 0 || size == 0 {
			continue // The runtime's own records, which are mostly those of goroutines.
		}
		key := frames[frames.culprit()].word
		if byStack {
			key = frames.hash()
		}
		if r.sites[key] == nil {
			if len(r.sites) == maxSites {
				continue
			}
			r.sites[key] = new(heapSite)
		}
		r.add(r.sites[key], m, bucket+bucketStack+8*depth, size, frames)
	}
	return r
}

func (r *heapReading) add(site *heapSite, m *memory, counts uint64, size float64, frames stack) {
	// An object is sampled with the probability 1-exp(-size/rate), or always at a rate of 1.
	objects := 1.0
	if r.sampleRate > 1 {
		objects = -1 / math.Expm1(-size/r.sampleRate)
	}
	var allocs, frees float64
	take := func(at uint64) {
		allocs, frees = allocs+float64(min(m.word(at), largestCount)), frees+float64(min(m.word(at+8), largestCount))
	}
	takeCycle := func(ahead uint64) { take(counts + countsBytes*(1+(r.cycle+ahead)%cycles)) }
	note := func(sum *tally) float64 {
		live := max(0, allocs-frees)
		sum.allocated, sum.live = sum.allocated+allocs*objects*size, sum.live+live*objects*size
		return live
	}
	take(counts)
	takeCycle(0) // It is empty, but for the moment before it is published.
	held := note(&site.published)
	takeCycle(1)
	held = max(held, note(&site.swept))
	takeCycle(2)
	site.allocated, site.objects = site.allocated+allocs*objects*size, site.objects+allocs*objects
	r.frees += uint64(frees)
	if held == 0 {
		return
	}
	site.heldBytes, site.heldObjects = site.heldBytes+held*objects*size, site.heldObjects+held*objects
	if site.stack == nil {
		site.stack = frames.fitted()
	} else {
		site.stack = site.stack.sharedWith(frames)
	}
}
