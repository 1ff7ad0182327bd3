// Package manifest shows, offline, what the webhook would do to a file of Kubernetes objects.
// It is how code outside the injector reaches mutate.
// Imports: injector/contract, injector/internal/mutate.
package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"oakum.io/oakum/injector/contract"
	"oakum.io/oakum/injector/internal/mutate"
)

// Config is what the chart's values choose for the webhook.
type Config = mutate.Config

// DefaultConfig matches the chart's default values.
func DefaultConfig() Config { return mutate.DefaultConfig() }

// podPaths says where each kind keeps its pod.
var podPaths = map[string][]string{
	"Pod":                   {},
	"PodTemplate":           {"template"},
	"ReplicationController": {"spec", "template"},
	"Deployment.apps":       {"spec", "template"},
	"StatefulSet.apps":      {"spec", "template"},
	"DaemonSet.apps":        {"spec", "template"},
	"ReplicaSet.apps":       {"spec", "template"},
	"Job.batch":             {"spec", "template"},
	"CronJob.batch":         {"spec", "jobTemplate", "spec", "template"},
}

// Inject reads YAML or JSON objects and returns them as YAML, each pod or pod template as it would be
// admitted. A namespace has opted in if the input says so or, for one not there, if namespacesOptedIn.
func Inject(input io.Reader, namespacesOptedIn bool, config Config) (output []byte, warnings []string, err error) {
	objects, err := readObjects(input)
	if err != nil {
		return nil, nil, err
	}
	namespaces := map[string]bool{}
	for _, object := range objects {
		if object.GetKind() == "Namespace" {
			namespaces[object.GetName()], _ = contract.ParseSwitch(object.GetLabels()[contract.LabelInject])
		}
	}

	pods := 0
	for i, object := range objects {
		name := fmt.Sprintf("%.63q %.253q", object.GetKind(), object.GetName())
		if path, found := podPaths[object.GroupVersionKind().GroupKind().String()]; found {
			pods++
			name = fmt.Sprintf("%s %.253q", object.GetKind(), object.GetName())
			optedIn, known := namespaces[object.GetNamespace()]
			notes, err := injectObject(object, path, optedIn || !known && namespacesOptedIn, config)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", name, err)
			}
			for _, note := range notes {
				warnings = append(warnings, name+": "+strings.TrimPrefix(note, "oakum: "))
			}
		}
		text, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		if i > 0 {
			output = append(output, "---\n"...)
		}
		output = append(output, text...)
	}
	if pods == 0 {
		warnings = append(warnings, "there is no pod or built-in workload in the input")
	}
	return output, warnings, nil
}

func injectObject(object *unstructured.Unstructured, path []string, namespaceOptedIn bool, config Config) ([]string, error) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	template, ok := field.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("it has no %s", strings.Join(path, "."))
	}
	if template["metadata"] == nil {
		template["metadata"] = map[string]any{}
	}
	raw, err := json.Marshal(template)
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if err := utiljson.Unmarshal(raw, &pod); err != nil {
		return nil, fmt.Errorf("the API server would refuse it (labels, annotations and env values such as true or 1 need quotes): %w", err)
	}
	if len(pod.Spec.Containers) == 0 {
		return nil, fmt.Errorf("it has no %s", strings.Join(append(path, "spec", "containers"), "."))
	}
	pod.Namespace = object.GetNamespace()

	result := mutate.Pod(&pod, namespaceOptedIn, config)
	if _, labelled := pod.Labels[contract.LabelInject]; !labelled && !namespaceOptedIn {
		where := strings.Join(append(path, "metadata", "labels"), ".")
		result.Warnings = append(result.Warnings,
			fmt.Sprintf(`not injected: add %s: "true" to %s, or pass --namespace-opted-in`, contract.LabelInject, where))
	}
	if len(path) > 0 {
		result.Warnings = append(result.Warnings, misplacedAnnotations(object, &pod, path)...)
	}
	return result.Warnings, applyChanges(template, raw, &pod, result.Pod)
}

// applyChanges patches the template as the API server would, which keeps fields that we do not know.
func applyChanges(template map[string]any, raw []byte, before, after *corev1.Pod) error {
	operations, err := mutate.Patch(before, after)
	if err != nil || len(operations) == 0 {
		return err
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return err
	}
	if raw, err = patch.Apply(raw); err != nil {
		return err
	}
	clear(template)
	return utiljson.Unmarshal(raw, &template)
}

func misplacedAnnotations(workload *unstructured.Unstructured, pod *corev1.Pod, path []string) []string {
	for key := range workload.GetAnnotations() {
		if _, onPod := pod.Annotations[key]; strings.HasPrefix(key, "oakum.io/") && !onPod {
			return []string{"oakum.io annotations on the workload have no effect; move them to " + strings.Join(path, ".") + ".metadata.annotations"}
		}
	}
	return nil
}
