//go:build managed

package managed

import (
	"strings"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/process"
)

// noteLines records whether sites of the runtime's heap and of malloc's blame a line of a stress program.
func noteLines(r *running, seen map[string]bool) {
	snapshot, err := process.PID(r.Process.Pid).Snapshot()
	if err != nil {
		return
	}
	for _, site := range snapshot.Sites {
		for _, name := range snapshot.Mappings {
			if at := abi.BlamedLine(site.Stack()); at >= 0 && name.End == site.Frames[at] && strings.Contains(strings.ToLower(name.Source.File), "stress.j") {
				seen[map[bool]string{true: "heap", false: "malloc"}[site.Flags&abi.SiteManaged != 0]] = true
			}
		}
	}
}
