//go:build accept

package accept

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

const detectionLimit = 20 * time.Second

func TestLeaksPutsTheTrueSiteFirstWithItsRate(t *testing.T) {
	t.Parallel()
	for _, leak := range []struct{ name, shape, function string }{
		{"48B", "size=48", "LeakSite"},
		{"1MiB", "size=1048576", "LeakSite"},
		{"ahead_of_a_slower_leak", "size=4096 lesser-every=3", "LeakSite"},
		{"behind_two_wrappers", "size=512 api=wrappers", "LeakSite"},
		{"by_operator_new", "size=640 api=new", "LeakSite"},
		{"by_realloc_of_one_buffer", "size=65536 api=realloc", "LeakSiteGrowing"},
	} {
		t.Run(leak.name, func(t *testing.T) {
			t.Parallel()
			start(t, launch{shape: leak.shape}).findsLeakInTime(leak.function)
		})
	}
}

// findsLeakInTime starts a leak, and leaves it running. The report must become right within the
// limit and then stay right, so that an estimate cannot pass by sweeping through the true rate.
func (w *workload) findsLeakInTime(function string) {
	w.t.Helper()
	const holdFor = 3 * time.Second
	began := time.Now()
	w.ask("leak", gib, leakRate)

	var rightSince time.Time
	history := progress{{at: began}}
	for {
		time.Sleep(time.Second)
		history = append(history, reading{leaked: w.ask("leaked"), at: time.Now()})
		slowest, fastest := history.rates()
		asked := time.Now()
		sites, err := w.leaks()
		if slices.ContainsFunc(sites, func(s site) bool { return s.in("HotSite") }) {
			w.t.Fatalf("the hot set is listed as a leak: %+v", sites)
		}
		if err == nil {
			err = firstSiteIs(sites, function, slowest, fastest)
		}
		switch {
		case err != nil && asked.Sub(began) > detectionLimit:
			w.t.Fatalf("after %v: %v", asked.Sub(began), err)
		case err != nil:
			rightSince = time.Time{}
		case rightSince.IsZero():
			rightSince = asked
		case asked.Sub(rightSince) >= holdFor:
			took := rightSince.Sub(began)
			w.t.Logf("listed first after %.0f s (target: within %v), at %.1f MB/s (target: within 10%% of the true %.1f to %.1f)",
				took.Seconds(), detectionLimit, sites[0].Growth/1e6, slowest/1e6, fastest/1e6)
			if took > detectionLimit {
				w.t.Error("that is too late")
			}
			return
		}
	}
}

type reading struct {
	leaked int64
	at     time.Time
}

type progress []reading

// rates bounds the true rate over all periods of three seconds or more that end now. The bounds are
// equal unless the machine was too busy for the workload to keep its pace.
func (p progress) rates() (slowest, fastest float64) {
	now := p[len(p)-1]
	slowest = math.Inf(1)
	for i, then := range p {
		if period := now.at.Sub(then.at); i == 0 || period >= 3*time.Second {
			rate := float64(now.leaked-then.leaked) / period.Seconds()
			slowest, fastest = min(slowest, rate), max(fastest, rate)
		}
	}
	return slowest, fastest
}

func firstSiteIs(sites []site, function string, slowest, fastest float64) error {
	switch {
	case len(sites) == 0:
		return errors.New("no site is listed")
	case !sites[0].in(function):
		return fmt.Errorf("the first site is not in %s: %+v", function, sites[0])
	case sites[0].Growth < 0.9*slowest || sites[0].Growth > 1.1*fastest:
		return fmt.Errorf("the rate is given as %.1f MB/s, and is %.1f to %.1f",
			sites[0].Growth/1e6, slowest/1e6, fastest/1e6)
	}
	return nil
}

func TestLeaksListsNothingForASteadyProgram(t *testing.T) {
	t.Parallel()
	var workloads []*workload
	for _, shape := range []string{"size=48", "size=4096 threads=4", "size=1048576"} {
		w := startEmpty(t, launch{shape: shape})
		w.ask("hot", 4*hotSet)
		w.awaitStats(func(stats) error { return nil })
		workloads = append(workloads, w)
	}
	listsNothingFor(t, 2*detectionLimit, workloads)
}

func TestLeaksListsNothingForACacheThatFilledAndIsInUse(t *testing.T) {
	t.Parallel()
	const capacity = 256 * mib
	workloads := []*workload{
		start(t, launch{}),
		start(t, launch{}.with(soonStale)),
		start(t, launch{}.with("OAKUM_MODE=observe")),
	}
	var waits []func()
	for _, w := range workloads {
		w.ask("read-all", capacity/2)
		waits = append(waits, w.startLeak(capacity, leakRate))
	}
	for _, wait := range waits {
		wait()
	}
	// While it fills, a cache cannot be told from a leak. It gets as long to be cleared as a leak
	// gets to be found.
	took := eventually(t, detectionLimit, func() error { return nothingListed(workloads) })
	t.Logf("nothing is listed %.0f s after the cache filled (target: within %v)", took.Seconds(), detectionLimit)
	listsNothingFor(t, detectionLimit, workloads)
}

func listsNothingFor(t *testing.T, period time.Duration, workloads []*workload) {
	t.Helper()
	for began := time.Now(); time.Since(began) < period; time.Sleep(2 * time.Second) {
		must(t, nothingListed(workloads))
	}
	t.Logf("0 sites listed throughout %v (target: 0)", period)
}

func nothingListed(workloads []*workload) error {
	for i, w := range workloads {
		sites, err := w.leaks()
		if err != nil {
			return err
		}
		if len(sites) > 0 {
			return fmt.Errorf("workload number %d is said to leak: %+v", i+1, sites)
		}
	}
	return nil
}
