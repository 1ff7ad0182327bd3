package usage

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

type outcome struct {
	stdout, stderr string
	status         int
}

func finish(t testing.TB, command *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func succeed(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	got := finish(t, command)
	if got.status != 0 {
		t.Fatalf("%v: %+v", command, got)
	}
	return got.stdout
}

func oakum(t testing.TB, arguments ...string) *exec.Cmd {
	return exec.Command(nodetest.Built(t, "bin/oakum"), arguments...)
}

func compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	source = filepath.Join("programs", source)
	_, err := os.Stat(source) // so that go test's cache depends on it
	nodetest.Must(t, err)
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(filepath.Base(source), ".cc"))
	succeed(t, exec.Command("g++", slices.Concat([]string{"-std=c++20", "-O2", "-g", "-o", program, source}, flags)...))
	return program
}

// record runs a program with more variables, and returns the usage file that it leaves.
func record(t testing.TB, command *exec.Cmd, environment ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "raw.usage")
	command.Env = slices.Concat(os.Environ(), environment, []string{"OAKUM_USAGE_FILE=" + file})
	succeed(t, command)
	return file
}

// recordExactly builds a program as a user would, and runs it.
func recordExactly(t testing.TB, source string, flags ...string) string {
	t.Helper()
	nodetest.Built(t, "bin/liboakum-exact.so")
	return record(t, exec.Command(compile(t, source, append(strings.Fields(succeed(t, oakum(t, "cflags"))), flags...)...)))
}

func reportOn(t testing.TB, target string) (result usage.Report) {
	t.Helper()
	nodetest.Must(t, json.Unmarshal([]byte(succeed(t, oakum(t, "usage", target, "--json"))), &result))
	return result
}

// siteIn returns the one site whose stack has the function, and not the other.
func siteIn(t testing.TB, result usage.Report, function, without string) usage.ReportedSite {
	t.Helper()
	var found []usage.ReportedSite
	for _, site := range result.Sites {
		if calls(site, function) && !calls(site, without) {
			found = append(found, site)
		}
	}
	if len(found) != 1 {
		t.Fatalf("%s has %d sites: %+v", function, len(found), found)
	}
	return found[0]
}

func calls(site usage.ReportedSite, function string) bool {
	return function != "" && slices.ContainsFunc(site.Stack, func(f *agentv1.Frame) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(f.Function, "(anonymous namespace)::"), "(")
		return name == function
	})
}
