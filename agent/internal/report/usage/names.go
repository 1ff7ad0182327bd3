package usage

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const labelFrames = 3

// Between malloc and the program's own code lie the standard libraries' headers and modules.
var (
	standardDirectories = []string{"/include/c++/", "/library/alloc/src/", "/library/core/src/"}
	standardModules     = []string{"libc.so", "libstdc++.so", "libc++.so", "ld-musl-", "ld-linux"}
	standardFunctions   = []string{"std::", "__gnu_cxx::", "operator new"}
)

func isStandard(frame *agentv1.Frame) bool {
	return slices.ContainsFunc(standardDirectories, func(d string) bool { return strings.Contains(frame.File, d) }) ||
		slices.ContainsFunc(standardModules, func(m string) bool { return strings.HasPrefix(path.Base(frame.Module), m) }) ||
		frame.File == "" && slices.ContainsFunc(standardFunctions, func(f string) bool { return strings.HasPrefix(frame.Function, f) })
}

func isInstalled(frame *agentv1.Frame) bool {
	return isStandard(frame) || strings.HasPrefix(frame.File, "/usr/include/")
}

// outside drops a stack's innermost frames while they are in a library, unless all of them are.
func (p *Profile) outside(stack []uint32, inLibrary func(*agentv1.Frame) bool) []uint32 {
	return stack[max(0, slices.IndexFunc(stack, func(i uint32) bool { return !inLibrary(p.Frames[i]) })):]
}

// ownStack is a site's stack from the program's own innermost frame, if it has one, out to main.
func (p *Profile) ownStack(site *Site) []uint32 {
	stack := p.outside(p.outside(site.Stack, isStandard), isInstalled)
	if at := slices.IndexFunc(stack, func(i uint32) bool { return p.Frames[i].Function == "main" }); at >= 0 {
		return stack[:at+1]
	}
	return stack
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

// OwnFrame returns the innermost frame outside the standard libraries and installed headers.
func (p *Profile) OwnFrame(site *Site) *agentv1.Frame {
	if stack := p.ownStack(site); len(stack) > 0 {
		return p.Frames[stack[0]]
	}
	return &agentv1.Frame{}
}

// Label names a site in one line, such as "grow (cache.c:12) < handle < main". It may not be printable.
func (p *Profile) Label(site *Site) string {
	stack := p.ownStack(site)
	var parts []string
	for i, index := range stack[:min(len(stack), labelFrames)] {
		frame := p.Frames[index]
		name := cmp.Or(ShortName(frame.Function), report.Address(frame))
		if i == 0 && frame.File != "" {
			name += fmt.Sprintf(" (%s:%d)", path.Base(frame.File), frame.Line)
		}
		parts = append(parts, name)
	}
	if len(parts) == 0 {
		return "unknown"
	}
	return strings.Join(parts, " < ")
}
