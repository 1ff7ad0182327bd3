package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const labelFrames, maxLabelPartBytes, maxLabelBytes = 3, 120, 200

// Folded is the frames of a stack that tell its owner something, as indices into that stack.
type Folded struct {
	// Own is the innermost frame of the user's own code or, failing that, of the code nearest to it. Its
	// callers of the same kind follow. It is empty only if the stack is.
	Own []int
	// Call is what that frame called in a library to allocate, or -1.
	Call int
}

// Fold leaves out allocator wrappers, container internals and interpreters. Every output goes by it.
func Fold(stack []*agentv1.Frame) Folded {
	folded := Folded{Call: -1}
	if len(stack) == 0 {
		return folded
	}
	origins := make([]origin, len(stack))
	for i, frame := range stack {
		origins[i] = cachedOriginOf(frame)
	}
	best := slices.Max(origins)
	first := slices.Index(origins, best)
	for i := first; i < len(stack); i++ {
		if origins[i] == best || best == ownNative && origins[i] == ownSourceless {
			folded.Own = append(folded.Own, i)
		}
		if stack[i].Function == "main" && !isManaged(stack[i]) {
			break
		}
	}
	for i := first - 1; i >= 0 && folded.Call < 0; i-- {
		// An interpreter reaches an extension through libc or libffi, which say nothing.
		if origins[i] != machinery && (origins[i] != standardNative || !isManaged(stack[first])) {
			folded.Call = i
		}
	}
	return folded
}

// OwnFrames returns the first few of Fold's Own. They fold to themselves, so they can stand for the stack.
func OwnFrames(stack []*agentv1.Frame, most int) (frames []*agentv1.Frame) {
	own := Fold(stack).Own
	for _, i := range own[:min(len(own), most)] {
		frames = append(frames, stack[i])
	}
	return frames
}

// Shorten cuts a stack to so many frames, around the user's own.
func Shorten(stack []*agentv1.Frame, most int) []*agentv1.Frame {
	if len(stack) > most {
		stack = stack[max(0, Fold(stack).Own[0]-most/2):]
	}
	return stack[:min(len(stack), most)]
}

// Label names a stack in one short, printable line, such as "grow (cache.c:12) < handle < main".
func Label(stack []*agentv1.Frame) string {
	var parts []string
	for i, frame := range OwnFrames(stack, labelFrames) {
		name := cmp.Or(FunctionName(frame), Address(frame))
		name = name[:min(len(name), maxLabelPartBytes)]
		if i == 0 && frame.File != "" {
			file := path.Base(frame.File)
			name += fmt.Sprintf(" (%s:%d)", file[:min(len(file), maxLabelPartBytes)], frame.Line)
		}
		parts = append(parts, name)
	}
	label := cmp.Or(strings.Join(parts, " < "), "unknown")
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, label[:min(len(label), maxLabelBytes)])
}

// Lines shows a stack to a person: the user's frame, its call into a library, and then its callers.
func Lines(stack []*agentv1.Frame, mostOwn int) (lines []string) {
	folded := Fold(stack)
	for _, i := range folded.Own[:min(len(folded.Own), mostOwn)] {
		if lines = append(lines, Line(stack[i])); len(lines) == 1 && folded.Call >= 0 {
			lines = append(lines, "  calls "+callLine(stack[folded.Call]))
		}
	}
	return slices.Compact(lines)
}

// callLine leaves out where a library was installed.
func callLine(frame *agentv1.Frame) string {
	place := Address(frame)
	if frame.File != "" {
		place = fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
	}
	if frame.File != "" && !isManaged(frame) && originOf(frame) == libraryNative && strings.Contains(frame.Module, ".so") {
		place += " in " + path.Base(frame.Module)
	}
	return Printable(strings.TrimSpace(FunctionName(frame) + "  " + place))
}

// Stripped returns the module whose debug information would give the stack a line, or "" if it needs none.
func Stripped(stack []*agentv1.Frame) string {
	if own := OwnFrames(stack, 1); len(own) > 0 && own[0].File == "" && originOf(own[0]) >= libraryNative {
		return path.Base(cmp.Or(own[0].Module, "The program"))
	}
	return ""
}

// Line is a frame as Describe gives it, but with a short name and no build id. It is printable.
func Line(frame *agentv1.Frame) string {
	return Printable((&agentv1.Frame{
		Function: FunctionName(frame), File: frame.File, Line: frame.Line, Module: frame.Module, Offset: frame.Offset, Inlined: frame.Inlined,
	}).Describe())
}

// FunctionName is a frame's function in short, or "" if it has none.
func FunctionName(frame *agentv1.Frame) string {
	if isManaged(frame) {
		return frame.Function
	}
	return cmp.Or(ShortName(frame.Function), frame.Function)
}

// ShortName takes the result, template arguments and parameters off a C++ function's name.
func ShortName(function string) string {
	function = strings.ReplaceAll(function, "(anonymous namespace)::", "")
	var name []byte
	depth := 0
	for i := range len(function) {
		switch c := function[i]; {
		case c == '<' && i == 0: // as in Rust's <T as Trait>::method
			return function
		case depth == 0 && (len(name) == 0 || name[len(name)-1] == ':') && strings.HasPrefix(function[i:], "operator"):
			symbol, _, _ := strings.Cut(function[i:], "(")
			return string(name) + symbol
		case c == '<':
			depth++
		case c == '>' && depth > 0:
			depth--
		case depth > 0:
		case c == '(' && strings.HasSuffix(function[:i], "."): // as in Go's main.(*T).method
			return function
		case c == '(' && strings.HasSuffix(function[:i], "{lambda"):
			return string(name) + "}"
		case c == '(':
			return string(name)
		case c == ' ':
			name = name[:0]
		default:
			name = append(name, c)
		}
	}
	return string(name)
}
