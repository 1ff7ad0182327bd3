package server

import (
	"bytes"
	"context"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const partBytes = 256 << 10

// A service is the API's calls.
type service struct {
	agentv1.UnimplementedAgentServiceServer
	*Server
}

func (s service) ListContainers(ctx context.Context, request *agentv1.ListContainersRequest) (*agentv1.ListContainersResponse, error) {
	verb := "list"
	if request.GetFilter().GetPod() != "" {
		verb = "get"
	}
	containers, err := s.visible(ctx, userOf(ctx), verb, request.GetFilter())
	return sendable(&agentv1.ListContainersResponse{Containers: containers}), err
}

func (s service) WatchContainers(request *agentv1.WatchContainersRequest, stream agentv1.AgentService_WatchContainersServer) error {
	ctx := stream.Context()
	for readings, open := s.source.Readings(ctx), true; open; _, open = <-readings {
		// Credentials expire and rights are taken away, so each message is checked like a new call.
		user, err := s.guard.Authenticate(ctx, credentialsOf(ctx))
		if err != nil {
			return refusal(err)
		}
		containers, err := s.visible(ctx, user, "watch", request.GetFilter())
		if err != nil {
			return err
		}
		if err := stream.Send(sendable(&agentv1.WatchContainersResponse{Containers: containers})); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// get reads from one container, in its turn, if the caller may see its reports.
func get[T any](ctx context.Context, s service, name *agentv1.ContainerName, read func(context.Context, agentv1.Key) (T, error)) (T, error) {
	key, err := s.reach(ctx, userOf(ctx), "get", reports, name)
	if err != nil {
		return *new(T), err
	}
	return inTurn(ctx, s.reports, func(ctx context.Context) (T, error) { return read(ctx, key) })
}

func (s service) GetReport(ctx context.Context, request *agentv1.GetReportRequest) (*agentv1.GetReportResponse, error) {
	return get(ctx, s, request.GetName(), func(ctx context.Context, key agentv1.Key) (*agentv1.GetReportResponse, error) {
		found, err := s.source.Report(ctx, key, request.GetPrevious())
		if err != nil {
			return nil, err
		}
		return &agentv1.GetReportResponse{Report: fitted(found)}, nil
	})
}

func (s service) GetProfile(ctx context.Context, request *agentv1.GetProfileRequest) (*agentv1.GetProfileResponse, error) {
	return get(ctx, s, request.GetName(), func(ctx context.Context, key agentv1.Key) (*agentv1.GetProfileResponse, error) {
		file, err := s.source.Profile(ctx, key, request.GetPrevious())
		return &agentv1.GetProfileResponse{Pprof: file}, err
	})
}

func (s service) GetUsage(request *agentv1.GetUsageRequest, stream agentv1.AgentService_GetUsageServer) error {
	file, err := get(stream.Context(), s, request.GetName(), s.source.Usage)
	if err != nil {
		return err
	}
	return sendParts(bytes.NewReader(file), func(part []byte) error { return stream.Send(&agentv1.GetUsageResponse{Part: part}) })
}

// sendParts sends a file that may not fit in one message.
func sendParts(file io.Reader, send func(part []byte) error) error {
	for {
		// gRPC may hold on to a message, so each has a buffer of its own.
		part, err := io.ReadAll(io.LimitReader(file, partBytes))
		if err != nil || len(part) == 0 {
			return err
		}
		if err := send(part); err != nil {
			return err
		}
	}
}

func (s service) TraceGrowth(ctx context.Context, request *agentv1.TraceGrowthRequest) (*agentv1.TraceGrowthResponse, error) {
	key, err := s.reach(ctx, userOf(ctx), "create", traces, request.GetName())
	if err != nil {
		return nil, err
	}
	duration := request.GetDuration().AsDuration()
	if duration < agentv1.ShortestTrace || duration > agentv1.LongestTrace {
		return nil, status.Errorf(codes.InvalidArgument, "a trace lasts from %v to %v, not %v", agentv1.ShortestTrace, agentv1.LongestTrace, duration)
	}
	s.log.Info("tracing on request", "user", userOf(ctx).Username, "container", key.String(), "duration", duration.String())
	growth, err := s.trace(ctx, key, duration)
	if err != nil {
		return nil, err
	}
	return &agentv1.TraceGrowthResponse{Growth: sendable(growth)}, nil
}

func (s service) ReadGoHeaps(ctx context.Context, request *agentv1.ReadGoHeapsRequest) (*agentv1.ReadGoHeapsResponse, error) {
	key, err := s.reach(ctx, userOf(ctx), "create", traces, request.GetName())
	if err != nil {
		return nil, err
	}
	processes, err := inTurn(ctx, s.reports, func(ctx context.Context) (int, error) { return s.source.ReadGoHeaps(ctx, key) })
	if processes > 0 {
		s.log.Info("reading Go heaps on request", "user", userOf(ctx).Username, "container", key.String())
	}
	return &agentv1.ReadGoHeapsResponse{Processes: int32(processes)}, err
}
