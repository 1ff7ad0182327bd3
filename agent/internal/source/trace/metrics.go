package trace

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

var (
	containerLabels = []string{"namespace", "pod", "container", "workload", "workload_kind"}
	faultLabels     = slices.Concat(containerLabels, []string{"kind"})

	stateSeries = prometheus.NewDesc("oakum_agent_tracing_state",
		"1 for the state that bpftrace is in: running, or why not.", []string{"state"}, nil)
	untimedSeries = prometheus.NewDesc("oakum_agent_untimed_page_faults_total",
		"Page faults on the node that are in no other metric, because too many were in progress at once.", nil, nil)
	faultsSeries = prometheus.NewDesc("oakum_page_faults_total",
		"Page faults that the kernel handled for the container.", faultLabels, nil)
	faultTimeSeries = prometheus.NewDesc("oakum_page_fault_seconds_total",
		"Time that the container's threads spent in page faults, waiting included.", faultLabels, nil)
	killsSeries = prometheus.NewDesc("oakum_oom_kills_total",
		"Times that the kernel chose a process of the container to kill for want of memory.", containerLabels, nil)
)

// series has one writer, which replaces the map whole.
type series struct {
	containers atomic.Pointer[map[agentv1.Key]containerSeries]
	untimed    atomic.Uint64
}

type containerSeries struct {
	counts
	workload, workloadKind string
}

func (s *series) load() map[agentv1.Key]containerSeries {
	if containers := s.containers.Load(); containers != nil {
		return *containers
	}
	return nil
}

// claim takes from pending what belongs to known containers. Counts carry on through restarts, and go
// with the pod.
func (s *series) claim(summaries []*agentv1.Container, pending map[string]*unclaimed) {
	before, now := s.load(), map[agentv1.Key]containerSeries{}
	for _, summary := range summaries {
		container, exists := now[summary.Key()] // The live one is listed first.
		// A container without the allocator may have only a few series.
		if summary.Ended == nil && summary.State != agentv1.StateUninjected {
			container, exists = containerSeries{before[summary.Key()].counts, summary.Workload, summary.WorkloadKind}, true
		}
		if !exists {
			continue
		}
		if waiting := pending[summary.ContainerId]; waiting != nil {
			container.add(waiting.counts)
			delete(pending, summary.ContainerId)
		}
		now[summary.Key()] = container
	}
	s.containers.Store(&now)
}

type collector struct{ *Tracer }

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{stateSeries, untimedSeries, faultsSeries, faultTimeSeries, killsSeries} {
		descriptions <- description
	}
	c.traces.Describe(descriptions)
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	c.traces.Collect(metrics)
	current := c.state.Load()
	for _, s := range states {
		value := 0.0
		if s == current {
			value = 1
		}
		metrics <- prometheus.MustNewConstMetric(stateSeries, prometheus.GaugeValue, value, string(s))
	}
	// A counter that stood still would say that there are no faults.
	if current != running {
		return
	}
	count := func(description *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, value, labels...)
	}
	count(untimedSeries, float64(c.series.untimed.Load()))
	for key, container := range c.series.load() {
		labels := []string{key.Namespace, key.Pod, key.Container, container.workload, container.workloadKind}
		count(killsSeries, float64(container.kills), labels...)
		for kind, name := range faultKinds {
			labels := append(labels, name)
			count(faultsSeries, float64(container.faults[kind]), labels...)
			count(faultTimeSeries, time.Duration(container.nanoseconds[kind]).Seconds(), labels...)
		}
	}
}
