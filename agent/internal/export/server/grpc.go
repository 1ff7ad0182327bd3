package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/server/access"
)

const (
	maxRequestBytes      = 4 << 10
	maxAnswerBytes       = 4 << 20 // what a gRPC client accepts by default
	callsOnOneConnection = 4
	maxStreams           = 32
	maxStreamsOfOneUser  = 8
	// A connection that holds only calls which never finish is ended after twice this.
	maxConnectionAge = 30 * time.Minute
)

type userKey struct{}

// ServeGRPC serves the API, health and reflection until ctx ends.
func (s *Server) ServeGRPC(ctx context.Context, listener net.Listener, secure *tls.Config) error {
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(secure)), grpc.UnaryInterceptor(s.guardCall), grpc.StreamInterceptor(s.guardStream),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxSendMsgSize(maxAnswerBytes), grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(callsOnOneConnection), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			MaxConnectionIdle: idleTimeout, Time: idleTimeout, Timeout: idleTimeout,
			MaxConnectionAge: maxConnectionAge, MaxConnectionAgeGrace: maxConnectionAge,
		}),
	)
	agentv1.RegisterAgentServiceServer(server, service{Server: s})
	reflection.Register(server)
	checks := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, checks)
	go s.reportHealth(ctx, checks)

	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) reportHealth(ctx context.Context, checks *health.Server) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	checks.SetServingStatus(agentv1.AgentService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	checks.Shutdown()
	for readings := s.source.Readings(ctx); !s.source.Ready(); {
		if _, open := <-readings; !open {
			return
		}
	}
	checks.Resume()
}

func (s *Server) guardCall(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if call.FullMethod == grpc_health_v1.Health_Check_FullMethodName {
		return handle(ctx, request)
	}
	var answer any
	user, err := s.admit(ctx, credentialsOf(ctx))
	if err == nil {
		answer, err = handle(context.WithValue(ctx, userKey{}, user), request)
	}
	return answer, s.conclude(call.FullMethod, err)
}

func (s *Server) guardStream(handler any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	user, err := s.admit(stream.Context(), credentialsOf(stream.Context()))
	if err == nil {
		err = s.openStream(user)
	}
	if err == nil {
		defer s.closeStream(user)
		err = handle(handler, admittedStream{stream, user})
	}
	return s.conclude(call.FullMethod, err)
}

type admittedStream struct {
	grpc.ServerStream
	user access.User
}

func (s admittedStream) Context() context.Context {
	return context.WithValue(s.ServerStream.Context(), userKey{}, s.user)
}

func (s *Server) openStream(user access.User) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	total := 0
	for _, open := range s.streams {
		total += open
	}
	if total >= maxStreams || s.streams[user.Username] >= maxStreamsOfOneUser {
		return status.Errorf(codes.ResourceExhausted, "an agent allows %d open streams, and %d to one user", maxStreams, maxStreamsOfOneUser)
	}
	s.streams[user.Username]++
	return nil
}

func (s *Server) closeStream(user access.User) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.streams[user.Username]--; s.streams[user.Username] == 0 {
		delete(s.streams, user.Username)
	}
}

func credentialsOf(ctx context.Context) access.Credentials {
	shown := access.Credentials{Header: http.Header{}}
	fields, _ := metadata.FromIncomingContext(ctx)
	for name, values := range fields {
		shown.Header[http.CanonicalHeaderKey(name)] = values
	}
	if caller, found := peer.FromContext(ctx); found {
		if session, is := caller.AuthInfo.(credentials.TLSInfo); is {
			shown.Certificates = session.State.PeerCertificates
		}
	}
	return shown
}

// userOf returns whom guardCall or guardStream admitted.
func userOf(ctx context.Context) access.User { return ctx.Value(userKey{}).(access.User) }
