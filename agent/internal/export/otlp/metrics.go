package otlp

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"k8s.io/apimachinery/pkg/util/wait"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// One refusal may be about one container's data; a second in a row is about the collector.
const failuresThatEndARound = 2

func exportMetrics(ctx context.Context, l *link, exporter sdkmetric.Exporter) {
	defer func() { _ = exporter.Shutdown(context.WithoutCancel(ctx)) }()
	_ = wait.PollUntilContextCancel(ctx, l.interval, false, func(ctx context.Context) (done bool, _ error) {
		sendRound(ctx, l, exporter)
		return false, nil
	})
}

// sendRound makes a request for each resource, so no request grows with the node, and only one
// container's series are held in both forms at a time.
func sendRound(ctx context.Context, l *link, exporter sdkmetric.Exporter) {
	gathered := time.Now().UnixMilli()
	families, err := l.Registry.Gather()
	if err != nil {
		l.warn("some metrics cannot be gathered", err)
	}
	live := map[agentv1.Key]*agentv1.Container{}
	for _, summary := range l.Source.Summaries() {
		if summary.Ended == nil {
			live[summary.Key()] = summary
		}
	}

	failures := 0
	parts := splitByContainer(families, gathered)
	for key, part := range parts {
		delete(parts, key)
		data := metricdata.ResourceMetrics{Resource: l.resources.agent}
		if container := live[key]; container != nil {
			data.Resource = l.resources.of(container)
		} else if key.Pod != "" {
			data.Resource = l.resources.of(&agentv1.Container{Namespace: key.Namespace, Pod: key.Pod, Container: key.Container})
		}
		gatherer := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return part, nil })
		delivered := l.deliver(ctx, func(ctx context.Context) (err error) {
			if data.ScopeMetrics, err = bridge.NewMetricProducer(bridge.WithGatherer(gatherer)).Produce(ctx); err != nil {
				return err
			}
			return exporter.Export(ctx, &data)
		})
		if delivered {
			failures = 0
		} else if failures++; failures == failuresThatEndARound {
			return
		}
	}
}

// splitByContainer gives the agent's own series the zero key. Series keep their labels: a backend
// that drops resource attributes, as Prometheus does, would otherwise merge all containers.
func splitByContainer(families []*dto.MetricFamily, gatheredUnixMilli int64) map[agentv1.Key][]*dto.MetricFamily {
	parts := map[agentv1.Key][]*dto.MetricFamily{}
	for _, family := range families {
		for _, series := range family.Metric {
			series.TimestampMs = &gatheredUnixMilli // A slow round must not make figures look fresh.
			key := containerOf(series)
			part := parts[key]
			if len(part) == 0 || part[len(part)-1].GetName() != family.GetName() {
				part = append(part, &dto.MetricFamily{Name: family.Name, Help: family.Help, Type: family.Type})
				parts[key] = part
			}
			last := part[len(part)-1]
			last.Metric = append(last.Metric, series)
		}
	}
	return parts
}

func containerOf(series *dto.Metric) (key agentv1.Key) {
	for _, label := range series.Label {
		switch label.GetName() {
		case "namespace":
			key.Namespace = label.GetValue()
		case "pod":
			key.Pod = label.GetValue()
		case "container":
			key.Container = label.GetValue()
		}
	}
	return key
}
