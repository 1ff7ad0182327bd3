package analyze

import (
	"cmp"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	// A reclaimed leak has stopped once its site has stayed level for this long, and for as long as it
	// used to take to lose this much.
	leastLevelSeconds = 20
	leastLevelBytes   = 4 * minGrowthBytes
)

// Proven returns the leaks together with every other call stack that has unreachable bytes, worst first.
func Proven(snapshot *abi.Snapshot, leaks []Leak) []Leak {
	proven := slices.Clone(leaks)
	for _, site := range mergeStacks(snapshot.Sites) {
		listed := func(leak Leak) bool { return leak.Covers(site) }
		if leak := figuresOf(&snapshot.Totals, site); leak.UnreachableBytes > 0 && !slices.ContainsFunc(leaks, listed) {
			proven = append(proven, leak)
		}
	}
	slices.SortStableFunc(proven, WorstFirst)
	return proven
}

// Dangling is a call stack whose objects were freed, and stay in quarantine because pointers to them remain.
type Dangling struct {
	Stack []uint64
	Bytes uint64
}

// DanglingSites returns the largest first.
func DanglingSites(snapshot *abi.Snapshot) []Dangling {
	if snapshot.Totals.QuarantineState == abi.QuarantineStateOff {
		return nil
	}
	var found []Dangling
	for _, site := range mergeStacks(snapshot.Sites) {
		if site.DanglingBytes > 0 {
			found = append(found, Dangling{slices.Clone(site.Stack()), site.DanglingBytes})
		}
	}
	slices.SortStableFunc(found, func(a, b Dangling) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return found
}

// reclaimedRate is how fast a site loses objects that reclaim then frees, or 0 if it no longer does. The
// history holds live bytes, which reclaim keeps level, so this is the mean since the site was first seen.
func (h *history) reclaimedRate(totals *abi.Totals) float64 {
	site := h.site
	if totals.Mode != abi.ModeReclaim || site.ReclaimedBytesTotal == 0 || totals.ProvedUptimeMs <= site.FirstSeenUptimeMs {
		return 0
	}
	lost := float64(site.ReclaimedBytesTotal) + float64(site.UnreachableBytes)
	rate := lost / (float64(totals.ProvedUptimeMs-site.FirstSeenUptimeMs) / 1000)
	present := h.points[len(h.points)-1]
	for _, p := range slices.Backward(h.points) {
		if p.bytes != present.bytes {
			return rate
		}
		if present.seconds-p.seconds >= max(leastLevelSeconds, leastLevelBytes/rate) {
			return 0
		}
	}
	return rate
}
