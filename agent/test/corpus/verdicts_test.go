//go:build corpus

package corpus

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/process"
)

const (
	leastRightShare = 0.95
	// A run with no history is watched from when its caches are warm.
	watchFrom, watchFor = 45 * time.Second, 90 * time.Second
)

// The right verdicts of a run. They follow from its program's source, and are model-labelled.
var (
	isLeaking = []string{agentv1.VerdictLeaking}
	isGrowing = []string{agentv1.VerdictGrowing}
	isSpiking = []string{agentv1.VerdictSpiking}
	isTight   = []string{agentv1.VerdictTight}
	isSteady  = []string{agentv1.VerdictSteady}
	isTooNew  = []string{agentv1.VerdictUnknown}
	// It is the collector's choice whether its teeth are large enough to be spikes.
	isSawtooth = []string{agentv1.VerdictSteady, agentv1.VerdictSpiking}
)

// A trial is a run that is scored on its verdict alone.
type trial struct {
	name     string
	program  program
	injected bool
	work     []job
	right    []string
}

var (
	goWork       = []job{get(5, "page", 3000).inBurstsOf(5)}
	lightPython  = []job{get(2, "page", 40).inBurstsOf(2)}
	lightNode    = []job{get(2, "page", 40).inBurstsOf(2)}
	lightJava    = []job{get(2, "page", 40).inBurstsOf(2)}
	lightRedis   = []job{commands(20, withKey("SET page:%d "+strings.Repeat("x", 20_000), 100)).inBurstsOf(20)}
	everyHalfMin = 1.0 / 30
)

func with(work []job, more job) []job { return append(slices.Clone(work), more) }

var trials = []trial{
	{"go-sessions", golang, false, with(goWork, get(4, "session", 3000).inBurstsOf(4)), isGrowing},
	{"go-goroutines", golang, false, with(goWork, get(2, "watch", 3000).inBurstsOf(2)), []string{agentv1.VerdictGrowing, agentv1.VerdictLeaking}},
	{"go-sessions-injected", golang, true, with(goWork, get(4, "session", 3000).inBurstsOf(4)), isGrowing},
	{"go-cache", golang, false, goWork, isSteady},
	{"go-report", golang, false, []job{get(everyHalfMin, "report", 1)}, isSpiking},
	{"go-cache-at-its-limit", golang, false, goWork, isTight},
	{"go-just-started", golang, false, nil, isTooNew},

	{"node-sessions", node, false, with(lightNode, get(2, "session", 3000).inBurstsOf(2)), isGrowing},
	{"node-sessions-injected", node, true, with(lightNode, get(2, "session", 3000).inBurstsOf(2)), isLeaking},
	{"node-pages", node, false, lightNode, isSteady},

	{"java-sessions", smallJava, false, with(lightJava, get(2, "session", 3000).inBurstsOf(2)), isGrowing},
	{"java-sessions-injected", smallJava, true, with(lightJava, get(2, "session", 3000).inBurstsOf(2)), isLeaking},
	{"java-pages", java("-XX:+UseSerialGC", "-Xmn2m", "-XX:TieredStopAtLevel=1"), false, lightJava, isSteady},

	{"python-mmap-injected", python(), true, with(lightPython, get(1, "attach", 1)), isGrowing},
	{"python-report", python(), false, with(lightPython, get(everyHalfMin, "report", 1)), isSpiking},
	{"python-report-injected", python(), true, with(lightPython, get(everyHalfMin, "report", 1)), isSpiking},
	{"python-pages", python(), false, lightPython, isSteady},
	{"python-just-started-injected", python(), true, nil, isTooNew},

	{"redis-pages", redis(), false, lightRedis, isSteady},
	{"redis-pages-at-its-limit", redis(), false, lightRedis, isTight},
	{"nginx-idle", nginx, false, []job{get(2, "files", nginxFiles).inBurstsOf(2)}, isSteady},
}

// An opinion is the verdict that one run got.
type opinion struct {
	name            string
	right           []string
	Verdict, Reason string
}

func (s suite) try(t *testing.T, r trial, got *opinion) {
	running := s.start(t, run{name: r.name, program: r.program, work: r.work}, func(started *server) {
		if r.injected {
			started.through = []string{started.file("oakum"), "run", "--"}
		}
	})
	switch {
	case slices.Equal(r.right, isTooNew):
		running.why(time.Second, got)
	case slices.Equal(r.right, isTight):
		running.whyUnderALimit(got)
	default:
		running.waitUntil(watchFrom)
		if members, _ := process.PID(running.pid).Tree(); len(members) > 0 {
			running.waitUntil(watchFrom + watchFor) // Its stats have a history, so the answer comes at once.
		}
		running.why(watchFor, got)
	}
}

func (s *server) why(watch time.Duration, got *opinion) {
	s.t.Helper()
	command := exec.Command(s.file("oakum"), "why", "--json", "--for", watch.String(), fmt.Sprint(s.pid))
	must(s.t, json.Unmarshal(output(s.t, command), got))
}

// whyUnderALimit does what "oakum why" does, but names a limit itself, since the corpus makes no cgroups.
func (s *server) whyUnderALimit(got *opinion) {
	s.waitUntil(watchFrom + watchFor/2)
	w, err := process.PID(s.pid).Watch()
	must(s.t, err)
	for until := time.Now().Add(watchFor / 2); time.Now().Before(until) && w.Sample(); {
		time.Sleep(time.Second)
	}
	w.LimitBytes, w.OthersBytes = uint64(s.footprint())*11/10, 0
	diagnosis := report.Build(&agentv1.Container{}, &report.Subject{Account: &w.Account}, time.Now()).Diagnosis
	got.Verdict, got.Reason = diagnosis.Verdict, diagnosis.Reason
}

func scoreVerdicts(t *testing.T, opinions []*opinion) {
	right := 0
	opinions = slices.DeleteFunc(opinions, func(o *opinion) bool { return o.Verdict == "" })
	for _, o := range opinions {
		grows := slices.Contains(o.right, agentv1.VerdictLeaking) || slices.Contains(o.right, agentv1.VerdictGrowing)
		switch {
		case slices.Contains(o.right, o.Verdict):
			right++
			t.Logf("%s: %s", o.name, o.Verdict)
		case grows && o.Verdict == agentv1.VerdictSteady:
			t.Errorf("%s grows, but is called steady: %s", o.name, o.Reason)
		default:
			t.Logf("%s: WRONG: %s and not %v: %s", o.name, o.Verdict, o.right, o.Reason)
		}
	}
	t.Logf("runs with the right verdict: %d of %d (target: %.0f%%)", right, len(opinions), 100*leastRightShare)
	if float64(right) < leastRightShare*float64(len(opinions)) {
		t.Error("too few verdicts were right")
	}
}
