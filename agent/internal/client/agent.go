package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const connectTimeout = 45 * time.Second

// Agent is the agent of one node. Each call opens a tunnel of its own.
type Agent struct {
	Node string

	cluster        *Cluster
	namespace, pod string
}

// An agentError is a call's failure without gRPC's framing.
type agentError struct {
	node   string
	status *status.Status
}

func (e agentError) GRPCStatus() *status.Status { return e.status }

func (e agentError) Error() string {
	if e.status.Code() == codes.PermissionDenied {
		return e.status.Message() // every node would say the same
	}
	if e.status.Code() == codes.Unimplemented {
		return fmt.Sprintf("the agent of node %s is older than this command, and cannot do that; upgrade the chart", e.node)
	}
	return fmt.Sprintf("node %s: %s", e.node, e.status.Message())
}

func (a Agent) call(ctx context.Context, use func(context.Context, agentv1.AgentServiceClient) error) error {
	secure, err := a.cluster.tlsConfig(ctx)
	if err != nil {
		return err
	}
	var tunnelFailure atomic.Pointer[error]
	connection, err := grpc.NewClient("passthrough:///"+agentName,
		grpc.WithTransportCredentials(credentials.NewTLS(secure)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: connectTimeout}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			tunnel, err := a.tunnel(ctx)
			if err != nil {
				tunnelFailure.Store(&err)
			}
			return tunnel, err
		}))
	if err != nil {
		return err
	}
	defer connection.Close()
	if err = use(ctx, agentv1.NewAgentServiceClient(connection)); err == nil {
		return nil
	}
	if cause := tunnelFailure.Load(); cause != nil {
		return fmt.Errorf("cannot reach the agent of node %s: %w", a.Node, *cause)
	}
	return agentError{a.Node, status.Convert(err)}
}

// ask makes one call that has one answer.
func ask[Request, Answer any](
	ctx context.Context, agent Agent, call func(agentv1.AgentServiceClient, context.Context, Request, ...grpc.CallOption) (Answer, error), request Request,
) (answer Answer, err error) {
	err = agent.call(ctx, func(ctx context.Context, api agentv1.AgentServiceClient) error {
		answer, err = call(api, ctx, request)
		return err
	})
	return answer, err
}

// List returns the node's containers, live and dead. Either name may be empty.
func (a Agent) List(ctx context.Context, namespace, pod string) ([]*agentv1.Container, error) {
	request := &agentv1.ListContainersRequest{Filter: &agentv1.Filter{Namespace: namespace, Pod: pod}}
	answer, err := ask(ctx, a, agentv1.AgentServiceClient.ListContainers, request)
	return answer.GetContainers(), err
}

// Watch hands over the list after each reading, until it fails or ctx ends.
func (a Agent) Watch(ctx context.Context, namespace string, receive func([]*agentv1.Container)) error {
	return a.call(ctx, func(ctx context.Context, api agentv1.AgentServiceClient) error {
		stream, err := api.WatchContainers(ctx, &agentv1.WatchContainersRequest{Filter: &agentv1.Filter{Namespace: namespace}})
		if err != nil {
			return err
		}
		for {
			answer, err := stream.Recv()
			if err != nil {
				return err
			}
			receive(answer.GetContainers())
		}
	})
}

// Container is a live or dead container, and the agent that knows it.
type Container struct {
	agentv1.Key
	Agent Agent
	Ended *agentv1.Ending // nil for the live one
	// LastDeath is the kubelet's reason, if a container that was asked for alive has died before.
	LastDeath string
}

func (c Container) name() *agentv1.ContainerName {
	return &agentv1.ContainerName{Namespace: c.Namespace, Pod: c.Pod, Container: c.Container}
}

// Report returns one whose Stats and Leaks are not nil.
func (c Container) Report(ctx context.Context) (*agentv1.Report, error) {
	return reportIn(ask(ctx, c.Agent, agentv1.AgentServiceClient.GetReport, &agentv1.GetReportRequest{Name: c.name(), Previous: c.Ended != nil}))
}

func reportIn(answer interface{ GetReport() *agentv1.Report }, err error) (*agentv1.Report, error) {
	found := answer.GetReport()
	if err == nil && (found.GetStats() == nil || found.GetLeaks() == nil) {
		err = errors.New("the agent's report is incomplete")
	}
	return found, err
}

// Profile returns a gzipped pprof file.
func (c Container) Profile(ctx context.Context) ([]byte, error) {
	answer, err := ask(ctx, c.Agent, agentv1.AgentServiceClient.GetProfile, &agentv1.GetProfileRequest{Name: c.name(), Previous: c.Ended != nil})
	return answer.GetPprof(), err
}

// ReadGoHeaps returns how many Go processes the agent now reads.
func (c Container) ReadGoHeaps(ctx context.Context) (int32, error) {
	answer, err := ask(ctx, c.Agent, agentv1.AgentServiceClient.ReadGoHeaps, &agentv1.ReadGoHeapsRequest{Name: c.name()})
	return answer.GetProcesses(), err
}

// Trace records what asks the kernel for memory.
func (c Container) Trace(ctx context.Context, duration time.Duration) (*agentv1.Growth, error) {
	request := &agentv1.TraceGrowthRequest{Name: c.name(), Duration: durationpb.New(duration)}
	answer, err := ask(ctx, c.Agent, agentv1.AgentServiceClient.TraceGrowth, request)
	return cmp.Or(answer.GetGrowth(), &agentv1.Growth{}), err
}
