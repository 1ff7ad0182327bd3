//go:build managed

package managed

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var pairs = flag.Int("pairs", 5, "how many pairs of runs to measure")

// BenchmarkCost runs each service at full speed, with a slow leak to keep its sampler on. The two runs of a pair
// are side by side, so that both meet the same machine. For Go, the reader's own CPU time counts too.
func BenchmarkCost(b *testing.B) {
	const target = 2
	for _, s := range services() {
		requests, known := map[string]int{"go": 60_000, "node": 50_000, "java-G1": 200_000}[s.name]
		if !known {
			continue
		}
		b.Run(s.name, func(b *testing.B) {
			var added []float64
			for range *pairs {
				plain, watched := s.start(b, false, "cache", fmt.Sprint(requests)), s.start(b, true, "cache", fmt.Sprint(requests))
				var reading time.Duration
				if s.isGo {
					reading = cpuTime(launch(b, "", built("bin/oakum"), "leaks", "--for", "1h", fmt.Sprint(watched.Process.Pid)), watched)
				}
				added = append(added, 100*((cpuTime(watched, nil)+reading).Seconds()/cpuTime(plain, nil).Seconds()-1))
			}
			slices.Sort(added)
			b.Logf("each pair added, in percent: %.1f", added)
			if b.ReportMetric(added[*pairs/2], "%cpu"); added[*pairs/2] >= target {
				b.Errorf("the target is under %d%%", target)
			}
		})
	}
}

// cpuTime waits for a program, after another that it watches.
func cpuTime(r, watched *running) time.Duration {
	if watched != nil {
		cpuTime(watched, nil)
	}
	if r.ProcessState == nil {
		_ = r.Wait()
	}
	return r.ProcessState.UserTime() + r.ProcessState.SystemTime()
}
