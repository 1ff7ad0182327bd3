package report

import (
	"cmp"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"unique"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A site is one call stack, summed over the processes that have it.
type site struct {
	calls []symbolize.Call
	place uint64           // a hash of calls, which is the same wherever their modules were loaded
	names *symbolize.Namer // of the first process
	stack []*agentv1.Frame // nil until it is named
	// own is the frames of its label. callers is where the stacks that were joined into it part.
	own, callers []*agentv1.Frame

	leak                       analyze.Leak
	danglingBytes, pinnedBytes uint64
}

func worstFirst(a, b *site) int {
	return cmp.Or(analyze.WorstFirst(a.leak, b.leak), cmp.Compare(b.danglingBytes, a.danglingBytes), cmp.Compare(b.leak.LiveBytes, a.leak.LiveBytes))
}

var placeSeed = maphash.MakeSeed()

// A ranking is the one place where sites are merged and ordered before they have names.
type ranking struct {
	sites []*site
	count int // of different sites; once any has been dropped, there may be more
}

// add takes the sites of one process, worst first.
func (r *ranking) add(found []*site, mappings []abi.Mapping, most int) {
	if len(found) == 0 {
		return
	}
	r.count = max(r.count, len(found))
	found = found[:min(len(found), most)]
	stacks := make([][]uint64, len(found))
	for i, next := range found {
		stacks[i] = next.leak.Stack
	}
	for i, calls := range symbolize.Locate(mappings, stacks) {
		var place [abi.MaxFrames]symbolize.Call
		if line := abi.BlamedLine(stacks[i]); line >= 0 {
			place[0].Offset = stacks[i][line] // It is the same in every process.
		} else {
			copy(place[:], calls)
		}
		found[i].calls, found[i].place = calls, maphash.Comparable(placeSeed, place)
		r.merge(found[i])
	}
	slices.SortStableFunc(r.sites, worstFirst)
	if r.count = max(r.count, len(r.sites)); len(r.sites) > most {
		r.sites = slices.Delete(r.sites, most, len(r.sites))
	}
}

func (r *ranking) merge(next *site) {
	for _, known := range r.sites {
		if known.place == next.place {
			known.leak = known.leak.Plus(next.leak)
			known.danglingBytes += next.danglingBytes
			return
		}
	}
	// The strings of a snapshot share one buffer, which a site must not keep alive.
	for i := range next.calls {
		next.calls[i] = unique.Make(next.calls[i]).Value()
	}
	r.sites = append(r.sites, next)
}

func (r *ranking) first(most int) []*site { return r.sites[:min(len(r.sites), most)] }

// name asks each process's Namer once.
func name(sites []*site) (problems map[string]error) {
	byNamer := map[*symbolize.Namer][]*site{}
	for _, s := range sites {
		if *s.names != nil {
			byNamer[s.names] = append(byNamer[s.names], s)
		}
	}
	problems = map[string]error{}
	for names, own := range byNamer {
		stacks := make([][]symbolize.Call, len(own))
		for i, s := range own {
			stacks[i] = s.calls
		}
		frames, missing := (*names)(stacks)
		maps.Copy(problems, missing)
		for i, s := range own {
			if frames[i] != nil || len(s.calls) == 0 {
				s.stack = NewStack(frames[i])
			}
		}
	}
	return problems
}

func (s *site) leaking() *agentv1.Site {
	leak := s.leak
	found := &agentv1.Site{
		Stack: s.stack, LiveBytes: leak.LiveBytes, StaleBytes: leak.StaleBytes, StalenessUnknownBytes: leak.StalenessUnknownBytes,
		GrowthBytesPerSecond: math.Round(leak.GrowthBytesPerSecond), Growing: leak.Growing,
		LiveBytesError: leak.LiveBytesError, LiveObjects: leak.LiveObjects, SpilledBytes: leak.SpilledBytes,
		ReclaimedBytes: leak.ReclaimedBytes, HeldFlat: leak.HeldFlat, Callers: s.callers, PinnedBytes: s.pinnedBytes, Heap: leak.Heap,
	}
	if leak.Proved {
		found.UnreachableBytes, found.ReachableStaleBytes = new(leak.UnreachableBytes), new(leak.ReachableStaleBytes)
	}
	return found
}
