//go:build managed

package managed

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var pairs = flag.Int("pairs", 12, "how many pairs of runs to measure")

// BenchmarkCost runs each service at full speed, with a slow leak to keep its sampler on. The two runs of a pair
// are side by side, so that both meet the same machine, and take turns to start first, since the second pays more.
// For Go, the reader's own CPU time counts too.
func BenchmarkCost(b *testing.B) {
	const target = 2
	for _, s := range services() {
		requests, known := map[string]int{"go": 60_000, "node": 50_000, "java-G1": 200_000}[s.name]
		if !known {
			continue
		}
		b.Run(s.name, func(b *testing.B) {
			var added []float64
			for pair := range *pairs {
				var both [2]*running
				for _, n := range []int{pair % 2, 1 - pair%2} {
					both[n] = s.start(b, n == 1, "cache", fmt.Sprint(requests))
				}
				plain, watched := both[0], both[1]
				var reading time.Duration
				if s.isGo {
					reading = cpuTime(launch(b, "", built("bin/oakum"), "leaks", "--for", "1h", fmt.Sprint(watched.Process.Pid)), watched)
				}
				added = append(added, 100*((cpuTime(watched, nil)+reading).Seconds()/cpuTime(plain, nil).Seconds()-1))
			}
			slices.Sort(added)
			b.Logf("each pair added, in percent: %.1f", added)
			median := (added[(*pairs-1)/2] + added[*pairs/2]) / 2
			if b.ReportMetric(median, "%cpu"); median >= target {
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
