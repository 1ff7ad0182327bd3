package local

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/test/nodetest"
)

const sampleModel = "../../analyze/lifetime/testdata/version1.model"

// awaitSites saves profiles to path until the sites under two functions satisfy holds.
func awaitSites(t *testing.T, pid, path string, holds func(request, session pprof.SurveyedSite) bool) (request, session pprof.SurveyedSite) {
	t.Helper()
	eventually(t, func() string {
		got := runOakum(t, "profile", pid, "-o", path)
		file, _ := os.ReadFile(path)
		sites, _ := pprof.ReadSurvey(file)
		for _, site := range sites {
			for function, found := range map[string]*pprof.SurveyedSite{"ParseRequest": &request, "OpenSession": &session} {
				if slices.ContainsFunc(site.Frames, func(f symbolize.Frame) bool { return strings.HasPrefix(f.Function, function) }) {
					*found = site
				}
			}
		}
		if !holds(request, session) {
			return fmt.Sprintf("the survey is %+v %s", sites, got.Stderr)
		}
		return ""
	})
	return request, session
}

func TestAModelTrainedOnOneBuildReachesTheProcessOfTheNext(t *testing.T) {
	t.Parallel()
	files, temporary := t.TempDir(), t.TempDir()
	saved, model := filepath.Join(files, "heap.pb.gz"), filepath.Join(files, "shop.model")
	first := startUnderOakum(t, compile(t, "testdata/lifetimes.cc"))
	request, session := awaitSites(t, first.pid, saved, func(request, session pprof.SurveyedSite) bool {
		return request.Measured.Known() && session.Measured > request.Measured
	})
	got := runOakum(t, "train", saved, "-o", model, "--test", saved, saved)
	if got.Status != 0 || !strings.Contains(got.Stderr, "Epoch 2 of") || !strings.Contains(got.Stdout, "majority guess") {
		t.Fatalf("got %+v", got)
	}

	command := oakumCommand(t, "run", "--model", model, compile(t, "testdata/lifetimes.cc", "-DNEXT_VERSION"))
	command.Env = append(os.Environ(), "TMPDIR="+temporary)
	next := startInBackground(t, command)
	awaitSites(t, next.pid, saved, func(newRequest, newSession pprof.SurveyedSite) bool {
		return newRequest.Predicted == request.Measured && newSession.Predicted == session.Measured
	})
	_ = next.Process.Kill()
	eventually(t, func() string {
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			return fmt.Sprint("the predictor left ", left)
		}
		return ""
	})
}

func savedProfile(t *testing.T, survey ...abi.SiteLifetime) string {
	var file bytes.Buffer
	frames := slices.Repeat([][]symbolize.Frame{{{Function: "main"}}}, len(survey))
	path := filepath.Join(t.TempDir(), "heap.pb.gz")
	if err := pprof.Write(&file, pprof.Process{Snapshot: &abi.Snapshot{Survey: survey}, Frames: frames}); err != nil || os.WriteFile(path, file.Bytes(), 0o600) != nil {
		t.Fatal("cannot save a profile", err)
	}
	return path
}

func TestEveryProfileAfterTestIsKeptOutOfTraining(t *testing.T) {
	short, long := savedProfile(t, abi.SiteLifetime{Measured: 1}), savedProfile(t, abi.SiteLifetime{Measured: 8})
	got := runOakum(t, "train", short, "--test", long, long, long, "--json", "-o", filepath.Join(t.TempDir(), "model"))
	if !strings.Contains(got.Stdout, `"test":{"sites":3,`) || !strings.Contains(got.Stdout, `"majority":{"by_site":{"exact":0,`) {
		t.Errorf("got %+v", got)
	}
}

func TestBadProfilesAndModelsAreRefusedByName(t *testing.T) {
	good, unmeasured := savedProfile(t, abi.SiteLifetime{Measured: 1}), savedProfile(t, abi.SiteLifetime{})
	model := filepath.Join(t.TempDir(), "model")
	for want, arguments := range map[string][]string{
		"name the profiles":             {"train", "-o", model, "--test", good},
		"name a file for the model":     {"train", good},
		"is not a model, so it is left": {"train", "-o", unmeasured, good},
		"-o: stat /nowhere":             {"train", good, "-o", "/nowhere/model"},
		"--epochs is 0":                 {"train", good, "-o", model, "--epochs", "0"},
		"--test: no site has":           {"train", good, "-o", model, "--test", unmeasured},
		"it is not a usable pprof":      {"train", sampleModel, "-o", model},
		"heap.pb.gz: it is not a model": {"run", "--model", good, "true"},
		"--model: open " + model:        {"agent", "--model", model},
	} {
		if got := runOakum(t, arguments...); got.Status != 1 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%v: got %+v", arguments, got)
		}
	}
}

func TestWithAModelACommandKeepsItsStatsDirectoryAndExitStatus(t *testing.T) {
	directory := t.TempDir()
	command := oakumCommand(t, "run", "--model", sampleModel, "sh", "-c", `echo "$OAKUM_STATS_DIR"; exit 7`)
	command.Env = append(os.Environ(), "OAKUM_STATS_DIR="+directory)
	if got := nodetest.Run(t, command); got != (nodetest.Outcome{Stdout: directory + "\n", Status: 7}) {
		t.Errorf("got %+v", got)
	}
	if _, err := os.Stat(filepath.Join(directory, abi.LoadedMarkerName)); err != nil {
		t.Error(err)
	}
}
