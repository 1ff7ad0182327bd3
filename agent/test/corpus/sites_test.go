//go:build corpus

package corpus

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/source/process"
)

// A site is one entry of "oakum leaks --json".
type site struct {
	Stack []struct{ Function, Module string }
	Live  float64 `json:"live_bytes"`
	Rate  float64 `json:"growth_bytes_per_second"`
}

func (s site) String() string {
	names := make([]string, len(s.Stack))
	for i, frame := range s.Stack {
		names[i] = cmp.Or(frame.Function, strings.Trim(filepath.Base(frame.Module), "."), "?")
	}
	return strings.Join(names, " < ")
}

func (r run) isTrueSite(s site) bool { return regexp.MustCompile(r.trueSite).MatchString(s.String()) }

// firstSites returns the first site that "oakum leaks" lists for each of the server's processes.
func (s *server) firstSites() (first []site) {
	members, err := process.NewFamily(process.PID(s.pid)).Members()
	must(s.t, err)
	for _, member := range members {
		// This passes over helpers that are too small to have stats, and may be gone in a moment.
		if _, err := member.PID.Snapshot(); err == nil {
			var answer struct{ Sites []site }
			s.ask("leaks", int(member.PID), &answer)
			first = append(first, answer.Sites[:min(1, len(answer.Sites))]...)
		}
	}
	return first
}

// found is true if something is listed, and no process puts another site first.
func (r run) found(first []site) bool {
	return len(first) > 0 && !slices.ContainsFunc(first, func(s site) bool { return !r.isTrueSite(s) })
}
