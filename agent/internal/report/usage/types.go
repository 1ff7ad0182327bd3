package usage

import (
	"strings"

	"oakum.io/oakum/agent/internal/symbolize"
)

// Templates of libstdc++ and libc++ whose first argument is the type that they allocate.
var allocatorTemplates = []string{"new_allocator<", "std::allocator<", "std::__1::allocator<", "std::make_unique<", "std::__1::make_unique<"}

func typeFromVtable(frames []symbolize.Frame) string {
	for _, frame := range frames {
		if class, found := strings.CutPrefix(frame.Function, "vtable for "); found {
			return class
		}
	}
	return ""
}

// typeFromStack looks outwards only past frames that hand on untyped memory, as xmalloc does. The
// result of any other function need not be what it allocated.
func typeFromStack(addresses []uint64, calls namedCalls) string {
	for _, address := range addresses {
		for _, frame := range calls[address].frames {
			if name := templateArgument(frame.Function); name != "" {
				return name
			}
			if frame.AssignedType != "" {
				return clip(frame.AssignedType)
			}
			if !frame.ReturnsUntyped && !strings.HasPrefix(frame.Function, "operator new") {
				return ""
			}
		}
	}
	return ""
}

// templateArgument returns T from a function such as std::allocator<T>::allocate(unsigned long).
func templateArgument(function string) string {
	if !strings.Contains(function, ">::allocate(") && !strings.Contains(function, "::make_unique<") {
		return ""
	}
	for _, template := range allocatorTemplates {
		before, rest, found := strings.Cut(function, template)
		if !found || strings.Count(before, "<") != strings.Count(before, ">") || strings.Count(before, "(") != strings.Count(before, ")") {
			continue // It is an argument of something else.
		}
		depth := 0
		for i, c := range rest {
			switch {
			case depth == 0 && (c == '>' || c == ','):
				return strings.TrimSpace(rest[:i])
			case c == '<' || c == '(':
				depth++
			case c == '>' || c == ')':
				depth--
			}
		}
	}
	return ""
}
