package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
)

const (
	tableSizeClasses = 8
	oldSnapshot      = 10 * time.Second
)

// Stats is the report of `oakum stats`, in the shape of its JSON.
type Stats struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
	// Active is false while the process has the library but no segment. Only its footprint is known then.
	Active        bool    `json:"active"`
	Note          string  `json:"note,omitempty"`
	Mode          string  `json:"mode"`
	UptimeSeconds float64 `json:"uptime_seconds"`

	FootprintBytes uint64  `json:"footprint_bytes"`
	VisibleBytes   uint64  `json:"visible_bytes"`
	VisibleRatio   float64 `json:"visible_ratio"`

	LiveBytes            uint64 `json:"live_bytes"`
	WatchedBytes         uint64 `json:"watched_bytes"`
	StaleBytes           uint64 `json:"stale_bytes"`
	SpilledBytes         uint64 `json:"spilled_bytes"`
	ResidentBytes        uint64 `json:"resident_bytes"`
	FragmentationBytes   uint64 `json:"fragmentation_bytes"`
	CachedBytes          uint64 `json:"cached_bytes"`
	MetadataBytes        uint64 `json:"metadata_bytes"`
	CompactionSavedBytes uint64 `json:"compaction_saved_bytes"`
	ReclaimedBytes       uint64 `json:"reclaimed_bytes"` // freed by the allocator since the start
	QuarantinedBytes     uint64 `json:"quarantined_bytes"`

	MemoryTargetBytes  uint64  `json:"memory_target_bytes"`
	MemoryTargetSource string  `json:"memory_target_source"`
	CgroupLimitBytes   uint64  `json:"cgroup_limit_bytes"`
	CgroupUsageBytes   uint64  `json:"cgroup_usage_bytes"`
	StaleAfterSeconds  float64 `json:"stale_after_seconds"`

	SpillState      string `json:"spill_state"`
	SpillCause      string `json:"spill_cause,omitempty"`
	SpillDirectory  string `json:"spill_directory"`
	SpillFileBytes  uint64 `json:"spill_file_bytes"`
	SpillLimitBytes uint64 `json:"spill_limit_bytes"`

	EvictedBytesTotal         uint64  `json:"evicted_bytes_total"`
	ReturnedBytesTotal        uint64  `json:"returned_bytes_total"`
	RewarmedBytesTotal        uint64  `json:"rewarmed_bytes_total"`
	ReleasedBytesTotal        uint64  `json:"released_bytes_total"`
	AgeingFaultsTotal         uint64  `json:"ageing_faults_total"`
	SpillFaultsTotal          uint64  `json:"spill_faults_total"`
	FaultCostSecondsTotal     float64 `json:"fault_cost_seconds_total"`
	BackgroundCPUSecondsTotal float64 `json:"background_cpu_seconds_total"`
	SamplesTotal              uint64  `json:"samples_total"`
	DroppedSamplesTotal       uint64  `json:"dropped_samples_total"`

	CompactionState      string  `json:"compaction_state"`
	CompactionCause      string  `json:"compaction_cause,omitempty"`
	CompactedBytes       uint64  `json:"compacted_bytes"`
	CompactionMappings   uint64  `json:"compaction_mappings"`
	MergedPagesTotal     uint64  `json:"merged_pages_total"`
	SplitPagesTotal      uint64  `json:"split_pages_total"`
	PausesTotal          uint64  `json:"pauses_total"`
	PausesAbandonedTotal uint64  `json:"pauses_abandoned_total"`
	LongPausesTotal      uint64  `json:"long_pauses_total"`
	PausedSecondsTotal   float64 `json:"paused_seconds_total"`
	LongestPauseSeconds  float64 `json:"longest_pause_seconds"`

	ScanState           string  `json:"scan_state"`
	ScanCause           string  `json:"scan_cause,omitempty"`
	ScansTotal          uint64  `json:"scans_total"`
	ScansSkippedTotal   uint64  `json:"scans_skipped_total"`
	ScanCPUSecondsTotal float64 `json:"scan_cpu_seconds_total"`
	Proof               *Proof  `json:"proof,omitempty"` // nil until a scan has been completed
	ReclaimedObjects    uint64  `json:"reclaimed_objects"`

	QuarantineState             string `json:"quarantine_state"`
	ReleasedUncheckedBytesTotal uint64 `json:"released_unchecked_bytes_total"`
	// Only quarantine can tell these two, so they are nil without it.
	DanglingBytes    *uint64 `json:"dangling_bytes,omitempty"`
	DoubleFreesTotal *uint64 `json:"double_frees_total,omitempty"`

	PlacedSites            uint64 `json:"placed_sites"`
	HugePagesPromotedTotal uint64 `json:"huge_pages_promoted_total"`
	HugePagesDemotedTotal  uint64 `json:"huge_pages_demoted_total"`
	HugePagesReleasedTotal uint64 `json:"huge_pages_released_total"`
	PredictionsExactTotal  uint64 `json:"predictions_exact_total"`
	PredictionsOneOffTotal uint64 `json:"predictions_one_off_total"`
	PredictionsWrongTotal  uint64 `json:"predictions_wrong_total"`

	SizeClasses     []SizeClass     `json:"size_classes"`
	LifetimeClasses []LifetimeClass `json:"lifetime_classes"`

	// Both are nil unless Active.
	Memory   *analyze.Split    `json:"memory,omitempty"`
	Forecast *analyze.Forecast `json:"forecast,omitempty"`
}

// SizeClass is the spans of one slot size. A SlotBytes of 0 stands for all large objects.
type SizeClass struct {
	SlotBytes          uint64 `json:"slot_bytes"`
	LiveBytes          uint64 `json:"live_bytes"`
	FragmentationBytes uint64 `json:"fragmentation_bytes"`
}

// InactiveStats reports on a process that has the library but no segment.
func InactiveStats(pid int, command string, footprintBytes uint64, note string) *Stats {
	return &Stats{
		PID: pid, Command: command, FootprintBytes: footprintBytes, Note: note,
		SizeClasses: []SizeClass{}, LifetimeClasses: []LifetimeClass{},
	}
}

// NewStats reports on a snapshot as of now.
func NewStats(pid int, snapshot *abi.Snapshot, now time.Time) *Stats {
	return ContainerStats(judgedAlone(pid, snapshot), now)
}

func plainStats(pid int, snapshot *abi.Snapshot, now time.Time) *Stats {
	t := &snapshot.Totals
	visible := min(t.ResidentBytes+t.MetadataBytes+t.QuarantinedBytes, t.FootprintBytes)
	stats := &Stats{
		PID: pid, Command: snapshot.Command, Active: true, Note: ageNote(t, now),
		Mode: t.Mode.String(), UptimeSeconds: float64(t.UptimeMs) / 1e3,
		FootprintBytes: t.FootprintBytes, VisibleBytes: visible, VisibleRatio: share(visible, t.FootprintBytes),
		LiveBytes: t.LiveBytes, WatchedBytes: t.WatchedBytes, StaleBytes: t.StaleBytes, SpilledBytes: t.SpilledBytes,
		ResidentBytes: t.ResidentBytes, FragmentationBytes: t.FragmentationBytes,
		CachedBytes: t.CachedBytes, MetadataBytes: t.MetadataBytes,
		MemoryTargetBytes: t.MemoryTargetBytes, MemoryTargetSource: t.TargetSource.String(),
		CgroupLimitBytes: t.CgroupLimitBytes, CgroupUsageBytes: t.CgroupUsageBytes,
		StaleAfterSeconds: float64(t.StaleAfterMs) / 1e3,
		SpillState:        t.SpillState.String(), SpillCause: SpillCause(t), SpillDirectory: snapshot.SpillDirectory,
		SpillFileBytes: t.SpillFileBytes, SpillLimitBytes: t.SpillLimitBytes,
		EvictedBytesTotal: t.EvictedBytesTotal, ReturnedBytesTotal: t.ReturnedBytesTotal,
		RewarmedBytesTotal: t.RewarmedBytesTotal, ReleasedBytesTotal: t.ReleasedBytesTotal,
		AgeingFaultsTotal: t.AgeingFaultsTotal, SpillFaultsTotal: t.SpillFaultsTotal,
		FaultCostSecondsTotal: float64(t.FaultCostNsTotal) / 1e9, BackgroundCPUSecondsTotal: float64(t.BackgroundCPUNsTotal) / 1e9,
		SamplesTotal: t.SamplesTotal, DroppedSamplesTotal: t.DroppedSamplesTotal,
		SizeClasses: []SizeClass{},
	}
	stats.setCompaction(t)
	stats.setScans(t)
	stats.setQuarantine(t)
	stats.setLifetimes(snapshot)
	for _, class := range snapshot.SizeClasses {
		if class.LiveBytes > 0 || class.FragmentationBytes > 0 {
			stats.SizeClasses = append(stats.SizeClasses, SizeClass(class))
		}
	}
	return stats
}

func ageNote(totals *abi.Totals, now time.Time) string {
	age := now.Sub(time.UnixMilli(int64(totals.TakenUnixMs)))
	if age < oldSnapshot {
		return ""
	}
	return fmt.Sprintf("These figures are %v old: the process may be stopped, or short of CPU.", age.Round(time.Second))
}

// WriteTable writes the report for a person.
func (s *Stats) WriteTable(out io.Writer) error {
	var text strings.Builder
	row := func(name string, bytes uint64, remark string) {
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-16s %10s  %s", name, Size(bytes), remark), " ") + "\n")
	}
	fmt.Fprintf(&text, "pid %d (%s)", s.PID, Printable(s.Command))
	if s.Active {
		fmt.Fprintf(&text, ", mode %s, measured for %v", s.Mode, duration(s.UptimeSeconds).Round(time.Second))
	}
	text.WriteString("\n")
	if s.Note != "" {
		text.WriteString(s.Note + "\n")
	}
	text.WriteString("\n")
	if !s.Active {
		row("Footprint", s.FootprintBytes, "")
		_, err := io.WriteString(out, text.String())
		return err
	}

	row("Footprint", s.FootprintBytes, s.targetRemark())
	row("  allocator's", s.VisibleBytes, fmt.Sprintf("oakum can see %.0f%% of the footprint", 100*s.VisibleRatio))
	row("  outside malloc", s.FootprintBytes-s.VisibleBytes, "stacks, page tables, mmap, a runtime's own heap")
	row("Live", s.LiveBytes, "allocated and not freed")
	if s.Mode != abi.ModeObserve.String() {
		row("  watched", s.WatchedBytes, "from growing sites")
		row("  stale", s.StaleBytes, fmt.Sprintf("untouched for %v", duration(s.StaleAfterSeconds)))
	}
	row("  spilled", s.SpilledBytes, "out of RAM")
	if s.CompactedBytes > 0 {
		row("  compacted", s.CompactedBytes, "on merged pages")
	}
	if s.Proof != nil {
		row("  unreachable", s.Proof.UnreachableBytes, "no pointer led to it at the last scan")
	}
	if s.Mode == abi.ModeReclaim.String() || s.ReclaimedBytes > 0 {
		row("Reclaimed", s.ReclaimedBytes, fmt.Sprintf("%d leaked objects, freed by oakum so far", s.ReclaimedObjects))
	}
	if s.DanglingBytes != nil {
		row("Quarantined", s.QuarantinedBytes, "freed, and not yet reusable")
		row("  dangling", *s.DanglingBytes, "a pointer still leads to it; 'leaks' lists the sites")
	}
	row("Fragmentation", s.FragmentationBytes, "free slots among live objects")
	if s.CompactionSavedBytes > 0 {
		row("Compaction saves", s.CompactionSavedBytes, "more free slots, which no longer take RAM")
	}
	row("Cached", s.CachedBytes, "free, kept for reuse")
	row("Metadata", s.MetadataBytes, "")
	row("Spill file", s.SpillFileBytes, s.spillFileRemark())
	writeSplit(&text, s.Memory)
	writeForecast(&text, s.Forecast)

	if s.SpillCause == "" {
		text.WriteString("\nSpilling is on.\n")
	} else {
		fmt.Fprintf(&text, "\nSpilling is off: %s.\n", s.SpillCause)
	}
	fmt.Fprintf(&text, "Faults: %d from ageing and %d on spilled pages, costing about %v.\n",
		s.AgeingFaultsTotal, s.SpillFaultsTotal, duration(s.FaultCostSecondsTotal).Round(time.Millisecond))
	s.writeCompaction(&text)
	s.writeScans(&text)
	s.writeQuarantine(&text)
	s.writeSizeClasses(&text)
	s.writeLifetimes(&text)
	_, err := io.WriteString(out, text.String())
	return err
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (s *Stats) targetRemark() string {
	switch s.MemoryTargetSource {
	case abi.TargetSourceSetting.String():
		return "target " + Size(s.MemoryTargetBytes)
	case abi.TargetSourceCgroup.String():
		return fmt.Sprintf("its cgroup uses %s; target %s, limit %s",
			Size(s.CgroupUsageBytes), Size(s.MemoryTargetBytes), Size(s.CgroupLimitBytes))
	}
	return "no target"
}

func (s *Stats) spillFileRemark() string {
	remark := "in " + Printable(s.SpillDirectory)
	if s.SpillLimitBytes > 0 {
		remark += ", limit " + Size(s.SpillLimitBytes)
	}
	return remark
}

func (s *Stats) writeSizeClasses(text *strings.Builder) {
	if len(s.SizeClasses) == 0 {
		return
	}
	classes := slices.SortedStableFunc(slices.Values(s.SizeClasses), func(a, b SizeClass) int {
		return cmp.Compare(b.FragmentationBytes, a.FragmentationBytes)
	})
	fmt.Fprintf(text, "\n%10s %12s %15s\n", "SLOT BYTES", "LIVE", "FRAGMENTATION")
	for _, class := range classes[:min(len(classes), tableSizeClasses)] {
		slot := "large"
		if class.SlotBytes > 0 {
			slot = strconv.FormatUint(class.SlotBytes, 10)
		}
		fmt.Fprintf(text, "%10s %12s %15s\n", slot, Size(class.LiveBytes), Size(class.FragmentationBytes))
	}
	if rest := len(classes) - tableSizeClasses; rest > 0 {
		fmt.Fprintf(text, "--json lists %d more.\n", rest)
	}
	if s.CompactionSavedBytes > 0 {
		text.WriteString("Here, fragmentation includes what compaction saves.\n")
	}
}
