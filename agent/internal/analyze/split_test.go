package analyze_test

import (
	"math/rand/v2"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
)

// arbitraryTotals has figures of every magnitude, which need not agree with each other.
func arbitraryTotals(random *rand.Rand) *abi.Totals {
	t := &abi.Totals{SpillState: abi.SpillState(random.IntN(3)), TargetSource: abi.TargetSource(random.IntN(3))}
	for _, figure := range []*uint64{
		&t.LiveBytes, &t.WatchedBytes, &t.ResidentBytes, &t.FragmentationBytes, &t.CachedBytes, &t.StaleBytes, &t.SpilledBytes,
		&t.MetadataBytes, &t.FootprintBytes, &t.SpillCacheBytes, &t.SpillFileBytes, &t.SpillLimitBytes, &t.MemoryTargetBytes,
		&t.CgroupUsageBytes, &t.CgroupLimitBytes, &t.CgroupUnreclaimableBytes, &t.TakenUnixMs,
	} {
		if random.IntN(4) > 0 {
			*figure = random.Uint64() >> random.IntN(64)
		}
	}
	return t
}

func TestThePartsAlwaysAddUpAndNoneIsNegative(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		processes := make([]*abi.Totals, random.IntN(5))
		for i := range processes {
			processes[i] = arbitraryTotals(random)
		}
		split := analyze.SplitMemory(processes)
		var sum float64 // as Prometheus would add them
		for _, part := range split.Parts() {
			// A negative part would wrap round to a huge one.
			if sum += float64(part.Bytes); part.Bytes > split.TotalBytes {
				t.Fatalf("%s is too large in %+v", part.Name, split)
			}
		}
		if sum != float64(split.TotalBytes) {
			t.Fatalf("the parts of %+v add up to %f", split, sum)
		}
	}
}

func TestEachKindOfMemoryIsInItsOwnPart(t *testing.T) {
	spilling := abi.Totals{
		LiveBytes: 1000, StaleBytes: 700, SpilledBytes: 600, FragmentationBytes: 50, CachedBytes: 20, ResidentBytes: 470,
		MetadataBytes: 5, FootprintBytes: 500,
	}
	earlier, later := spilling, spilling
	earlier.CgroupUsageBytes, later.CgroupUsageBytes, later.TakenUnixMs = 9000, 1200, 1
	for name, c := range map[string]struct {
		processes []*abi.Totals
		basis     string
		want      [6]uint64 // the total, then the parts
	}{
		"no limit":                 {[]*abi.Totals{&spilling}, agentv1.BasisFootprint, [6]uint64{500, 300, 100, 50, 25, 25}},
		"two processes, one limit": {[]*abi.Totals{&earlier, &later}, agentv1.BasisCgroup, [6]uint64{1200, 600, 200, 100, 50, 250}},
		"memory never touched": {
			[]*abi.Totals{{LiveBytes: 9000, ResidentBytes: 90, FootprintBytes: 100}}, agentv1.BasisFootprint, [6]uint64{100, 90, 0, 0, 0, 10},
		},
	} {
		split := analyze.SplitMemory(c.processes)
		got := [6]uint64{split.TotalBytes, split.InUseBytes, split.StaleBytes, split.FragmentationBytes, split.AllocatorCacheBytes, split.OutsideMallocBytes}
		if got != c.want || split.Basis != c.basis {
			t.Errorf("%s: got %+v", name, split)
		}
	}
}
