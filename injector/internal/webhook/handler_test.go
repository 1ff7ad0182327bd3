package webhook

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"oakum.io/oakum/injector/internal/mutate"
)

func TestEveryRequestIsAllowedAndCounted(t *testing.T) {
	for object, want := range map[string]string{
		`{"spec": {"containers": "none"}}`:                                                               resultError,
		`{"metadata": {}, "spec": {"containers": [{"name": "app"}]}}`:                                    resultInjected,
		`{"metadata": {"labels": {"oakum.io/inject": "no"}}}`:                                            resultUnchanged,
		`{"metadata": {"annotations": {"oakum.io/mode": "x"}}, "spec": {"containers": [{"name": "a"}]}}`: resultSkipped,
	} {
		h := handler{config: mutate.DefaultConfig(), namespaceOptedIn: true, admissions: newAdmissionCounter()}
		var request admission.Request
		request.Operation, request.Kind.Kind, request.Object.Raw = admissionv1.Create, "Pod", []byte(object)
		response := h.Handle(t.Context(), request)
		if !response.Allowed || testutil.ToFloat64(h.admissions.WithLabelValues(want)) != 1 {
			t.Errorf("%s: got %+v, want it allowed and counted as %s", object, response, want)
		}
	}
}
