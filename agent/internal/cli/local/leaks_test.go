package local

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

func TestLeaksNamesTheLineAndRateOfARealLeak(t *testing.T) {
	t.Parallel()
	const rate = 4096 * 40 * 100
	source, err := os.ReadFile("testdata/workload.cc")
	if err != nil {
		t.Fatal(err)
	}
	before, _, _ := strings.Cut(string(source), "// the leaking line")
	line := strings.Count(before, "\n") + 1

	started := startUnderOakum(t, compile(t, "testdata/workload.cc"), "leak")
	eventually(t, func() string {
		sites := reportOf[*agentv1.Leaks](t, "leaks", started.pid).Sites
		if len(sites) != 1 || math.Abs(sites[0].GrowthBytesPerSecond/rate-1) > 0.1 {
			return fmt.Sprintf("got %+v", sites)
		}
		stack := sites[0].Stack
		if stack[0].Function != "shop::NewOrder()" || !strings.HasSuffix(stack[0].File, "testdata/workload.cc") ||
			int(stack[0].Line) != line || stack[1].Function != "shop::Remember(int)" || stack[2].Function != "main" {
			t.Fatalf("got %+v", stack)
		}
		if got := runOakum(t, "leaks", started.pid); !strings.Contains(got.Stdout, fmt.Sprintf("workload.cc:%d  (inlined)", line)) {
			return fmt.Sprintf("got %+v", got)
		}
		return ""
	})
}

func TestLeaksListsNothingForACacheThatHasJustFilled(t *testing.T) {
	t.Parallel()
	started := startUnderOakum(t, compile(t, "testdata/workload.cc"), "cache")
	started.line(t)
	filledAt := reportOf[*agentv1.Stats](t, "stats", started.pid).UptimeSeconds
	eventually(t, func() string {
		if stats := reportOf[*agentv1.Stats](t, "stats", started.pid); stats.UptimeSeconds < filledAt+4 || stats.LiveBytes < 90e6 {
			return fmt.Sprintf("got %+v", stats)
		}
		return ""
	})
	if got := reportOf[*agentv1.Leaks](t, "leaks", started.pid); len(got.Sites) > 0 || got.Verdict == agentv1.VerdictLeaking {
		t.Errorf("got %+v", got)
	}
}

func TestLeaksNamesOddShapesKeepsThemWhileTheyAreHeldAndKnowsACache(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("testdata/shapes.cc")
	if err != nil {
		t.Fatal(err)
	}
	program := compile(t, "testdata/shapes.cc")
	for shape, marker := range map[string]string{"vector": "// vector", "stacks": "// stacks", "cache": "// stacks"} {
		started := startUnderOakum(t, program, shape)
		historyIsCoarse := time.Now().Add(40 * time.Second)
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			before, _, _ := strings.Cut(string(source), marker)
			place := fmt.Sprintf("(shapes.cc:%d)", strings.Count(before, "\n")+1)
			started.line(t)
			time.Sleep(time.Until(historyIsCoarse))
			eventually(t, func() string {
				found := reportOf[*agentv1.Leaks](t, "leaks", started.pid)
				listed, others := found.Sites, found.Caches
				if shape == "cache" {
					listed, others = others, listed
				}
				if len(listed) != 1 || len(others) > 0 || listed[0].Growing || listed[0].LiveBytes < 20e6 || !strings.Contains(report.Label(listed[0].Stack), place) {
					return fmt.Sprintf("want %s in %+v", place, found)
				}
				return ""
			})
		})
	}
}
