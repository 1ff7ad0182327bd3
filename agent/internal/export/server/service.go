package server

import (
	"bytes"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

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

func (s service) GetReport(ctx context.Context, request *agentv1.GetReportRequest) (*agentv1.GetReportResponse, error) {
	key, err := s.reach(ctx, userOf(ctx), "get", reports, request.GetName())
	if err != nil {
		return nil, err
	}
	return inTurn(ctx, s.reports, func(ctx context.Context) (*agentv1.GetReportResponse, error) {
		found, err := s.source.Report(ctx, key, request.GetPrevious())
		if err != nil {
			return nil, err
		}
		return &agentv1.GetReportResponse{Report: fitted(found)}, nil
	})
}

func (s service) GetProfile(ctx context.Context, request *agentv1.GetProfileRequest) (*agentv1.GetProfileResponse, error) {
	key, err := s.reach(ctx, userOf(ctx), "get", reports, request.GetName())
	if err != nil {
		return nil, err
	}
	return inTurn(ctx, s.reports, func(ctx context.Context) (*agentv1.GetProfileResponse, error) {
		file, err := s.source.Profile(ctx, key, request.GetPrevious())
		return &agentv1.GetProfileResponse{Pprof: file}, err
	})
}

func (s service) GetUsage(request *agentv1.GetUsageRequest, stream agentv1.AgentService_GetUsageServer) error {
	ctx := stream.Context()
	key, err := s.reach(ctx, userOf(ctx), "get", reports, request.GetName())
	if err != nil {
		return err
	}
	file, err := inTurn(ctx, s.reports, func(ctx context.Context) ([]byte, error) { return s.source.Usage(ctx, key) })
	if err != nil {
		return err
	}
	return sendParts(bytes.NewReader(file), func(part []byte) error { return stream.Send(&agentv1.GetUsageResponse{Part: part}) })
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
