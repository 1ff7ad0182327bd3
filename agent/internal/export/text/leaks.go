package text

import (
	"fmt"
	"io"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const tableSites = 10

// Leaks is the output of `oakum leaks`.
type Leaks struct{ *agentv1.Leaks }

// WriteTable writes the sites for a person.
func (l Leaks) WriteTable(out io.Writer) error {
	var text strings.Builder
	var live, growth float64
	for _, site := range l.Sites {
		live += float64(site.LiveBytes)
		if !site.HeldFlat {
			growth += site.GrowthBytesPerSecond
		}
	}
	switch len(l.Sites) {
	case 0:
		text.WriteString("No site is leaking.\n")
	case 1:
		text.WriteString("1 site is leaking.\n")
	default:
		fmt.Fprintf(&text, "%d sites are leaking. Together they hold %s and grow by %s/s.\n", len(l.Sites), report.Size(live), report.Size(growth))
	}
	writeProof(&text, l.Proof)
	l.writeUnlisted(&text)
	for i, site := range l.Sites[:min(len(l.Sites), tableSites)] {
		fmt.Fprintf(&text, "\n#%d  %s\n", i+1, siteSummary(site))
		writeStack(&text, site.Stack)
	}
	writeRest(&text, len(l.Sites))
	writeDangling(&text, l.DanglingSites)
	if len(l.Sites) > 0 {
		writeSplit(&text, l.Memory)
		writeForecast(&text, l.Forecast)
	}
	_, err := io.WriteString(out, text.String())
	return err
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

func writeDangling(text *strings.Builder, sites []*agentv1.DanglingSite) {
	if len(sites) == 0 {
		return
	}
	text.WriteString("\nPointers remain to freed objects from these sites, so quarantine holds them:\n")
	for _, site := range sites[:min(len(sites), tableSites)] {
		fmt.Fprintf(text, "\n%s dangling\n", report.Size(site.DanglingBytes))
		writeStack(text, site.Stack)
	}
	writeRest(text, len(sites))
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
	summary := fmt.Sprintf("%s; %s live in about %d objects, %s stale, %s spilled",
		growth, live, s.LiveObjects, report.Size(s.StaleBytes), report.Size(s.SpilledBytes))
	if s.StalenessUnknownBytes > 0 {
		summary += ", " + report.Size(s.StalenessUnknownBytes) + " perhaps stale"
	}
	if s.ReclaimedBytes > 0 {
		summary += ", " + report.Size(s.ReclaimedBytes) + " reclaimed"
	}
	if s.UnreachableBytes != nil && s.ReachableStaleBytes != nil {
		summary += fmt.Sprintf("\n    at the scan: %s unreachable, %s reachable but stale", report.Size(*s.UnreachableBytes), report.Size(*s.ReachableStaleBytes))
	}
	return summary
}

func writeRest(text *strings.Builder, all int) {
	if all > tableSites {
		fmt.Fprintf(text, "\n--json lists %d more.\n", all-tableSites)
	}
}
