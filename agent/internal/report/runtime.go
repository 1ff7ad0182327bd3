package report

import (
	"fmt"

	"oakum.io/oakum/agent/internal/abi"
)

var runtimeNames = map[abi.Runtime]string{
	abi.RuntimePython: "Python", abi.RuntimeRuby: "Ruby", abi.RuntimeJavascript: "Node", abi.RuntimeJava: "Java", abi.RuntimeGo: "Go",
}

var runtimeProblems = map[abi.RuntimeState]string{
	abi.RuntimeStateUnknownVersion: "oakum does not know this version",
	abi.RuntimeStateUnknownBuild:   "this build lacks symbols that oakum needs",
	abi.RuntimeStateFreeThreaded:   "oakum cannot read a free-threaded build",
	abi.RuntimeStateLoadedLate:     "it was loaded after the program started",
	abi.RuntimeStateTooLarge:       "its tables are too large to read",
	abi.RuntimeStateNoCounters:     "-XX:-UsePerfData hides its collections",
	abi.RuntimeStateNoProfiler: `it samples no allocations, so only leaked goroutines can be named. Add import _ "net/http/pprof" or, ` +
		`if it serves http.DefaultServeMux, var _ = pprof.Lookup("heap") from runtime/pprof; and leave runtime.MemProfileRate above 0`,
}

// runtimeNote says why stacks lack a runtime's lines. It is empty if they do not.
func runtimeNote(r abi.RuntimeSummary) string {
	name, problem := runtimeNames[r.Runtime], runtimeProblems[r.State]
	if name == "" || problem == "" {
		return ""
	}
	if r.MajorVersion != 0 {
		name += fmt.Sprintf(" %d.%d", r.MajorVersion, r.MinorVersion)
	}
	if r.Runtime == abi.RuntimeGo || r.State == abi.RuntimeStateNoCounters {
		return fmt.Sprintf("The heap of this %s program has no sites: %s.", name, problem)
	}
	return fmt.Sprintf("Stacks have native frames only, and no lines of %s: %s.", name, problem)
}
