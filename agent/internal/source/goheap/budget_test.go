package goheap

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
)

func TestGreedyProcessesNeitherBreakABudgetNorStarveAModestOne(t *testing.T) {
	budget, random := &Budget{Bytes: 48 * mib}, rand.New(rand.NewPCG(1, 1))
	claims := make([]claim, 200)
	for i := range claims {
		claims[i] = budget.join()
	}
	for range 5000 {
		claims[1+random.IntN(len(claims)-1)].resize(random.Int64N(7 * mib))
		if !claims[0].resize(200<<10) || budget.held.Load() > 2*budget.Bytes {
			t.Fatalf("the modest one has %d bytes, and all have %d", claims[0].bytes, budget.held.Load())
		}
	}
	for i := range claims {
		claims[i].leave()
	}
	if budget.held.Load() != 0 || budget.holders.Load() != 0 {
		t.Errorf("%d holders are left with %d bytes", budget.holders.Load(), budget.held.Load())
	}
}

func TestAProcessOverItsShareLosesItsCacheBeforeItsSites(t *testing.T) {
	s, budget := start(t, 512, variant{}.build(t)), &Budget{Bytes: 48 * mib}
	s.reader = must(open("/proc", s.pid, Detail{Sites: 2, Budget: budget}))(t)
	defer s.reader.close()
	s.do("keep", "keep", "collect")
	s.read()
	if s.read(); len(s.reader.heap.lines) == 0 {
		t.Fatal("with room, no line is cached")
	}

	budget.Bytes = budget.held.Load() - int64(s.reader.heap.nameBytes)
	if siteAt(t, s.read(), "HEAP"); len(s.reader.heap.lines) != 0 {
		t.Error("the cache is still there")
	}

	budget.Bytes = 100
	if got := s.read(); got.Runtime.State != abi.RuntimeStateTooLarge || len(got.Sites) != 0 || budget.held.Load() != 0 {
		t.Errorf("the state is %v, with %d sites and %d bytes", got.Runtime.State, len(got.Sites), budget.held.Load())
	}

	budget.Bytes = 48 * mib
	siteAt(t, s.read(), "HEAP")
}

func TestAGroupThatHasEndedTakesNoPartOfTheBudget(t *testing.T) {
	s, budget := start(t, 512, variant{}.build(t)), &Budget{Bytes: 48 * mib}
	s.do("keep")
	follow := func(ended bool) int {
		group := &Group{Proc: "/proc", Detail: Detail{Sites: 2, Budget: budget}, Followed: new(atomic.Int32), Processes: 1}
		defer group.Close()
		if ended {
			group.End()
		}
		return must(group.Follow([]int{s.pid}, func(int) bool { return true }))(t)
	}
	if open, ended := follow(false), follow(true); open != 1 || ended != 0 || budget.holders.Load() != 0 {
		t.Errorf("an open group follows %d and an ended one %d, which leaves %d holders", open, ended, budget.holders.Load())
	}
}

func TestAReadingThatGaveUpStillCountsTheTracks(t *testing.T) {
	budget := &Budget{Bytes: mib}
	h, c := &heap{program: new(program), heapTracks: map[uint64]*heapTrack{1: {}}}, budget.join()
	h.fit(&c, &abi.Snapshot{Sites: make([]abi.Site, 1)})
	if h.fit(&c, new(abi.Snapshot)); budget.held.Load() != bytesPerSite {
		t.Errorf("it holds %d bytes", budget.held.Load())
	}
}
