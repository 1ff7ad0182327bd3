package report

import (
	"fmt"
	"syscall"

	"oakum.io/oakum/agent/internal/abi"
)

var spillCauses = map[abi.SpillState]string{
	abi.SpillStateObserving:             "the mode is observe",
	abi.SpillStateDirectoryMissing:      "the spill directory is missing; create it, or set OAKUM_SPILL_DIR",
	abi.SpillStateDirectoryReadOnly:     "the spill directory is read-only, or the process has no permission to write there",
	abi.SpillStateDirectoryInMemory:     "the spill directory is memory-backed (tmpfs), so spilling would save nothing; set OAKUM_SPILL_DIR to a disk",
	abi.SpillStateFileSystemUnsupported: "the spill directory's file system is not supported; use ext4, XFS, or overlayfs on ext4",
	abi.SpillStateDiskFull:              "the spill directory's disk is full, but for the part that is left to others",
	abi.SpillStateLimitReached:          "the spill limit has been reached; the cap is OAKUM_SPILL_LIMIT, which in a pod comes from oakum.io/spill-limit, or is half of an ephemeral-storage limit",
	abi.SpillStateDiskSlow:              "the spill directory's disk is too slow to keep up",
	abi.SpillStateIOError:               "the spill file had an I/O error",
	abi.SpillStateMemoryLocked:          "the program has locked its memory with mlockall",
	abi.SpillStateNoAddressSpace:        "the process is out of address space or mappings",
	abi.SpillStateFileSizeLimit:         "the spill file has reached the process's file size limit (ulimit -f)",
	abi.SpillStateInlineCalls:           "the program's code can fork or remap memory without libc, which is only safe on a heap in RAM",
	abi.SpillStateNoEncryption:          "spilling must be encrypted, and the node's oakum-encryptor has given no device; it needs agent.mode=daemonset and dm-crypt, or set spill.encryption=off if the disks are already encrypted",
	abi.SpillStateNotRequested:          "heap contents go to disk in clear text only if you ask; set OAKUM_SPILL_DIR",
	abi.SpillStateSandboxed:             "the process has a seccomp filter that forbids system calls which oakum needs",
}

// SpillCause says why spilling is off, or returns "" if it is on.
func SpillCause(totals *abi.Totals) string {
	if totals.SpillState == abi.SpillStateReady {
		return ""
	}
	cause, known := spillCauses[totals.SpillState]
	if !known {
		cause = fmt.Sprintf("the allocator gives cause %d, which this oakum does not know", totals.SpillState)
	}
	if totals.SpillErrno != 0 {
		cause += fmt.Sprintf(" (%v)", syscall.Errno(totals.SpillErrno))
	}
	return cause
}
