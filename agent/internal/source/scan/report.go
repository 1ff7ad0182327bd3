package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Mark marks a file from Save, and returns the report that `leaks --prove` gave when it was taken.
func Mark(file io.Reader) (*agentv1.Report, error) {
	head, heap, err := readFile(file)
	if err != nil {
		return nil, err
	}
	snapshot, err := abi.Read(bytes.NewReader(head.Segment))
	switch {
	case errors.Is(err, abi.ErrNewerVersion):
		return nil, fmt.Errorf("%w: %w", ErrNewerVersion, err)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	case len(head.Stacks) != len(snapshot.Sites):
		return nil, corrupt("it has %d sites and %d stacks", len(snapshot.Sites), len(head.Stacks))
	case snapshot.Totals.ProvedUptimeMs == 0:
		return nil, corrupt("its stats tell of no scan")
	}
	heap.prove(snapshot)
	taken := time.UnixMilli(int64(snapshot.Totals.TakenUnixMs))
	found := report.OfProcess(report.NewProcess("", 0, snapshot).Proven(), head.names(snapshot), taken)
	found.Notes = slices.Insert(found.Notes, 0, report.Printable(fmt.Sprintf("This is pid %d (%s) as of %s.",
		snapshot.Header.PID, snapshot.Command, taken.Format(time.RFC3339))))
	if t, own := &snapshot.Totals, heap.end; t.ReachableBytes != own.ReachableBytes || t.UnreachableBytes != own.UnreachableBytes {
		found.Notes = append(found.Notes, fmt.Sprintf("The process's own marker disagrees: it found %d bytes reachable and %d unreachable.",
			own.ReachableBytes, own.UnreachableBytes))
	}
	return found, nil
}

// names reads no program's files.
func (h *heading) names(snapshot *abi.Snapshot) symbolize.Namer {
	byStack := map[string][]symbolize.Frame{}
	for i, calls := range symbolize.Locate(snapshot.Mappings, snapshot.Stacks()) {
		byStack[fmt.Sprint(calls)] = h.Stacks[i]
	}
	problems := map[string]error{}
	for module, text := range h.Problems {
		problems[module] = errors.New(text)
	}
	return func(stacks [][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
		named := make([][]symbolize.Frame, len(stacks))
		for i, calls := range stacks {
			named[i] = append([]symbolize.Frame{}, byStack[fmt.Sprint(calls)]...)
		}
		return named, problems
	}
}
