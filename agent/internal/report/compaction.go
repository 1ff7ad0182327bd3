package report

import (
	"fmt"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

var compactionCauses = map[abi.CompactionState]string{
	abi.CompactionStateOff: "the mode is observe, or OAKUM_COMPACT is false",
	abi.CompactionStatePauseForbidden: "the threads cannot be paused, because ptrace is not allowed or a debugger is attached; " +
		"detach it, or check the seccomp profile and kernel.yama.ptrace_scope",
	abi.CompactionStatePauseUnsafe: "a thread stays in a system call that could not be resumed exactly after a pause; " +
		"it is tried again later, and /proc/PID/task/*/syscall shows the calls",
	abi.CompactionStatePauseSlow:     "the threads take too long to stop; it is tried again later, and more CPU or fewer busy threads would help",
	abi.CompactionStateMemoryPinned:  "the program's pages may be locked, protected or pinned for I/O, so they are left where they are",
	abi.CompactionStateOutOfMappings: "its share of the process's mappings is spent; raise vm.max_map_count on the node, and restart the process",
	abi.CompactionStateNoBacking:     "no file could be had for the merged pages; check that memfd_create is allowed, and ulimit -f",
}

// compactionCause says why pages are not being merged. It returns "" if they can be, or if the
// allocator is too old to say.
func compactionCause(state abi.CompactionState) string {
	cause, known := compactionCauses[state]
	if !known && state != abi.CompactionStateReady && state != abi.CompactionStateUnknown {
		return fmt.Sprintf("the allocator gives cause %d, which this oakum does not know", state)
	}
	return cause
}

func (s *Stats) setCompaction(t *abi.Totals) {
	s.CompactionState, s.CompactionCause = t.CompactionState.String(), compactionCause(t.CompactionState)
	s.CompactionSavedBytes, s.CompactedBytes, s.CompactionMappings = t.CompactionSavedBytes, t.CompactedBytes, t.CompactionMappings
	s.MergedPagesTotal, s.SplitPagesTotal = t.MergedPagesTotal, t.SplitPagesTotal
	s.PausesTotal, s.PausesAbandonedTotal, s.LongPausesTotal = t.PausesTotal, t.PausesAbandonedTotal, t.LongPausesTotal
	s.PausedSecondsTotal, s.LongestPauseSeconds = float64(t.PausedNsTotal)/1e9, float64(t.LongestPauseNs)/1e9
}

func (s *Stats) writeCompaction(text *strings.Builder) {
	switch {
	case s.CompactionState == abi.CompactionStateReady.String():
		text.WriteString("Compaction is on.\n")
	case s.CompactionState == abi.CompactionStateOff.String():
		fmt.Fprintf(text, "Compaction is off: %s.\n", s.CompactionCause)
	case s.CompactionCause != "":
		fmt.Fprintf(text, "Compaction is held up: %s.\n", s.CompactionCause)
	}
	if s.MergedPagesTotal > 0 {
		fmt.Fprintf(text, "Pages: %d merged and %d split again; merged pages hold %d mappings.\n",
			s.MergedPagesTotal, s.SplitPagesTotal, s.CompactionMappings)
	}
	if s.PausesTotal > 0 || s.PausesAbandonedTotal > 0 {
		fmt.Fprintf(text, "Pauses: %d used and %d given up, %v in all; the longest took %v.\n", s.PausesTotal, s.PausesAbandonedTotal,
			duration(s.PausedSecondsTotal).Round(time.Microsecond), duration(s.LongestPauseSeconds).Round(time.Microsecond))
	}
}
