package usage

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/report"
)

const labelFrames = 3

// Between malloc and the program's own code lie the standard libraries' headers and modules.
var (
	libraryDirectories = []string{"/include/c++/", "/library/alloc/src/", "/library/core/src/"}
	libraryModules     = []string{"libc.so", "libstdc++.so", "libc++.so", "ld-musl-", "ld-linux"}
	libraryFunctions   = []string{"std::", "__gnu_cxx::", "operator new"}
)

func isLibrary(frame *report.Frame) bool {
	return slices.ContainsFunc(libraryDirectories, func(d string) bool { return strings.Contains(frame.File, d) }) ||
		slices.ContainsFunc(libraryModules, func(m string) bool { return strings.HasPrefix(path.Base(frame.Module), m) }) ||
		frame.File == "" && slices.ContainsFunc(libraryFunctions, func(f string) bool { return strings.HasPrefix(frame.Function, f) })
}

// ownStack is a site's stack from the program's own innermost frame, or all of it if none is the program's.
func (p *Profile) ownStack(site *Site) []uint32 {
	return site.Stack[max(0, slices.IndexFunc(site.Stack, func(i uint32) bool { return !isLibrary(&p.Frames[i]) })):]
}

// OwnFrame returns the innermost frame outside the standard libraries.
func (p *Profile) OwnFrame(site *Site) report.Frame {
	if stack := p.ownStack(site); len(stack) > 0 {
		return p.Frames[stack[0]]
	}
	return report.Frame{}
}

// Label names a site in one line, such as "grow (cache.c:12) < handle < main". It may not be printable.
func (p *Profile) Label(site *Site) string {
	stack := p.ownStack(site)
	var parts []string
	for i, index := range stack[:min(len(stack), labelFrames)] {
		frame := &p.Frames[index]
		name, _, _ := strings.Cut(strings.ReplaceAll(frame.Function, "(anonymous namespace)::", ""), "(")
		switch {
		case name == "" && frame.Module != "":
			name = path.Base(frame.Module) + "+" + frame.Offset
		case name == "":
			name = frame.Offset
		}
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
