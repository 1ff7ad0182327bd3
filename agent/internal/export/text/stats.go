// Package text lays out reports for people. Text from a process never leaves it with a control
// character in it.
// Imports: abi, api/v1, report.
package text

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

const tableSizeClasses = 8

// Stats is the output of `oakum stats`.
type Stats struct{ *agentv1.Stats }

// WriteTable writes the report for a person.
func (s Stats) WriteTable(out io.Writer) error {
	var text strings.Builder
	row := func(name string, bytes uint64, remark string) {
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-16s %10s  %s", name, report.Size(bytes), remark), " ") + "\n")
	}
	fmt.Fprintf(&text, "pid %d (%s)", s.Pid, report.Printable(s.Command))
	if s.Active {
		fmt.Fprintf(&text, ", mode %s, measured for %v", report.Printable(s.Mode), duration(s.UptimeSeconds).Round(time.Second))
	}
	text.WriteString("\n")
	if s.Note != "" {
		text.WriteString(report.Printable(s.Note) + "\n")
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
	}
	row("  stale", s.StaleBytes, fmt.Sprintf("untouched for %v", duration(s.StaleAfterSeconds)))
	if s.StalenessUnknownBytes > 0 {
		row("  perhaps stale", s.StalenessUnknownBytes, "as old, but oakum cannot see whether it is touched")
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

	fmt.Fprintf(&text, "\n%s\n", s.spilling())
	s.writeAdoption(&text)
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

func (s Stats) spilling() string {
	if s.AdoptionState == abi.AdoptionStateSwapping.String() {
		return "Memory is short. Cold pages go to the cgroup's swap, and to the spill file once that is full."
	}
	state := "Spilling is on."
	if s.SpillCause != "" {
		state = "Spilling is off: " + report.Printable(s.SpillCause) + "."
	}
	switch {
	case s.Shortage == abi.ShortageShort.String():
		return "Memory is short. " + state
	case s.Shortage == abi.ShortageRoom.String() && s.SpillCause == "":
		return "There is room, so memory is only watched. Spilling starts when memory is short."
	}
	return state
}

func (s Stats) targetRemark() string {
	switch s.MemoryTargetSource {
	case abi.TargetSourceSetting.String():
		return "target " + report.Size(s.MemoryTargetBytes)
	case abi.TargetSourceCgroup.String():
		return fmt.Sprintf("its cgroup uses %s; target %s, limit %s",
			report.Size(s.CgroupUsageBytes), report.Size(s.MemoryTargetBytes), report.Size(s.CgroupLimitBytes))
	}
	return "no target"
}

func (s Stats) spillFileRemark() string {
	remark := "in " + report.Printable(s.SpillDirectory)
	if s.SpillLimitBytes > 0 {
		remark += ", limit " + report.Size(s.SpillLimitBytes)
	}
	return remark
}

func (s Stats) writeSizeClasses(text *strings.Builder) {
	if len(s.SizeClasses) == 0 {
		return
	}
	classes := slices.SortedStableFunc(slices.Values(s.SizeClasses), func(a, b *agentv1.SizeClass) int {
		return cmp.Compare(b.FragmentationBytes, a.FragmentationBytes)
	})
	fmt.Fprintf(text, "\n%10s %12s %15s\n", "SLOT BYTES", "LIVE", "FRAGMENTATION")
	for _, class := range classes[:min(len(classes), tableSizeClasses)] {
		slot := "large"
		if class.SlotBytes > 0 {
			slot = strconv.FormatUint(class.SlotBytes, 10)
		}
		fmt.Fprintf(text, "%10s %12s %15s\n", slot, report.Size(class.LiveBytes), report.Size(class.FragmentationBytes))
	}
	if rest := len(classes) - tableSizeClasses; rest > 0 {
		fmt.Fprintf(text, "--json lists %d more.\n", rest)
	}
	if s.CompactionSavedBytes > 0 {
		text.WriteString("Here, fragmentation includes what compaction saves.\n")
	}
}
