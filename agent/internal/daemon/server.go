package daemon

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"oakum.io/oakum/agent/internal/export/metrics"
)

const (
	// Each scrape in progress holds a copy of every series.
	maxScrapesAtOnce = 4
	requestTimeout   = 30 * time.Second
	maxHeaderBytes   = 16 << 10
)

func (a *agent) newServer() *http.Server {
	routes := http.NewServeMux()
	registry := a.health.registry
	registry.MustRegister(stateCollector{a}, metrics.NewCollector(containerLabels, a.groups))
	errorLog := slog.NewLogLogger(a.Log.Handler(), slog.LevelWarn)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: errorLog, MaxRequestsInFlight: maxScrapesAtOnce,
	}))
	routes.Handle("GET /healthz", probe(a.reader.alive, "the reading loop is stuck"))
	routes.Handle("GET /readyz", probe(a.reader.ready.Load, "the pods have not been listed and read yet"))
	return &http.Server{
		Handler: routes, ErrorLog: errorLog, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 5 * time.Minute,
	}
}

func probe(passes func() bool, otherwise string) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(response, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(response, "ok")
	}
}
