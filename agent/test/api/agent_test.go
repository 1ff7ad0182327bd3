package api

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"k8s.io/client-go/rest"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client/kube"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/export/server"
	"oakum.io/oakum/agent/internal/export/server/access"
)

// An agent is the server, with the rights of the chart's service account, before a made-up source.
type agent struct{ grpcAddress, profilesAddress string }

func (w *world) startAgent(t *testing.T, apiServer string, summaries ...*agentv1.Container) *agent {
	cluster, err := kube.NewClient(&rest.Config{
		Host: apiServer, BearerToken: w.agentToken, TLSClientConfig: rest.TLSClientConfig{CAData: w.Config.CAData}, QPS: -1,
	})
	must(t, err)
	secure, err := server.TLSConfig("")
	must(t, err)
	host := addon.Host{Source: source{summaries: summaries}, Registry: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)}
	api := server.New(host, access.NewGuard(cluster, time.Second), trace)
	var ports sync.WaitGroup
	t.Cleanup(ports.Wait)
	open := func(serve func(context.Context, net.Listener, *tls.Config) error) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		ports.Go(func() {
			if err := serve(t.Context(), listener, secure); err != nil {
				t.Error(err)
			}
		})
		return listener.Addr().String()
	}
	return &agent{open(api.ServeGRPC), open(api.ServeProfiles)}
}

// A caller speaks gRPC to an agent directly.
type caller struct {
	agentv1.AgentServiceClient
	connection *grpc.ClientConn
	ctx        context.Context
}

func (a *agent) dial(t *testing.T, certificates []tls.Certificate, headers ...string) caller {
	connection, err := grpc.NewClient("passthrough:///"+a.grpcAddress,
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true, Certificates: certificates})))
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return caller{agentv1.NewAgentServiceClient(connection), connection, metadata.AppendToOutgoingContext(ctx, headers...)}
}

func (a *agent) withToken(t *testing.T, token string, headers ...string) caller {
	return a.dial(t, nil, append(headers, "authorization", "Bearer "+token)...)
}

func (a *agent) withCertificate(t *testing.T, user *rest.Config, headers ...string) caller {
	certificate, err := tls.X509KeyPair(user.CertData, user.KeyData)
	must(t, err)
	return a.dial(t, []tls.Certificate{certificate}, headers...)
}

func (c caller) list(namespace string) ([]*agentv1.Container, error) {
	answer, err := c.ListContainers(c.ctx, &agentv1.ListContainersRequest{Filter: &agentv1.Filter{Namespace: namespace}})
	return answer.GetContainers(), err
}

// watch returns the first message too.
func (c caller) watch(namespace string) (agentv1.AgentService_WatchContainersClient, []*agentv1.Container, error) {
	stream, err := c.WatchContainers(c.ctx, &agentv1.WatchContainersRequest{Filter: &agentv1.Filter{Namespace: namespace}})
	if err != nil {
		return nil, nil, err
	}
	answer, err := stream.Recv()
	return stream, answer.GetContainers(), err
}

func (c caller) usage(name *agentv1.ContainerName) (file []byte, err error) {
	stream, err := c.GetUsage(c.ctx, &agentv1.GetUsageRequest{Name: name})
	for err == nil {
		var message *agentv1.GetUsageResponse
		message, err = stream.Recv()
		file = append(file, message.GetPart()...)
	}
	if errors.Is(err, io.EOF) {
		return file, nil
	}
	return nil, err
}

// readAll tries every way to read about a pod, and returns each one's error.
func (c caller) readAll(namespace, pod string) map[string]error {
	name := &agentv1.ContainerName{Namespace: namespace, Pod: pod, Container: "app"}
	results := map[string]error{}
	_, results["list"] = c.list(namespace)
	_, results["list of a pod"] = c.ListContainers(c.ctx, &agentv1.ListContainersRequest{Filter: &agentv1.Filter{Namespace: namespace, Pod: pod}})
	_, _, results["watch"] = c.watch(namespace)
	_, results["usage"] = c.usage(name)
	for state, previous := range map[string]bool{"live": false, "dead": true} {
		_, results[state+" report"] = c.GetReport(c.ctx, &agentv1.GetReportRequest{Name: name, Previous: previous})
		_, results[state+" profile"] = c.GetProfile(c.ctx, &agentv1.GetProfileRequest{Name: name, Previous: previous})
	}
	return results
}
