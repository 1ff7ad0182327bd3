//go:build corpus

package corpus

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

var (
	speedup  = flag.Int("speedup", 20, "divides every duration in the alert rules; 1 loads them as shipped")
	length   = flag.Duration("length", 6*time.Minute, "how long each run lasts, unless it checks a forecast")
	seed     = flag.Uint64("seed", 1, "varies the requests")
	binaries = flag.String("bin", "../../../bin", "the directory with oakum and liboakum.so")
)

// Caches are still filling at this time, so healthy runs then show sites that look like leaks.
const whileWarming = 35 * time.Second

// Runs that check no forecast have limits too, so that every alert has its inputs.
var roomyLimits = &limits{memoryTarget: 256 * mib, spillCap: 256 * mib}

// A result is what oakum said about one run, and what really happened.
type result struct {
	run
	opinion                    *opinion
	lasted, worstLag           time.Duration
	warmingSites, finalSites   []site
	alerts                     alertRecord
	asItIs, withoutOakum       []forecast
	ranOutAt, ranOutUnderGlibc time.Duration
}

type suite struct {
	installed  string
	prometheus prometheus
}

func TestLeaksAreFoundAndHealthyProgramsRaiseNoAlert(t *testing.T) {
	s := suite{install(t), startPrometheus(t)}
	var results []*result
	var opinions []*opinion
	expect := func(name string, right []string) *opinion {
		opinions = append(opinions, &opinion{name: name, right: right})
		return opinions[len(opinions)-1]
	}
	t.Run("run", func(t *testing.T) {
		for _, r := range slices.Concat(leaking, healthy) {
			outcome := &result{run: r, opinion: expect(r.name, r.rightVerdicts())}
			results = append(results, outcome)
			t.Run(r.name, func(t *testing.T) {
				t.Parallel()
				s.underOakum(t, outcome)
			})
			if r.limits != nil {
				got := expect(r.name+"-glibc", isGrowing)
				t.Run(got.name, func(t *testing.T) {
					t.Parallel()
					running := s.start(t, r, nil)
					running.waitUntil(watchFrom)
					running.why(watchFor/2, got)
					outcome.ranOutUnderGlibc = running.runsOut(r.limits.memoryTarget)
				})
			}
		}
		for _, r := range trials {
			got := expect(r.name, r.right)
			t.Run(r.name, func(t *testing.T) {
				t.Parallel()
				s.try(t, r, got)
			})
		}
	})
	// A run that -run left out has no result, and one that broke has failed already.
	score(t, slices.DeleteFunc(results, func(r *result) bool { return r.lasted == 0 }))
	scoreVerdicts(t, opinions)
}

// start puts a program under its load, after prepare has had its say.
func (s suite) start(t *testing.T, r run, prepare func(*server)) *server {
	starting <- struct{}{}
	defer func() { <-starting }()
	started := &server{t: t, installed: s.installed, directory: openDirectory(t, r.name), address: nodetest.FreeAddress(t)}
	if prepare != nil {
		prepare(started)
	}
	r.program(started)
	started.load(slices.Concat(r.work, r.leak))
	return started
}

func (s suite) underOakum(t *testing.T, r *result) {
	if r.risesFor > time.Duration(scaled(leakAlertAfter)) {
		t.Skipf("its first rise lasts up to %v, which rules %d times as quick must take for a leak; use -speedup 1", r.risesFor, *speedup)
	}
	running := s.start(t, r.run, func(started *server) {
		mode, bounds, metrics := "tolerate", cmp.Or(r.limits, roomyLimits), nodetest.FreeAddress(t)
		if r.observe {
			mode = "observe"
		}
		started.settings = []string{fmt.Sprint("OAKUM_SPILL_LIMIT=", bounds.spillCap)}
		started.through = []string{
			started.file("oakum"), "run", "--mode", mode, "--memory-target", fmt.Sprint(bounds.memoryTarget),
			"--spill-dir", started.directory, "--metrics-addr", metrics, "--",
		}
		s.prometheus.scrape(t, r.name, metrics)
	})
	if r.leak == nil {
		running.waitUntil(whileWarming)
		r.warmingSites = running.firstSites()
	}
	if r.limits != nil {
		r.asItIs, r.withoutOakum = running.forecasts()
		r.ranOutAt = running.runsOut(r.limits.memoryTarget)
	} else {
		running.waitUntil(*length)
	}
	running.why(3*watchFor/2, r.opinion) // If it has to watch, it sees two of the longest teeth.
	r.finalSites = running.firstSites()
	r.alerts = s.prometheus.record(t, r.name, running.loadedAt)
	r.worstLag = running.worstLag.get()
	r.lasted = time.Since(running.loadedAt)
}
