package analyze

import "oakum.io/oakum/agent/internal/abi"

const (
	// Ruby collects once this much has come from malloc. Beyond it, no collection is on its way.
	mostGarbageBytes = 32 << 20
	// A program that is still importing after this long is importing again and again.
	longestStartUpMs = 10 * 60 * 1000
)

// growsByNature is true of a site whose growth, in its runtime, is no sign of a leak.
func growsByNature(totals *abi.Totals, site *abi.Site) bool {
	if site.Flags&abi.SiteBookkeeping != 0 {
		return true
	}
	if site.Flags&abi.SiteLoadsCode != 0 && totals.UptimeMs < site.FirstSeenUptimeMs+longestStartUpMs {
		return true
	}
	return site.Flags&abi.SiteMayBeGarbage != 0 && site.LiveBytes < mostGarbageBytes
}
