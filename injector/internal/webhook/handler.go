package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"oakum.io/oakum/injector/contract"
	"oakum.io/oakum/injector/internal/mutate"
)

// The chart's webhook for labelled namespaces calls namespacePath, so no namespace is ever looked up.
const (
	podPath       = "/mutate/pod"
	namespacePath = "/mutate/namespace"
)

const (
	resultInjected  = "injected"
	resultSkipped   = "skipped"
	resultUnchanged = "unchanged"
	resultError     = "error"
)

func newAdmissionCounter() *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "oakum_injector_admissions_total",
		Help: "Admission requests, by what was done to the pod.",
	}, []string{"result"})
	for _, result := range []string{resultInjected, resultSkipped, resultUnchanged, resultError} {
		counter.WithLabelValues(result)
	}
	return counter
}

type handler struct {
	config           mutate.Config
	namespaceOptedIn bool
	admissions       *prometheus.CounterVec
	limits           limitRanges
	// imageVolumes is nil unless the delivery is auto.
	imageVolumes *imageVolumeTrials
}

// Handle always allows. A failure policy covers only a webhook that does not answer: an answer that
// reports an error would reject the pod.
func (h handler) Handle(_ context.Context, request admission.Request) admission.Response {
	response, result, err := h.admit(request)
	if err != nil {
		response, result = admission.Allowed("").WithWarnings(fmt.Sprintf("oakum: not injected: %.200q", err)), resultError
	}
	h.admissions.WithLabelValues(result).Inc()
	return response
}

func (h handler) admit(request admission.Request) (response admission.Response, result string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	if request.Operation != admissionv1.Create || request.Kind.Kind != "Pod" || request.SubResource != "" {
		return admission.Allowed(""), resultUnchanged, nil
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return response, "", fmt.Errorf("reading the pod: %w", err)
	}
	pod.Namespace = request.Namespace // a controller may leave it out of the object

	config := h.config
	if h.imageVolumes != nil && h.imageVolumes.allPass.Load() {
		config.Delivery = mutate.DeliveryImageVolume
	}
	mutated := mutate.Pod(&pod, h.limits.describe(pod.Namespace, h.namespaceOptedIn), config)
	patch, err := mutate.Patch(&pod, mutated.Pod)
	switch {
	case len(patch) == 0:
		result = resultUnchanged
	case mutated.Pod.Annotations[contract.AnnotationInjected] == "":
		result = resultSkipped
	default:
		result = resultInjected
	}
	return admission.Patched("", patch...).WithWarnings(mutated.Warnings...), result, err
}
