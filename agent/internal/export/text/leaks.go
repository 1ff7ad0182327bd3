package text

import (
	"fmt"
	"io"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const (
	tableSites = 10
	// What fits a screen: so many leaks, and so many of the user's frames for the first and for the others.
	briefSites, firstFrames, otherFrames = 3, 3, 1

	// Fragmentation is worth a word from this size and share on.
	leastBloatBytes, leastBloatShare = 8 << 20, 0.2
)

// Leaks is the output of `oakum leaks`.
type Leaks struct {
	*agentv1.Leaks
	All bool `json:"-"` // every site, and every frame
}

// WriteTable writes the sites for a person.
func (l Leaks) WriteTable(out io.Writer) error {
	var text strings.Builder
	l.writeHeadline(&text)
	writeProof(&text, l.Proof)
	l.writeUnlisted(&text)
	for i, site := range l.Sites[:l.shown(len(l.Sites))] {
		fmt.Fprintf(&text, "\n#%d  %s\n", i+1, siteSummary(site))
		l.writeSite(&text, site, i)
	}
	l.writeRest(&text, len(l.Sites))
	l.writeDangling(&text)
	l.writeHealthy(&text)
	if len(l.Sites) > 0 {
		l.writeHint(&text)
		writeOutlook(&text, l.Memory, l.Forecast, l.All)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (l Leaks) writeHeadline(text *strings.Builder) {
	var live, growth float64
	for _, site := range l.Sites {
		live += float64(site.LiveBytes)
		if !site.HeldFlat {
			growth += site.GrowthBytesPerSecond
		}
	}
	switch len(l.Sites) {
	case 0:
		l.writeVerdict(text)
	case 1:
		text.WriteString("1 site is leaking.\n")
	default:
		fmt.Fprintf(text, "%d sites are leaking. Together they hold %s and grow by %s/s.\n", len(l.Sites), report.Size(live), report.Size(growth))
	}
}

// writeVerdict gives the all-clear only where the verdict does. A saved scan has none.
func (l Leaks) writeVerdict(text *strings.Builder) {
	if l.Verdict == "" || l.Verdict == agentv1.VerdictSteady {
		text.WriteString("No site is leaking.\n")
		return
	}
	fmt.Fprintf(text, "Verdict: %s. %s\n%s\n", report.Printable(l.Verdict), report.Printable(l.Reason), report.Printable(l.NextStep))
}

func (l Leaks) shown(sites int) int {
	if l.All {
		return sites
	}
	return min(sites, briefSites)
}

func (l Leaks) writeRest(text *strings.Builder, sites int) {
	if rest := sites - l.shown(sites); rest > 0 {
		fmt.Fprintf(text, "\n--all lists %d more.\n", rest)
	}
}

func (l Leaks) writeSite(text *strings.Builder, site *agentv1.Site, rank int) {
	frames := firstFrames
	if rank > 0 {
		frames = otherFrames
	}
	if l.All {
		writeStack(text, site.Stack)
	} else {
		for _, line := range report.Lines(site.Stack, frames) {
			fmt.Fprintf(text, "    %s\n", line)
		}
	}
	if len(site.Callers) > 0 && (rank == 0 || l.All) {
		callers := make([]string, len(site.Callers))
		for i := range callers {
			callers[i] = report.Label(site.Callers[i : i+1])
		}
		fmt.Fprintf(text, "    reached in several ways, as from %s\n", strings.Join(callers, ", "))
	}
}

// writeHealthy names what takes much memory and is no leak.
func (l Leaks) writeHealthy(text *strings.Builder) {
	if len(l.Sites) > 0 && !l.All {
		return
	}
	for _, cache := range l.Caches[:l.shown(len(l.Caches))] {
		fmt.Fprintf(text, "A cache, not a leak: %s at %s has levelled off, and is in use.\n", report.Size(cache.LiveBytes), report.Label(cache.Stack))
	}
	free := l.Memory.GetFragmentationBytes()
	if share := report.Share(free, l.Memory.GetTotalBytes()); free >= leastBloatBytes && share >= leastBloatShare {
		fmt.Fprintf(text, "Fragmentation, not a leak: %s (%.0f%% of RAM) is free space among live objects.\n", report.Size(free), 100*share)
	}
}

func (l Leaks) writeHint(text *strings.Builder) {
	if module := report.Stripped(l.Sites[0].Stack); module != "" {
		fmt.Fprintf(text, "\n%s has no source lines. Build it with -g, set DEBUGINFOD_URLS, or pipe --json into 'oakum symbolize --debug-dir DIR'.\n", report.Printable(module))
	}
}

// writeUnlisted keeps a reader from taking the listed sites for all that is lost.
func (l Leaks) writeUnlisted(text *strings.Builder) {
	var listed uint64
	for _, site := range l.Sites {
		listed += site.GetUnreachableBytes()
	}
	if l.Proof != nil && listed < l.Proof.UnreachableBytes/2 {
		fmt.Fprintf(text, "The listed sites have %s of the unreachable bytes. The rest was never sampled or, without --prove, is at sites that do not grow.\n", report.Size(listed))
	}
}

func (l Leaks) writeDangling(text *strings.Builder) {
	if len(l.DanglingSites) == 0 {
		return
	}
	text.WriteString("\nPointers remain to freed objects from these sites, so quarantine holds them:\n")
	for i, site := range l.DanglingSites[:l.shown(len(l.DanglingSites))] {
		fmt.Fprintf(text, "\n%s dangling\n", report.Size(site.DanglingBytes))
		l.writeSite(text, &agentv1.Site{Stack: site.Stack}, i)
	}
	l.writeRest(text, len(l.DanglingSites))
}

func writeStack(text *strings.Builder, stack []*agentv1.Frame) {
	for _, frame := range stack {
		fmt.Fprintf(text, "    %s\n", report.Printable(frame.Describe()))
	}
}

func siteSummary(s *agentv1.Site) string {
	growth, live := "no longer growing", report.Size(s.LiveBytes)
	switch {
	case s.HeldFlat:
		growth = "leaking " + report.Size(s.GrowthBytesPerSecond) + "/s on average, held flat by reclaim"
	case s.Growing:
		growth = "growing by " + report.Size(s.GrowthBytesPerSecond) + "/s"
	case s.GetUnreachableBytes() > 0:
		growth = "not growing" // It may never have been seen to.
	}
	if s.LiveBytesError > s.LiveBytes/100 {
		live += " ± " + report.Size(s.LiveBytesError)
	}
	switch {
	case s.Heap == agentv1.HeapGoroutines:
		return fmt.Sprintf("%s; about %d goroutines wait here, and hold %s", growth, s.LiveObjects, live)
	case s.LiveObjects == 1:
		live += " live in one object"
	case s.LiveObjects > 1:
		live += fmt.Sprintf(" live in about %d objects", s.LiveObjects)
	default:
		live += " live"
	}
	if s.Heap == agentv1.HeapManaged {
		return fmt.Sprintf("%s; %s, in the runtime's own heap", growth, live)
	}
	summary := fmt.Sprintf("%s; %s, %s stale, %s spilled", growth, live, report.Size(s.StaleBytes), report.Size(s.SpilledBytes))
	if s.StalenessUnknownBytes > 0 {
		summary += ", " + report.Size(s.StalenessUnknownBytes) + " perhaps stale"
	}
	if s.ReclaimedBytes > 0 {
		summary += ", " + report.Size(s.ReclaimedBytes) + " reclaimed"
	}
	if s.UnreachableBytes != nil && s.ReachableStaleBytes != nil {
		summary += fmt.Sprintf("\n    at the scan: %s unreachable, %s reachable but stale", report.Size(*s.UnreachableBytes), report.Size(*s.ReachableStaleBytes))
	}
	if s.PinnedBytes > 0 {
		summary += fmt.Sprintf("\n    its lost objects may pin the %s that grows beside them, so fix this first", report.Size(s.PinnedBytes))
	}
	return summary
}

func writeRest(text *strings.Builder, all int) {
	if all > tableSites {
		fmt.Fprintf(text, "\n--json lists %d more.\n", all-tableSites)
	}
}
