package report

import (
	"cmp"
	"fmt"

	"oakum.io/oakum/agent/internal/abi"
)

var adoptionCauses = map[abi.AdoptionState]string{
	abi.AdoptionStateOff:            "the mode is observe, OAKUM_COMPACT is false, or the quarantine is on",
	abi.AdoptionStatePauseForbidden: compactionCauses[abi.CompactionStatePauseForbidden],
	abi.AdoptionStatePauseUnsafe:    compactionCauses[abi.CompactionStatePauseUnsafe],
	abi.AdoptionStatePauseSlow:      compactionCauses[abi.CompactionStatePauseSlow],
	abi.AdoptionStateOutOfMappings:  compactionCauses[abi.CompactionStateOutOfMappings],
	abi.AdoptionStateMemoryPinned:   "the program uses asynchronous I/O or a device such as a GPU, or another process writes to its memory",
	abi.AdoptionStateNoDiskSpace:    "the spill cap is reached, or the disk is full",
	abi.AdoptionStateUnknown:        "",
	abi.AdoptionStateReady:          "",
	abi.AdoptionStateSwapping:       "",
}

// adoptionCause says why cold pages that were born in RAM must stay there. It returns "" if they can leave.
func adoptionCause(t *abi.Totals) string {
	if t.AdoptionState == abi.AdoptionStateNoSpillFile {
		return cmp.Or(SpillCause(t), "there is no spill file yet")
	}
	cause, known := adoptionCauses[t.AdoptionState]
	if !known {
		return fmt.Sprintf("the allocator gives cause %d, which this oakum does not know", t.AdoptionState)
	}
	return cause
}
