package otlp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

func overBothProtocols(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range []string{protocolGRPC, protocolHTTP} {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

// A collector is a real OpenTelemetry Collector, with its default limits, and what it has received.
type collector struct {
	output  string
	read    int64
	points  []point
	records []record
}

type attributes map[string]string

type point struct {
	resource, labels attributes
	metric           *metricspb.Metric
	value            float64
}

type record struct {
	*logspb.LogRecord
	resource, attributes attributes
}

// startCollector takes the receiver's tls setting in YAML, or none.
func startCollector(t testing.TB, protocol, address, tls string) *collector {
	t.Helper()
	config, c := filepath.Join(t.TempDir(), "config.yaml"), &collector{output: filepath.Join(t.TempDir(), "received")}
	if tls != "" {
		tls = ", tls: " + tls
	}
	nodetest.Write(t, config, fmt.Appendf(nil, `
receivers: {otlp: {protocols: {%s: {endpoint: %q%s}}}}
exporters: {stdout: {}}
service:
  pipelines:
    metrics: {receivers: [otlp], exporters: [stdout]}
    logs: {receivers: [otlp], exporters: [stdout]}
`, protocol[:4], address, tls))
	output, err := os.Create(c.output)
	must(t, err)
	defer output.Close()
	command := exec.CommandContext(t.Context(), nodetest.Built(t, "build/tools/collector"), "--config=file:"+config)
	command.Stdout, command.Stderr = output, os.Stderr
	must(t, command.Start())
	running, ended := context.WithCancelCause(context.Background())
	go func() { ended(fmt.Errorf("the collector ended: %w", command.Wait())) }()
	t.Cleanup(func() { <-running.Done() })
	nodetest.Eventually(t, func() error {
		must(t, context.Cause(running))
		connection, err := net.Dial("tcp", address)
		if err == nil {
			_ = connection.Close()
		}
		return err
	})
	return c
}

// await reads what arrives until check returns nil.
func (c *collector) await(t testing.TB, check func() error) {
	t.Helper()
	output, err := os.Open(c.output)
	must(t, err)
	defer output.Close()
	nodetest.Eventually(t, func() error {
		content, err := io.ReadAll(io.NewSectionReader(output, c.read, math.MaxInt32))
		must(t, err)
		whole := content[:bytes.LastIndexByte(content, '\n')+1]
		c.read += int64(len(whole))
		for line := range bytes.Lines(whole) {
			if bytes.HasPrefix(line, []byte(`{"resourceLogs"`)) {
				c.addLogs(t, line)
			} else {
				c.addMetrics(t, line)
			}
		}
		return check()
	})
}

func (c *collector) addLogs(t testing.TB, line []byte) {
	var data logspb.LogsData
	must(t, protojson.Unmarshal(line, &data))
	for _, logs := range data.ResourceLogs {
		for _, each := range logs.ScopeLogs[0].LogRecords {
			c.records = append(c.records, record{each, plain(logs.Resource.Attributes), plain(each.Attributes)})
		}
	}
}

func (c *collector) addMetrics(t testing.TB, line []byte) {
	var data metricspb.MetricsData
	must(t, protojson.Unmarshal(line, &data))
	for _, metrics := range data.ResourceMetrics {
		resource := plain(metrics.Resource.Attributes)
		for _, metric := range metrics.ScopeMetrics[0].Metrics {
			for _, each := range append(metric.GetGauge().GetDataPoints(), metric.GetSum().GetDataPoints()...) {
				c.points = append(c.points, point{resource, plain(each.Attributes), metric, each.GetAsDouble()})
			}
		}
	}
}

func plain(pairs []*commonpb.KeyValue) attributes {
	out := attributes{}
	for _, pair := range pairs {
		out[pair.Key] = cmp.Or(pair.Value.GetStringValue(), fmt.Sprint(float64(pair.Value.GetIntValue())+pair.Value.GetDoubleValue()))
	}
	return out
}

func (c *collector) awaitPoint(t testing.TB, metric, pod string) (found point) {
	t.Helper()
	c.await(t, func() error {
		for _, found = range c.points {
			if found.metric.Name == metric && found.resource["k8s.pod.name"] == pod {
				return nil
			}
		}
		return fmt.Errorf("no %s of pod %q among %d points", metric, pod, len(c.points))
	})
	return found
}

func (c *collector) awaitRecord(t testing.TB, event, pod string) (found record) {
	t.Helper()
	c.await(t, func() error {
		for _, found = range c.records {
			if found.EventName == event && found.resource["k8s.pod.name"] == pod {
				return nil
			}
		}
		return fmt.Errorf("no %s of pod %q among %d records", event, pod, len(c.records))
	})
	return found
}

// serve stands where a collector should be, and speaks the HTTP of both protocols.
func serve(t testing.TB, address string, handler http.HandlerFunc) (stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	must(t, err)
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	stop = func() { _ = server.Close() }
	t.Cleanup(stop)
	return stop
}

func hang(_ http.ResponseWriter, request *http.Request) {
	_, _ = io.Copy(io.Discard, request.Body) // A server notices that its client has left only after the body.
	<-request.Context().Done()
}
