package server

import (
	"context"
	"errors"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"oakum.io/oakum/agent/internal/report"
)

// outcomes gives each way that a call can end its label and its HTTP status.
var outcomes = map[codes.Code]struct {
	result string
	status int
}{
	codes.OK:                 {"ok", http.StatusOK},
	codes.Canceled:           {"ok", http.StatusRequestTimeout}, // which is how a watch ends
	codes.Unauthenticated:    {"unauthenticated", http.StatusUnauthorized},
	codes.PermissionDenied:   {"forbidden", http.StatusForbidden},
	codes.InvalidArgument:    {"invalid", http.StatusBadRequest},
	codes.NotFound:           {"not_found", http.StatusNotFound},
	codes.FailedPrecondition: {"not_found", http.StatusNotFound},
	codes.ResourceExhausted:  {"limited", http.StatusTooManyRequests},
	codes.Unavailable:        {"failed", http.StatusServiceUnavailable},
	codes.DeadlineExceeded:   {"failed", http.StatusGatewayTimeout},
	codes.Internal:           {"failed", http.StatusInternalServerError},
}

// conclude counts a call, and returns its error with one of the codes above.
func (s *Server) conclude(call string, err error) error {
	code := codeOf(err)
	result := outcomes[code].result
	s.requests.WithLabelValues(result).Inc()
	if result == "failed" {
		s.log.Warn("a call failed", "call", call, "error", err)
	}
	return status.Error(code, status.Convert(err).Message())
}

func codeOf(err error) codes.Code {
	switch {
	case errors.Is(err, report.ErrNotFound):
		return codes.NotFound
	case errors.Is(err, report.ErrNoStats), errors.Is(err, report.ErrNoProof):
		return codes.FailedPrecondition
	case errors.Is(err, report.ErrBusy):
		return codes.ResourceExhausted
	case errors.Is(err, context.Canceled):
		return codes.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded
	}
	code := status.Code(err)
	if _, known := outcomes[code]; !known {
		return codes.Internal
	}
	return code
}
