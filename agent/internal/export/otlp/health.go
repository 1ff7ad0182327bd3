package otlp

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	stateOff           = "off"
	stateOn            = "on"
	stateMisconfigured = "misconfigured"

	resultSent   = "sent"
	resultFailed = "failed"
)

// health is what /metrics says about export.
type health struct {
	state           *prometheus.GaugeVec
	requests        *prometheus.CounterVec
	droppedFindings prometheus.Counter
}

func newHealth(registry prometheus.Registerer) *health {
	define := promauto.With(registry)
	h := &health{
		state: define.NewGaugeVec(prometheus.GaugeOpts{
			Name: "oakum_agent_otlp_state", Help: "1 for the state that a signal's OTLP export is in.",
		}, []string{"signal", "state"}),
		requests: define.NewCounterVec(prometheus.CounterOpts{
			Name: "oakum_agent_otlp_requests_total", Help: "OTLP export requests, by whether the collector accepted them.",
		}, []string{"signal", "result"}),
		droppedFindings: define.NewCounter(prometheus.CounterOpts{
			Name: "oakum_agent_otlp_dropped_findings_total", Help: "Leak findings given up because too many were waiting for the collector.",
		}),
	}
	for _, s := range []signal{metricsSignal, logsSignal} {
		h.setState(s, stateOff)
		h.requests.WithLabelValues(string(s), resultSent)
		h.requests.WithLabelValues(string(s), resultFailed)
	}
	return h
}

func (h *health) setState(s signal, state string) {
	for _, each := range []string{stateOff, stateOn, stateMisconfigured} {
		h.state.WithLabelValues(string(s), each).Set(0)
	}
	h.state.WithLabelValues(string(s), state).Set(1)
}
