package analyze_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

const (
	aDay       = 24 * 3600.0
	dailySwing = 200e6
	simulated  = 12 // days
)

// A dailyLoad goes from 0 to 1 and back as the time of day goes from 0 to 1.
var dailyLoads = map[string]func(timeOfDay float64) float64{
	"a wave":          func(x float64) float64 { return (1 - math.Cos(2*math.Pi*x)) / 2 },
	"office hours":    func(x float64) float64 { return max(0, min(1, (x-0.25)*5, (0.85-x)*8)) },
	"a nightly flush": func(x float64) float64 { return x },
}

// dailyCycle has peaks that differ by up to a tenth, a wandering floor and, for some seeds, quiet weekends.
func dailyCycle(seed uint64, load func(float64) float64) func(seconds float64) float64 {
	random := rand.New(rand.NewPCG(seed, 7))
	var peaks, floors [simulated + 3]float64
	for day := range peaks {
		peaks[day], floors[day] = dailySwing*(0.95+0.1*random.Float64()), 50e6+0.05*dailySwing*random.Float64()
		if seed%2 == 1 && day%7 >= 5 {
			peaks[day] /= 3
		}
	}
	return func(seconds float64) float64 {
		whole, x := math.Modf(seconds / aDay)
		day := int(whole)
		return floors[day]*(1-x) + floors[day+1]*x + peaks[day]*load(x)
	}
}

type moment struct {
	day     float64
	alone   bool // whether the snapshot alone shows a leak
	verdict analyze.Verdict
}

func watchForDays(live func(seconds float64) float64) (moments []moment) {
	var cycles analyze.Cycles
	for seconds := 1200; seconds < simulated*aDay; seconds += 1200 {
		snapshot := abitest.History(seconds, live)
		leaks := analyze.Leaks(snapshot)
		cycles.Record("p", snapshot, leaks)
		moments = append(moments, moment{float64(seconds) / aDay, len(leaks) > 0, cycles.Judge("p", snapshot, leaks)})
	}
	return moments
}

func forEachDailyCycle(t *testing.T, test func(t *testing.T, cycle func(float64) float64)) {
	for name, load := range dailyLoads {
		for seed := range uint64(4) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				t.Parallel()
				test(t, dailyCycle(seed, load))
			})
		}
	}
}

func TestAMorningRiseIsNoLeakAfterTheFirstDay(t *testing.T) {
	forEachDailyCycle(t, func(t *testing.T, cycle func(float64) float64) {
		explained := 0
		for _, m := range watchForDays(cycle) {
			if m.day > 1.02 && len(m.verdict.Leaks) > 0 {
				t.Fatalf("a leak on day %.2f: %+v", m.day, m.verdict)
			}
			explained += m.verdict.CyclicSites
		}
		if explained == 0 {
			t.Error("no morning looked like a leak, so nothing was tested")
		}
	})
}

func TestALeakOnTopOfADailyCycleCountsDayAndNightAtItsOwnRate(t *testing.T) {
	forEachDailyCycle(t, func(t *testing.T, cycle func(float64) float64) {
		for _, c := range []struct{ shareADay, foundByDay, rateError float64 }{{1, 3.1, 0.15}, {0.25, 4.1, 0.25}, {0.06, 8.1, 0.3}} {
			rate := c.shareADay * dailySwing / aDay
			for _, m := range watchForDays(func(s float64) float64 { return cycle(s) + rate*s }) {
				if m.day > c.foundByDay && (len(m.verdict.Leaks) != 1 || math.Abs(m.verdict.Leaks[0].GrowthBytesPerSecond/rate-1) > c.rateError) {
					t.Fatalf("a leak of %.0f B/s on day %.2f: %+v", rate, m.day, m.verdict)
				}
			}
		}
	})
}

func TestAFastLeakIsFoundOnceItPassesEarlierPeaks(t *testing.T) {
	forEachDailyCycle(t, func(t *testing.T, cycle func(float64) float64) {
		const begins, rate = 4.3, dailySwing / 1800
		for _, m := range watchForDays(func(s float64) float64 { return cycle(s) + rate*max(0, s-begins*aDay) }) {
			if m.day > begins+0.05 && m.day < begins+2 && m.alone && (len(m.verdict.Leaks) != 1 || m.verdict.Leaks[0].GrowthBytesPerSecond < 0.8*rate) {
				t.Fatalf("on day %.2f: %+v", m.day, m.verdict)
			}
		}
	})
}

func TestAPlainLeakIsNeverExplainedAway(t *testing.T) {
	for name, c := range map[string]struct {
		live    func(float64) float64
		fromDay float64
	}{
		"steady":        {func(s float64) float64 { return 2000 * s }, 0},
		"only by day":   {func(s float64) float64 { return 2000 * (math.Floor(s/aDay)*aDay/2 + min(math.Mod(s, aDay), aDay/2)) }, 0},
		"on a sawtooth": {func(s float64) float64 { return 2000*s + 1e4*math.Mod(s, 700) }, 0},
		"under the peak of a cache that was emptied": {func(s float64) float64 {
			if s < aDay {
				return 1e5 * s
			}
			return 2000 * (s - aDay)
		}, 2.15},
	} {
		found := 0
		for _, m := range watchForDays(c.live) {
			if found += len(m.verdict.Leaks); m.day > c.fromDay && m.verdict.CyclicSites > 0 {
				t.Fatalf("%s: explained away on day %.2f", name, m.day)
			}
		}
		if found == 0 {
			t.Errorf("%s: never found", name)
		}
	}
}

func TestALeakThatKillsItsProcessEveryDayIsNoCycle(t *testing.T) {
	var cycles analyze.Cycles
	for day := range 4 {
		process := fmt.Sprint("run ", day)
		for seconds := 1200; seconds < aDay; seconds += 1200 {
			snapshot := abitest.History(seconds, func(s float64) float64 { return 2000 * s })
			leaks := analyze.Leaks(snapshot)
			cycles.Record(process, snapshot, leaks)
			if got := cycles.Judge(process, snapshot, leaks); len(got.Leaks) != 1 {
				t.Fatalf("day %d, %d s: %+v", day, seconds, got)
			}
		}
	}
}

func TestWhatIsRememberedIsBounded(t *testing.T) {
	var cycles analyze.Cycles
	for hour := 1; hour < 400; hour++ {
		snapshot := abitest.History(hour*3600, func(s float64) float64 { return 100 * s })
		for process := range 40 {
			cycles.Record(fmt.Sprint(process), snapshot, []analyze.Leak{{Stack: []uint64{1}, LiveBytes: snapshot.Sites[0].LiveBytes}})
		}
	}
	if len(cycles.Tracks) != analyze.MaxTrackedSites || len(cycles.Tracks[0].Hours) != 8*24+1 {
		t.Errorf("%d tracks, the first of %d hours", len(cycles.Tracks), len(cycles.Tracks[0].Hours))
	}
	if cycles.Retain(func(process string) bool { return process == "9" }); len(cycles.Tracks) != 1 {
		t.Errorf("%d tracks are left", len(cycles.Tracks))
	}
}
