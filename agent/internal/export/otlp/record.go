package otlp

import (
	"cmp"
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/export/notice"
	"oakum.io/oakum/agent/internal/report"
)

const (
	scopeName     = "oakum.io/oakum"
	maxNameBytes  = 512
	maxStackBytes = 8 << 10
)

// newRecord holds on to none of the finding's own text, which a pod could make large.
func newRecord(ctx context.Context, finding *addon.Finding, about *resource.Resource) sdklog.Record {
	container, site := finding.Container, finding.Site
	leak := notice.Leak{Container: container, Site: finding.Label, LiveBytes: site.LiveBytes, GrowthBytesPerSecond: site.GrowthBytesPerSecond}
	event, severity, body := "oakum.leak.found", log.SeverityWarn, leak.Found()
	switch {
	case container.Ended != nil:
		event, body = "oakum.leak.container_ended", leak.Ended()
	case finding.Over:
		event, severity, body = "oakum.leak.stopped", log.SeverityInfo, leak.Stopped()
	}

	var record log.Record
	record.SetEventName(event)
	record.SetTimestamp(time.Now())
	record.SetSeverity(severity)
	record.SetSeverityText(severity.String())
	record.SetBody(log.StringValue(body))
	record.AddAttributes(
		log.String("oakum.leak.site", notice.Line(finding.Label, maxNameBytes)),
		log.Int64("oakum.leak.live_bytes", int64(site.LiveBytes)),
		log.Int64("oakum.leak.stale_bytes", int64(site.StaleBytes)),
		log.Float64("oakum.leak.growth_bytes_per_second", site.GrowthBytesPerSecond),
	)
	record.AddAttributes(codeAttributes(site.Stack)...)
	record.AddAttributes(outlookAttributes(container)...)

	// Only a provider can give a record its resource.
	var keeper recordKeeper
	sdklog.NewLoggerProvider(sdklog.WithResource(about), sdklog.WithProcessor(&keeper)).Logger(scopeName).Emit(ctx, record)
	return keeper.record
}

func codeAttributes(stack []*agentv1.Frame) []log.KeyValue {
	var text strings.Builder
	for _, frame := range stack {
		// Clipping a long function name first leaves room for its file and line.
		frame = proto.CloneOf(frame)
		frame.Function = notice.Line(frame.Function, maxNameBytes)
		line := notice.Line(frame.Describe(), 2*maxNameBytes) + "\n"
		if text.Len()+len(line) > maxStackBytes {
			break
		}
		text.WriteString(line)
	}
	attributes := []log.KeyValue{log.String(string(semconv.CodeStacktraceKey), strings.Clone(text.String()))}
	if own := report.OwnFrames(stack, 1); len(own) > 0 && own[0].File != "" {
		attributes = append(attributes,
			log.String(string(semconv.CodeFunctionNameKey), notice.Line(own[0].Function, maxNameBytes)),
			log.String(string(semconv.CodeFilePathKey), notice.Line(own[0].File, maxNameBytes)),
			log.Int(string(semconv.CodeLineNumberKey), int(own[0].Line)))
	}
	return attributes
}

func outlookAttributes(container *agentv1.Container) (attributes []log.KeyValue) {
	if container.Ended != nil {
		return []log.KeyValue{log.String("oakum.container.end_reason", notice.Line(container.Ended.Reason, maxNameBytes))}
	}
	forecast := cmp.Or(container.Forecast, &agentv1.Forecast{})
	if seconds := forecast.ExhaustionSeconds; seconds != nil {
		attributes = append(attributes, log.Float64("oakum.exhaustion_seconds", *seconds))
	}
	if seconds := forecast.ExhaustionWithoutOakumSeconds; seconds != nil {
		attributes = append(attributes, log.Float64("oakum.exhaustion_without_oakum_seconds", *seconds))
	}
	return attributes
}

// recordKeeper is an sdklog.Processor. The SDK's batch processor forgets a record whose export fails.
type recordKeeper struct{ record sdklog.Record }

func (k *recordKeeper) OnEmit(_ context.Context, record *sdklog.Record) error {
	k.record = record.Clone()
	return nil
}

func (*recordKeeper) Shutdown(context.Context) error   { return nil }
func (*recordKeeper) ForceFlush(context.Context) error { return nil }
