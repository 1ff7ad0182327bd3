package doctor

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oakum.io/oakum/injector/contract"
)

// optIn sorts the namespaces that have the label by what it says.
type optIn struct{ yes, unclear []string }

func metadataOnly(request *rest.Request) {
	request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
}

func unfinished(request *rest.Request) {
	request.Param("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")
}

func (c Cluster) optedInNamespaces(ctx context.Context) (optIn, error) {
	var found optIn
	namespaces, err := list[metav1.PartialObjectMetadata](ctx, c.Client, "/api/v1/namespaces", metadataOnly, labelled(contract.LabelInject))
	for _, namespace := range namespaces {
		if on, ok := contract.ParseSwitch(namespace.Labels[contract.LabelInject]); !ok {
			found.unclear = append(found.unclear, namespace.Name)
		} else if on {
			found.yes = append(found.yes, namespace.Name)
		}
	}
	return found, err
}

func (c Cluster) trialNamespace(namespaces optIn, installed *installation) string {
	if c.Namespace != "" {
		return c.Namespace
	}
	if usable := slices.DeleteFunc(slices.Clone(namespaces.yes), installed.excludes); len(usable) > 0 {
		return usable[0]
	}
	return metav1.NamespaceDefault
}

func judgeNamespaces(namespaces optIn, installed *installation) verdict {
	excluded := slices.DeleteFunc(slices.Clone(namespaces.yes), func(name string) bool { return !installed.excludes(name) })
	switch {
	case len(namespaces.unclear) > 0:
		return Warning.because("the label %s is neither true nor false, and so is ignored, on %s", contract.LabelInject, some(namespaces.unclear))
	case len(excluded) > 0:
		return Warning.because("opted in, but never touched by the injector: %s", some(excluded))
	case len(namespaces.yes) == 0:
		return OK.because("none has opted in; to add one, run 'kubectl label namespace NAME %s=true'", contract.LabelInject)
	}
	return OK.because("opted in: %s", some(namespaces.yes))
}

// optedInPods asks only for pods that may have opted in, which in a large cluster are few.
func (c Cluster) optedInPods(ctx context.Context, namespaces optIn) ([]metav1.PartialObjectMetadata, error) {
	pods, err := list[metav1.PartialObjectMetadata](ctx, c.Client, "/api/v1/pods", metadataOnly, unfinished, labelled(contract.LabelInject))
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod metav1.PartialObjectMetadata) bool {
		on, _ := contract.ParseSwitch(pod.Labels[contract.LabelInject])
		return !on
	})
	for _, namespace := range namespaces.yes {
		more, err := list[metav1.PartialObjectMetadata](ctx, c.Client, "/api/v1/namespaces/"+namespace+"/pods", metadataOnly, unfinished, labelled("!"+contract.LabelInject))
		if err != nil {
			return nil, err
		}
		pods = append(pods, more...)
	}
	return pods, nil
}

func (c Cluster) checkPods(ctx context.Context, namespaces optIn, installed *installation) verdict {
	pods, err := c.optedInPods(ctx, namespaces)
	if err != nil {
		return Unchecked.because("%v", err)
	}
	var missed []string
	injected := 0
	for _, pod := range pods {
		if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || pod.DeletionTimestamp != nil {
			continue
		}
		name := pod.Namespace + "/" + pod.Name
		switch record := contract.ReadRecord(pod.Annotations); {
		case len(record.Injected) > 0:
			injected++
		case len(record.Skipped) > 0:
			missed = append(missed, name+" ("+string(slices.Min(slices.Collect(maps.Values(record.Skipped))))+")")
		case installed.excludes(pod.Namespace):
			missed = append(missed, name+" (excluded namespace)")
		default:
			missed = append(missed, name+" (needs recreating)")
		}
	}
	if len(missed) > 0 {
		return Warning.because("%d of %d opted-in pods do not have the allocator, which is added only when a pod is created: %s",
			len(missed), len(missed)+injected, some(missed))
	}
	if injected == 0 {
		return OK.because("no pod has opted in")
	}
	return OK.because("%d of %[1]d opted-in pods are injected", injected)
}
