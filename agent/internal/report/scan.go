package report

import (
	"fmt"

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
	abi.ScanStateNoHeadroom:  "a snapshot might take the process past its memory limit; raise that, or try again when it uses less. A target holds back only unasked scans",
	abi.ScanStateNoSnapshot:  "no process, memory or mapping could be had for the snapshot; check the limit on processes (pids.max, ulimit -u) and ulimit -v",
	abi.ScanStateRootsHidden: "some of the program's memory could not be put in the snapshot or read, so nothing can be proven; the sites' growth and staleness still hold",
	abi.ScanStateMarkerFailed: "the marker was killed, stalled or returned nonsense, and its result was thrown away; " +
		"try again, and look for an OOM kill or a low CPU limit",
	abi.ScanStateMemoryPinned: "the program uses direct or asynchronous I/O (O_DIRECT, io_uring or aio), hugetlb pages or locked memory, " +
		"which a snapshot could upset; " +
		"to prove its leaks, run it once with that turned off",
	abi.ScanStateCannotSave: "the snapshot could not be written; check that the spill directory is writable and has room, and note that it may take only 1/16 of OAKUM_SPILL_LIMIT",
}

// ScanCause says why a scan did not end well, and what to do. It returns "" if it did, or if there has been none.
func ScanCause(state abi.ScanState) string {
	cause, known := scanCauses[state]
	if !known && state > abi.ScanStateDone {
		return fmt.Sprintf("the allocator gives cause %d, which this oakum does not know", state)
	}
	return cause
}
