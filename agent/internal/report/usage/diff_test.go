package usage_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report/usage"
)

// wasting takes stacks such as "grow<main", and gives their frames lines of its own.
type wasting map[string]usage.Figure

func (w wasting) profile(firstLine int) *usage.Profile {
	p := &usage.Profile{About: usage.About{Source: usage.SourceExact}}
	for _, stack := range slices.Sorted(maps.Keys(w)) {
		site := usage.Site{Measures: usage.Measures{WastedBytes: w[stack]}}
		for function := range strings.SplitSeq(stack, "<") {
			site.Stack = append(site.Stack, uint32(len(p.Frames)))
			p.Frames = append(p.Frames, &agentv1.Frame{Function: function, Line: int64(firstLine + len(p.Frames))})
		}
		p.Sites, p.Totals.WastedBytes = append(p.Sites, site), p.Totals.WastedBytes+max(0, w[stack])
	}
	return p
}

func TestADiffBlamesOnlySitesThatGrewPastBothLimits(t *testing.T) {
	limits := usage.Limits{Gates: []string{"wasted"}, GrowthRatio: 0.1, GrowthBytes: 100}
	for name, c := range map[string]struct {
		before, after wasting
		blamed        string
	}{
		"lines moved":                 {wasting{"a<main": 900, "b<main": 5}, wasting{"a<main": 900, "b<main": 5}, ""},
		"few bytes":                   {wasting{"a": 10}, wasting{"a": 110}, ""},
		"a small share":               {wasting{"a": 9000}, wasting{"a": 9900}, ""},
		"both":                        {wasting{"a": 900}, wasting{"a": 1001}, "all,a"},
		"hidden by a gain":            {wasting{"a<x": 900, "a<y": 900}, wasting{"a<x": 1800, "a<y": 0}, "a < x"},
		"spread thin":                 {wasting{"a": 0, "b": 0}, wasting{"a": 60, "b": 60}, "all"},
		"a new site":                  {wasting{"a": 9000}, wasting{"a": 9000, "b": 500}, "b"},
		"a function renamed":          {wasting{"a": 900}, wasting{"b": 900}, ""},
		"a caller renamed":            {wasting{"a<x": 900, "b": 900}, wasting{"a<y": 1800}, "a < y"},
		"a parameter added":           {wasting{"a(int)": 900, "b": 900}, wasting{"a(int, int)": 1800}, "a"},
		"the library changed":         {wasting{"std::old<a": 900, "b": 900}, wasting{"std::new<std::er<a": 1800}, "a"},
		"a site that was not watched": {wasting{"a": usage.Unknown, "b": 900}, wasting{"a": 900, "b": 0}, ""},
	} {
		diff, err := usage.Compare(c.before.profile(1), c.after.profile(50), limits)
		must(t, err)
		diff.Total.Label = "all"
		var blamed []string
		for _, change := range append([]usage.Change{diff.Total}, diff.Sites...) {
			if len(change.Regressions) > 0 {
				blamed = append(blamed, change.Label)
			}
		}
		if strings.Join(blamed, ",") != c.blamed || diff.Regressed != (c.blamed != "") {
			t.Errorf("%s: blamed %q, want %q", name, blamed, c.blamed)
		}
	}
}

func TestANewFindingFailsADiffOnlyIfAsked(t *testing.T) {
	before, after := wasting{"a": 0}.profile(1), wasting{"a": 0}.profile(1)
	after.Sites[0].Findings = []usage.Finding{{Kind: usage.WriteOnly, Bytes: 500}, {Kind: usage.TopBySize, Bytes: 500}}
	for gate, want := range map[string]bool{"wasted": false, "findings": true} {
		diff, err := usage.Compare(before, after, usage.Limits{Gates: []string{gate}, GrowthBytes: 100})
		must(t, err)
		if diff.Regressed != want || len(diff.Sites[0].NewFindings) != 1 {
			t.Errorf("failing on %s gave %+v", gate, diff)
		}
	}
}

func TestADiffOnWhatWasNotMeasuredIsAnErrorAndNotAPass(t *testing.T) {
	unwatched := usage.Build(usage.Process{Snapshot: leakingSnapshot()})
	if _, err := usage.Compare(wasting{"a": 1}.profile(1), unwatched, usage.Limits{Gates: []string{"wasted"}}); err == nil ||
		!strings.Contains(err.Error(), "the second profile did not measure it") {
		t.Errorf("got %v", err)
	}
}
