package report

import (
	"cmp"
	"fmt"
	"slices"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const maxCallers, leastPinnedRatio = 4, 16

// byLine makes one leak of the named sites that are the same line of the user's. They come worst first.
func byLine(sites []*site) (lines []*site) {
	recursive := map[string]bool{}
	for _, s := range sites {
		if s.own = OwnFrames(s.stack, labelFrames); len(s.own) > 1 && !isManaged(s.own[0]) && functionKey(s.own[0]) == functionKey(s.own[1]) {
			recursive[functionKey(s.own[0])] = true
		}
	}
	groups, order := map[string][]*site{}, []string{}
	for i, s := range sites {
		var key string
		switch {
		case len(s.own) == 0:
			key = fmt.Sprint(i)
		case recursive[functionKey(s.own[0])]: // The nodes, keys and strings of one tree.
			key = functionKey(s.own[0])
		case s.own[0].File != "":
			key = frameKey(s.own[0])
		default: // With no source, it may be a wrapper that many leaks share.
			for _, frame := range s.own {
				key += frameKey(frame)
			}
		}
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], s)
	}
	for _, key := range order {
		lines = append(lines, join(groups[key]))
	}
	slices.SortStableFunc(lines, worstFirst)
	return lines
}

func functionKey(f *agentv1.Frame) string {
	if f.Function == "" {
		return frameKey(f)
	}
	return fmt.Sprintln(f.Function, f.File, f.Module)
}

func frameKey(f *agentv1.Frame) string { return fmt.Sprintln(f.File, f.Line, f.Module, f.Offset) }

// join keeps the worst site's stack as far out as all of them agree, and notes where they part.
func join(group []*site) *site {
	whole := *group[0]
	if len(group) == 1 {
		return &whole
	}
	own := Fold(whole.stack).Own
	others, shared := make([][]*agentv1.Frame, len(group)), len(own)
	for i, s := range group {
		others[i] = OwnFrames(s.stack, len(s.stack))
		agreed := 1
		for agreed < min(shared, len(others[i])) && frameKey(others[i][agreed]) == frameKey(others[0][agreed]) {
			agreed++
		}
		if agreed < len(others[i]) { // One that merely ends is no other caller.
			shared = min(shared, agreed)
		}
		if i > 0 {
			whole.leak = whole.leak.Plus(s.leak)
		}
	}
	if shared == len(own) {
		return &whole
	}
	whole.stack = whole.stack[:own[shared]]
	for _, frames := range others {
		if len(frames) > shared && len(whole.callers) < maxCallers &&
			!slices.ContainsFunc(whole.callers, func(f *agentv1.Frame) bool { return frameKey(f) == frameKey(frames[shared]) }) {
			whole.callers = append(whole.callers, frames[shared])
		}
	}
	return &whole
}

// isBlameless is true of many stacks that share only a wrapper or an interpreter, so that no line can be named.
func (s *site) isBlameless() bool {
	return s.leak.Shared && len(s.own) > 0 && originOf(s.own[0]) <= standardNative
}

// pin puts first the lines that lose objects beside far larger and mostly reachable leaks in the same module. A scan
// sees pointers and not reference counts, so it cannot tell whether the one holds the other.
func pin(lines []*site) {
	for _, lost := range lines {
		if !lost.leak.Lost {
			continue
		}
		var bytes uint64
		for _, other := range lines {
			if l := other.leak; l.LiveBytes > leastPinnedRatio*lost.leak.LiveBytes && l.UnreachableBytes < l.LiveBytes/2 &&
				(lost.leak.Growing || !l.Growing) && other.module() == lost.module() {
				bytes += l.LiveBytes
			}
		}
		if lost.module() != "" {
			lost.pinnedBytes = bytes
		}
	}
	slices.SortStableFunc(lines, func(a, b *site) int { return cmp.Compare(b.pinnedBytes, a.pinnedBytes) })
}

// module is the one whose code allocates.
func (s *site) module() string {
	for _, frame := range s.stack {
		if originOf(frame) >= libraryNative {
			return frame.Module
		}
	}
	return ""
}
