package manifest

import (
	"bytes"
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  template:
    metadata:
      labels: {oakum.io/inject: "true"}
    spec:
      activeDeadlineSeconds: 9007199254740993
      containers:
        - {name: app, image: shop, fieldFromTheFuture: kept}
`

func run(t *testing.T, input string) (output, warnings string) {
	t.Helper()
	text, notes, err := Inject(strings.NewReader(input), false, DefaultConfig())
	if err != nil {
		t.Fatal(err)
	}
	return string(text), strings.Join(notes, "\n")
}

func TestAWorkloadIsInjectedAndLosesNothing(t *testing.T) {
	output, warnings := run(t, deployment)
	for _, want := range []string{"LD_PRELOAD", "fieldFromTheFuture: kept", "9007199254740993"} {
		if !strings.Contains(output, want) || warnings != "" {
			t.Errorf("want %q and no warning, got %s\n%s", want, warnings, output)
		}
	}
	if again, _ := run(t, output); again != output {
		t.Errorf("injecting the output changed it to\n%s", again)
	}
}

func TestFilesAsEditorsSaveThemGiveTheSameOutput(t *testing.T) {
	want, _ := run(t, deployment)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(deployment)
	if err != nil {
		t.Fatal(err)
	}
	for _, input := range []string{
		"\ufeff" + deployment, utf16, strings.ReplaceAll("---\n"+deployment, "\n", "\r\n"), "\n# note\n---\n" + deployment + "---\n\n",
	} {
		if got, _ := run(t, input); got != want {
			t.Errorf("%q gave\n%s", input, got)
		}
	}
}

func TestListsCronJobsAndNamespacesInTheInputAreUnderstood(t *testing.T) {
	output, warnings := run(t, `{"apiVersion": "v1", "kind": "List", "items": [
	{"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "in", "namespace": "shop"},
	 "spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [{"name": "a"}]}}}}}},
	{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "out"}, "spec": {"containers": [{"name": "b"}]}},
	{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"oakum.io/inject": "true"}}}]}`)
	if strings.Count(output, "oakum.io/injected:") != 1 || !strings.Contains(output, "oakum.io/injected: a") ||
		!strings.HasPrefix(warnings, `Pod "out": not injected`) {
		t.Errorf("got %s\n%s", warnings, output)
	}
}

func TestAnAnnotationOnTheWorkloadItselfIsPointedOut(t *testing.T) {
	_, warnings := run(t, strings.Replace(deployment, "name: web", "name: web, annotations: {oakum.io/mode: observe}", 1))
	if !strings.Contains(warnings, "spec.template.metadata.annotations") {
		t.Errorf("warnings are %q", warnings)
	}
}

func TestBadInputGivesAnErrorThatNamesTheCause(t *testing.T) {
	for input, want := range map[string]string{
		"":                      "no object",
		deployment + deployment: "more than one kind",
		`{"apiVersion": "v1", "kind": "List", "items": [1]}`: "item 1",
		"hello":                   "not a Kubernetes object",
		deployment + "---\na: [b": "document 2",
		strings.Replace(deployment, `"true"`, "true", 1): "need quotes",
		"{apiVersion: apps/v1, kind: Deployment}":        "no spec.template",
		"{apiVersion: v1, kind: Pod}":                    "no spec.containers",
		strings.Repeat("#", maxInputBytes+1):             "larger than 16 MiB",
	} {
		if _, _, err := Inject(strings.NewReader(input), true, DefaultConfig()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", input, err, want)
		}
	}
}

func TestNoDocumentIsLostWhateverSeparatesThem(t *testing.T) {
	const asJSON = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"oakum.io/inject": "true"}}, "spec": {"containers": [{"name": "a"}]}}`
	inputs := []string{asJSON + asJSON, asJSON + "\n---\n" + deployment, deployment + "--- " + asJSON, deployment + "...\n---\n" + deployment,
		`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "PodList", "items": [` + asJSON + "," + asJSON + "]}]}"}
	for _, end := range []string{"\n", "\r\n", "\r", "\r\r\n", "\u0085", "\u2028"} {
		inputs = append(inputs, strings.ReplaceAll(deployment+"--- # the second\n"+deployment, "\n", end))
	}
	for _, input := range inputs {
		if output, warnings := run(t, input); strings.Count(output, "oakum.io/injected:") != 2 || warnings != "" {
			t.Errorf("%q gave %s\n%s", input, warnings, output)
		}
	}
}

func TestAnyKindsTemplatesAreInjectedAndTheRestIsNamed(t *testing.T) {
	const template = `{metadata: {labels: {oakum.io/inject: "true"}}, spec: {containers: [{name: a, image: shop}]}}`
	for spec, want := range map[string]struct {
		injected int
		warning  string
	}{
		`{template: ` + template + `}`: {1, ""},
		`{head: {template: ` + template + `}, workers: [{podTemplate: ` + template + `}]}`: {2, ""},
		`{template: ` + strings.Replace(template, "name: a, ", "", 1) + `}`:                {1, ""},
		`{workers: [{template: {spec: {containers: [{name: a, image: shop}]}}}]}`:          {0, "spec.workers[0].template.metadata.labels"},
		`{template: ` + strings.Replace(template, "true", "false", 1) + `}`:                {0, "opted out"},
		`{template: ` + strings.Replace(template, "name: a", "name: istio-proxy", 1) + `}`: {0, "istio-proxy=not_selected"},
		`{workloadRef: {kind: Deployment, name: web}}`:                                     {0, "no pod template: Rollout"},
		`{pattern: ` + strings.Replace(template, "shop", `"registry/*"`, 1) + `}`:          {0, "no pod template: Rollout"},
	} {
		output, warnings := run(t, deployment+"---\n{apiVersion: argoproj.io/v1alpha1, kind: Rollout, spec: "+spec+"}")
		if strings.Count(output, "oakum.io/injected:") != 1+want.injected || !strings.Contains(warnings, want.warning) ||
			(warnings == "") != (want.warning == "") || strings.Contains(output, "/oakum/stats\n") {
			t.Errorf("%s gave %s\n%s", spec, warnings, output)
		}
	}
}

func TestTextThatLooksLikeSomethingElseStaysText(t *testing.T) {
	const configMap = `{apiVersion: v1, kind: ConfigMap, data: {a: "yes", b: "010", c: "1e3", d: 2026-01-01, e: "null", f: "1:30", 80: "a\r\n b"}}`
	want, err := yaml.YAMLToJSON([]byte(configMap))
	output, _ := run(t, configMap)
	if got, _ := yaml.YAMLToJSON([]byte(output)); err != nil || string(got) != string(want) {
		t.Errorf("%s became %s: %v", want, got, err)
	}
}

// Allocation stands in for time, which a busy machine would distort.
func TestWorkGrowsWithTheInputAndNoFaster(t *testing.T) {
	for shape, input := range map[string]func(int) string{
		"documents": func(count int) string { return strings.Repeat(deployment+"---\n", count) },
		"variables": func(count int) string {
			return strings.Replace(deployment, "fieldFromTheFuture: kept", "env: ["+strings.Repeat("{name: A, value: b},", 10*count)+"]", 1)
		},
	} {
		allocated := func(count int) float64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			run(t, input(count))
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		if small, large := allocated(50), allocated(400); large > 12*small {
			t.Errorf("eight times the %s took %.0f times the memory", shape, large/small)
		}
	}
}

func FuzzWhatIsWrittenReadsBackTheSame(f *testing.F) {
	for _, text := range []string{
		"", "name", "No", "~", "1e3", "a: b", "a:", "a #b", "<<", "- a", "a\n", "a\n\n", " a\nb", "a\n\n b\n#c\n---\nd", "a\n\tb", "a\u0085\nb", "é\ufeff\x7f",
		strings.Repeat("long", 300),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		value := map[string]any{"key" + text: []any{text, []any{text, nil}, map[string]any{text: text, "list": []any{}, "map": map[string]any{}}}, "end": 1.5}
		var written bytes.Buffer
		writeYAML(&written, value, "")
		want, _ := json.Marshal(value)
		if got, err := yaml.YAMLToJSON(written.Bytes()); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s was written as\n%sand read as %s: %v", want, &written, got, err)
		}
	})
}

func FuzzAnyManifest(f *testing.F) {
	f.Add(deployment)
	f.Add(`{"apiVersion": "a.b/v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace"}]}`)
	f.Fuzz(func(t *testing.T, input string) {
		output, _, err := Inject(strings.NewReader(input), true, DefaultConfig())
		if err == nil && len(output) == 0 {
			t.Error("there is neither output nor an error")
		}
	})
}
