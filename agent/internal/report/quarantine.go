package report

import (
	"fmt"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

// DanglingSite is a call stack whose objects were freed while pointers to them remain.
type DanglingSite struct {
	Stack         []Frame `json:"stack"` // that allocated them
	DanglingBytes uint64  `json:"dangling_bytes"`
}

func (s *Stats) setQuarantine(t *abi.Totals) {
	s.QuarantineState, s.QuarantinedBytes = t.QuarantineState.String(), t.QuarantinedBytes
	s.ReleasedUncheckedBytesTotal = t.ReleasedUncheckedBytesTotal
	if t.QuarantineState != abi.QuarantineStateOff {
		s.DanglingBytes, s.DoubleFreesTotal = new(t.DanglingBytes), new(t.DoubleFreesTotal)
	}
}

func (s *Stats) writeQuarantine(text *strings.Builder) {
	switch s.QuarantineState {
	case abi.QuarantineStateProtecting.String():
		text.WriteString("Quarantine is on.\n")
	case abi.QuarantineStateOverflowing.String():
		text.WriteString("Quarantine is not protecting: marks cannot keep it within its bound, so freed memory is reused unchecked.\n")
	}
	if s.DoubleFreesTotal != nil {
		fmt.Fprintf(text, "Double frees: %d. Freed memory reused unchecked: %s.\n", *s.DoubleFreesTotal, Size(s.ReleasedUncheckedBytesTotal))
	}
}

func writeDangling(text *strings.Builder, sites []DanglingSite) {
	if len(sites) == 0 {
		return
	}
	text.WriteString("\nPointers remain to freed objects from these sites, so quarantine holds them:\n")
	for _, site := range sites[:min(len(sites), tableSites)] {
		fmt.Fprintf(text, "\n%s dangling\n", Size(site.DanglingBytes))
		writeStack(text, site.Stack)
	}
	if rest := len(sites) - tableSites; rest > 0 {
		fmt.Fprintf(text, "\n--json lists %d more.\n", rest)
	}
}
