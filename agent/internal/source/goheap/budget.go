package goheap

import (
	"sync/atomic"

	"oakum.io/oakum/agent/internal/abi"
)

// About what is kept for a line besides its names, and for a site besides its lines.
const bytesPerLine, bytesPerSite = 160, 3 << 10

// A Budget bounds what processes keep between readings. While they are over it together, each is held to
// an equal share, so they keep at most twice as much. It is safe for concurrent use.
type Budget struct {
	Bytes int64

	held, holders atomic.Int64
}

// A claim is one process's part of a budget. With none, there is no bound.
type claim struct {
	budget *Budget
	bytes  int64
}

func (b *Budget) join() claim {
	if b != nil {
		b.holders.Add(1)
	}
	return claim{budget: b}
}

// resize leaves the claim empty if it refuses.
func (c *claim) resize(bytes int64) (granted bool) {
	b := c.budget
	if b == nil {
		return true
	}
	granted = b.held.Add(bytes-c.bytes) <= b.Bytes || bytes <= b.Bytes/b.holders.Load()
	if c.bytes = bytes; !granted {
		b.held.Add(-bytes)
		c.bytes = 0
	}
	return granted
}

func (c *claim) leave() {
	if c.resize(0); c.budget != nil {
		c.budget.holders.Add(-1)
	}
	c.budget = nil
}

// fit first gives up the cache of lines, which costs only time, and then the sites. It reports whether they stay.
func (h *heap) fit(c *claim, snapshot *abi.Snapshot) bool {
	listed := bytesPerSite * len(snapshot.Sites)
	for _, mapping := range snapshot.Mappings {
		listed += 2*bytesPerLine + len(mapping.Source.Function) + len(mapping.Source.File)
	}
	// A reading that gave up lists nothing, but leaves the tracks as they were.
	if listed == 0 && len(h.heapTracks)+len(h.goroutineTracks) > 0 {
		listed = h.listedBytes
	}
	h.listedBytes = listed
	if c.resize(int64(listed + bytesPerLine*len(h.lines) + h.nameBytes)) {
		return true
	}
	h.lines, h.nameBytes = map[uint64]*line{}, 0
	if c.resize(int64(listed)) {
		return true
	}
	h.heapTracks, h.goroutineTracks, snapshot.Sites, snapshot.Mappings = nil, nil, nil, nil
	return false
}
