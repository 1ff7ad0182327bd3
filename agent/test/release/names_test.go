package release

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"sigs.k8s.io/yaml"

	_ "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

func try(t *testing.T, program string, arguments ...string) ([]byte, error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), nodetest.Built(t, program), arguments...)
	var complaints bytes.Buffer
	command.Env, command.Stderr = []string{"PATH=" + os.Getenv("PATH")}, &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, arguments, err, &complaints)
	}
	return output, err
}

func run(t *testing.T, program string, arguments ...string) []byte {
	t.Helper()
	output, err := try(t, program, arguments...)
	must(t, err)
	return output
}

func settingsOf(t *testing.T, document []byte) []string {
	asJSON, err := yaml.YAMLToJSON(document)
	must(t, err)
	return Settings(t, asJSON)
}

var (
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+).*?(?:\(default "?([^ "]+)"?\))?$`)
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) +[A-Z]`)
)

func flagsOf(t *testing.T, program string, command ...string) (facts []string) {
	_, help, _ := strings.Cut(string(run(t, program, append(command, "--help")...)), "Usage:")
	name := strings.Join(append([]string{filepath.Base(program)}, command...), " ")
	for _, found := range flagLine.FindAllStringSubmatch(help, -1) {
		flag, short, value := name+" "+found[2], found[1], found[3]
		facts = append(facts, flag)
		if short != "" {
			facts = append(facts, flag+" is also "+short)
		}
		if value != "" {
			facts = append(facts, flag+" is by default "+value)
		}
	}
	for _, found := range commandLine.FindAllStringSubmatch(help, -1) {
		if len(command) == 0 && found[1] != "help" {
			facts = append(facts, flagsOf(t, program, found[1])...)
		}
	}
	return facts
}

func TestEveryCommandKeepsItsFlags(t *testing.T) {
	Keeps(t, "flags", slices.Concat(flagsOf(t, "bin/oakum"), flagsOf(t, "bin/kubectl-oakum"), flagsOf(t, "bin/oakum-injector")))
}

func TestEveryAnnotationHasItsEffect(t *testing.T) {
	facts := settingsOf(t, run(t, "bin/oakum", "inject", "-f", Path(t, "annotated-pod.yaml")))
	Keeps(t, "annotations", slices.DeleteFunc(facts, func(fact string) bool {
		return !strings.HasPrefix(fact, ".metadata.") && !strings.HasPrefix(fact, ".spec.containers[")
	}))
}

func TestTheAPIKeepsItsCallsAndFields(t *testing.T) {
	var facts []string
	var describe func(protoreflect.MessageDescriptor) string
	seen := map[protoreflect.FullName]bool{}
	describe = func(message protoreflect.MessageDescriptor) string {
		for i := 0; !seen[message.FullName()] && i < message.Fields().Len(); i++ {
			field := message.Fields().Get(i)
			kind := field.Kind().String()
			if field.Message() != nil {
				kind = describe(field.Message())
			}
			facts = append(facts, fmt.Sprint(message.Name(), ".", field.Name(), " = ", field.Number(), ", ", field.Cardinality(), " ", kind))
		}
		seen[message.FullName()] = true
		return string(message.Name())
	}
	service, err := protoregistry.GlobalFiles.FindDescriptorByName("oakum.agent.v1.AgentService")
	must(t, err)
	calls := service.(protoreflect.ServiceDescriptor).Methods()
	for i := range calls.Len() {
		call := calls.Get(i)
		fact := fmt.Sprintf("%s(%s) returns %s, streamed: %t", call.Name(), describe(call.Input()), describe(call.Output()), call.IsStreamingServer())
		facts = append(facts, fact)
	}
	Keeps(t, "api", facts)
}

func render(t *testing.T, chart string, arguments ...string) (facts []string) {
	arguments = append([]string{"template", "oakum", chart, "--api-versions", "monitoring.coreos.com/v1/PrometheusRule"}, arguments...)
	for document := range strings.SplitSeq(string(run(t, "build/tools/helm", arguments...)), "\n---\n") {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		must(t, yaml.Unmarshal([]byte(document), &object))
		for _, fact := range settingsOf(t, []byte(document)) {
			facts = append(facts, object.Kind+"/"+object.Metadata.Name+" "+fact)
		}
	}
	return facts
}

func TestEveryChartValueHasItsEffect(t *testing.T) {
	chart := nodetest.Built(t, "charts/oakum")
	plain := render(t, chart)
	for _, name := range []string{"chart-daemonset", "chart-sidecar"} {
		facts := render(t, chart, "--values", Path(t, name+".yaml"))
		if *Recording {
			facts = slices.DeleteFunc(facts, func(fact string) bool { return slices.Contains(plain, fact) })
		}
		Keeps(t, name, facts)
	}
}

// `helm upgrade --reuse-values` takes the old chart's defaults, and none of the new one's.
func TestTheChartKeepsItsDefaultsAndNeedsNoOthers(t *testing.T) {
	chart := t.TempDir()
	must(t, os.CopyFS(chart, os.DirFS(nodetest.Built(t, "charts/oakum"))))
	today, err := os.ReadFile(filepath.Join(chart, "values.yaml"))
	must(t, err)
	if *Recording {
		nodetest.Write(t, Path(t, "values.yaml"), regexp.MustCompile(`(?m)^ *(#.*)?\n`).ReplaceAll(today, nil))
	}
	values, err := os.ReadFile(Path(t, "values.yaml"))
	must(t, err)
	defaults := settingsOf(t, today)
	for _, fact := range settingsOf(t, values) {
		// The changelog has an upgrade step for each of these. The old values still have their effect.
		changed := strings.HasPrefix(fact, ".podMonitor.enabled ") || strings.HasPrefix(fact, ".injector.delivery ")
		if !slices.Contains(defaults, fact) && !changed {
			t.Errorf("it is no longer true that %s", fact)
		}
	}
	nodetest.Write(t, filepath.Join(chart, "values.yaml"), values)
	if facts := render(t, chart); !slices.Contains(facts, `DaemonSet/oakum-agent .kind = "DaemonSet"`) {
		t.Errorf("there is no agent in %s", facts)
	}
}
