package api

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/tools/portforward"
)

// A kubelet forwards the API's port of each pod to an address on loopback.
type kubelet struct {
	port    int32
	routes  sync.Map // from NAMESPACE/POD to an address
	reached sync.Map // the same keys, once a port was forwarded, to the last request's headers
}

func startKubelet(t *testing.T) *kubelet {
	k := &kubelet{}
	routes := http.NewServeMux()
	routes.HandleFunc("/portForward/{pod...}", k.forward)
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	k.port = int32(server.Listener.Addr().(*net.TCPAddr).Port)
	return k
}

func (k *kubelet) forward(response http.ResponseWriter, request *http.Request) {
	pod := request.PathValue("pod")
	k.reached.Store(pod, request.Header.Clone())
	if _, err := httpstream.Handshake(request, response, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	streams := make(chan httpstream.Stream, 2)
	session := spdy.NewResponseUpgrader().UpgradeResponse(response, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			streams <- stream
		}()
		return nil
	})
	if session == nil {
		return
	}
	defer session.Close()
	byType := map[string]httpstream.Stream{}
	for len(byType) < 2 {
		select {
		case stream := <-streams:
			byType[stream.Headers().Get(corev1.StreamType)] = stream
		case <-session.CloseChan():
			return
		}
	}
	data, complaints := byType[corev1.StreamTypeData], byType[corev1.StreamTypeError]
	if err := k.relay(pod, data); err != nil {
		fmt.Fprint(complaints, "error forwarding a port: ", err)
	}
	_, _ = data.Close(), complaints.Close()
	<-session.CloseChan()
}

func (k *kubelet) relay(pod string, data httpstream.Stream) error {
	address, found := k.routes.Load(pod)
	if port := data.Headers().Get(corev1.PortHeader); !found || port != "9793" {
		return fmt.Errorf("connection refused on %s", port)
	}
	backend, err := net.Dial("tcp", address.(string))
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(backend, data)
		_ = backend.Close()
	}()
	_, _ = io.Copy(data, backend)
	return nil
}
