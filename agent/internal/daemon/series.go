package daemon

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/source/discover"
)

const killOutlivesPod = time.Hour

var (
	containerLabels = []string{"namespace", "pod", "container", "workload", "workload_kind"}

	stateSeries = prometheus.NewDesc("oakum_container_state",
		"Always 1: whether the allocator is at work in a container of a pod that opted in, and why.",
		slices.Concat(containerLabels, []string{"state", "reason"}), nil)
	killSwitchSeries = prometheus.NewDesc("oakum_container_kill_switch",
		"1 while the container's control file holds it in observe mode.", containerLabels, nil)
	previousReportSeries = prometheus.NewDesc("oakum_previous_report_timestamp_seconds",
		"When the container last died and left a report, and why.", slices.Concat(containerLabels, []string{"reason"}), nil)
)

// A containerView is one container as a scrape sees it.
type containerView struct {
	pod       *discover.Pod
	container discover.Container
	name      string
	state     state
	reading   *containerReading // nil if there are no figures to show
}

func (v containerView) labels(more ...string) []string {
	return append([]string{v.pod.Namespace, v.pod.Name, v.name, v.pod.Workload.Name, v.pod.Workload.Kind}, more...)
}

// containers starts from the pods that exist now, so a pod's series go the moment that it does.
func (a *agent) containers() []containerView {
	var views []containerView
	for _, pod := range a.pods() {
		for _, container := range pod.Containers {
			if view, known := viewOf(pod, container, a.reader.pods.get(pod)); known {
				views = append(views, view)
			}
		}
	}
	// The registry sorts every metric's series into this order, which is quick if they already are.
	slices.SortFunc(views, func(a, b containerView) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return views
}

func viewOf(pod *discover.Pod, container discover.Container, readings *podReadings) (view containerView, known bool) {
	view = containerView{pod: pod, container: container, name: container.Name}
	switch {
	case readings == nil:
		return view, false
	case readings.busyFor() > stalledAfter:
		view.state = cmp.Or(leftAlone(container), unknownStalled)
	default:
		if view.reading = readings.container(container.Name); view.reading == nil {
			return view, false
		}
		view.state = view.reading.state()
	}
	return view, true
}

func (a *agent) groups() []metrics.Group {
	var groups []metrics.Group
	live := map[agentv1.Key]bool{}
	for _, view := range a.containers() {
		if live[keyOf(view.pod, view.name)] = true; view.reading != nil {
			groups = append(groups, metrics.Group{Labels: view.labels(), Report: view.reading.report, WithoutAllocator: !view.reading.everReported})
		}
	}
	// A pod that does not restart ends with its kill, which must still be scraped.
	for _, dead := range a.store.Summaries() {
		if !live[dead.Key()] && time.Since(dead.OomKill.GetAt().AsTime()) < killOutlivesPod {
			groups = append(groups, metrics.Group{
				Labels: []string{dead.Namespace, dead.Pod, dead.Container, dead.Workload, dead.WorkloadKind},
				Report: &agentv1.Report{Summary: &agentv1.Container{OomKill: dead.OomKill}}, WithoutAllocator: true,
			})
		}
	}
	return groups
}

// stateCollector is a prometheus.Collector of the series that every container has.
type stateCollector struct{ *agent }

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	out <- stateSeries
	out <- killSwitchSeries
	out <- previousReportSeries
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	for _, view := range c.containers() {
		if view.state == uninjected {
			continue
		}
		out <- prometheus.MustNewConstMetric(stateSeries, prometheus.GaugeValue, 1, view.labels(view.state.name, view.state.reason)...)
		if delivered, known := c.killSwitch.pods.get(view.pod).container(view.name); known {
			out <- prometheus.MustNewConstMetric(killSwitchSeries, prometheus.GaugeValue, oneIf(delivered.on), view.labels()...)
		}
		if last, kept := c.store.Summary(keyOf(view.pod, view.name)); kept && last.PodUid == podUID(view.pod) && view.container.Injected() {
			out <- prometheus.MustNewConstMetric(previousReportSeries, prometheus.GaugeValue, float64(last.Ended.At.GetSeconds()), view.labels(reasonLabel(last.Reason))...)
		}
	}
}

// A runtime may give any reason.
func reasonLabel(reason string) string {
	if slices.Contains([]string{agentv1.EndedOOMKilled, "Error", "Completed"}, reason) {
		return reason
	}
	return agentv1.EndedUnknown
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
