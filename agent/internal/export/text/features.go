package text

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

func (s Stats) writeAdoption(text *strings.Builder) {
	if s.OverTargetBytes > 0 {
		fmt.Fprintf(text, "The target is missed by %s: %s is in use, and %s cannot be moved.\n",
			report.Size(s.OverTargetBytes), report.Size(s.InUseBytes), report.Size(s.UnmovableBytes))
	}
	switch {
	case s.AdoptionCause != "" && s.Shortage == abi.ShortageShort.String() && s.AdoptionCause != s.SpillCause:
		fmt.Fprintf(text, "Only new objects of growing sites can spill: %s.\n", report.Printable(s.AdoptionCause))
	case s.AdoptionCause == "" && s.UnmovableBytes > 0:
		text.WriteString("What cannot be moved lies outside malloc, is locked or protected, or is shared with a forked process.\n")
	}
}

func (s Stats) writeCompaction(text *strings.Builder) {
	switch {
	case s.CompactionState == abi.CompactionStateReady.String():
		text.WriteString("Compaction is on.\n")
	case s.CompactionState == abi.CompactionStateOff.String():
		fmt.Fprintf(text, "Compaction is off: %s.\n", report.Printable(s.CompactionCause))
	case s.CompactionCause != "":
		fmt.Fprintf(text, "Compaction is held up: %s.\n", report.Printable(s.CompactionCause))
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

func (s Stats) writeScans(text *strings.Builder) {
	writeProof(text, s.Proof)
	switch {
	case s.ScanState == abi.ScanStateNotYet.String():
		text.WriteString("There has been no scan for unreachable memory; 'leaks --prove' asks for one.\n")
	case s.ScanState == abi.ScanStateOff.String():
		text.WriteString("Scans for unreachable memory are off; 'leaks --prove' says how to turn them on.\n")
	case s.ScanCause != "":
		fmt.Fprintf(text, "The last scan fell short: %s.\n", report.Printable(s.ScanCause))
	}
	if s.ScansTotal > 0 || s.ScansSkippedTotal > 0 {
		fmt.Fprintf(text, "Scans: %d done and %d skipped, costing %v of CPU.\n",
			s.ScansTotal, s.ScansSkippedTotal, duration(s.ScanCpuSecondsTotal).Round(time.Millisecond))
	}
}

func writeProof(text *strings.Builder, proof *agentv1.Proof) {
	if proof != nil {
		fmt.Fprintf(text, "A scan %s found %s unreachable in %d objects, and %s reachable, of which %s is stale.\n",
			scanTime(proof), report.Size(proof.UnreachableBytes), proof.UnreachableObjects, report.Size(proof.ReachableBytes), report.Size(proof.ReachableStaleBytes))
	}
}

const freshProofSeconds = 2

func scanTime(p *agentv1.Proof) string {
	when := fmt.Sprintf("%v earlier", duration(p.AgeSeconds).Round(time.Second))
	if p.AgeSeconds < freshProofSeconds {
		when = "just now"
	}
	if p.UnprovenProcesses > 0 {
		when += fmt.Sprintf(", of all processes but %d,", p.UnprovenProcesses)
	}
	return when
}

func (s Stats) writeQuarantine(text *strings.Builder) {
	switch s.QuarantineState {
	case abi.QuarantineStateProtecting.String():
		text.WriteString("Quarantine is on.\n")
	case abi.QuarantineStateOverflowing.String():
		text.WriteString("Quarantine is not protecting: marks cannot keep it within its bound, so freed memory is reused unchecked.\n")
	}
	if s.DoubleFreesTotal != nil {
		fmt.Fprintf(text, "Double frees: %d. Freed memory reused unchecked: %s.\n", *s.DoubleFreesTotal, report.Size(s.ReleasedUncheckedBytesTotal))
	}
}

var lifetimeBounds = map[string]string{
	abi.LifetimeTenMilliseconds.String():     "10 ms",
	abi.LifetimeHundredMilliseconds.String(): "100 ms",
	abi.LifetimeOneSecond.String():           "1 s",
	abi.LifetimeTenSeconds.String():          "10 s",
	abi.LifetimeHundredSeconds.String():      "100 s",
	abi.LifetimeThousandSeconds.String():     "1000 s",
}

func (s Stats) writeLifetimes(text *strings.Builder) {
	if len(s.LifetimeClasses) > 0 {
		const layout = "%10s %12s %15s %15s\n"
		fmt.Fprintf(text, "\n"+layout, "LIFETIME", "LIVE", "PREDICTED", "HUGE PAGES")
		for _, class := range s.LifetimeClasses {
			fmt.Fprintf(text, layout, cmp.Or(lifetimeBounds[class.Class], report.Printable(class.Class)),
				report.Size(class.LiveBytes), report.Size(class.PredictedBytes), report.Size(class.HugePageBytes))
		}
	}
	if s.PlacedSites > 0 || s.HugePagesReleasedTotal > 0 {
		fmt.Fprintf(text, "Sites packed by lifetime: %d. Huge pages: %d moved up a class, %d down, and %d released.\n",
			s.PlacedSites, s.HugePagesPromotedTotal, s.HugePagesDemotedTotal, s.HugePagesReleasedTotal)
	}
	near := s.PredictionsExactTotal + s.PredictionsOneOffTotal
	if checked := near + s.PredictionsWrongTotal; checked > 0 {
		fmt.Fprintf(text, "Predictions checked against what happened: %d; %.0f%% exact, %.0f%% within one class.\n",
			checked, 100*report.Share(s.PredictionsExactTotal, checked), 100*report.Share(near, checked))
	}
}
