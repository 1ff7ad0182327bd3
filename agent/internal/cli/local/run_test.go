package local

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"oakum.io/oakum/agent/test/nodetest"
)

func TestRunPassesOnArgumentsSettingsAndTheExitStatus(t *testing.T) {
	command := oakumCommand(t, "run", "--mode", "Observe", "sh", "-c", `echo "$OAKUM_MODE $LD_PRELOAD $1"; exit 7`, "sh", "--mode")
	command.Env = append(os.Environ(), "LD_PRELOAD=libm.so.6")
	want := nodetest.Outcome{Stdout: "observe libm.so.6:" + built(t, "liboakum.so") + " --mode\n", Status: 7}
	if got := nodetest.Run(t, command); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRunKeepsTheParentDeathSignal(t *testing.T) {
	for range 10 {
		got := nodetest.Run(t, exec.Command("setpriv", "--pdeathsig", "TERM", built(t, "oakum"), "run", "--metrics-addr", "127.0.0.1:0", "setpriv", "--dump"))
		if !strings.Contains(got.Stdout, "Parent death signal: TERM") {
			t.Fatalf("got %+v", got)
		}
	}
}

func TestRunFindsTheLibraryOfAnInstalledTree(t *testing.T) {
	const script = `cd "$0"; mkdir bin lib; cp "$1" bin; cp "$2" lib; bin/oakum run printenv LD_PRELOAD`
	prefix, _ := filepath.EvalSymlinks(t.TempDir())
	got := nodetest.Run(t, exec.Command("sh", "-ec", script, prefix, built(t, "oakum"), built(t, "liboakum.so")))
	if got != (nodetest.Outcome{Stdout: prefix + "/lib/liboakum.so\n"}) {
		t.Errorf("got %+v", got)
	}
}

func TestRunSaysWhyItCannotStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for arguments, want := range map[string]nodetest.Outcome{
		"":                 {Stderr: "needs a command", Status: 1},
		"no-such-program":  {Stderr: "not found", Status: 127},
		"testdata/wait.cc": {Stderr: "permission denied", Status: 126},
		"--metrics-addr " + taken.Addr().String() + " true": {Stderr: "already in use", Status: 1},
	} {
		if got := runOakum(t, strings.Fields("run "+arguments)...); got.Status != want.Status || !strings.Contains(got.Stderr, want.Stderr) {
			t.Errorf("%s: got %+v, want %+v", arguments, got, want)
		}
	}
}

func TestAStaticProgramRunsWithAWarningAndStatsSaysWhyItHasNone(t *testing.T) {
	started := startInBackground(t, oakumCommand(t, "run", compile(t, "testdata/wait.cc", "-static")))
	if got := started.line(t) + started.line(t); !strings.Contains(got, "statically linked") || !strings.HasSuffix(got, "ready") {
		t.Errorf("got %q", got)
	}
	if got := runOakum(t, "stats", started.pid); got.Status != 1 || !strings.Contains(got.Stderr, "statically linked") {
		t.Errorf("got %+v", got)
	}
}

func scrapeURL(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func metricsURL(t *testing.T, started background) string {
	return strings.TrimPrefix(started.line(t), "oakum: metrics are at ")
}

func TestASignalToTheGroupArrivesOnceAndMetricsLastAsLongAsTheCommand(t *testing.T) {
	const script = `trap 'echo interrupted' INT; trap 'echo ending; trap - TERM; kill $$' TERM; echo ready; for i in $(seq 300); do sleep 0.1; done`
	started := startUnderOakum(t, "--metrics-addr", "127.0.0.1:0", "sh", "-c", script)
	url := metricsURL(t, started)
	transcript := started.line(t)
	// A terminal signals the whole group.
	if err := syscall.Kill(-started.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	transcript += " " + started.line(t)
	if body, err := scrapeURL(url); !strings.Contains(body, `oakum_processes{mode="tolerate"} 0`) {
		t.Errorf("got %s (%v)", body, err)
	}
	if err := started.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	transcript += " " + started.line(t)
	if got := fmt.Sprint(transcript, ", ", started.Wait()); got != "ready interrupted ending, signal: terminated" {
		t.Errorf("got %q", got)
	}
	eventually(t, func() string {
		if _, err := scrapeURL(url); err == nil {
			return "the metrics server outlives the command"
		}
		return ""
	})
}

func TestMetricsSumTheDescendantsAndNameTheLeak(t *testing.T) {
	t.Parallel()
	started := startUnderOakum(t, "--metrics-addr", "127.0.0.1:0", "sh", "-c", `"$0" leak & "$0" sawtooth & wait`, compile(t, "testdata/workload.cc"))
	url := metricsURL(t, started)
	eventually(t, func() string {
		body, err := scrapeURL(url)
		for _, want := range []string{`oakum_processes{mode="tolerate"} 2`, "oakum_leak_sites 1\n", `site="shop::Remember < main`} {
			if !strings.Contains(body, want) {
				return fmt.Sprintf("want %s in %s (%v)", want, body, err)
			}
		}
		return ""
	})
	eventually(t, func() string {
		if got := runOakum(t, "leaks", started.pid); !strings.HasPrefix(got.Stdout, "1 site is leaking.") || !strings.Contains(got.Stdout, "shop::NewOrder") {
			return fmt.Sprintf("the shell's pid should stand for its children, but got %+v", got)
		}
		return ""
	})
}

func TestRunTakesAStaleTimeAndWarnsAtOnceOfASpillDirectoryThatCannotWork(t *testing.T) {
	t.Parallel()
	if got := runOakum(t, "run", "--stale-after", "1.5m", "printenv", "OAKUM_STALE_AFTER"); got != (nodetest.Outcome{Stdout: "90000ms\n"}) {
		t.Errorf("got %+v", got)
	}
	for want, flags := range map[string][]string{
		"from 1ms to 14d": {"--stale-after", "15d"},
		"is missing":      {"--spill-dir", filepath.Join(t.TempDir(), "none")},
		"memory-backed":   {"--spill-dir", "/dev/shm"},
	} {
		if got := runOakum(t, append(append([]string{"run"}, flags...), "true")...); !strings.Contains(got.Stderr, want) {
			t.Errorf("%q: got %+v", flags, got)
		}
	}
}
