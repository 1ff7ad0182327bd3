package report

import (
	"fmt"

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

// compactionCause says why pages are not being merged. It returns "" if they can be.
func compactionCause(state abi.CompactionState) string {
	cause, known := compactionCauses[state]
	if !known && state > abi.CompactionStateReady {
		return fmt.Sprintf("the allocator gives cause %d, which this oakum does not know", state)
	}
	return cause
}
