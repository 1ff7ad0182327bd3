package usage

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const (
	tableFrames    = 4
	tableOthers    = 5
	tableTypeBytes = 72
)

// Report is the report of `oakum usage`, in the shape of its JSON.
type Report struct {
	About
	Totals    Measures       `json:"totals"`
	SiteCount int            `json:"site_count"`
	Sites     []ReportedSite `json:"sites"` // worst first
	Types     []Type         `json:"types"`

	profile *Profile
}

// ReportedSite is a site with its names spelt out.
type ReportedSite struct {
	Label         string           `json:"label"`
	Stack         []*agentv1.Frame `json:"stack"`
	Type          string           `json:"type,omitempty"`
	LifetimeClass string           `json:"lifetime_class"`
	Measures
	Advice []string `json:"advice"` // a sentence for each finding, or one for waste that has none
}

// Report lists at most so many of the worst sites and types.
func (p *Profile) Report(most int) *Report {
	r := &Report{
		About: p.About, Totals: p.Totals, SiteCount: len(p.Sites), profile: p,
		Sites: make([]ReportedSite, min(most, len(p.Sites))), Types: append([]Type{}, p.Types[:min(most, len(p.Types))]...),
	}
	for i := range r.Sites {
		site := &p.Sites[i]
		r.Sites[i] = ReportedSite{p.Label(site), p.Stack(site), site.Type, site.Lifetime.String(), site.Measures, site.sentences()}
		r.Sites[i].Findings = append([]Finding{}, site.Findings...)
	}
	r.Totals.Findings = []Finding{}
	for i := range r.Types {
		r.Types[i].Findings = append([]Finding{}, r.Types[i].Findings...)
	}
	return r
}

func (m *Measures) sentences() []string {
	sentences := []string{}
	for _, finding := range m.Findings {
		sentences = append(sentences, finding.Advice())
	}
	if first := m.Advice(); first != "" && !slices.Contains(sentences, first) {
		sentences = slices.Insert(sentences, 0, first)
	}
	return sentences
}

// WriteTable writes the sites for a person.
func (r *Report) WriteTable(out io.Writer) error {
	var text strings.Builder
	r.writeSummary(&text)
	listed := 0
	for ; listed < len(r.Sites) && r.Sites[listed].WastedBytes >= fewestBytes; listed++ {
		r.writeSite(&text, listed)
	}
	if listed == 0 && r.Totals.WastedBytes.Known() {
		fmt.Fprintf(&text, "\nNo site is known to waste as much as %s.\n", size(fewestBytes))
	}
	r.writeOthers(&text, r.profile.Sites[listed:])
	r.writeTypes(&text)
	if r.Totals.Leaking {
		text.WriteString("\nSome sites are leaking; 'oakum leaks' and 'oakum ui' show which.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (r *Report) writeSummary(text *strings.Builder) {
	fmt.Fprintf(text, "%s (pid %d), over %v: %s", report.Printable(r.Command), r.PID, r.Duration.Round(time.Millisecond), count(r.SiteCount, "site"))
	switch res := r.Resolution; r.Source {
	case SourceExact:
		fmt.Fprintf(text, ". Every chunk was watched, to within %v.\n", res.Time)
	case SourceSampled:
		fmt.Fprintf(text, ". Estimated from %s, each watched to within %v and %s.\n",
			count(r.Totals.Samples, "sample"), res.Time.Round(time.Millisecond), report.Size(res.RangeBytes))
	default:
		fmt.Fprintf(text, " and %s live.\n", size(r.Totals.LiveBytes))
		return
	}
	if t := &r.Totals; t.WastedBytes.Known() {
		fmt.Fprintf(text, "On average %s was held, of which %s (%.0f%%) was wasted. The peak was %s.\nScores, from 0 (worst) to 1: %s.\n",
			size(t.HeldBytes), size(t.WastedBytes), 100*max(0, ratio(float64(t.WastedBytes), float64(t.HeldBytes))), size(t.PeakBytes), t.Scores)
	}
	sums := &r.Totals.sums
	if unseen := meanBytes(sums.All.ByteNs-sums.Timed.ByteNs, r.Duration); r.Source == SourceExact && unseen >= fewestBytes {
		fmt.Fprintf(text, "Code built without 'oakum cflags' could reach %s of what was held, so its waste is not known.\n", report.Size(unseen))
	} else if r.Source == SourceSampled && r.Totals.WastedBytes.Known() && unseen > mostOfIt*float64(r.Totals.HeldBytes) {
		fmt.Fprintf(text, "No sample stands for %s of what was held, so its waste is not known.\n", report.Size(unseen))
	}
}

func (r *Report) writeSite(text *strings.Builder, index int) {
	site := &r.profile.Sites[index]
	fmt.Fprintf(text, "\n#%d  %s wasted of %s held; %s", index+1, size(site.WastedBytes), size(site.HeldBytes),
		count(wholeBytes(float64(site.Chunks)), "chunk"))
	if site.Type != "" {
		fmt.Fprintf(text, " of %s", shortType(site.Type))
	}
	if r.Source == SourceSampled {
		fmt.Fprintf(text, " (%s)", count(site.Samples, "sample"))
	}
	fmt.Fprintf(text, "; %s\n", site.Scores)
	for _, sentence := range r.Sites[index].Advice {
		fmt.Fprintf(text, "    %s\n", sentence)
	}
	if !site.supportsAdvice() {
		text.WriteString("    That is a rough guess: there are too few samples for advice.\n")
	}
	for _, line := range report.Lines(r.Sites[index].Stack, tableFrames) {
		fmt.Fprintf(text, "      %s\n", line)
	}
}

func shortType(name string) string {
	if name = strings.ReplaceAll(name, "__cxx11::", ""); len(name) > tableTypeBytes {
		name = name[:tableTypeBytes] + "..."
	}
	return report.Printable(name)
}

// writeOthers is for the faults that cost time, or that waste bytes in a way that only one source sees.
func (r *Report) writeOthers(text *strings.Builder, sites []Site) {
	type other struct {
		label   string
		finding Finding
	}
	var others []other
	places := map[other]int{} // by label and kind, since one line of code can be many sites
	for i := range sites {
		for _, finding := range sites[i].faults() {
			key := other{r.profile.Label(&sites[i]), Finding{Kind: finding.Kind}}
			if at, seen := places[key]; seen {
				others[at].finding.add(finding)
			} else {
				places[key], others = len(others), append(others, other{key.label, finding})
			}
		}
	}
	slices.SortStableFunc(others, func(a, b other) int { return cmp.Compare(b.finding.Bytes, a.finding.Bytes) })
	if len(others) > 0 {
		text.WriteString("\nOther findings:\n")
	}
	for _, o := range others[:min(len(others), tableOthers)] {
		fmt.Fprintf(text, "  %s\n    %s\n", report.Printable(o.label), o.finding.Advice())
	}
	if rest := len(others) - tableOthers; rest > 0 {
		fmt.Fprintf(text, "  --json lists at least %d more.\n", rest)
	}
}

func (m *Measures) faults() []Finding {
	return slices.DeleteFunc(slices.Clone(m.Findings), func(f Finding) bool { return !f.Kind.IsFault() })
}

func (r *Report) writeTypes(text *strings.Builder) {
	const layout = "%11s %11s %6s %9s %7s %7s  %s\n"
	for i, t := range r.Types[:min(len(r.Types), tableOthers)] {
		if t.WastedBytes < fewestBytes {
			break
		}
		if i == 0 {
			fmt.Fprintf(text, "\n"+layout, "WASTED", "HELD", "SITES", "LIFETIME", "USAGE", "USEFUL", "TYPE")
		}
		fmt.Fprintf(text, layout, size(t.WastedBytes), size(t.HeldBytes), fmt.Sprint(t.Sites),
			score(t.Scores.Lifetime), t.Scores.usage(), score(t.Scores.UsefulLifetime), shortType(t.Name))
	}
}

func (s Scores) String() string {
	return fmt.Sprintf("lifetime %s, usage %s, useful lifetime %s", score(s.Lifetime), s.usage(), score(s.UsefulLifetime))
}

func (s Scores) usage() string {
	if s.UsageAtMost {
		return "≤" + score(s.Usage)
	}
	return score(s.Usage)
}

func score(f Figure) string {
	if !f.Known() {
		return "?"
	}
	return fmt.Sprintf("%.2f", f)
}

func size(f Figure) string {
	if !f.Known() {
		return "?"
	}
	return report.Size(float64(f))
}

func count[T int | uint64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
