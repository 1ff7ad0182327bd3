package goheap

import (
	"math"

	"oakum.io/oakum/agent/internal/abi"
)

// A series has a value for each time of an abi.HistoryClock.
type series[T any] [abi.HistoryLevels][abi.HistoryPoints]T

func (s *series[T]) push(levels int, value T) {
	for level := range levels {
		copy(s[level][1:], s[level][:])
		s[level][0] = value
	}
}

func filled[T any](value T) (s series[T]) {
	for level := range s {
		for i := range s[level] {
			s[level][i] = value
		}
	}
	return s
}

// dueLevels is how many levels gain a point at this time.
func dueLevels(clock *series[uint64], uptimeMs uint64) (levels int) {
	for step := uint64(1000); levels < abi.HistoryLevels; levels, step = levels+1, step*10 {
		if last := clock[levels][0]; last != 0 && uptimeMs-last < step-500 {
			break
		}
	}
	return levels
}

func kib(bytes float64) uint32 { return uint32(min(bytes/1024, math.MaxUint32)) }

func inKib[T any](s *series[T], bytes func(T) float64) (history series[uint32]) {
	for level := range s {
		for i, point := range s[level] {
			history[level][i] = kib(bytes(point))
		}
	}
	return history
}

// A heapTrack is one site's past.
//
// Only a collection tells what is live, and a heap that leaks is collected ever more rarely. What a site
// allocates is known all the time. So its live bytes are drawn between two collections in step with what it
// allocated, and after the last by the share that survived before. The next collection corrects that guess.
type heapTrack struct {
	stack    stack
	settled  tally // at the last collection
	survival float64
	points   series[tally]
}

func newHeapTrack(site *heapSite) *heapTrack {
	t := &heapTrack{stack: site.stack, settled: site.published, points: filled(site.published)}
	if site.published.live > 0 && site.published.live == site.published.allocated {
		t.survival = 1
	}
	return t
}

func (t *heapTrack) at(allocated float64) tally {
	return tally{allocated, t.settled.live + t.survival*max(0, allocated-t.settled.allocated)}
}

func (t *heapTrack) settle(next tally) {
	last := t.settled
	if next.allocated < last.allocated {
		return // It is older than what is known.
	}
	if t.settled = next; next.allocated == last.allocated {
		return
	}
	slope := (next.live - last.live) / (next.allocated - last.allocated)
	t.survival = min(max(slope, 0), 1)
	for level := range t.points {
		for i, point := range t.points[level] {
			if point.allocated > next.allocated {
				t.points[level][i] = t.at(point.allocated)
			} else if point.allocated > last.allocated {
				t.points[level][i].live = last.live + slope*(point.allocated-last.allocated)
			}
		}
	}
}

// A goroutineTrack counts goroutines and not bytes, since collections shrink their stacks.
type goroutineTrack struct {
	stack  stack
	counts series[float32]
}
