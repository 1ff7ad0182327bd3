package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/symbolize"
)

const labelFrames, maxLabelPartBytes, maxLabelBytes = 3, 120, 200

// NewStack keeps a frame's module and offset only where it has no source line.
func NewStack(frames []symbolize.Frame) []*agentv1.Frame {
	stack := make([]*agentv1.Frame, len(frames))
	for i, frame := range frames {
		stack[i] = &agentv1.Frame{Function: frame.Function, File: frame.File, Line: int64(frame.Line), Inlined: frame.Inlined}
		if frame.File == "" || frame.Function == "" {
			stack[i].Module, stack[i].Offset, stack[i].BuildId = frame.Module, fmt.Sprintf("%#x", frame.Offset), frame.BuildID
		}
	}
	return stack
}

// Label names a stack in one short, printable line, such as "grow (cache.c:12) < handle < main". It goes
// past the innermost frame because that is often a wrapper such as xmalloc.
func Label(stack []*agentv1.Frame) string {
	if len(stack) == 0 {
		return "unknown"
	}
	var parts []string
	located := false
	for _, frame := range stack[:min(len(stack), labelFrames)] {
		name, _, _ := strings.Cut(strings.ReplaceAll(cmp.Or(frame.Function, Address(frame)), "(anonymous namespace)::", ""), "(")
		name = name[:min(len(name), maxLabelPartBytes)]
		if !located && frame.File != "" {
			located = true
			file := path.Base(frame.File)
			name += fmt.Sprintf(" (%s:%d)", file[:min(len(file), maxLabelPartBytes)], frame.Line)
		}
		parts = append(parts, name)
	}
	label := strings.Join(parts, " < ")
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, label[:min(len(label), maxLabelBytes)])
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
