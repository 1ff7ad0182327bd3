package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/export/server/access"
)

// One slow container must not use up a collector's patience.
const containerProfileTimeout = 5 * time.Second

// A leanProfiler is a source that has a cheaper profile, for collectors that pull all day.
type leanProfiler interface {
	ProfileWithoutLifetimes(context.Context, agentv1.Key) ([]byte, error)
}

// ServeProfiles serves the heaps of the node's containers, at the paths of Go's own, until ctx ends.
func (s *Server) ServeProfiles(ctx context.Context, listener net.Listener, secure *tls.Config) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /debug/pprof/heap", s.servePull)
	routes.HandleFunc("GET /debug/pprof/allocs", s.servePull)
	server := &http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: handshakeTimeout, ReadTimeout: answerTimeout, WriteTimeout: answerTimeout + handshakeTimeout, IdleTimeout: idleTimeout,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(tls.NewListener(netutil.LimitListener(listener, maxConnections), secure)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) servePull(response http.ResponseWriter, request *http.Request) {
	merged, err := s.pull(request)
	if err = s.conclude(request.Pattern, err); err != nil {
		if status.Code(err) == codes.Unauthenticated {
			response.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(response, status.Convert(err).Message(), outcomes[status.Code(err)].status)
		return
	}
	pprof.Answer(response, request, merged)
}

func (s *Server) pull(request *http.Request) ([]byte, error) {
	ctx, query := request.Context(), request.URL.Query()
	user, err := s.admit(ctx, access.Credentials{Certificates: request.TLS.PeerCertificates, Header: request.Header})
	if err != nil {
		return nil, err
	}
	summaries, err := s.visible(ctx, user, "get", &agentv1.Filter{Namespace: query.Get("namespace"), Pod: query.Get("pod")})
	if err != nil {
		return nil, err
	}
	summaries = slices.DeleteFunc(summaries, func(summary *agentv1.Container) bool {
		return summary.Ended != nil || summary.Processes == 0 || (query.Has("container") && summary.Container != query.Get("container"))
	})
	return inTurn(ctx, s.merges, func(ctx context.Context) ([]byte, error) {
		return s.mergeProfiles(ctx, summaries, pprof.AsksForLifetimes(query))
	})
}

func (s *Server) mergeProfiles(ctx context.Context, summaries []*agentv1.Container, lifetimes bool) ([]byte, error) {
	var parts []*profile.Profile
	var omissions []string
	for _, summary := range summaries {
		part, err := s.profileOf(ctx, summary.Key(), lifetimes)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			omissions = append(omissions, fmt.Sprintf("%s is left out: %v", summary.Key(), err))
		default:
			parts = append(parts, labelled(shrunk(part, maxMergedBytes/len(summaries)), summary))
		}
	}
	return merge(parts, omissions)
}

func (s *Server) profileOf(ctx context.Context, key agentv1.Key, lifetimes bool) (*profile.Profile, error) {
	ctx, cancel := context.WithTimeout(ctx, containerProfileTimeout)
	defer cancel()
	var file []byte
	var err error
	if source, can := s.source.(leanProfiler); can && !lifetimes {
		file, err = source.ProfileWithoutLifetimes(ctx, key)
	} else {
		file, err = s.source.Profile(ctx, key, false)
	}
	if err != nil {
		return nil, err
	}
	return profile.ParseData(file)
}
