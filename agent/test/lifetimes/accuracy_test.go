package lifetimes

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/test/nodetest"
)

const (
	exactTarget, withinOneTarget = 0.80, 0.95
	trainingRuns                 = 2
)

var (
	pairs    = flag.String("pairs", "", "programs, as in 'python:3.11.13:3.12.11 ...': the version to train on, then the one to test")
	duration = flag.Duration("duration", 2*time.Minute, "how long the programs run")
)

// BenchmarkAccuracyOnAnotherVersion reports a missed target, and fails only if it cannot measure.
func BenchmarkAccuracyOnAnotherVersion(b *testing.B) {
	var training, tests []run
	for pair := range strings.FieldsSeq(*pairs) {
		parts := strings.Split(pair, ":")
		position := slices.IndexFunc(programs, func(p program) bool { return p.name == parts[0] })
		if position < 0 || len(parts) != 3 {
			b.Fatalf("%q is not a known PROGRAM:OLD:NEW", pair)
		}
		for seed := range uint64(trainingRuns) {
			training = append(training, newRun(b, programs[position], parts[1], 1+seed))
		}
		tests = append(tests, newRun(b, programs[position], parts[2], 1+trainingRuns))
	}
	if len(tests) == 0 {
		b.Fatal("there are no -pairs; run 'make bench-lifetime'")
	}
	runAll(b, slices.Concat(training, tests))
	var advised []run
	for i, test := range tests {
		again := newRun(b, test.program, test.version, test.seed+1)
		again.model = trainAndTest(b, training[i*trainingRuns:][:trainingRuns], test)
		advised = append(advised, again)
	}
	runAll(b, advised)
	fmt.Println("\nUnder oakum run --model, of the sites that were predicted before they were measured:")
	for _, r := range advised {
		var live agreement
		for _, site := range surveyOf(b, r) {
			live.add(site.Predicted, site.Measured)
		}
		live.print(b, r.name+" "+r.version)
	}
}

func newRun(b *testing.B, p program, version string, seed uint64) run {
	saved := fmt.Sprintf("%s-%s-%d.pb.gz", p.name, version, seed)
	return run{program: p, version: version, seed: seed, profile: filepath.Join(nodetest.Built(b, "build/lifetime"), saved)}
}

func trainAndTest(b *testing.B, training []run, test run) (model string) {
	model = filepath.Join(filepath.Dir(test.profile), test.name+".model")
	arguments := []string{"train", "--json", "-o", model}
	for _, r := range training {
		arguments = append(arguments, r.profile)
	}
	var scores struct{ Test lifetime.Evaluation }
	nodetest.Must(b, json.Unmarshal(oakum(b, append(arguments, "--test", test.profile)...), &scores))
	nodetest.Must(b, scores.Test.WriteTable(os.Stdout, fmt.Sprintf("\n%s %s to %s", test.name, training[0].version, test.version)))
	repeatability(b, training[0], training[1]).print(b, "two runs of "+training[0].version+" against each other")
	got, verdict := scores.Test.Model.BySite, map[bool]string{true: "met", false: "MISSED"}
	fmt.Printf("  targets: %.0f%% of sites exact: %s; %.0f%% within one class: %s\n",
		100*exactTarget, verdict[got.Exact >= exactTarget], 100*withinOneTarget, verdict[got.WithinOne >= withinOneTarget])
	return model
}

func surveyOf(b *testing.B, r run) []pprof.SurveyedSite {
	file, err := os.ReadFile(r.profile)
	nodetest.Must(b, err)
	sites, err := pprof.ReadSurvey(file)
	nodetest.Must(b, err)
	return sites
}

// An agreement compares two opinions on each of some sites.
type agreement struct{ sites, exact, withinOne float64 }

func (a *agreement) add(one, other abi.Lifetime) {
	if !one.Known() || !other.Known() {
		return
	}
	a.sites++
	if one == other {
		a.exact++
	}
	if max(one, other)-min(one, other) <= 1 {
		a.withinOne++
	}
}

func (a *agreement) print(b *testing.B, title string) {
	if a.sites == 0 {
		b.Fatalf("%s: there are no sites to compare", title)
	}
	fmt.Printf("  %s: %.0f sites, %.1f%% exact, %.1f%% within one class\n", title, a.sites, 100*a.exact/a.sites, 100*a.withinOne/a.sites)
}

// repeatability shows how much of a model's error is in the measurements themselves.
func repeatability(b *testing.B, first, second run) *agreement {
	// Further frames come and go with the samples.
	const framesOfASite = 12
	key := func(site pprof.SurveyedSite) string {
		return fmt.Sprint(site.SlotBytes, site.Frames[:min(len(site.Frames), framesOfASite)])
	}
	classes, found := map[string]abi.Lifetime{}, new(agreement)
	for _, site := range surveyOf(b, first) {
		classes[key(site)] = cmp.Or(classes[key(site)], site.Measured)
	}
	for _, site := range surveyOf(b, second) {
		found.add(classes[key(site)], site.Measured)
	}
	return found
}
