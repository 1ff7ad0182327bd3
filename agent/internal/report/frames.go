package report

import (
	"fmt"
	"maps"
	"path"
	"slices"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/symbolize"
)

// NewStack keeps a frame's offset and build id only where it has no source line.
func NewStack(frames []symbolize.Frame) []*agentv1.Frame {
	stack := make([]*agentv1.Frame, len(frames))
	for i, frame := range frames {
		stack[i] = &agentv1.Frame{Function: frame.Function, File: frame.File, Line: int64(frame.Line), Module: frame.Module, Inlined: frame.Inlined}
		if (frame.File == "" || frame.Function == "") && frame.Call().Source.Function == "" {
			stack[i].Offset, stack[i].BuildId = fmt.Sprintf("%#x", frame.Offset), frame.BuildID
		}
	}
	return stack
}

// Address stands in for the name of a frame that has none.
func Address(frame *agentv1.Frame) string {
	if frame.Module == "" {
		return frame.Offset
	}
	return path.Base(frame.Module) + "+" + frame.Offset
}

// MissingSymbols words the problems of the first few modules that could not be used in full.
func MissingSymbols(problems map[string]error, most int) (notes []string) {
	for _, module := range slices.Sorted(maps.Keys(problems))[:min(len(problems), most)] {
		notes = append(notes, Printable(fmt.Sprintf("Symbols are missing for %s: %v.", module, problems[module])))
	}
	return notes
}
