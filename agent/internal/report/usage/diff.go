package usage

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

// Runs that differ by more than this in length probably did different work.
const similarDuration = 3

// Gates are what a comparison can fail on.
var Gates = []string{gateWasted, gatePeak, gateAllocated, gateFindings}

const (
	gateWasted    = "wasted"
	gatePeak      = "peak"
	gateAllocated = "allocated"
	gateFindings  = "findings"
)

// Limits says what a regression is: growth past both bounds, at one site or in all.
type Limits struct {
	Gates       []string `json:"fail_on"`
	GrowthRatio float64  `json:"max_growth_ratio"`
	GrowthBytes uint64   `json:"max_growth_bytes"`
}

// Diff is the report of `oakum diff`, in the shape of its JSON.
type Diff struct {
	Regressed bool     `json:"regressed"`
	Limits    Limits   `json:"limits"`
	Total     Change   `json:"total"`
	Sites     []Change `json:"sites"` // that changed past the limits either way; regressions first
	Notes     []string `json:"notes"`
}

// Change is one site, or the whole heap, in two profiles.
type Change struct {
	Label       string           `json:"label,omitempty"`
	Stack       []*agentv1.Frame `json:"stack,omitempty"`
	Before      *Amounts         `json:"before"` // nil for a new site
	After       *Amounts         `json:"after"`  // nil for one that is gone
	NewFindings []Finding        `json:"new_findings"`
	Regressions []string         `json:"regressions"` // the gates that it fails
}

// Amounts is what is compared.
type Amounts struct {
	WastedBytes    Figure `json:"wasted_bytes"`
	PeakBytes      Figure `json:"peak_bytes"`
	AllocatedBytes Figure `json:"allocated_bytes"`
}

func amountsOf(sites ...*Site) *Amounts {
	if len(sites) == 0 {
		return nil
	}
	a := &Amounts{Unknown, Unknown, Unknown}
	for _, s := range sites {
		*a = Amounts{a.WastedBytes.plus(s.WastedBytes), a.PeakBytes.plus(s.PeakBytes), a.AllocatedBytes.plus(s.AllocatedBytes)}
	}
	return a
}

// all is in the order of Gates. A site that is not there has nothing.
func (a *Amounts) all() [3]Figure {
	if a == nil {
		return [3]Figure{}
	}
	return [3]Figure{a.WastedBytes, a.PeakBytes, a.AllocatedBytes}
}

// Compare gives an error, and no verdict, if a gate needs what either profile does not know.
func Compare(before, after *Profile, limits Limits) (*Diff, error) {
	if err := limits.check(before, after); err != nil {
		return nil, err
	}
	d := &Diff{Limits: limits, Sites: []Change{}, Notes: caveats(before, after)}
	d.Total = limits.change([]*Site{{Measures: before.Totals}}, []*Site{{Measures: after.Totals}})

	matches, gone, added := matchSites(before, after)
	// Code that was renamed is both gone and new, so new sites regress only as far as they do together.
	unmatched := limits.change(slices.Concat(gone...), slices.Concat(added...))
	for _, sites := range gone {
		matches = append(matches, match{before: sites})
	}
	for _, sites := range added {
		matches = append(matches, match{after: sites})
	}
	for _, m := range matches {
		change := limits.change(m.before, m.after)
		if m.before == nil {
			change.Regressions = slices.DeleteFunc(change.Regressions, func(gate string) bool { return !slices.Contains(unmatched.Regressions, gate) })
		}
		if len(change.Regressions) == 0 && !limits.isNotable(&change) {
			continue
		}
		profile, sites := after, m.after
		if sites == nil {
			profile, sites = before, m.before
		}
		change.Label, change.Stack = profile.Label(sites[0]), profile.Stack(sites[0])
		d.Sites = append(d.Sites, change)
	}
	slices.SortStableFunc(d.Sites, func(a, b Change) int {
		return cmp.Or(cmp.Compare(min(len(b.Regressions), 1), min(len(a.Regressions), 1)), cmp.Compare(b.weight(), a.weight()))
	})
	d.Regressed = len(d.Total.Regressions) > 0 || len(d.Sites) > 0 && len(d.Sites[0].Regressions) > 0
	return d, nil
}

func (l Limits) check(profiles ...*Profile) error {
	for _, gate := range l.Gates {
		which := slices.Index(Gates, gate)
		if which < 0 {
			return fmt.Errorf("cannot fail on %q: choose from %s", gate, strings.Join(Gates, ", "))
		}
		for i, p := range profiles {
			// Findings are known where waste is. An exact run that allocated nothing wasted nothing.
			totals := amountsOf(&Site{Measures: p.Totals}).all()
			if !totals[which%len(totals)].Known() && (p.Source != SourceExact || len(p.Sites) > 0) {
				return fmt.Errorf("cannot fail on %s: the %s profile did not measure it", gate, []string{"first", "second"}[i])
			}
		}
	}
	return nil
}

func (l Limits) grew(from, to Figure) bool {
	return from.Known() && to.Known() && float64(to-from) > max(float64(l.GrowthBytes), l.GrowthRatio*float64(from))
}

func (l Limits) change(before, after []*Site) Change {
	c := Change{Before: amountsOf(before...), After: amountsOf(after...), NewFindings: []Finding{}, Regressions: []string{}}
	fail := func(gate string) {
		if slices.Contains(l.Gates, gate) && !slices.Contains(c.Regressions, gate) {
			c.Regressions = append(c.Regressions, gate)
		}
	}
	for i, to := range c.After.all() {
		if l.grew(c.Before.all()[i], to) {
			fail(Gates[i])
		}
	}
	seen := map[Kind]bool{}
	for _, site := range before {
		for _, finding := range site.Findings {
			seen[finding.Kind] = true
		}
	}
	for _, site := range after {
		for _, finding := range site.faults() {
			if !seen[finding.Kind] && finding.Bytes > l.GrowthBytes {
				seen[finding.Kind], c.NewFindings = true, append(c.NewFindings, finding)
				fail(gateFindings)
			}
		}
	}
	return c
}

func (l Limits) isNotable(c *Change) bool {
	for i, to := range c.After.all() {
		if from := c.Before.all()[i]; l.grew(from, to) || l.grew(to, from) {
			return true
		}
	}
	return len(c.NewFindings) > 0
}

// weight leaves out allocated bytes, which would dwarf those that are held.
func (c *Change) weight() float64 {
	before, after := c.Before.all(), c.After.all()
	return math.Abs(float64(after[0]-before[0])) + math.Abs(float64(after[1]-before[1]))
}

func caveats(before, after *Profile) []string {
	notes := []string{}
	if before.Source != after.Source {
		notes = append(notes, fmt.Sprintf("The profiles have different sources (%s and %s), which do not see the same things.", before.Source, after.Source))
	} else if before.Source == SourceSampled {
		notes = append(notes, "The profiles are sampled, so small sites differ by chance.")
	}
	if before.Command != after.Command {
		notes = append(notes, fmt.Sprintf("The profiles are of different commands, %s and %s.", before.Command, after.Command))
	}
	if max(before.Duration, after.Duration)/similarDuration > min(before.Duration, after.Duration) {
		notes = append(notes, fmt.Sprintf("One run lasted %v and the other %v.", before.Duration, after.Duration))
	}
	for _, p := range []*Profile{before, after} {
		if len(p.Sites) > 0 && p.OwnFrame(&p.Sites[0]).Function == "" {
			return append(notes, "Some sites have no symbols, so they match only within one build.")
		}
	}
	return notes
}

// WriteTable writes the changes for a person.
func (d *Diff) WriteTable(out io.Writer) error {
	const tableSites = 20
	var text strings.Builder
	d.Total.write(&text, "whole heap")
	for _, change := range d.Sites[:min(len(d.Sites), tableSites)] {
		text.WriteString("\n")
		change.write(&text, change.Label)
	}
	if rest := len(d.Sites) - tableSites; rest > 0 {
		fmt.Fprintf(&text, "\n--json lists %d more.\n", rest)
	}
	if !d.Regressed {
		text.WriteString("\nNo regression.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (c *Change) write(text *strings.Builder, label string) {
	text.WriteString(report.Printable(label))
	switch {
	case c.Before == nil:
		text.WriteString(": new")
	case c.After == nil:
		text.WriteString(": gone")
	}
	text.WriteString("\n")
	for i, to := range c.After.all() {
		from, remark := c.Before.all()[i], ""
		if from > 0 && to.Known() {
			remark = fmt.Sprintf("%+.0f%%", 100*(to/from-1))
		}
		if slices.Contains(c.Regressions, Gates[i]) {
			remark = fmt.Sprintf("%-7s REGRESSION", remark)
		}
		text.WriteString(strings.TrimRight(fmt.Sprintf("    %-9s %11s -> %-11s %s", Gates[i], size(from), size(to), remark), " ") + "\n")
	}
	for _, finding := range c.NewFindings {
		heading := "new finding"
		if slices.Contains(c.Regressions, gateFindings) {
			heading += ", REGRESSION"
		}
		fmt.Fprintf(text, "    %s: %s\n", heading, finding.Advice())
	}
}
