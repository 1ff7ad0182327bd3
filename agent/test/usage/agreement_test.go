package usage

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/nodetest"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/usage"
)

var (
	programs = flag.String("programs", "duktape nlohmann", "programs under the directory's plain/ and exact/")
	built    = flag.String("built", "build/usage", "the directory")
	seconds  = flag.String("seconds", "25", "how long each runs, or whatever else its argument means")
	repeats  = flag.Int("repeats", 3, "how many sampled runs to compare with the exact one")
)

const (
	worstSites  = 10
	agreedSites = 8
)

type ranked struct {
	stack, label string
	wasted       float64
	samples      uint64
}

// prefixes lists a site's stack to each depth. It starts outside the C++ library, since an instrumented
// build compiles its own copy of code that an ordinary one calls in libstdc++.
func prefixes(profile *usage.Profile, site *usage.Site) (stacks []string) {
	frames, stack := profile.Stack(site), ""
	start := slices.IndexFunc(frames, func(f report.Frame) bool {
		return !strings.Contains(f.File, "/include/c++/") && !strings.Contains(f.Module, "/libstdc++.so")
	})
	for _, frame := range frames[max(start, 0):] {
		stack += fmt.Sprintln(frame.File, frame.Line)
		stacks = append(stacks, stack)
	}
	return stacks
}

// rank returns each profile's sites, worst first. Two builds inline differently, so one stack may reach
// further than the other's. It is then cut to match.
func rank(profiles ...*usage.Profile) (rankings [][]ranked) {
	whole := map[string]bool{}
	for _, profile := range profiles {
		for i := range profile.Sites {
			if stacks := prefixes(profile, &profile.Sites[i]); len(stacks) > 0 {
				whole[stacks[len(stacks)-1]] = true
			}
		}
	}
	for _, profile := range profiles {
		sites := map[string]ranked{}
		for _, site := range profile.Sites {
			if stacks := prefixes(profile, &site); site.WastedBytes > 0 && len(stacks) > 0 {
				stack := stacks[slices.IndexFunc(stacks, func(s string) bool { return whole[s] })]
				sites[stack] = ranked{stack, profile.Label(&site), sites[stack].wasted + float64(site.WastedBytes), sites[stack].samples + site.Samples}
			}
		}
		rankings = append(rankings, slices.SortedFunc(maps.Values(sites), func(a, b ranked) int {
			return cmp.Or(cmp.Compare(b.wasted, a.wasted), cmp.Compare(a.stack, b.stack))
		}))
	}
	return rankings
}

// runSideBySide returns the instrumented build's profile, and then those of the ordinary one under the allocator.
func runSideBySide(b *testing.B, name string) (profiles []*usage.Profile) {
	commands, files := make([]*exec.Cmd, 1+*repeats), make([]string, 1+*repeats)
	for i := range commands {
		files[i] = filepath.Join(b.TempDir(), "raw.usage")
		kind, environment := "exact", append(os.Environ(), "OAKUM_USAGE_FILE="+files[i])
		if i > 0 {
			kind, environment = "plain", append(environment, "LD_PRELOAD="+nodetest.Built(b, "bin/liboakum.so"))
		}
		commands[i] = exec.CommandContext(b.Context(), nodetest.Built(b, filepath.Join(*built, kind, name)), *seconds)
		commands[i].Env, commands[i].Stderr = environment, os.Stderr
		nodetest.Must(b, commands[i].Start())
	}
	for i, command := range commands {
		nodetest.Must(b, command.Wait())
		profile, err := usage.Open(files[i])
		nodetest.Must(b, err)
		profiles = append(profiles, profile)
	}
	return profiles
}

func BenchmarkAgreement(b *testing.B) {
	for name := range strings.FieldsSeq(*programs) {
		b.Run(name, func(b *testing.B) {
			profiles := runSideBySide(b, name)
			var counts []int
			for _, sampled := range profiles[1:] {
				rankings := rank(profiles[0], sampled)
				counts = append(counts, compare(name, rankings[0][:min(len(rankings[0]), worstSites)], rankings[1]))
			}
			if slices.Sort(counts); counts[(len(counts)-1)/2] < agreedSites {
				b.Errorf("the sampled runs agree on %v of %d sites, and the target for their median is %d", counts, worstSites, agreedSites)
			}
		})
	}
}

func compare(name string, exact, sampled []ranked) (agreed int) {
	const layout = "%10v %10v %5v %8v  %s\n"
	fmt.Printf("\n"+layout, "EXACT", "SAMPLED", "RANK", "SAMPLES", "SITE")
	for _, site := range exact {
		var found ranked
		at := slices.IndexFunc(sampled, func(s ranked) bool { return s.stack == site.stack })
		if at >= 0 {
			found = sampled[at]
		}
		if at >= 0 && at < worstSites {
			agreed++
		}
		fmt.Printf(layout, report.Size(site.wasted), report.Size(found.wasted), at+1, found.samples, site.label)
	}
	fmt.Printf("%s: %d of the exact mode's %d worst sites are among the sampled mode's %d\n", name, agreed, len(exact), worstSites)
	return agreed
}
