package daemon

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/daemon/history"
)

// health is the agent's metrics about itself.
type health struct {
	registry *prometheus.Registry

	pods, lastRead, fleetKillSwitch           prometheus.Gauge
	readSeconds                               prometheus.Summary
	killSwitchFailures                        prometheus.Counter
	refusedSegments, watchErrors, stateErrors *prometheus.CounterVec
}

func newHealth(version string) *health {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	define := promauto.With(registry)
	define.NewGauge(prometheus.GaugeOpts{
		Name: "oakum_agent_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return &health{
		registry: registry,
		pods:     define.NewGauge(prometheus.GaugeOpts{Name: "oakum_agent_pods", Help: "Opted-in pods that the agent watches."}),
		lastRead: define.NewGauge(prometheus.GaugeOpts{
			Name: "oakum_agent_last_read_timestamp_seconds", Help: "When the agent last finished reading its pods; 0 until then.",
		}),
		readSeconds: define.NewSummary(prometheus.SummaryOpts{
			Name: "oakum_agent_read_duration_seconds", Help: "Time taken to read all pods.",
		}),
		fleetKillSwitch: define.NewGauge(prometheus.GaugeOpts{
			Name: "oakum_agent_fleet_kill_switch", Help: "1 while this agent sees the fleet's kill switch on.",
		}),
		killSwitchFailures: define.NewCounter(prometheus.CounterOpts{
			Name: "oakum_agent_kill_switch_failures_total", Help: "Attempts to turn a container's kill switch on or off that failed.",
		}),
		refusedSegments: addon.Counters(registry, "oakum_agent_refused_segments_total",
			"Attempts to read a stats segment that failed.", "reason", refusals...),
		watchErrors: addon.Counters(registry, "oakum_agent_watch_errors_total",
			"Failed attempts to follow pods or the fleet's kill switch.", "resource", "pods", "configmaps", "pod_info"),
		stateErrors: addon.Counters(registry, "oakum_agent_state_errors_total",
			"Files of the state directory that could not be written, or were refused.", "reason", stateFailures...),
	}
}

func (h *health) watchState(store *history.Store) {
	define := promauto.With(h.registry)
	define.NewGaugeFunc(prometheus.GaugeOpts{Name: "oakum_agent_state_bytes", Help: "Space taken by last reports and histories."},
		func() float64 { bytes, _ := store.Usage(); return float64(bytes) })
	define.NewGaugeFunc(prometheus.GaugeOpts{Name: "oakum_agent_state_reports", Help: "Dead containers whose last report is kept."},
		func() float64 { _, records := store.Usage(); return float64(records) })
}

func (h *health) refused(reason string) { h.refusedSegments.WithLabelValues(reason).Inc() }
