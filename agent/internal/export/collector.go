// Package export turns snapshots into Prometheus metrics. It depends on shm, analyze and the
// Prometheus client, and knows nothing of how processes are found.
package export

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"

	"oakum.io/oakum/agent/internal/shm"
)

const maxLabelBytes = 200

// Collector is a prometheus.Collector with a bounded number of series for each group.
type Collector struct {
	groups       func() []Group
	labelNames   []string
	descriptions map[string]*prometheus.Desc

	mutex   sync.Mutex // makes scrapes take turns; guards ledgers
	ledgers map[string]*ledger
}

// NewCollector returns a collector that calls groups once a scrape, never concurrently. Groups with
// equal labels are merged. A group's series end as soon as it is no longer returned.
func NewCollector(labelNames []string, groups func() []Group) *Collector {
	c := &Collector{
		groups: groups, labelNames: labelNames,
		descriptions: map[string]*prometheus.Desc{}, ledgers: map[string]*ledger{},
	}
	for _, figure := range slices.Concat(gauges, sharedGauges, counters[:]) {
		c.define(figure.name, figure.help)
	}
	c.define("oakum_processes", "Processes whose stats were read, by the mode in force.", "mode")
	c.define("oakum_unreadable_processes", "Processes whose stats segment could not be read.")
	c.define("oakum_spill_processes", "Processes by whether they can spill (ready) or why they cannot.", "state")
	c.define("oakum_leak_sites", "Call stacks that are leaking.")
	c.define("oakum_leak_live_bytes", "Live bytes of all leaking call stacks.")
	c.define("oakum_leak_growth_bytes_per_second", "Growth of all leaking call stacks.")
	c.define("oakum_leak_site_live_bytes", "Live bytes of one of the worst leaking sites.", "site")
	c.define("oakum_leak_site_growth_bytes_per_second", "Growth of one of the worst leaking sites.", "site")
	return c
}

func (c *Collector) define(name, help string, ownLabels ...string) {
	c.descriptions[name] = prometheus.NewDesc(name, help, slices.Concat(c.labelNames, ownLabels), nil)
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, description := range c.descriptions {
		out <- description
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := time.Now()
	for key, group := range mergeGroups(c.groups()) {
		if c.ledgers[key] == nil {
			c.ledgers[key] = &ledger{processes: map[string]*account{}}
		}
		c.ledgers[key].record(group.Processes, now)
		series := groupSeries{c.descriptions, group.Labels, out}
		for i, counter := range counters {
			series.send(counter.name, prometheus.CounterValue, c.ledgers[key].totals[i]/counter.perUnit)
		}
		series.sendGauges(group.Processes)
	}
	maps.DeleteFunc(c.ledgers, func(_ string, l *ledger) bool { return now.Sub(l.seen) > rememberFor })
}

func mergeGroups(groups []Group) map[string]Group {
	merged := make(map[string]Group, len(groups))
	for _, group := range groups {
		labels := make([]string, len(group.Labels))
		for i, label := range group.Labels {
			labels[i] = strings.ToValidUTF8(label, "\uFFFD")
		}
		key := strings.Join(labels, "\xff")
		merged[key] = Group{labels, append(merged[key].Processes, group.Processes...)}
	}
	return merged
}

// labelValue drops control characters too, since a scrape is often read in a terminal.
func labelValue(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text[:min(len(text), maxLabelBytes)])
}

type groupSeries struct {
	descriptions map[string]*prometheus.Desc
	labels       []string
	out          chan<- prometheus.Metric
}

func (s groupSeries) send(name string, kind prometheus.ValueType, value float64, ownLabels ...string) {
	metric, err := prometheus.NewConstMetric(s.descriptions[name], kind, value, slices.Concat(s.labels, ownLabels)...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(s.descriptions[name], err)
	}
	s.out <- metric
}

func (s groupSeries) gauge(name string, value float64, ownLabels ...string) {
	s.send(name, prometheus.GaugeValue, value, ownLabels...)
}

func (s groupSeries) sendGauges(processes []Process) {
	var readings []*Reading
	for _, process := range processes {
		if process.Reading != nil {
			readings = append(readings, process.Reading)
		}
	}
	s.gauge("oakum_unreadable_processes", float64(len(processes)-len(readings)))
	s.sendStates(readings)
	if len(readings) == 0 {
		return // A size of zero would be a claim, and nothing is known.
	}
	for _, figure := range gauges {
		var sum float64
		for _, reading := range readings {
			sum += float64(figure.value(&reading.Totals))
		}
		s.gauge(figure.name, sum/figure.perUnit)
	}
	for _, figure := range sharedGauges {
		var largest uint64
		for _, reading := range readings {
			largest = max(largest, figure.value(&reading.Totals))
		}
		if largest > 0 {
			s.gauge(figure.name, float64(largest)/figure.perUnit)
		}
	}
	s.sendLeaks(readings)
}

func (s groupSeries) sendStates(readings []*Reading) {
	modes := map[string]float64{shm.ModeObserve.String(): 0, shm.ModeTolerate.String(): 0}
	states := map[string]float64{}
	for _, reading := range readings {
		modes[reading.Totals.Mode.String()]++
		states[reading.Totals.SpillState.String()]++
	}
	for mode, count := range modes {
		s.gauge("oakum_processes", count, mode)
	}
	for state, count := range states {
		s.gauge("oakum_spill_processes", count, state)
	}
}

func (s groupSeries) sendLeaks(readings []*Reading) {
	var all Leak
	byName := map[string]Leak{}
	for _, reading := range readings {
		all.add(reading.Leaks)
		for _, leak := range reading.Worst {
			leak.add(byName[leak.Name])
			byName[leak.Name] = leak
		}
	}
	s.gauge("oakum_leak_sites", float64(all.Sites))
	s.gauge("oakum_leak_live_bytes", all.LiveBytes)
	s.gauge("oakum_leak_growth_bytes_per_second", all.GrowthBytesPerSecond)

	worst := slices.SortedFunc(maps.Values(byName), func(a, b Leak) int {
		return cmp.Or(cmp.Compare(b.GrowthBytesPerSecond, a.GrowthBytesPerSecond),
			cmp.Compare(b.LiveBytes, a.LiveBytes), cmp.Compare(a.Name, b.Name))
	})
	for _, leak := range worst[:min(len(worst), MaxLeakSites)] {
		s.gauge("oakum_leak_site_live_bytes", leak.LiveBytes, leak.Name)
		s.gauge("oakum_leak_site_growth_bytes_per_second", leak.GrowthBytesPerSecond, leak.Name)
	}
}
