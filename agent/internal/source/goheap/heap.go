// Package goheap reads a Go program's heap profile and goroutines from outside, and keeps their history. It
// never writes to the process or stops it. The program's file and memory are untrusted: any bytes give a
// snapshot or an error, at a bounded cost.
// Imports: abi, source/executable.
package goheap

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

// Of gcControllerState: the bytes in use, with garbage that is not yet collected.
const controllerHeapLive = 104

// Detail bounds what is kept of a process.
type Detail struct {
	Sites int // the largest, of the heap and of goroutines each
	// ByStack keeps the stacks of one line apart, which is right for a profile and would split a leak.
	ByStack bool
	Budget  *Budget // nil for the user's own processes
}

// A heap follows one program.
type heap struct {
	*program
	detail          Detail
	last            heapReading // without its sites
	heapTracks      map[uint64]*heapTrack
	goroutineTracks map[uint64]*goroutineTrack
	listedBytes     int // what the tracks keep; see fit
}

// addTo reads the heap, and gives the snapshot its sites. So many levels of the history gain a point.
func (h *heap) addTo(snapshot *abi.Snapshot, m *memory, levels int) abi.RuntimeState {
	reading, goroutines := h.readBuckets(m, h.detail.ByStack), h.readGoroutines(m)
	allocatedBytes := min(m.word(h.controller+controllerHeapLive), largestCount)
	if m.spent() {
		return abi.RuntimeStateTooLarge
	}
	sites := siteList{snapshot: snapshot, named: map[uint64]bool{}}
	h.addHeapSites(&sites, reading, goroutines, levels)
	h.addGoroutineSites(&sites, goroutines, levels)
	if reading.sampleRate > 0 {
		return abi.RuntimeStateReading
	}
	snapshot.Totals.LiveBytes += allocatedBytes
	snapshot.Totals.LiveHistoryKib = series[uint32]{}
	return abi.RuntimeStateNoProfiler
}

// largest returns the keys of the sites to keep.
func largest[Site any](sites map[uint64]Site, most int, bytes func(Site) float64) []uint64 {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(sites)), func(key uint64) bool { return bytes(sites[key]) == 0 })
	slices.SortFunc(keys, func(a, b uint64) int { return cmp.Or(cmp.Compare(bytes(sites[b]), bytes(sites[a])), cmp.Compare(a, b)) })
	return keys[:min(len(keys), most)]
}

func (h *heap) addHeapSites(list *siteList, r heapReading, goroutines map[uint64]*goroutineSite, levels int) {
	swept, tracks := h.heapTracks != nil && r.cycle == h.last.cycle && r.frees == h.last.frees, map[uint64]*heapTrack{}
	// A site that is about to have survivors is kept too, for its history.
	for _, key := range largest(r.sites, h.detail.Sites, func(s *heapSite) float64 { return s.published.live + s.swept.live/1024 }) {
		site, track := r.sites[key], h.heapTracks[key]
		if track == nil {
			track = newHeapTrack(site)
		}
		tracks[key], track.stack = track, track.stack.sharedWith(site.stack)
		if track.settle(site.published); swept {
			track.settle(site.swept)
		}
		now := track.at(site.allocated)
		track.points.push(levels, now)
		objectBytes := site.heldBytes / site.heldObjects
		objects := now.live / objectBytes
		if waiting := goroutines[key]; waiting != nil && waiting.bytes > now.live {
			objects = 0 // The line's sites are summed, and its count is then one of goroutines.
		}
		list.add(track.stack, abi.Site{
			ID: key, LiveBytes: whole(now.live), LiveObjects: whole(objects),
			LiveBytesError:      whole(math.Sqrt(now.live * objectBytes / math.Expm1(objectBytes/r.sampleRate))),
			AllocatedBytesTotal: whole(site.allocated), AllocatedObjectsTotal: whole(site.objects),
			HistoryKib: inKib(&track.points, func(t tally) float64 { return t.live }),
		})
	}
	h.heapTracks, h.last = tracks, heapReading{cycle: r.cycle, frees: r.frees}
}

func (h *heap) addGoroutineSites(list *siteList, sites map[uint64]*goroutineSite, levels int) {
	tracks := map[uint64]*goroutineTrack{}
	for _, key := range largest(sites, h.detail.Sites, func(s *goroutineSite) float64 { return s.bytes }) {
		site, track := sites[key], h.goroutineTracks[key]
		if track == nil {
			track = &goroutineTrack{stack: site.stack, counts: filled(float32(site.count))}
		}
		tracks[key], track.stack = track, track.stack.sharedWith(site.stack)
		track.counts.push(levels, float32(site.count))
		each := site.bytes / site.count
		list.add(track.stack, abi.Site{
			ID: ^key, Flags: abi.SiteGoroutines, LiveBytes: whole(site.bytes), LiveObjects: whole(site.count),
			LiveBytesError:      whole(each * math.Sqrt(site.count*(site.weight-1))),
			AllocatedBytesTotal: whole(site.bytes), AllocatedObjectsTotal: whole(site.count),
			HistoryKib: inKib(&track.counts, func(count float32) float64 { return float64(count) * each }),
		})
	}
	h.goroutineTracks = tracks
}

func whole(figure float64) uint64 { return uint64(math.Round(min(figure, largestCount))) }

// A siteList fills in a snapshot's sites, their names and their sum.
type siteList struct {
	snapshot *abi.Snapshot
	named    map[uint64]bool
}

func (l *siteList) add(frames stack, site abi.Site) {
	site.Flags, site.FrameCount, site.StalenessUnknownBytes = site.Flags|abi.SiteManaged, uint32(len(frames)), site.LiveBytes
	for i, frame := range frames {
		if site.Frames[i] = frame.word; frame != gap && !l.named[frame.word] {
			l.named[frame.word] = true
			l.snapshot.Mappings = append(l.snapshot.Mappings, abi.LineMapping(frame.word, frame.Source))
		}
	}
	totals := &l.snapshot.Totals
	totals.LiveBytes, totals.SiteCount = totals.LiveBytes+site.LiveBytes, totals.SiteCount+1
	for level := range site.HistoryKib {
		for i, kib := range site.HistoryKib[level] {
			totals.LiveHistoryKib[level][i] += kib
		}
	}
	l.snapshot.Sites = append(l.snapshot.Sites, site)
}
