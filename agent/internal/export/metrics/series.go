package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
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
		pairs = append(pairs, &dto.LabelPair{Name: &names[i], Value: new(values[i])})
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
		s.send(counter.name, prometheus.CounterValue, totals[i]/counter.perUnit)
	}
}

func (s groupSeries) sendGauges(processes []Process, readings []*Reading) {
	s.gauge("oakum_unreadable_processes", float64(len(processes)-len(readings)))
	s.sendStates(readings)
	if len(readings) == 0 {
		return // A size of zero would be a claim, and nothing is known.
	}
	for _, figure := range gauges {
		s.gauge(figure.name, figure.sum(readings))
	}
	for _, figure := range sharedGauges {
		if largest := figure.largest(readings); largest > 0 {
			s.gauge(figure.name, largest)
		}
	}
	s.sendLifetimes(readings)
	s.sendProof(readings)
	s.sendDangling(readings)
	overview := OverviewOf(processes)
	s.sendLeaks(overview)
	s.sendOutlook(overview.Memory, overview.Forecast)
}

func (s groupSeries) sendStates(readings []*Reading) {
	modes := map[string]float64{abi.ModeObserve.String(): 0, abi.ModeTolerate.String(): 0}
	spill, compaction, scan, quarantine := map[string]float64{}, map[string]float64{}, map[string]float64{}, map[string]float64{}
	for _, reading := range readings {
		t := &reading.Totals
		modes[t.Mode.String()]++
		spill[t.SpillState.String()]++
		if t.CompactionState != abi.CompactionStateUnknown {
			compaction[t.CompactionState.String()]++
		}
		if t.ScanState != abi.ScanStateUnknown {
			scan[t.ScanState.String()]++
		}
		if t.QuarantineState != abi.QuarantineStateOff {
			quarantine[t.QuarantineState.String()]++
		}
	}
	s.sendCounts("oakum_processes", modes)
	s.sendCounts("oakum_spill_processes", spill)
	s.sendCounts("oakum_compaction_processes", compaction)
	s.sendCounts("oakum_scan_processes", scan)
	s.sendCounts("oakum_quarantine_processes", quarantine)
}

func (s groupSeries) sendCounts(name string, byLabel map[string]float64) {
	for label, count := range byLabel {
		s.gauge(name, count, label)
	}
}

func (s groupSeries) sendLeaks(overview Overview) {
	s.gauge("oakum_leak_sites", float64(overview.Leaks.Sites))
	s.gauge("oakum_leak_live_bytes", overview.Leaks.LiveBytes)
	s.gauge("oakum_leak_growth_bytes_per_second", overview.Leaks.GrowthBytesPerSecond)
	if held := overview.Leaks.HeldFlatBytesPerSecond; held > 0 {
		s.gauge("oakum_leak_held_flat_bytes_per_second", held)
	}
	s.gauge("oakum_cyclic_sites", float64(overview.CyclicSites))
	for _, leak := range overview.Worst {
		s.gauge("oakum_leak_site_live_bytes", leak.LiveBytes, leak.Name)
		s.gauge("oakum_leak_site_stale_bytes", leak.StaleBytes, leak.Name)
		s.gauge("oakum_leak_site_growth_bytes_per_second", leak.GrowthBytesPerSecond, leak.Name)
		if leak.Proved {
			s.gauge("oakum_leak_site_unreachable_bytes", leak.UnreachableBytes, leak.Name)
			s.gauge("oakum_leak_site_reachable_stale_bytes", leak.ReachableStaleBytes, leak.Name)
		}
	}
}

func (s groupSeries) sendOutlook(split analyze.Split, forecast analyze.Forecast) {
	s.gauge("oakum_memory_usage_bytes", float64(split.TotalBytes), string(split.Basis))
	for _, part := range split.Parts() {
		s.gauge("oakum_memory_part_bytes", float64(part.Bytes), part.Name)
	}
	if forecast.LimitSource != analyze.LimitNone {
		s.gauge("oakum_exhaustion_limit_bytes", float64(forecast.LimitBytes), string(forecast.LimitSource))
	}
	if forecast.ExhaustionSeconds != nil {
		s.gauge("oakum_exhaustion_seconds", *forecast.ExhaustionSeconds)
	}
	if forecast.ExhaustionWithoutOakumSeconds != nil {
		s.gauge("oakum_exhaustion_without_oakum_seconds", *forecast.ExhaustionWithoutOakumSeconds)
	}
}
