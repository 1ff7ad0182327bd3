package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// podPaths says where the built-in kinds must have their pod.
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

// A template is a pod or a pod template inside an object. Its fields are nil if it is missing.
type template struct {
	path   []string
	fields map[string]any
}

func (t template) at(more ...string) string {
	return strings.ReplaceAll(strings.Join(slices.Concat(t.path, more), "."), ".[", "[")
}

func isCustom(object *unstructured.Unstructured) bool {
	group := object.GroupVersionKind().Group
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

func findTemplates(object *unstructured.Unstructured) []template {
	path, builtIn := podPaths[object.GroupVersionKind().GroupKind().String()]
	if !builtIn {
		return search(nil, []string{"spec"}, object.Object["spec"])
	}
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	fields, _ := field.(map[string]any)
	return []template{{path, fields}}
}

// search knows other kinds' templates by their shape, at any depth.
func search(found []template, path []string, value any) []template {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			found = search(found, append(path, fmt.Sprintf("[%d]", i)), item)
		}
	case map[string]any:
		if isTemplate(value) {
			return append(found, template{slices.Clone(path), value})
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = search(found, append(path, strings.Trim(fmt.Sprintf("%.63q", key), `"`)), value[key])
		}
	}
	return found
}

// A policy's pattern or patch has the same shape, but names no whole images.
func isTemplate(fields map[string]any) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(fields, "spec", "containers")
	containers, _ := field.([]any)
	return len(containers) > 0 && !slices.ContainsFunc(containers, func(container any) bool {
		settings, _ := container.(map[string]any)
		image, _ := settings["image"].(string)
		return image == "" || strings.ContainsAny(image, "*?!|")
	})
}
