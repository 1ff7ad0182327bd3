//go:build corpus

package corpus

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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

// firstSites returns the first site that "oakum leaks" lists for the server's process tree, if there is one.
func (s *server) firstSites() []site {
	var answer struct{ Sites []site }
	s.ask("leaks", s.pid, &answer)
	return answer.Sites[:min(1, len(answer.Sites))]
}

// found is true if something is listed, and no process puts another site first.
func (r run) found(first []site) bool {
	return len(first) > 0 && !slices.ContainsFunc(first, func(s site) bool { return !r.isTrueSite(s) })
}
