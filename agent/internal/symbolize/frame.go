package symbolize

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

const allocatorPrefix = "liboakum"

// Module is an ELF file as a process names it. Both fields come from the process.
type Module struct{ Path, BuildID string }

// Call is a place in a module's code. With no module, its offset is an absolute address. A runtime's
// frame has only a Source.
type Call struct {
	Module
	Offset uint64
	Source abi.Source
}

// Frame is one function in a stack. Whatever is unknown is empty. Its text may hold any bytes. Its JSON
// is part of a saved snapshot's format.
type Frame struct {
	Function string `json:"function,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"` // into the frame after it
	Module   string `json:"module,omitempty"`
	Offset   uint64 `json:"offset,omitempty"` // of the call, as an address in the module's file; absolute if there is no module
	BuildID  string `json:"build_id,omitempty"`
	// AssignedType is what the variable that takes the call's result points to.
	AssignedType   string `json:"-"`
	ReturnsUntyped bool   `json:"-"` // the function returns void*
}

// Unnamed returns all that is known of a call without reading a file.
func (c Call) Unnamed() Frame {
	return Frame{Function: c.Source.Function, File: c.Source.File, Line: c.Source.Line, Module: c.Path, Offset: c.Offset, BuildID: c.BuildID}
}

// Call returns the call that a frame is of.
func (f Frame) Call() Call {
	if f.Module == "" && f.BuildID == "" && f.Offset == 0 {
		return Call{Source: abi.Source{Function: f.Function, File: f.File, Line: f.Line}}
	}
	return Call{Module: Module{f.Module, f.BuildID}, Offset: f.Offset}
}

// Name returns the function or, failing that, the module and offset.
func (f Frame) Name() string {
	switch {
	case f.Function != "":
		return f.Function
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", path.Base(f.Module), f.Offset)
	}
	return fmt.Sprintf("%#x", f.Offset)
}

// Locate turns return addresses into calls, and drops the allocator's own, and source lines that have no name.
func Locate(mappings []abi.Mapping, stacks [][]uint64) [][]Call {
	byEnd := make([]*abi.Mapping, len(mappings))
	for i := range mappings {
		byEnd[i] = &mappings[i]
	}
	slices.SortFunc(byEnd, func(a, b *abi.Mapping) int { return cmp.Compare(a.End, b.End) })
	calls := make([][]Call, len(stacks))
	for i, stack := range stacks {
		for _, returnAddress := range stack {
			address := returnAddress - 1
			at, _ := slices.BinarySearchFunc(byEnd, returnAddress, func(m *abi.Mapping, end uint64) int { return cmp.Compare(m.End, end) })
			mapped := at < len(byEnd) && address >= byEnd[at].Start && address < byEnd[at].End
			switch {
			case returnAddress == abi.SkippedLines:
				calls[i] = append(calls[i], Call{Source: abi.Source{Function: "..."}})
			case abi.IsSourceLine(returnAddress):
				if mapped {
					calls[i] = append(calls[i], Call{Source: byEnd[at].Source})
				}
			case !mapped:
				calls[i] = append(calls[i], Call{Offset: address})
			case !strings.HasPrefix(path.Base(byEnd[at].Path), allocatorPrefix):
				m := byEnd[at]
				calls[i] = append(calls[i], Call{Module: Module{m.Path, m.BuildID}, Offset: address - m.LoadBias})
			}
		}
	}
	return calls
}

// SaysAsMuch reports whether one call's frames say at least as much as those that were known.
func SaysAsMuch(frames, known []Frame) bool {
	detail := func(frames []Frame) (count int) {
		for _, frame := range frames {
			count += min(len(frame.Function), 1) + min(len(frame.File), 1)
		}
		return count
	}
	return len(frames) > 0 && detail(frames) >= detail(known)
}

// A Namer gives the frames of each stack, or nil for one whose names it does not have yet. problems
// says, by path, why modules could not be used in full.
type Namer func(stacks [][]Call) (frames [][]Frame, problems map[string]error)

// Stacks names return addresses.
func (n Namer) Stacks(mappings []abi.Mapping, stacks [][]uint64) ([][]Frame, map[string]error) {
	return n(Locate(mappings, stacks))
}
