//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// These are the parts of the commands' JSON that the tests read.
type (
	frame struct {
		Function, File string
		Line           int
	}
	leakReport struct {
		Sites []struct {
			Stack     []frame
			LiveBytes int `json:"live_bytes"`
		}
	}
	topReport struct {
		Containers []struct{ Namespace, Pod string }
	}
)

// oakum runs the plugin, through kubectl, on the service's pod.
func (s *service) oakum(command string, flags ...string) (string, error) {
	return run(s.ns.t.Context(), "kubectl", append([]string{"oakum", command, "pod/" + s.admitted.Name, "--namespace", s.ns.name}, flags...)...)
}

func decode[T any](output string, err error) (report T, _ error) {
	if err == nil {
		err = json.Unmarshal([]byte(output), &report)
	}
	return report, err
}

// leakingLine is the line of service.c that leaks.
func leakingLine(t *testing.T) int {
	t.Helper()
	return lineWith(t, "images/service.c", "strndup(")
}

func lineWith(t *testing.T, file, text string) int {
	t.Helper()
	source, err := os.ReadFile(file)
	must(t, err)
	before, _, found := strings.Cut(string(source), text)
	if !found {
		t.Fatalf("%s no longer has %q", file, text)
	}
	return 1 + strings.Count(before, "\n")
}

// checkLeakingFrame wants the stack's first frame in service.c to be the leak.
func checkLeakingFrame(t *testing.T, stack []frame) error {
	t.Helper()
	own := slices.IndexFunc(stack, func(f frame) bool { return strings.HasSuffix(f.File, "service.c") })
	if line := leakingLine(t); own < 0 || stack[own].Function != "parse" || stack[own].Line != line {
		return fmt.Errorf("%v does not lead to parse at service.c:%d", stack, line)
	}
	return nil
}

// awaitLeakingLine waits until `leaks` has the true site first, and returns its live bytes.
func (s *service) awaitLeakingLine(flags ...string) (liveBytes int) {
	t := s.ns.t
	t.Helper()
	eventually(t, func() error {
		report, err := decode[leakReport](s.oakum("leaks", append(flags, "--json")...))
		if err != nil || len(report.Sites) == 0 {
			return fmt.Errorf("no site leaks: %w", err)
		}
		liveBytes = report.Sites[0].LiveBytes
		return checkLeakingFrame(t, report.Sites[0].Stack)
	})
	table, err := s.oakum("leaks", flags...)
	must(t, err)
	requireText(t, table, "parse", fmt.Sprint("service.c:", leakingLine(t)))
	return liveBytes
}

func requireText(t *testing.T, text string, parts ...string) {
	t.Helper()
	t.Log("\n" + text)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("that lacks %q", part)
		}
	}
}
