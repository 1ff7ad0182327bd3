//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/injector/contract"
)

func TestPreviousGivesTheLineOfAKilledPythonPod(t *testing.T) {
	t.Parallel()
	release.install(t)
	doomed := newNamespace(t).start(annotated(labelled(servicePod("python", "ujson")), contract.AnnotationMode, "observe"))
	doomed.requireKilled(doomed.tryToLeak(2*memoryLimit, steadyBytesPerSecond))

	want := frame{"Handler.read_array", "/app/service.py", lineWith(t, "demo/service.py", "ujson.loads(")}
	eventually(t, func() error {
		report, err := decode[leakReport](doomed.oakum("leaks", "--previous", "--json"))
		if err != nil || len(report.Sites) == 0 {
			return fmt.Errorf("no site leaks: %w", err)
		}
		stack := report.Sites[0].Stack
		if own := slices.IndexFunc(stack, func(f frame) bool { return strings.HasSuffix(f.File, ".py") }); own < 0 || stack[own] != want {
			return fmt.Errorf("%v does not lead to %v", stack, want)
		}
		return nil
	})
	table, err := doomed.oakum("leaks", "--previous")
	must(t, err)
	requireText(t, table, fmt.Sprintf("%s:%d", want.File, want.Line), "ujson")
}
