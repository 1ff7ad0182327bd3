package usage

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestThePlantedProgram(t *testing.T) {
	raw := recordExactly(t, "planted.cc", "-rdynamic")
	result := reportOn(t, raw)
	if result.Duration != 1000*time.Second || result.Source != usage.SourceExact {
		t.Fatalf("the runtime did not read the program's clock: %+v", result.About)
	}

	t.Run("has each finding where it was planted, and none in a twin", func(t *testing.T) {
		for _, kind := range []usage.Kind{
			usage.Unused, usage.ReadOnly, usage.WriteOnly, usage.EarlyAllocation, usage.LateFree, usage.PartlyUsed,
			usage.ShortLived, usage.GrowingRealloc, usage.TopBySize, usage.TopByCount,
		} {
			findings := siteIn(t, result, string(kind), "pass").Findings
			findings = slices.DeleteFunc(findings, func(f usage.Finding) bool { return f.Kind != kind && !f.Kind.IsFault() })
			if len(findings) != 1 || findings[0].Kind != kind {
				t.Errorf("%s has %+v", kind, findings)
			}
			if twin := siteIn(t, result, "twin_of_"+string(kind), "pass"); len(twin.Findings) > 0 {
				t.Errorf("the twin of %s has %+v", kind, twin.Findings)
			}
		}
	})

	t.Run("scores as the paper's formulas say", func(t *testing.T) {
		// A lone chunk is a group of its own, with a lifetime score of 1. Chunks that follow one another with
		// no gap score 1/n. Waste is bytes times the seconds wasted, over the run's 1000.
		for function, want := range map[string]struct{ lifetime, usage, usefulLifetime, wasted float64 }{
			"unused":                   {1, 0, 0, 65536 * 50 / 1000.},
			"twin_of_unused":           {1, 1, 1, 0},
			"read_only":                {1, 0, 1, 0},
			"write_only":               {1, 0, 1, 0},
			"early_allocation":         {1, 1, 10 / 100., 65536 * 90 / 1000.},
			"twin_of_early_allocation": {1, 1, 40 / 50., 65536 * 10 / 1000.},
			"late_free":                {1, 1, 75 / 300., 65536 * 225 / 1000.},
			"twin_of_late_free":        {1, 1, 30 / 50., 65536 * 20 / 1000.},
			"partly_used":              {1, 1 / 4., 1, 49152 * 50 / 1000.},
			"twin_of_partly_used":      {1, 3 / 4., 1, 16384 * 50 / 1000.},
			"short_lived":              {1 / 2000., 1, 1, 0},
			"growing_realloc":          {1 / 64., 1, 1, 0},
			"top_by_count":             {1, 1, 1, 0},
		} {
			site := siteIn(t, result, function, "pass")
			// The last access is taken to be up to a millisecond later than it was seen.
			near := func(got usage.Figure, want float64) bool { return math.Abs(float64(got)-want) <= 1e-4*want }
			if s := site.Scores; !near(s.Lifetime, want.lifetime) || !near(s.Usage, want.usage) || s.UsageAtMost ||
				!near(s.UsefulLifetime, want.usefulLifetime) || math.Abs(float64(site.WastedBytes)-want.wasted) > 1 {
				t.Errorf("%s scores %#v and wastes %v, want %+v", function, s, site.WastedBytes, want)
			}
		}
	})

	saved := filepath.Join(t.TempDir(), "saved.usage")
	table := succeed(t, oakum(t, "usage", raw, "-o", saved))

	t.Run("is listed worst first, with what to change and the bytes at stake", func(t *testing.T) {
		_, worst, _ := strings.Cut(table, "#1 ")
		worst, _, _ = strings.Cut(worst, "#2 ")
		for _, want := range []string{"late_free", "planted.cc:", "75% of its life after the last access: free it", "14.4 KiB less"} {
			if !strings.Contains(worst, want) {
				t.Errorf("the worst site lacks %q:\n%s", want, table)
			}
		}
		if _, others, _ := strings.Cut(table, "Other findings:"); !strings.Contains(others, "short_lived (planted.cc:") {
			t.Errorf("churn, which holds few bytes, is missing:\n%s", table)
		}
	})

	t.Run("fails a diff with a worse build, and passes one with a better or an equal", func(t *testing.T) {
		worse := recordExactly(t, "planted.cc", "-rdynamic", "-O1", "-DREGRESSED")
		got := finish(t, oakum(t, "diff", saved, worse, "--max-bytes", "1KiB", "--max-growth", "1%"))
		if got.status != 3 || !strings.Contains(got.stdout, "\nlate_free (planted.cc:") || strings.Count(got.stdout, "planted.cc") != 1 {
			t.Errorf("a regression gave %+v", got)
		}
		for _, arguments := range [][]string{
			{worse, saved}, {saved, raw, "--max-bytes=0", "--max-growth=0", "--fail-on=wasted,Peak, allocated,findings"},
			{saved, worse, "--max-bytes=4Mi"}, {saved, worse, "--max-growth=7000%"},
			{saved, worse, "--max-bytes=3.95 MiB"}, {saved, worse, "--max-bytes=4200kb"}, {saved, worse, "--max-bytes=512m"},
		} {
			succeed(t, oakum(t, append([]string{"diff"}, arguments...)...))
		}
		for message, flag := range map[string]string{
			"not a percentage": "--max-growth=0.1", "not a size": "--max-bytes=1,5Mi", "choose from": "--fail-on=leaks",
			"is empty": "--fail-on=",
		} {
			if got := finish(t, oakum(t, "diff", saved, worse, flag)); got.status != 1 || !strings.Contains(got.stderr, message) {
				t.Errorf("%s gave %+v", flag, got)
			}
		}
	})

	t.Run("is refused when it is cut short", func(t *testing.T) {
		for _, file := range []string{raw, saved} {
			whole, err := os.ReadFile(file)
			nodetest.Must(t, err)
			cut := filepath.Join(t.TempDir(), "cut")
			nodetest.Write(t, cut, whole[:len(whole)/2])
			for _, arguments := range [][]string{{"usage", cut}, {"diff", saved, cut}} {
				if got := finish(t, oakum(t, arguments...)); got.status != 1 || !strings.Contains(got.stderr, cut) || !strings.Contains(got.stderr, "is truncated") {
					t.Errorf("%v gave %+v", arguments, got)
				}
			}
		}
	})
}

func TestSitesGetTheirTypesWhichASavedProfileKeepsWithoutTheProgram(t *testing.T) {
	raw := recordExactly(t, "typed.cc")
	succeed(t, oakum(t, "usage", raw, "-o", raw))
	programs, _ := filepath.Glob(filepath.Join(filepath.Dir(raw), "../*/typed"))
	nodetest.Must(t, os.Remove(programs[0]))

	result := reportOn(t, raw)
	for function, want := range map[string]string{
		"declared": "shop::Order", "wrapped": "shop::Order", "assigned_later": "shop::Customer*",
		"contained": "shop::Receipt", "polymorphic": "shop::Card", "untyped": "",
	} {
		if got := siteIn(t, result, function, "").Type; got != want {
			t.Errorf("%s allocates %q, want %q", function, got, want)
		}
	}
	at := slices.IndexFunc(result.Types, func(t usage.Type) bool { return t.Name == "shop::Order" })
	if at < 0 || result.Types[at].Sites != 2 || result.Types[at].AllocatedBytes != 32 {
		t.Errorf("the types are %+v", result.Types)
	}
}
