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
	"strconv"
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

var (
	programs = flag.String("programs", "duktape nlohmann", "programs under the directory's plain/ and exact/")
	built    = flag.String("built", "build/usage", "the directory")
	seconds  = flag.Int("seconds", 60, "how long each runs")
	repeats  = flag.Int("repeats", 3, "how many sampled runs of each kind to compare with the exact one")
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
	start := slices.IndexFunc(frames, func(f *agentv1.Frame) bool {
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

func startService(b *testing.B, kind, name string, seconds int, environment ...string) *exec.Cmd {
	command := exec.CommandContext(b.Context(), nodetest.Built(b, filepath.Join(*built, kind, name)), strconv.Itoa(seconds))
	command.Env, command.Stderr = append(os.Environ(), environment...), os.Stderr
	nodetest.Must(b, command.Start())
	return command
}

// A pendingRun returns its profile, once the time is up.
type pendingRun func() *usage.Profile

func openProfile(b *testing.B, file string) *usage.Profile {
	profile, err := usage.Open(file)
	nodetest.Must(b, err)
	return profile
}

func startWithFile(b *testing.B, kind, name string, environment ...string) pendingRun {
	file := filepath.Join(b.TempDir(), "raw.usage")
	command := startService(b, kind, name, *seconds, append(environment, "OAKUM_USAGE_FILE="+file)...)
	return func() *usage.Profile {
		nodetest.Must(b, command.Wait())
		return openProfile(b, file)
	}
}

// startInProduction gives the allocator no setting, and asks the running process.
func startInProduction(b *testing.B, name, preload string) pendingRun {
	file := filepath.Join(b.TempDir(), "saved.usage")
	command := startService(b, "plain", name, 2**seconds, preload)
	due := time.Now().Add(time.Duration(*seconds) * time.Second)
	return func() *usage.Profile {
		time.Sleep(time.Until(due))
		succeed(b, oakum(b, "usage", strconv.Itoa(command.Process.Pid), "-o", file))
		_, _ = command.Process.Kill(), command.Wait()
		return openProfile(b, file)
	}
}

func judgeAgreement(b *testing.B, title string, exact *usage.Profile, sampled []*usage.Profile) {
	var counts []int
	var widest time.Duration
	for _, profile := range sampled {
		rankings := rank(exact, profile)
		counts = append(counts, compare(rankings[0][:min(len(rankings[0]), worstSites)], rankings[1]))
		widest = max(widest, profile.Resolution.Time)
	}
	slices.Sort(counts)
	fmt.Printf("%s: the runs agree on %v of the %d worst sites; the target for their median is %d. Looks were at most %v apart.\n",
		title, counts, worstSites, agreedSites, widest.Round(100*time.Millisecond))
	if counts[(len(counts)-1)/2] < agreedSites {
		b.Errorf("%s: the target is missed", title)
	}
}

func BenchmarkAgreement(b *testing.B) {
	preload := "LD_PRELOAD=" + nodetest.Built(b, "bin/liboakum.so")
	for name := range strings.FieldsSeq(*programs) {
		b.Run(name, func(b *testing.B) {
			var runs []pendingRun
			for range *repeats {
				runs = append(runs, startInProduction(b, name, preload))
			}
			for range *repeats {
				runs = append(runs, startWithFile(b, "plain", name, preload))
			}
			var profiles []*usage.Profile
			for _, finish := range append(runs, startWithFile(b, "exact", name)) {
				profiles = append(profiles, finish())
			}
			exact := profiles[len(runs)]
			judgeAgreement(b, name+", running", exact, profiles[:*repeats])
			judgeAgreement(b, name+", with a usage file", exact, profiles[*repeats:len(runs)])
		})
	}
}

func compare(exact, sampled []ranked) (agreed int) {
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
	return agreed
}
