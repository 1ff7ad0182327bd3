// Package otlp sends the agent's metrics, and its leak findings as log records, to an OpenTelemetry
// collector. It depends on insight and notice, and on the OpenTelemetry SDK.
//
// Each signal has one request under way at most. Metrics are never queued, since the next round
// supersedes them, and findings wait in a queue of fixed size, so a dead collector costs no more
// memory than a live one.
package otlp

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"

	"oakum.io/oakum/agent/internal/export/notice"
	"oakum.io/oakum/agent/internal/insight"
)

const (
	warnEvery       = time.Minute
	maxWarningBytes = 500
)

// Config is all that export needs.
type Config struct {
	Environment Environment
	Node        string // empty in a sidecar
	Version     string
}

// Run is an insight.AddOn. It never fails: a signal with a bad setting stays off, and says why.
func (c Config) Run(ctx context.Context, host insight.Host) error {
	health := newHealth(host.Registry)
	// The SDK has no other way to tell that a collector took only part of a request.
	warn := sparseWarnings(host.Log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { warn("OTLP export is incomplete", err) }))

	var signals sync.WaitGroup
	for s, export := range map[signal]func(context.Context, *link) error{metricsSignal: exportMetrics, logsSignal: exportFindings} {
		signals.Go(func() {
			log := host.Log.With("signal", s)
			settings, err := c.Environment.settings(s)
			if settings != nil {
				log = log.With("endpoint", settings.endpoint.String(), "protocol", settings.protocol)
				log.Info("exporting over OTLP")
				health.setState(s, stateOn)
				err = export(ctx, &link{settings, host, s, newResources(c, settings.attributes), health, sparseWarnings(log)})
			}
			if err != nil {
				log.Error("OTLP export is off because of a bad setting", "error", err)
				health.setState(s, stateMisconfigured)
			}
		})
	}
	signals.Wait()
	return nil
}

// A link is one signal's way to its collector.
type link struct {
	*settings
	insight.Host
	signal    signal
	resources resources
	health    *health
	warn      func(message string, err error)
}

// deliver makes one request, retries included, and accounts for it.
func (l *link) deliver(ctx context.Context, request func(context.Context) error) (delivered bool) {
	bounded, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	err := request(bounded)
	switch {
	case err == nil:
		l.health.requests.WithLabelValues(string(l.signal), resultSent).Inc()
	case ctx.Err() == nil:
		l.health.requests.WithLabelValues(string(l.signal), resultFailed).Inc()
		l.warn("cannot export over OTLP; will retry", err)
	}
	return err == nil
}

func sparseWarnings(log *slog.Logger) func(string, error) {
	sometimes := &rate.Sometimes{Interval: warnEvery}
	return func(message string, err error) {
		sometimes.Do(func() { log.Warn(message, "error", notice.Line(err.Error(), maxWarningBytes)) })
	}
}
