package analyze

import (
	"path"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	// Ruby collects once this much has come from malloc. Beyond it, no collection is on its way.
	mostGarbageBytes = 32 << 20
	// A line that has allocated so many times what it holds drops most of it.
	leastDroppedFactor = 4
	// A program that is still importing after this long is importing again and again.
	longestStartUpMs = 10 * 60 * 1000
)

// growsByNature is true of a site whose growth, in its runtime, is no sign of a leak.
func growsByNature(snapshot *abi.Snapshot, site *abi.Site) bool {
	if site.Flags&abi.SiteBookkeeping != 0 {
		return true
	}
	if site.Flags&abi.SiteLoadsCode != 0 && snapshot.Totals.UptimeMs < site.FirstSeenUptimeMs+longestStartUpMs {
		return true
	}
	// Some of what a busy line drops outlives minor collections, and piles up until a major one.
	dropsMost := snapshot.Runtime.Runtime == abi.RuntimeRuby && site.AllocatedBytesTotal/leastDroppedFactor > site.LiveBytes
	return (dropsMost || site.Flags&abi.SiteMayBeGarbage != 0) && site.LiveBytes < mostGarbageBytes
}

var runtimeModules = map[abi.Runtime][]string{abi.RuntimeJava: {"libjvm"}, abi.RuntimeJavascript: {"node", "libnode"}}

// isScratch is true of a little memory that a runtime takes for no caller in its language, such as a
// compiler's arena, or a socket's buffers that await collection.
func isScratch(snapshot *abi.Snapshot, site *abi.Site) bool {
	modules := runtimeModules[snapshot.Runtime.Runtime]
	if modules == nil || snapshot.Runtime.State != abi.RuntimeStateReading || site.LiveBytes >= mostGarbageBytes {
		return false
	}
	return slices.ContainsFunc(snapshot.Mappings, func(m abi.Mapping) bool {
		if site.Frames[0] < m.Start || site.Frames[0] >= m.End {
			return false
		}
		name, _, _ := strings.Cut(path.Base(m.Path), ".so")
		return slices.Contains(modules, name)
	})
}
