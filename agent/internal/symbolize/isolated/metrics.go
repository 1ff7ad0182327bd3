package isolated

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	reads      *prometheus.CounterVec
	cpuSeconds prometheus.Counter
	cached     prometheus.Gauge
}

func newMetrics() *metrics {
	m := &metrics{
		reads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "oakum_agent_symbol_reads_total", Help: "Times that a module's symbols were read, by result.",
		}, []string{"result"}),
		cpuSeconds: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "oakum_agent_symbol_cpu_seconds_total", Help: "CPU time of the child processes that read symbols.",
		}),
		cached: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "oakum_agent_symbol_cache_bytes", Help: "Memory that holds the names of all containers' frames.",
		}),
	}
	for _, result := range []string{"ok", "unusable", "too_slow", "too_large", "failed"} {
		m.reads.WithLabelValues(result)
	}
	return m
}

func (m *metrics) count(problem error) {
	result := "unusable"
	switch {
	case problem == nil:
		result = "ok"
	case errors.Is(problem, errTooSlow):
		result = "too_slow"
	case errors.Is(problem, errTooLarge):
		result = "too_large"
	case errors.Is(problem, errChildEnded):
		result = "failed"
	}
	m.reads.WithLabelValues(result).Inc()
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.reads.Collect(out)
	m.cpuSeconds.Collect(out)
	m.cached.Collect(out)
}
