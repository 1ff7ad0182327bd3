package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

type description struct {
	*prometheus.Desc
	ownLabels []string
}

// A sample shares its group's labels. The client's constant metrics would copy and sort them for each
// series, which is most of a scrape's garbage.
type sample struct {
	description *prometheus.Desc
	labels      []*dto.LabelPair
	kind        prometheus.ValueType
	value       float64
}

func (s *sample) Desc() *prometheus.Desc { return s.description }

func (s *sample) Write(out *dto.Metric) error {
	out.Label = s.labels
	if s.kind == prometheus.CounterValue {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

func labelPairs(shared []*dto.LabelPair, names, values []string) []*dto.LabelPair {
	if len(names) == 0 {
		return shared
	}
	pairs := append(make([]*dto.LabelPair, 0, len(shared)+len(names)), shared...)
	for i := range names {
		pairs = append(pairs, &dto.LabelPair{Name: &names[i], Value: new(strings.ToValidUTF8(values[i], "\uFFFD"))})
	}
	slices.SortFunc(pairs, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	return pairs
}

type groupSeries struct {
	descriptions map[string]description
	labels       []*dto.LabelPair
	out          chan<- prometheus.Metric
}

func (s groupSeries) send(name string, kind prometheus.ValueType, value float64, ownLabels ...string) {
	described := s.descriptions[name]
	s.out <- &sample{described.Desc, labelPairs(s.labels, described.ownLabels, ownLabels), kind, value}
}

func (s groupSeries) gauge(name string, value float64, ownLabels ...string) {
	s.send(name, prometheus.GaugeValue, value, ownLabels...)
}

func (s groupSeries) sendCounters(figures []figure, totals []float64) {
	for i, counter := range figures {
		s.send(counter.name, prometheus.CounterValue, totals[i])
	}
}

func (s groupSeries) sendFigures(figures []figure, from proto.Message) {
	for _, figure := range figures {
		s.gauge(figure.name, figure.in(from))
	}
}

func (s groupSeries) sendGauges(r *agentv1.Report) {
	s.gauge("oakum_unreadable_processes", float64(len(r.Processes)-int(r.Summary.Processes)))
	s.sendStates(r.Processes)
	if !r.Stats.Active {
		return // A size of zero would be a claim, and nothing is known.
	}
	s.sendFigures(gauges, r.Stats)
	for _, figure := range sharedGauges {
		if value := figure.in(r.Stats); value > 0 {
			s.gauge(figure.name, value)
		}
	}
	if r.Stats.Proof != nil {
		s.sendFigures(proofGauges, r.Stats.Proof)
	}
	s.sendLifetimes(r.Stats.LifetimeClasses)
	s.sendLeaks(r)
	s.sendSites(r.Leaks)
	s.sendOutlook(r.Summary.Memory, r.Summary.Forecast)
}

// labelled sums the series that have one label of their own, by name and label.
type labelled map[[2]string]float64

func (l labelled) add(name, label string, value float64) { l[[2]string{name, label}] += value }

func (s groupSeries) sendLabelled(sums labelled) {
	for series, value := range sums {
		s.gauge(series[0], value, series[1])
	}
}

func (s groupSeries) sendStates(processes []*agentv1.Process) {
	counts := labelled{}
	counts.add("oakum_processes", abi.ModeObserve.String(), 0)
	counts.add("oakum_processes", abi.ModeTolerate.String(), 0)
	for _, process := range processes {
		if process.Stats == nil {
			continue
		}
		counts.add("oakum_processes", process.Stats.Mode, 1)
		counts.add("oakum_spill_processes", process.Stats.SpillState, 1)
		counts.add("oakum_compaction_processes", process.Stats.CompactionState, 1)
		counts.add("oakum_scan_processes", process.Stats.ScanState, 1)
		if process.Stats.OverTargetBytes > 0 {
			counts.add("oakum_adoption_processes", process.Stats.AdoptionState, 1)
		}
		if hasQuarantine(process.Stats) {
			counts.add("oakum_quarantine_processes", process.Stats.QuarantineState, 1)
		}
	}
	s.sendLabelled(counts)
}

func (s groupSeries) sendLeaks(r *agentv1.Report) {
	s.gauge("oakum_leak_sites", float64(r.Summary.Leaks.Sites))
	s.gauge("oakum_leak_live_bytes", float64(r.Summary.Leaks.LiveBytes))
	s.gauge("oakum_leak_growth_bytes_per_second", r.Summary.Leaks.GrowthBytesPerSecond)
	if r.HeldFlatBytesPerSecond > 0 {
		s.gauge("oakum_leak_held_flat_bytes_per_second", r.HeldFlatBytesPerSecond)
	}
	s.gauge("oakum_cyclic_sites", float64(r.CyclicSites))
}

// Sites that differ only beyond their label share its series.
func (s groupSeries) sendSites(leaks *agentv1.Leaks) {
	sums := labelled{}
	for _, site := range leaks.Sites {
		label := report.Label(site.Stack)
		sums.add("oakum_leak_site_live_bytes", label, float64(site.LiveBytes))
		sums.add("oakum_leak_site_stale_bytes", label, float64(site.StaleBytes))
		sums.add("oakum_leak_site_growth_bytes_per_second", label, site.GrowthBytesPerSecond)
		if site.UnreachableBytes != nil {
			sums.add("oakum_leak_site_unreachable_bytes", label, float64(site.GetUnreachableBytes()))
			sums.add("oakum_leak_site_reachable_stale_bytes", label, float64(site.GetReachableStaleBytes()))
		}
	}
	for _, site := range leaks.DanglingSites {
		sums.add("oakum_dangling_site_bytes", report.Label(site.Stack), float64(site.DanglingBytes))
	}
	s.sendLabelled(sums)
}

// sendDiagnosis sends at most nine series, which every container has.
func (s groupSeries) sendDiagnosis(summary *agentv1.Container) {
	if summary.Verdict != "" {
		s.gauge("oakum_container_verdict", 1, summary.Verdict)
	}
	for _, kind := range summary.Split.Kinds() {
		s.gauge("oakum_container_memory_bytes", float64(kind.Bytes), kind.Name)
	}
	if kill := summary.OomKill; kill != nil {
		s.gauge("oakum_container_oom_kill_timestamp_seconds", float64(kill.At.GetSeconds()), kill.Cause)
	}
	forecast := summary.Forecast
	if forecast.GetLimitBytes() > 0 {
		s.gauge("oakum_exhaustion_limit_bytes", float64(forecast.LimitBytes), forecast.LimitSource)
	}
	if summary.Verdict != agentv1.VerdictUnknown && forecast != nil {
		s.gauge("oakum_memory_growth_bytes_per_second", forecast.GrowthBytesPerSecond)
	}
	if forecast != nil && forecast.ExhaustionSeconds != nil {
		s.gauge("oakum_exhaustion_seconds", *forecast.ExhaustionSeconds)
	}
}

func (s groupSeries) sendOutlook(memory *agentv1.Memory, forecast *agentv1.Forecast) {
	s.gauge("oakum_memory_usage_bytes", float64(memory.TotalBytes), memory.Basis)
	for _, part := range memory.Parts() {
		s.gauge("oakum_memory_part_bytes", float64(part.Bytes), part.Name)
	}
	if forecast.ExhaustionWithoutOakumSeconds != nil {
		s.gauge("oakum_exhaustion_without_oakum_seconds", *forecast.ExhaustionWithoutOakumSeconds)
	}
}
