package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Mark marks a file from Save, and returns the report that `leaks --prove` gave when it was taken.
func Mark(file io.Reader) (*report.Leaks, error) {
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
	leaks := report.ProvenLeaks(snapshot, savedNames{head, snapshot}, taken)
	leaks.Notes = slices.Insert(leaks.Notes, 0, report.Printable(fmt.Sprintf("This is pid %d (%s) as of %s.",
		snapshot.Header.PID, snapshot.Command, taken.Format(time.RFC3339))))
	if t, own := &snapshot.Totals, heap.end; t.ReachableBytes != own.ReachableBytes || t.UnreachableBytes != own.UnreachableBytes {
		leaks.Notes = append(leaks.Notes, fmt.Sprintf("The process's own marker disagrees: it found %d bytes reachable and %d unreachable.",
			own.ReachableBytes, own.UnreachableBytes))
	}
	return leaks, nil
}

// savedNames is a report.Names that reads no program's files.
type savedNames struct {
	*heading
	snapshot *abi.Snapshot
}

func (n savedNames) Stacks(_ []abi.Mapping, stacks [][]uint64) [][]symbolize.Frame {
	byStack := map[string][]savedFrame{}
	for i := range n.snapshot.Sites {
		byStack[fmt.Sprint(n.snapshot.Sites[i].Stack())] = n.heading.Stacks[i]
	}
	named := make([][]symbolize.Frame, len(stacks))
	for i, stack := range stacks {
		for _, f := range byStack[fmt.Sprint(stack)] {
			named[i] = append(named[i], symbolize.Frame{
				Function: f.Function, File: f.File, Line: f.Line, Inlined: f.Inlined, Module: f.Module, Offset: f.Offset, BuildID: f.BuildID,
			})
		}
	}
	return named
}

func (n savedNames) Problems() map[string]error {
	problems := map[string]error{}
	for module, text := range n.heading.Problems {
		problems[module] = errors.New(text)
	}
	return problems
}
