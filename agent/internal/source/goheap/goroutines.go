package goheap

import (
	"hash/maphash"
	"math/bits"

	"oakum.io/oakum/agent/internal/abi"
)

// The layouts are those of runtime/runtime2.go.
const (
	goroutineStackLow, goroutineStackHigh, goroutinePC = 0, 8, 64
	goroutineRecordBytes                               = 448

	statusRunnable, statusSyscall, statusWaiting, statusLeaked = 1, 3, 4, 10
	statusScanBit                                              = 0x1000

	maxGoroutines, maxStackBytes = 1 << 26, 1 << 30
	// Of more goroutines than this, a sample is read.
	sampledGoroutines = 2048
)

// A goroutineSite is the goroutines that wait at one line.
type goroutineSite struct {
	stack        stack
	count, bytes float64
	weight       float64 // how many each one that was read stands for
}

// readGoroutines reads stacks that may move or run on meanwhile. That gives a stray site of one goroutine.
func (p *program) readGoroutines(m *memory) map[uint64]*goroutineSite {
	sites := map[uint64]*goroutineSite{}
	// The length comes first: the list is replaced before it is lengthened.
	count := min(m.word(p.goroutineCount), maxGoroutines)
	list, stride := m.word(p.goroutines), uint64(1)<<bits.Len64(count/sampledGoroutines)
	var frames stack
	for first := uint64(0); first < count; first += stride {
		// A fixed place in each run would always meet the same one of a request's several goroutines.
		index := first + maphash.Comparable(wordSeed, first)%stride
		if index >= count {
			break
		}
		g := m.word(list + 8*index)
		status, low, high := m.uint32(g+p.layout.status)&^statusScanBit, m.word(g+goroutineStackLow), m.word(g+goroutineStackHigh)
		if status != statusWaiting && status != statusSyscall && status != statusRunnable && status != statusLeaked || high-low > maxStackBytes {
			continue
		}
		if frames = p.unwind(m, g, low, high, frames[:0]); len(frames) == 0 {
			continue
		}
		key := frames[frames.culprit()].word
		site := sites[key]
		if site == nil {
			site = &goroutineSite{stack: frames.fitted(), weight: float64(stride)}
			sites[key] = site
		}
		site.stack = site.stack.sharedWith(frames)
		site.count, site.bytes = site.count+site.weight, site.bytes+site.weight*float64(high-low+goroutineRecordBytes)
	}
	return sites
}

// unwind follows frame pointers, and ends with the go statement.
func (p *program) unwind(m *memory, g, low, high uint64, frames stack) stack {
	pc, frame := m.word(g+goroutinePC), m.word(g+p.layout.framePointer)
	for range maxStackDepth {
		l := p.lineAt(m, pc)
		if !l.isPlumbing() {
			frames = append(frames, l)
		}
		if l.caller != 0 {
			pc = l.caller
			continue
		}
		if frame < low || frame >= high {
			break
		}
		pc, frame, low = m.word(frame+8), m.word(frame), frame+1
	}
	if l := p.lineAt(m, m.word(g+p.layout.createdAt)); !l.isPlumbing() {
		frames = append(frames, newLine(abi.Source{Function: "created by " + l.Function, File: l.File, Line: l.Line}, l.isOwn()))
	}
	return frames
}
