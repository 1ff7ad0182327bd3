package metrics

import (
	"cmp"
	"maps"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

// These have series only once a process has completed a scan, since until then they are not known.
var proofGauges = []figure{
	{"oakum_unreachable_bytes", "Live bytes that the latest scans found no pointer to.",
		func(t *abi.Totals) uint64 { return t.UnreachableBytes }, 1},
	{"oakum_reachable_bytes", "Live bytes that the latest scans found a pointer to.",
		func(t *abi.Totals) uint64 { return t.ReachableBytes }, 1},
	{"oakum_reachable_stale_bytes", "Reachable bytes that were stale at the latest scans.",
		func(t *abi.Totals) uint64 { return t.ReachableStaleBytes }, 1},
}

var proofPeaks = []figure{
	{"oakum_proof_age_seconds", "Time since the oldest of the processes' latest scans.",
		func(t *abi.Totals) uint64 { return t.UptimeMs - min(t.ProvedUptimeMs, t.UptimeMs) }, 1e3},
	{"oakum_scan_pause_seconds", "The longest pause among the processes' latest scans.",
		func(t *abi.Totals) uint64 { return t.ScanPauseNs }, nanosecondsPerSecond},
}

func (s groupSeries) sendProof(readings []*Reading) {
	proved := slices.DeleteFunc(slices.Clone(readings), func(r *Reading) bool { return r.Totals.ProvedUptimeMs == 0 })
	if len(proved) == 0 {
		return
	}
	for _, figure := range proofGauges {
		s.gauge(figure.name, figure.sum(proved))
	}
	for _, figure := range proofPeaks {
		s.gauge(figure.name, figure.largest(proved))
	}
}

// DanglingSite is the freed bytes of one site that pointers still hold in quarantine.
type DanglingSite struct {
	Name  string
	Bytes float64
}

func (s groupSeries) sendDangling(readings []*Reading) {
	byName := map[string]float64{}
	for _, reading := range readings {
		for _, site := range reading.Dangling {
			byName[site.Name] += site.Bytes
		}
	}
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int { return cmp.Or(cmp.Compare(byName[b], byName[a]), cmp.Compare(a, b)) })
	for _, name := range names[:min(len(names), MaxLeakSites)] {
		s.gauge("oakum_dangling_site_bytes", byName[name], name)
	}
}
