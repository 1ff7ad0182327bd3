package manifest

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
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
		"":                        "no object",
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
