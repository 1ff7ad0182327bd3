package api

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"oakum.io/oakum/agent/test/nodetest"
)

// wantLimited calls from several callers at once until one is told to slow down.
func wantLimited(t *testing.T, call func(attempt int) error) {
	var limited atomic.Bool
	var callers sync.WaitGroup
	for first := range 4 {
		callers.Go(func() {
			for attempt := first; attempt < 2000 && !limited.Load(); attempt += 4 {
				if status.Code(call(attempt)) == codes.ResourceExhausted {
					limited.Store(true)
				}
			}
		})
	}
	if callers.Wait(); !limited.Load() {
		t.Error("no call was refused")
	}
}

func (w *world) testLimits(t *testing.T) {
	t.Run("health needs no credentials, and reflection names the service", func(t *testing.T) {
		anyone := w.east.dial(t, nil)
		nodetest.Eventually(t, func() error {
			health, err := grpc_health_v1.NewHealthClient(anyone.connection).Check(anyone.ctx, &grpc_health_v1.HealthCheckRequest{Service: "oakum.agent.v1.AgentService"})
			if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
				return fmt.Errorf("got %v: %w", health, err)
			}
			return nil
		})
		admin := w.east.withCertificate(t, w.Config)
		stream, err := grpc_reflection_v1.NewServerReflectionClient(admin.connection).ServerReflectionInfo(admin.ctx)
		must(t, err)
		must(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
		if answer, err := stream.Recv(); !strings.Contains(answer.String(), "oakum.agent.v1.AgentService") {
			t.Errorf("got %v: %v", answer, err)
		}
	})

	t.Run("nothing is served without TLS", func(t *testing.T) {
		connection, err := grpc.NewClient("passthrough:///"+w.east.grpcAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(t, err)
		defer connection.Close()
		_, err = grpc_health_v1.NewHealthClient(connection).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		wantCode(t, "a health check", err, codes.Unavailable)
	})

	t.Run("bad and oversized requests are refused", func(t *testing.T) {
		admin := w.east.withCertificate(t, w.Config)
		wantAll(t, admin.readAll("../bank", "vault"), codes.InvalidArgument)
		wantAll(t, admin.readAll(strings.Repeat("a", 1<<20), "vault"), codes.ResourceExhausted)
	})

	t.Run("one user's streams and calls leave room for others", func(t *testing.T) {
		agent, greedy := w.startAgent(t, w.Config.Host), w.viewer(t, "greedy", "oakum")
		for range 8 {
			_, _, err := agent.withToken(t, greedy).watch("shop")
			must(t, err)
		}
		c := agent.withToken(t, greedy)
		_, _, err := c.watch("shop")
		wantCode(t, "a ninth stream", err, codes.ResourceExhausted)
		wantLimited(t, func(int) error {
			_, err := c.list("shop")
			return err
		})
		_, _, err = agent.withToken(t, w.viewer(t, "modest", "oakum")).watch("shop")
		must(t, err)
	})

	t.Run("new tokens are reviewed at a bounded pace", func(t *testing.T) {
		agent := w.startAgent(t, "https://"+nodetest.FreeAddress(t))
		c := agent.dial(t, nil)
		wantLimited(t, func(attempt int) error {
			_, err := caller{c.AgentServiceClient, c.connection, metadata.AppendToOutgoingContext(c.ctx, "authorization", fmt.Sprint("Bearer ", attempt))}.list("")
			return err
		})
	})
}
