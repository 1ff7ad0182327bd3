// Package metrics shows reports as Prometheus metrics.
// Imports: abi, api/v1, report.
package metrics

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// Group is a report with its own set of series, such as a container's.
type Group struct {
	Labels []string // the values of the collector's label names
	Report *agentv1.Report
	// WithoutAllocator leaves only the few series that need no stats.
	WithoutAllocator bool
}

// Collector is a prometheus.Collector with a bounded number of series for each group.
type Collector struct {
	groups       func() []Group
	labelNames   []string
	descriptions map[string]description

	mutex  sync.Mutex // makes scrapes take turns; guards totals
	totals map[string]*counterTotals
}

// NewCollector returns a collector that calls groups once a scrape, never concurrently. Their
// labels must differ. A group's series end as soon as it is no longer returned.
func NewCollector(labelNames []string, groups func() []Group) *Collector {
	c := &Collector{
		groups: groups, labelNames: labelNames,
		descriptions: map[string]description{}, totals: map[string]*counterTotals{},
	}
	for _, figure := range slices.Concat(gauges, sharedGauges, proofGauges, allCounters) {
		c.define(figure.name, figure.help)
	}
	for _, feature := range features {
		for _, figure := range feature.gauges {
			c.define(figure.name, figure.help)
		}
	}
	for _, gauge := range lifetimeGauges {
		c.define(gauge.name, gauge.help, "class")
	}
	c.define("oakum_processes", "Processes whose stats were read, by the mode in force.", "mode")
	c.define("oakum_unreadable_processes", "Processes whose stats segment could not be read.")
	c.define("oakum_spill_processes", "Processes by whether they can spill (ready) or why they cannot.", "state")
	c.define("oakum_adoption_processes", "Processes that miss their target, by whether cold pages can leave RAM (ready, swapping) or why they cannot.", "state")
	c.define("oakum_compaction_processes", "Processes by whether they can merge sparse pages (ready) or why they cannot.", "state")
	c.define("oakum_scan_processes", "Processes by how their last attempt at a scan ended.", "state")
	c.define("oakum_quarantine_processes", "Processes with a quarantine, by whether it is protecting or overflowing.", "state")
	c.define("oakum_dangling_site_bytes", "Freed bytes of one of the sites that dangling pointers hold most of.", "site")
	c.define("oakum_leak_sites", "Call stacks that are leaking.")
	c.define("oakum_leak_live_bytes", "Live bytes of all leaking call stacks.")
	c.define("oakum_leak_growth_bytes_per_second", "Growth of all leaking call stacks.")
	c.define("oakum_leak_held_flat_bytes_per_second", "The part of that growth which reclaim frees, so that it takes no memory.")
	c.define("oakum_leak_site_live_bytes", "Live bytes of one of the worst leaking sites.", "site")
	c.define("oakum_leak_site_growth_bytes_per_second", "Growth of one of the worst leaking sites.", "site")
	c.define("oakum_leak_site_stale_bytes", "Stale bytes of one of the worst leaking sites.", "site")
	c.define("oakum_leak_site_unreachable_bytes", "Unreachable bytes of one of the worst leaking sites, at the latest scans.", "site")
	c.define("oakum_leak_site_reachable_stale_bytes", "Reachable but stale bytes of one of the worst leaking sites, at the latest scans.", "site")
	c.define("oakum_cyclic_sites", "Call stacks that grow, but no further than their daily cycle explains.")
	c.define("oakum_memory_usage_bytes", "Memory in RAM: the cgroup's use if it has a limit, or else the footprint.", "basis")
	c.define("oakum_memory_part_bytes", "One of the parts that add up to oakum_memory_usage_bytes.", "part")
	c.define("oakum_container_verdict", "Always 1: what the container's memory does.", "verdict")
	c.define("oakum_container_memory_bytes", "The cgroup's memory of one kind.", "kind")
	c.define("oakum_container_oom_kill_timestamp_seconds", "When the kernel last killed in the container for want of memory, and why.", "cause")
	c.define("oakum_memory_growth_bytes_per_second", "How fast memory grows, whether or not a site is named.")
	c.define("oakum_exhaustion_limit_bytes", "The limit that the forecasts count down to.", "source")
	c.define("oakum_exhaustion_seconds", "Time until memory reaches the limit, counting what can still be spilled.")
	c.define("oakum_exhaustion_without_oakum_seconds", "Time until the leaks would reach the limit under glibc, with nothing spilled.")
	return c
}

func (c *Collector) define(name, help string, ownLabels ...string) {
	c.descriptions[name] = description{prometheus.NewDesc(name, help, slices.Concat(c.labelNames, ownLabels), nil), ownLabels}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, description := range c.descriptions {
		out <- description.Desc
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := time.Now()
	for _, group := range c.groups() {
		series := groupSeries{c.descriptions, labelPairs(nil, c.labelNames, group.Labels), out}
		if series.sendDiagnosis(group.Report.Summary); group.WithoutAllocator {
			continue
		}
		key := strings.Join(group.Labels, "\xff")
		if c.totals[key] == nil {
			c.totals[key] = newCounterTotals()
		}
		c.totals[key].record(group.Report.Processes, now)
		totals := c.totals[key].totals
		series.sendCounters(counters, totals)
		series.sendFeatures(totals[len(counters):], group.Report)
		series.sendGauges(group.Report)
	}
	maps.DeleteFunc(c.totals, func(_ string, group *counterTotals) bool { return now.Sub(group.seen) > rememberFor })
}
