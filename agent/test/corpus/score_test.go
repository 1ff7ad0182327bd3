//go:build corpus

package corpus

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

const (
	leastFoundShare   = 0.95
	mostForecastError = 0.15
	// A healthy run proves nothing if oakum could not see it.
	leastSeenShare = 0.75
	// The shipped rule's wait. A leak must alert in a run that leaves as long again to notice it.
	leakAlertAfter = 30 * time.Minute
)

func score(t *testing.T, results []*result) {
	leaks := slices.DeleteFunc(slices.Clone(results), func(r *result) bool { return r.leak == nil })
	sound := slices.DeleteFunc(slices.Clone(results), func(r *result) bool { return r.leak != nil })
	printTable(t, results)
	scoreLeaks(t, leaks)
	scoreHealthy(t, sound)
	scoreForecasts(t, leaks)
	checkCriteria(t, leaks, results)
}

func printTable(t *testing.T, results []*result) {
	table := tabwriter.NewWriter(t.Output(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "run\tload's worst lag\tlisted\tleak alert's condition held\tfirst site at the end\talerts")
	for _, r := range results {
		first := "none"
		if len(r.finalSites) > 0 {
			first = fmt.Sprintf("%.1f MiB, %.1f KiB/s", r.finalSites[0].Live/mib, r.finalSites[0].Rate/1024)
		}
		fmt.Fprintf(table, "%s\t%.0f s\t%.0f%%\t%.0f of %.0f s\t%s\t%s\n", r.name, r.worstLag.Seconds(), 100*r.alerts.namedShare,
			r.alerts.leakHeld.Seconds(), r.lasted.Seconds(), first, strings.Join(r.alerts.fired, " "))
	}
	must(t, table.Flush())
}

func scoreLeaks(t *testing.T, leaks []*result) {
	var found, alerted int
	for _, r := range leaks {
		if r.found(r.finalSites) {
			found++
			t.Logf("%s: %v", r.name, r.finalSites)
		} else {
			t.Logf("%s: MISSED %q; the first sites are %v", r.name, r.trueSite, r.finalSites)
		}
		if slices.Contains(r.alerts.fired, "OakumLeakGrowing") {
			alerted++
		} else if r.lasted >= time.Duration(scaled(2*leakAlertAfter)) {
			t.Errorf("%s: OakumLeakGrowing never fired", r.name)
		}
	}
	t.Logf("leaks with the true site first: %d of %d (target: %.0f%%); %d alerted", found, len(leaks), 100*leastFoundShare, alerted)
	if float64(found) < leastFoundShare*float64(len(leaks)) {
		t.Error("too few leaks were found")
	}
}

func scoreHealthy(t *testing.T, sound []*result) {
	var alerted, listed int
	for _, r := range sound {
		if r.alerts.seenShare < leastSeenShare {
			t.Errorf("%s had stats in only %.0f%% of its scrapes", r.name, 100*r.alerts.seenShare)
		}
		if len(r.alerts.fired) > 0 {
			alerted++
			t.Errorf("%s is healthy, but raised %v", r.name, r.alerts.fired)
		}
		if len(r.finalSites) > 0 {
			listed++
			t.Logf("%s is healthy, but lists %v", r.name, r.finalSites)
		}
	}
	t.Logf("healthy runs that alerted: %d of %d (target: 0); %d listed a site at their end", alerted, len(sound), listed)
}

func scoreForecasts(t *testing.T, leaks []*result) {
	for _, r := range leaks {
		check := func(kind string, forecasts []forecast, ranOutAt time.Duration) {
			if ranOutAt == 0 {
				return // The run has no limits to reach, or -run left out its twin.
			}
			report, worst := t.Logf, worstError(forecasts, ranOutAt)
			if math.Abs(worst) > mostForecastError {
				report = t.Errorf
			}
			var said []string
			for _, f := range forecasts {
				said = append(said, fmt.Sprintf("%.0f", f.runsOutAt.Seconds()))
			}
			report("%s %s: ran out at %.0f s, and was forecast to at %v; worst error %+.1f%% (target: %.0f%%)",
				r.name, kind, ranOutAt.Seconds(), said, 100*worst, 100*mostForecastError)
		}
		check("as it is", r.asItIs, r.ranOutAt)
		check("without oakum", r.withoutOakum, r.ranOutUnderGlibc)
	}
}

// checkCriteria shows that a wrong site would not pass: each true site must refuse the other leaks'
// sites, and the caches that healthy runs listed as they warmed, in the same programs and libraries.
func checkCriteria(t *testing.T, leaks, all []*result) {
	refused := 0
	for _, leak := range leaks {
		for _, other := range all {
			for _, wrong := range slices.Concat(other.warmingSites, other.finalSites) {
				switch {
				case other == leak:
				case leak.isTrueSite(wrong):
					t.Errorf("%s would also accept this site of %s: %v", leak.name, other.name, wrong)
				default:
					refused++
				}
			}
		}
	}
	t.Logf("pairs of a true site and another run's site that were told apart: %d", refused)
}
