package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/metadata"
	"k8s.io/client-go/rest"
)

// tlsConfig shows the kubeconfig's client certificate, if it has one. The key never leaves this machine.
func (c *Cluster) tlsConfig() (*tls.Config, error) {
	// The agent's certificate is its own making. What vouches for it is the tunnel, which the verified
	// API server leads to the one pod that we named.
	config := &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true}
	toAPIServer, err := rest.TLSConfigFor(c.config)
	if toAPIServer != nil {
		config.GetClientCertificate = toAPIServer.GetClientCertificate
	}
	return config, err
}

// withCredentials adds the token and the impersonation that a request to the API server would carry
// now. client-go reads files and runs plugins only while sending one, so one is sent to nowhere.
func (c *Cluster) withCredentials(ctx context.Context) (context.Context, error) {
	var sink headerSink
	transport, err := rest.HTTPWrappersForConfig(c.config, &sink)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("getting your credentials: %w", err)
	}
	defer response.Body.Close()
	fields := metadata.MD{}
	for name, values := range sink.header {
		// The agent could not check a password, so it is not shown one.
		if strings.HasPrefix(name, "Impersonate-") || (name == "Authorization" && strings.HasPrefix(values[0], "Bearer ")) {
			fields.Set(name, values...)
		}
	}
	return metadata.NewOutgoingContext(ctx, fields), nil
}

type headerSink struct{ header http.Header }

func (s *headerSink) RoundTrip(request *http.Request) (*http.Response, error) {
	s.header = request.Header
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}
