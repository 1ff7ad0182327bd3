package analyze

import (
	"math/bits"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// No machine has this much, and sums of figures below it cannot overflow.
const largestFigureBytes = 1 << 50

func bounded(bytes uint64) uint64 { return min(bytes, largestFigureBytes) }

func minus(a, b uint64) uint64 { return a - min(a, b) }

// SplitMemory divides the memory of processes that share a cgroup. The kernel's figure is the truth
// and the allocator's are estimates, so where they claim more, they are cut down in proportion.
func SplitMemory(processes []*abi.Totals) *agentv1.Memory {
	split := &agentv1.Memory{Basis: agentv1.BasisFootprint}
	var parts heapParts
	for _, totals := range processes {
		split.TotalBytes += bounded(totals.FootprintBytes)
		for i, bytes := range partsOf(totals) {
			parts[i] += bytes
		}
	}
	if cgroup := newestInCgroup(processes); cgroup != nil {
		split.Basis, split.TotalBytes = agentv1.BasisCgroup, bounded(cgroup.CgroupUsageBytes)
	}
	parts = parts.within(split.TotalBytes)
	split.InUseBytes, split.StaleBytes, split.FragmentationBytes, split.AllocatorCacheBytes = parts[0], parts[1], parts[2], parts[3]
	split.OutsideMallocBytes = split.TotalBytes - parts.sum()
	return split
}

func newestInCgroup(processes []*abi.Totals) (newest *abi.Totals) {
	for _, totals := range processes {
		if totals.CgroupUsageBytes > 0 && (newest == nil || totals.TakenUnixMs > newest.TakenUnixMs) {
			newest = totals
		}
	}
	return newest
}

// heapParts is in use, stale, fragmentation and cache.
type heapParts [4]uint64

func partsOf(t *abi.Totals) heapParts {
	inRAM := minus(bounded(t.LiveBytes), t.SpilledBytes)
	// Spilling takes the coldest pages first, so spilled bytes are stale ones while there are any.
	stale := min(minus(t.StaleBytes, t.SpilledBytes), inRAM)
	// Bytes that were allocated and never touched take no RAM, and pages shared since a fork count in part.
	parts := heapParts{inRAM - stale, stale, bounded(t.FragmentationBytes), bounded(t.CachedBytes)}.within(bounded(t.ResidentBytes))
	parts[3] += bounded(t.MetadataBytes)
	parts = parts.within(bounded(t.FootprintBytes))
	// Large objects in quarantine have given their pages back, so it gets only what nothing else explains.
	parts[3] += min(t.QuarantinedBytes, bounded(t.FootprintBytes)-parts.sum())
	return parts
}

func (p heapParts) sum() uint64 { return p[0] + p[1] + p[2] + p[3] }

func (p heapParts) within(bytes uint64) heapParts {
	sum := p.sum()
	if sum <= bytes {
		return p
	}
	for i := range p {
		high, low := bits.Mul64(p[i], bytes)
		p[i], _ = bits.Div64(high, low, sum)
	}
	return p
}
