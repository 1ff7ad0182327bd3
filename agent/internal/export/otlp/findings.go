package otlp

import (
	"context"
	"sync"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
)

// With maxStackBytes, this bounds what waits for a collector to about 3 MiB.
const maxWaitingFindings = 256

func exportFindings(ctx context.Context, l *link, exporter sdklog.Exporter) {
	defer func() { _ = exporter.Shutdown(context.WithoutCancel(ctx)) }()

	waiting := make(chan sdklog.Record, maxWaitingFindings)
	var sender sync.WaitGroup
	sender.Go(func() {
		for record := range waiting {
			sendUntilAccepted(ctx, l, exporter, record)
		}
	})
	for finding := range l.Source.Findings(ctx) {
		if len(waiting) == cap(waiting) {
			select {
			case <-waiting: // The oldest news is worth the least.
				l.health.droppedFindings.Inc()
			default:
			}
		}
		waiting <- newRecord(ctx, &finding, l.resources.of(finding.Container))
	}
	close(waiting)
	sender.Wait()
}

func sendUntilAccepted(ctx context.Context, l *link, exporter sdklog.Exporter, record sdklog.Record) {
	send := func(ctx context.Context) error { return exporter.Export(ctx, []sdklog.Record{record}) }
	first, longest := l.outageWaits()
	for delay := first; ctx.Err() == nil && !l.deliver(ctx, send); delay = min(2*delay, longest) {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}
