package main

import (
	"context"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// stdoutExporter prints each request as one line of OTLP JSON. The contrib file exporter does the
// same, but takes minutes longer to compile.
type stdoutExporter struct {
	component.StartFunc
	component.ShutdownFunc
}

func newStdoutFactory() exporter.Factory {
	return exporter.NewFactory(component.MustNewType("stdout"), noSettings,
		exporter.WithMetrics(func(context.Context, exporter.Settings, component.Config) (exporter.Metrics, error) {
			return stdoutExporter{}, nil
		}, component.StabilityLevelStable),
		exporter.WithLogs(func(context.Context, exporter.Settings, component.Config) (exporter.Logs, error) {
			return stdoutExporter{}, nil
		}, component.StabilityLevelStable))
}

func (stdoutExporter) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (stdoutExporter) ConsumeMetrics(_ context.Context, metrics pmetric.Metrics) error {
	return printLine(new(pmetric.JSONMarshaler).MarshalMetrics(metrics))
}

func (stdoutExporter) ConsumeLogs(_ context.Context, logs plog.Logs) error {
	return printLine(new(plog.JSONMarshaler).MarshalLogs(logs))
}

// An os.File takes one Write at a time, so lines never mix.
func printLine(line []byte, err error) error {
	if err == nil {
		_, err = os.Stdout.Write(append(line, '\n'))
	}
	return err
}
