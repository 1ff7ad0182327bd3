package local

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

type diagnosis struct {
	Verdict           string
	AdvisedLimitBytes *uint64 `json:"advised_limit_bytes"`
	Forecast          struct {
		Growth float64 `json:"growth_bytes_per_second"`
	}
}

func TestWhyJudgesAStaticProgramAndItsShell(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	hog := filepath.Join(t.TempDir(), "hog")
	if got := nodetest.Run(t, exec.Command("cc", "-static", "-o", hog, "../../../../e2e/images/hog.c")); got.Status != 0 {
		t.Fatal(got.Stderr)
	}
	start := func(script string) string { return startInBackground(t, exec.Command("sh", "-c", script, hog)).pid }
	leak, spike, load := start(`"$0" leak; true`), start(`exec "$0" spike 6`), start(`"$0" load & "$0" steady`)

	if young := runOakum(t, "why", leak, "--for", "1s"); !strings.Contains(young.Stdout, ": unknown\n") || !strings.Contains(young.Stdout, "Ask again") {
		t.Errorf("got %+v", young)
	}
	time.Sleep(2 * time.Second)
	answers := map[string]background{}
	for _, pid := range []string{leak, spike, load} {
		answers[pid] = startInBackground(t, oakumCommand(t, "why", pid, "--for", "15s", "--json"))
	}
	answer := func(pid string) (got diagnosis) {
		answers[pid].line(t) // It says that it will watch.
		if err := json.Unmarshal([]byte(answers[pid].line(t)), &got); err != nil {
			t.Fatal(err)
		}
		return got
	}
	if got := answer(leak); got.Verdict != "growing" || got.AdvisedLimitBytes != nil || got.Forecast.Growth < 0.85*mib || got.Forecast.Growth > 1.15*mib {
		t.Errorf("a leak of 1 MiB/s: %+v", got)
	}
	for pid, want := range map[string]struct {
		verdict string
		need    uint64
	}{spike: {"spiking", 88 * mib}, load: {"steady", 96 * mib}} {
		// In a container with a large limit, so small a spike is no news.
		got := answer(pid)
		if got.Verdict != want.verdict && got.Verdict != "steady" || got.AdvisedLimitBytes == nil || *got.AdvisedLimitBytes < want.need || *got.AdvisedLimitBytes > want.need*5/4 {
			t.Errorf("want %+v, got %+v", want, got)
		}
	}
}

func TestWhyNamesWhatIsWrongWithItsArguments(t *testing.T) {
	for arguments, want := range map[string]string{
		"":                  "needs one process id or pod",
		"1 -l app=web":      "needs one process id or pod",
		"2147483647":        "there is no process",
		"1 --for 0s":        "--for",
		"1 --previous":      "are for pods",
		"./web":             "is not a pod or a workload",
		"deploy/Not_A_Name": "is not the name of a deployment",
	} {
		if got := runOakum(t, strings.Fields("why "+arguments)...); got.Status != 1 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v", arguments, got)
		}
	}
}
