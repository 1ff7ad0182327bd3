//go:build corpus

package corpus

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/source/process"
)

// Forecasts are taken once the normal work has warmed up, and long before any limit is reached.
var forecastMoments = []time.Duration{80 * time.Second, 100 * time.Second, 120 * time.Second}

// No leak is run for longer than this, whether or not it has reached its limits.
const longestForecastRun = 8 * time.Minute

// A forecast says when memory runs out. Both times count from the start of the load.
type forecast struct{ madeAt, runsOutAt time.Duration }

// forecasts asks "oakum stats" at each moment. A forecast that is missing says "never".
func (s *server) forecasts() (asItIs, withoutOakum []forecast) {
	for _, moment := range forecastMoments {
		s.waitUntil(moment)
		var stats struct {
			Forecast struct {
				AsItIs  *float64 `json:"exhaustion_seconds"`
				Without *float64 `json:"exhaustion_without_oakum_seconds"`
			}
		}
		now := time.Since(s.loadedAt)
		s.ask("stats", s.pid, &stats)
		after := func(left *float64) forecast {
			if left == nil {
				return forecast{now, math.MaxInt64}
			}
			return forecast{now, now + seconds(*left)}
		}
		asItIs, withoutOakum = append(asItIs, after(stats.Forecast.AsItIs)), append(withoutOakum, after(stats.Forecast.Without))
	}
	return asItIs, withoutOakum
}

// worstError is the largest error of the forecasts, as a share of the time that was really left.
func worstError(forecasts []forecast, ranOutAt time.Duration) (worst float64) {
	for _, f := range forecasts {
		if share := float64(f.runsOutAt-ranOutAt) / float64(ranOutAt-f.madeAt); math.Abs(share) > math.Abs(worst) {
			worst = share
		}
	}
	return worst
}

// runsOut waits until the kernel counts a footprint of this size, and says when that was.
func (s *server) runsOut(bytes int64) time.Duration {
	for ; time.Since(s.loadedAt) < longestForecastRun; time.Sleep(time.Second) {
		if s.footprint() >= bytes {
			return time.Since(s.loadedAt)
		}
	}
	s.t.Errorf("after %v the footprint is %d MiB, short of %d MiB", longestForecastRun, s.footprint()/mib, bytes/mib)
	return longestForecastRun
}

var countedKib = regexp.MustCompile(`(?m)^(?:RssAnon|RssShmem|VmPTE):\s+(\d+) kB`)

// footprint is anonymous and shared memory, page tables, and the spill file's pages in the page cache.
func (s *server) footprint() (bytes int64) {
	status, err := os.ReadFile(process.PID(s.pid).Path("status"))
	must(s.t, err)
	for _, match := range countedKib.FindAllStringSubmatch(string(status), -1) {
		bytes += s.number(match[1]) << 10
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/fd/*", s.pid))
	for _, link := range descriptors {
		// The spill file has no name, which the kernel shows as #INODE.
		if path, _ := os.Readlink(link); strings.HasPrefix(path, s.directory+"/#") {
			return bytes + s.number(string(output(s.t, exec.Command("fincore", "--bytes", "--noheadings", "--output=RES", link))))
		}
	}
	return bytes
}

func (s *server) number(text string) int64 {
	number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	must(s.t, err)
	return number
}
