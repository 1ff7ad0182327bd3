// Package manifest shows, offline, what the webhook would do to a file of Kubernetes objects.
// It is how code outside the injector reaches mutate.
// Imports: injector/contract, injector/internal/mutate.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"oakum.io/oakum/injector/contract"
	"oakum.io/oakum/injector/internal/mutate"
)

// Config is what the chart's values choose for the webhook.
type Config = mutate.Config

// DefaultConfig matches the chart's default values.
func DefaultConfig() Config { return mutate.DefaultConfig() }

// Inject reads YAML or JSON objects and returns them as YAML, each pod or pod template as it would be
// admitted. A namespace has opted in if the input says so or, for one not there, if namespacesOptedIn.
func Inject(input io.Reader, namespacesOptedIn bool, config Config) (output []byte, warnings []string, err error) {
	read, err := readObjects(input)
	if err != nil {
		return nil, nil, err
	}
	var text bytes.Buffer
	documents := make([][]byte, len(read.objects))
	pods, podless := 0, map[string]bool{}
	// One object at a time, since each is many times larger once it is decoded.
	for i, raw := range read.objects {
		read.objects[i] = nil
		object := &unstructured.Unstructured{}
		if err := utiljson.Unmarshal(raw, &object.Object); err != nil {
			return nil, nil, err
		}
		optedIn, known := read.optedIn[object.GetNamespace()]
		namespace := mutate.Namespace{OptedIn: optedIn || !known && namespacesOptedIn, Limits: read.limits[object.GetNamespace()]}
		name := fmt.Sprintf("%s %.253q", printableKind(object), object.GetName())
		templates := findTemplates(object)
		if pods += len(templates); len(templates) == 0 && isCustom(object) {
			podless[printableKind(object)] = true
		}
		for _, template := range templates {
			notes, err := template.inject(object, namespace, config)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", name, err)
			}
			for _, note := range notes {
				warnings = append(warnings, name+": "+strings.TrimPrefix(note, "oakum: "))
			}
		}
		text.Reset()
		writeYAML(&text, object.Object, "")
		documents[i] = bytes.Clone(text.Bytes())
	}
	if len(podless) > 0 {
		warnings = append(warnings, "left unchanged, having no pod template: "+strings.Join(slices.Sorted(maps.Keys(podless)), ", ")+
			"; the webhook still injects any pods that they make")
	}
	if pods == 0 {
		warnings = append(warnings, "there is no pod or pod template in the input")
	}
	return bytes.Join(documents, []byte("---\n")), warnings, nil
}

func printableKind(object *unstructured.Unstructured) string {
	return strings.Trim(fmt.Sprintf("%.63q", object.GetKind()), `"`)
}

func (t template) inject(object *unstructured.Unstructured, namespace mutate.Namespace, config Config) ([]string, error) {
	if t.fields == nil {
		return nil, fmt.Errorf("it has no %s", t.at())
	}
	if t.fields["metadata"] == nil {
		t.fields["metadata"] = map[string]any{}
	}
	raw, err := json.Marshal(t.fields)
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if err := utiljson.Unmarshal(raw, &pod); err != nil {
		return nil, fmt.Errorf("the API server would refuse it (labels, annotations and env values such as true or 1 need quotes): %w", err)
	}
	if len(pod.Spec.Containers) == 0 {
		return nil, fmt.Errorf("it has no %s", t.at("spec", "containers"))
	}
	pod.Namespace = object.GetNamespace()

	result := mutate.Pod(withContainerNames(&pod), namespace, config)
	if _, labelled := pod.Labels[contract.LabelInject]; !labelled && !namespace.OptedIn {
		result.Warnings = append(result.Warnings,
			fmt.Sprintf(`not injected: add %s: "true" to %s, or pass --namespace-opted-in`, contract.LabelInject, t.at("metadata", "labels")))
	} else if len(result.Warnings) == 0 && result.Pod.Annotations[contract.AnnotationInjected] == "" {
		result.Warnings = append(result.Warnings, "not injected: "+cmp.Or(result.Pod.Annotations[contract.AnnotationSkipped], "it has opted out"))
	}
	for key := range object.GetAnnotations() {
		if _, onPod := pod.Annotations[key]; strings.HasPrefix(key, "oakum.io/") && !onPod {
			result.Warnings = append(result.Warnings, "oakum.io annotations on the workload have no effect; move them to "+t.at("metadata", "annotations"))
			break
		}
	}
	return result.Warnings, applyChanges(t.fields, &pod, result.Pod)
}

// withContainerNames names containers as Knative would, which lets them go without. Paths need a name.
func withContainerNames(pod *corev1.Pod) *corev1.Pod {
	named := *pod
	named.Spec.Containers = slices.Clone(pod.Spec.Containers)
	for i := range named.Spec.Containers {
		switch container := &named.Spec.Containers[i]; {
		case container.Name != "":
		case len(named.Spec.Containers) == 1:
			container.Name = "user-container"
		default:
			container.Name = fmt.Sprint("user-container-", i)
		}
	}
	return &named
}

// applyChanges touches only what injection changed, which keeps fields that we do not know.
func applyChanges(template map[string]any, before, after *corev1.Pod) error {
	from, err := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	if err != nil {
		return err
	}
	to, err := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	if err == nil {
		changed(template, from, to)
	}
	return err
}

// changed returns own with the difference between before and after. Lists only grow, at their end.
func changed(own, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return own
	}
	ownFields, isMap := own.(map[string]any)
	beforeFields, _ := before.(map[string]any)
	if afterFields, _ := after.(map[string]any); isMap && afterFields != nil {
		for key := range beforeFields {
			if _, kept := afterFields[key]; !kept {
				delete(ownFields, key)
			}
		}
		for key, field := range afterFields {
			if value := changed(ownFields[key], beforeFields[key], field); value != nil {
				ownFields[key] = value
			}
		}
		return ownFields
	}
	ownItems, _ := own.([]any)
	beforeItems, _ := before.([]any)
	afterItems, _ := after.([]any)
	for i := range min(len(ownItems), len(beforeItems), len(afterItems)) {
		afterItems[i] = changed(ownItems[i], beforeItems[i], afterItems[i])
	}
	return after
}
