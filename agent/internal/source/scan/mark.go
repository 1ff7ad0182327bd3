package scan

import (
	"math/bits"

	"oakum.io/oakum/agent/internal/abi"
)

// marks has a bit for each slot that a chain of pointers leads to from a root.
type marks []uint64

func (m marks) has(s slot) bool { return m[s/slotsPerWord]>>(s%slotsPerWord)&1 != 0 }

func (g *graph) mark() marks {
	marked := make(marks, len(g.words))
	for lists := []uint32{g.rootEdge}; len(lists) > 0; {
		list := lists[len(lists)-1]
		lists = lists[:len(lists)-1]
		for ; list != 0; list = g.edges[list].next {
			if to := g.edges[list].to; !marked.has(to) {
				marked[to/slotsPerWord] |= 1 << (to % slotsPerWord)
				lists = append(lists, g.firstEdge[to])
			}
		}
	}
	return marked
}

// A tally is in bytes of slots.
type tally struct{ reachable, reachableStale, unreachable, unreachableObjects uint64 }

func (t *tally) add(word SavedSlots, marked uint64, of *span) {
	count := func(slots uint64) uint64 { return uint64(bits.OnesCount64(word.Live & slots)) }
	t.reachable += count(marked) * of.SlotBytes
	t.reachableStale += count(marked&word.Stale) * (of.SlotBytes - min(1024*uint64(of.BusyKib), of.SlotBytes))
	t.unreachable += count(^marked) * of.SlotBytes
	t.unreachableObjects += count(^marked)
}

func (g *graph) tally(marked marks) (whole tally, bySite map[uint64]tally) {
	bySite = map[uint64]tally{}
	for _, span := range g.spans {
		site := bySite[span.SiteID]
		for first := span.first; first < span.first+slot(span.SlotCount); first += slotsPerWord {
			word := first / slotsPerWord
			whole.add(g.words[word], marked[word], &span)
			site.add(g.words[word], marked[word], &span)
		}
		if span.SiteID != 0 {
			bySite[span.SiteID] = site
		}
	}
	for _, sample := range g.samples {
		if at, found := g.slotAt(sample.Address); found && !marked.has(at) && g.words[at/slotsPerWord].Live>>(at%slotsPerWord)&1 != 0 {
			site := bySite[sample.SiteID]
			site.unreachable += sample.WeightBytes
			bySite[sample.SiteID] = site
		}
	}
	for _, sample := range g.stale {
		if at, found := g.slotAt(sample.Address); found && marked.has(at) {
			site := bySite[sample.SiteID]
			site.reachableStale += sample.WeightBytes
			whole.reachableStale += sample.WeightBytes
			bySite[sample.SiteID] = site
		}
	}
	return whole, bySite
}

// prove replaces the process's own proof in a snapshot with that of this marker.
func (g *graph) prove(snapshot *abi.Snapshot) {
	whole, bySite := g.tally(g.mark())
	t := &snapshot.Totals
	t.ReachableBytes, t.ReachableStaleBytes = whole.reachable, whole.reachableStale
	t.UnreachableBytes, t.UnreachableObjects = whole.unreachable, whole.unreachableObjects
	for i := range snapshot.Sites {
		site := &snapshot.Sites[i]
		found, scale := bySite[site.ID], g.sites[site.ID]
		site.UnreachableBytes, site.ReachableStaleBytes = scale.asRequested(found.unreachable), scale.asRequested(found.reachableStale)
	}
}

// asRequested rounds as the allocator does.
func (s SavedSite) asRequested(slotBytes uint64) uint64 {
	if s.SlotBytes == 0 {
		return slotBytes
	}
	return uint64(min(float64(slotBytes)*float64(s.RequestedBytes)/float64(s.SlotBytes), addressLimit))
}
