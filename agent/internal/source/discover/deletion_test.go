package discover

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest/fake"
	"k8s.io/client-go/tools/cache"

	"oakum.io/oakum/agent/test/nodetest"
)

func TestAConfigMapThatWentLongAgoIsNoUninstall(t *testing.T) {
	const configMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "oakum", "name": "switch", "resourceVersion": "1"}}`
	events, send := io.Pipe()
	defer send.Close()
	client := &fake.RESTClient{GroupVersion: corev1.SchemeGroupVersion, NegotiatedSerializer: scheme.Codecs.WithoutConversion()}
	client.Client = fake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
		body := io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "ConfigMapList", "items": [` + configMap + `]}`))
		if request.URL.Query().Has("watch") {
			body = events
		}
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, nil
	})
	isDeleted := Deletion(t.Context(), client, cache.NewObjectName("oakum", "switch"))
	_, err := io.WriteString(send, `{"type": "DELETED", "object": `+configMap+`}`)
	nodetest.Must(t, err)
	nodetest.Eventually(t, func() error {
		if !isDeleted() {
			return errors.New("the deletion was missed")
		}
		return nil
	})

	defer func(usual time.Duration) { deletionCountsFor = usual }(deletionCountsFor)
	deletionCountsFor = time.Millisecond
	if time.Sleep(deletionCountsFor); isDeleted() {
		t.Error("an agent that stops now would erase its state")
	}
}
