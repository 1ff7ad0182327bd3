// Package otlp sends the agent's metrics, and its leak findings as log records, to an OpenTelemetry
// collector.
//
// Each signal has one request under way at most. Metrics are never queued, since the next round
// supersedes them, and findings wait in a queue of fixed size, so a dead collector costs no more
// memory than a live one.
// Imports: api/v1, daemon/addon, export/notice, injector/contract, report.
package otlp

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"

	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/export/notice"
)

const (
	warnEvery       = time.Minute
	maxWarningBytes = 500
)

// Export is both signals, ready to run.
type Export []*link

// FromEnvironment reads the OTEL_* variables, and removes them. The node is empty in a sidecar.
func FromEnvironment(node, version string) Export {
	defer lendEnvironment()()
	otel.SetLogger(logr.Discard()) // It would quote a bad header.
	export := Export{{signal: metricsSignal}, {signal: logsSignal}}
	for _, l := range export {
		if l.settings, l.err = l.signal.settings(); l.settings != nil {
			l.err = l.connect(node, version)
		}
	}
	return export
}

// connect dials nothing yet.
func (l *link) connect(node, version string) (err error) {
	if l.resources, err = newResources(node, version); err != nil {
		return err
	}
	if l.signal == metricsSignal {
		exporter, err := l.metricExporter(context.Background())
		l.run = func(ctx context.Context) { exportMetrics(ctx, l, exporter) }
		return err
	}
	exporter, err := l.logExporter(context.Background())
	l.run = func(ctx context.Context) { exportFindings(ctx, l, exporter) }
	return err
}

// Run is an addon.Func. It never fails: a signal with a bad setting stays off, and says why.
func (e Export) Run(ctx context.Context, host addon.Host) error {
	health := newHealth(host.Registry)
	// The SDK has no other way to tell that a collector took only part of a request.
	warn := sparseWarnings(host.Log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { warn("OTLP export is incomplete", err) }))

	var signals sync.WaitGroup
	for _, l := range e {
		if log := host.Log.With("signal", l.signal); l.err != nil {
			log.Error("OTLP export is off because of a bad setting", "error", l.err)
			health.setState(l.signal, stateMisconfigured)
		} else if l.settings != nil {
			log = log.With("endpoint", l.endpoint.String(), "protocol", l.protocol)
			log.Info("exporting over OTLP")
			health.setState(l.signal, stateOn)
			l.Host, l.health, l.warn = host, health, sparseWarnings(log)
			signals.Go(func() { l.run(ctx) })
		}
	}
	signals.Wait()
	return nil
}

// A link is one signal's way to its collector.
type link struct {
	*settings
	addon.Host
	signal    signal
	err       error // of a bad setting
	run       func(context.Context)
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
