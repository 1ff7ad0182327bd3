package manual

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func goSource(t *testing.T) []string {
	return readAll(t, "agent/*.go", "injector/*.go", ":!*_test.go", ":!agent/test", ":!injector/test")
}

// listsExactly compares the code's names with those that pattern finds on a page.
func listsExactly(t *testing.T, page, pattern string, inCode []string) {
	t.Helper()
	listed := matches(pattern, read(t, page))
	for _, name := range inCode {
		if !slices.Contains(listed, name) {
			t.Errorf("%s lacks %s", page, name)
		}
	}
	for _, name := range listed {
		if !slices.Contains(inCode, name) {
			t.Errorf("%s lists %s, which the code does not have", page, name)
		}
	}
}

func TestTheReferenceListsExactlyTheMetrics(t *testing.T) {
	listsExactly(t, "docs/metrics.md", "`(oakum_\\w+)", matches(`"(oakum_\w+)"`, goSource(t)...))
}

func TestTheReferenceListsExactlyTheVariables(t *testing.T) {
	source := append(goSource(t), readAll(t, "allocator/src", "allocator/abi")...)
	listsExactly(t, "docs/settings.md", "`((?:OAKUM|DEBUGINFOD)_\\w+)", matches(`"((?:OAKUM|DEBUGINFOD)_\w+)"`, source...))
}

func TestTheReferenceListsExactlyTheAnnotations(t *testing.T) {
	listsExactly(t, "docs/settings.md", "`(oakum\\.io/[\\w-]+)",
		matches(`(?:Annotation|Label)\w+ += "(oakum\.io/[\w-]+)"`, goSource(t)...))
}

func TestTheReferenceListsEveryState(t *testing.T) {
	listed := matches("`(\\w+)`", read(t, "docs/states.md"))
	states := matches(`case (?:Spill|Adoption|Compaction|Scan|Quarantine)State\w+:\s+return "(\w+)"`, goSource(t)...)
	if len(states) == 0 {
		t.Fatal("found no states in the code")
	}
	for _, state := range states {
		if !slices.Contains(listed, state) {
			t.Errorf("docs/states.md lacks %s", state)
		}
	}
}

// valueNames takes resources for one value, since Kubernetes defines what is in it.
func valueNames(prefix string, values map[string]any) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if inner, _ := values[key].(map[string]any); len(inner) > 0 && !strings.HasSuffix(strings.ToLower(key), "resources") {
			names = append(names, valueNames(prefix+key+".", inner)...)
		} else {
			names = append(names, prefix+key)
		}
	}
	return names
}

func TestTheReferenceListsExactlyTheChartValues(t *testing.T) {
	var values map[string]any
	if err := yaml.Unmarshal([]byte(read(t, "charts/oakum/values.yaml")), &values); err != nil {
		t.Fatal(err)
	}
	listsExactly(t, "docs/chart-values.md", "(?m)(?:^\\||`,) `(\\w+\\.[\\w.]+|killSwitch|commonLabels)", valueNames("", values))
}
