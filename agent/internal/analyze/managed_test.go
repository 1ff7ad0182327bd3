package analyze_test

import (
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

func TestSitesOfAManagedHeap(t *testing.T) {
	rising := func(seconds float64) func(float64) float64 {
		return func(now float64) float64 { return min(now, seconds) * (2 << 20) }
	}
	falling := func(now float64) float64 { return 200<<20 - rising(100)(now) }
	for name, c := range map[string]struct {
		seconds         int
		sites           []func(float64) float64
		listed, growing bool
	}{
		"a leak beside a level malloc heap": {60, []func(float64) float64{rising(100)}, true, true},
		"one that has just stalled":         {80, []func(float64) float64{rising(60)}, true, false},
		"a cache that filled long ago":      {150, []func(float64) float64{rising(60)}, false, false},
		"a cache that filled at once":       {12, []func(float64) float64{rising(4)}, false, false},
		"one that takes another's place":    {60, []func(float64) float64{rising(100), falling}, false, false},
	} {
		snapshot := abitest.History(c.seconds, c.sites...)
		for i := range snapshot.Sites {
			site := &snapshot.Sites[i]
			site.Flags, site.Frames[0], site.RisingSecondsTotal = abi.SiteManaged, abi.SourceLineBit+2+uint64(i), uint64(c.seconds)
		}
		snapshot.Totals.LiveBytes = 8 << 20
		for level := range snapshot.Totals.LiveHistoryKib {
			for i := range snapshot.Totals.LiveHistoryKib[level] {
				snapshot.Totals.LiveHistoryKib[level][i] = 8 << 10
			}
		}
		if got := analyze.Leaks(snapshot); (len(got) > 0) != c.listed || c.listed && got[0].Growing != c.growing {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
