// Package server serves what the agent knows to callers whom Kubernetes allows: over gRPC, and to profile
// collectors over HTTPS.
// Imports: api/v1, daemon/addon, export/pprof, export/server/access, report.
package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/lru"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/export/server/access"
)

const (
	maxConnections   = 64 // on each port
	maxHeaderBytes   = 32 << 10
	handshakeTimeout = 30 * time.Second
	idleTimeout      = time.Minute
	answerTimeout    = 2 * time.Minute

	callsPerSecond  = 10 // for each user
	callBurst       = 100
	rememberedUsers = 1024
	// Each report or profile in the making holds a copy of a container's sites.
	reportsAtOnce = 2
)

// TraceFunc records what makes a container grow, and takes at least as long as it is told to.
type TraceFunc func(context.Context, agentv1.Key, time.Duration) (*agentv1.Growth, error)

// Server holds what its two ports share.
type Server struct {
	source addon.Source
	guard  *access.Guard
	trace  TraceFunc
	log    *slog.Logger

	requests *prometheus.CounterVec
	reports  *semaphore.Weighted
	merges   *semaphore.Weighted
	scans    *scanGate

	mutex   sync.Mutex // guards the two below, and is never held across a call
	paces   *lru.Cache // of each user's *rate.Limiter
	streams map[string]int
}

// New registers the server's metrics with the host.
func New(host addon.Host, guard *access.Guard, trace TraceFunc) *Server {
	requests := addon.Counters(host.Registry, "oakum_agent_api_requests_total",
		"Calls to the agent's API and pulls of its profiles, by how they ended.", "result")
	for _, outcome := range outcomes {
		requests.WithLabelValues(outcome.result)
	}
	return &Server{
		source: host.Source, guard: guard, trace: trace, log: host.Log, requests: requests,
		reports: semaphore.NewWeighted(reportsAtOnce), merges: semaphore.NewWeighted(1), scans: newScanGate(),
		paces: lru.New(rememberedUsers), streams: map[string]int{},
	}
}

// admit finds out who is calling, and holds them to their pace.
func (s *Server) admit(ctx context.Context, shown access.Credentials) (access.User, error) {
	user, err := s.guard.Authenticate(ctx, shown)
	switch {
	case err != nil:
		return user, refusal(err)
	case !s.paceOf(user).Allow():
		return user, status.Errorf(codes.ResourceExhausted, "user %q makes over %d calls a second", user.Username, callsPerSecond)
	case !s.source.Ready():
		return user, status.Error(codes.Unavailable, "the agent has just started, and has not read its pods yet")
	}
	return user, nil
}

func (s *Server) paceOf(user access.User) *rate.Limiter {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if pace, found := s.paces.Get(user.Username); found {
		return pace.(*rate.Limiter)
	}
	pace := rate.NewLimiter(callsPerSecond, callBurst)
	s.paces.Add(user.Username, pace)
	return pace
}

func (s *Server) authorize(ctx context.Context, user access.User, verb, resource, namespace, pod string) error {
	return refusal(s.guard.Authorize(ctx, user, access.Action{
		Verb: verb, Group: access.Group, Resource: resource, Namespace: namespace, Name: pod,
	}))
}

// refusal gives an error of the guard's its code.
func refusal(err error) error {
	code := codes.Unavailable
	switch {
	case err == nil:
		return nil
	case errors.Is(err, access.ErrUnauthenticated):
		code = codes.Unauthenticated
	case errors.Is(err, access.ErrForbidden):
		code = codes.PermissionDenied
	case errors.Is(err, access.ErrTooManyReviews):
		code = codes.ResourceExhausted
	}
	return status.Error(code, err.Error())
}

// inTurn runs work once few enough others are running, and within the time that an answer may take.
func inTurn[T any](ctx context.Context, turns *semaphore.Weighted, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := turns.Acquire(ctx, 1); err != nil {
		return *new(T), err
	}
	defer turns.Release(1)
	return work(ctx)
}
