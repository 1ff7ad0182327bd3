package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

var scanCauses = map[abi.ScanState]string{
	abi.ScanStateOff: "scans are off: the mode is observe, the kill switch is on, OAKUM_SCAN is off, or it is unset and OAKUM_COMPACT is false; " +
		"lift the switch, or restart with OAKUM_MODE=tolerate and OAKUM_SCAN=request (the annotations oakum.io/mode and oakum.io/scan)",
	abi.ScanStatePauseForbidden: "the threads cannot be paused, because ptrace is not allowed, a debugger is attached or the machine is not x86-64; " +
		"detach it, or check the seccomp profile and kernel.yama.ptrace_scope",
	abi.ScanStatePauseUnsafe: "a thread stays in a system call that could not be resumed exactly after a pause; " +
		"try again, and see /proc/PID/task/*/syscall for the calls",
	abi.ScanStatePauseSlow:   "the threads take too long to stop; try again, with more CPU or fewer busy threads",
	abi.ScanStateNoHeadroom:  "a snapshot might take the process past its memory limit or target; raise that, or try again when it uses less",
	abi.ScanStateNoSnapshot:  "no process, memory or mapping could be had for the snapshot; check the limit on processes (pids.max, ulimit -u) and ulimit -v",
	abi.ScanStateRootsHidden: "some of the program's memory could not be put in the snapshot or read, so nothing can be proven; the sites' growth and staleness still hold",
	abi.ScanStateMarkerFailed: "the marker was killed, stalled or returned nonsense, and its result was thrown away; " +
		"try again, and look for an OOM kill or a low CPU limit",
	abi.ScanStateMemoryPinned: "the program uses direct or asynchronous I/O (O_DIRECT, io_uring or aio), hugetlb pages or locked memory, " +
		"which a snapshot could upset; " +
		"to prove its leaks, run it once with that turned off",
	abi.ScanStateCannotSave: "the snapshot could not be written; check that the spill directory is writable and has room, and note that it may take only 1/16 of OAKUM_SPILL_LIMIT",
}

// ScanCause says why a scan did not end well, and what to do. It returns "" if it did, if there has been
// none, or if the allocator is too old to say.
func ScanCause(state abi.ScanState) string {
	cause, known := scanCauses[state]
	if !known && state > abi.ScanStateDone {
		return fmt.Sprintf("the allocator gives cause %d, which this oakum does not know", state)
	}
	return cause
}

// Proof is what the latest scans found. Its bytes are those of slots, as with Stats.LiveBytes.
type Proof struct {
	AgeSeconds   float64 `json:"age_seconds"`   // of the oldest, when the figures were taken
	PauseSeconds float64 `json:"pause_seconds"` // the longest
	// UnprovenProcesses have had no scan, and are no part of the figures.
	UnprovenProcesses   int    `json:"unproven_processes"`
	ReachableBytes      uint64 `json:"reachable_bytes"`
	ReachableStaleBytes uint64 `json:"reachable_stale_bytes"`
	UnreachableBytes    uint64 `json:"unreachable_bytes"`
	UnreachableObjects  uint64 `json:"unreachable_objects"`
}

// proofOf is nil if no process has completed a scan.
func proofOf(processes []Process) *Proof {
	var proof Proof
	for _, process := range processes {
		t := &process.Snapshot.Totals
		if t.ProvedUptimeMs == 0 {
			proof.UnprovenProcesses++
			continue
		}
		proof.AgeSeconds = max(proof.AgeSeconds, (float64(t.UptimeMs)-float64(t.ProvedUptimeMs))/1e3)
		proof.PauseSeconds = max(proof.PauseSeconds, float64(t.ScanPauseNs)/1e9)
		proof.ReachableBytes += t.ReachableBytes
		proof.ReachableStaleBytes += t.ReachableStaleBytes
		proof.UnreachableBytes += t.UnreachableBytes
		proof.UnreachableObjects += t.UnreachableObjects
	}
	if proof.UnprovenProcesses == len(processes) {
		return nil
	}
	return &proof
}

func (p *Proof) when() string {
	when := fmt.Sprintf("%v earlier", duration(p.AgeSeconds).Round(time.Second))
	if p.AgeSeconds < freshProofSeconds {
		when = "just now"
	}
	if p.UnprovenProcesses > 0 {
		when += fmt.Sprintf(", of all processes but %d,", p.UnprovenProcesses)
	}
	return when
}

const freshProofSeconds = 2

func writeProof(text *strings.Builder, proof *Proof) {
	if proof != nil {
		fmt.Fprintf(text, "A scan %s found %s unreachable in %d objects, and %s reachable, of which %s is stale.\n",
			proof.when(), Size(proof.UnreachableBytes), proof.UnreachableObjects, Size(proof.ReachableBytes), Size(proof.ReachableStaleBytes))
	}
}

// writeUnlisted keeps a reader from taking the listed sites for all that is lost.
func (l *Leaks) writeUnlisted(text *strings.Builder) {
	var listed uint64
	for _, site := range l.Sites {
		listed += *cmp.Or(site.UnreachableBytes, new(uint64))
	}
	if l.Proof != nil && listed < l.Proof.UnreachableBytes/2 {
		fmt.Fprintf(text, "The listed sites have %s of the unreachable bytes. The rest was never sampled or, without --prove, is at sites that do not grow.\n", Size(listed))
	}
}

func (s *Stats) setScans(t *abi.Totals) {
	s.ScanState, s.ScanCause = t.ScanState.String(), ScanCause(t.ScanState)
	s.ScansTotal, s.ScansSkippedTotal, s.ScanCPUSecondsTotal = t.ScansTotal, t.ScansSkippedTotal, float64(t.ScanCPUNsTotal)/1e9
	s.ReclaimedBytes, s.ReclaimedObjects = t.ReclaimedBytesTotal, t.ReclaimedObjectsTotal
}

func (s *Stats) writeScans(text *strings.Builder) {
	writeProof(text, s.Proof)
	switch {
	case s.ScanState == abi.ScanStateNotYet.String():
		text.WriteString("There has been no scan for unreachable memory; 'leaks --prove' asks for one.\n")
	case s.ScanState == abi.ScanStateOff.String():
		text.WriteString("Scans for unreachable memory are off; 'leaks --prove' says how to turn them on.\n")
	case s.ScanCause != "":
		fmt.Fprintf(text, "The last scan fell short: %s.\n", Printable(s.ScanCause))
	}
	if s.ScansTotal > 0 || s.ScansSkippedTotal > 0 {
		fmt.Fprintf(text, "Scans: %d done and %d skipped, costing %v of CPU.\n",
			s.ScansTotal, s.ScansSkippedTotal, duration(s.ScanCPUSecondsTotal).Round(time.Millisecond))
	}
}
