package monitoring

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

// Made-up fleets, too far apart for any query to see two.
var (
	noFleet      = time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)
	youngFleet   = noFleet.AddDate(0, 0, 2)
	crowdedFleet = noFleet.AddDate(0, 0, 4)
	mixedFleet   = noFleet.AddDate(0, 0, 6)
)

// The agent has not watched for long enough to judge.
const youngSeries = `
[default shop leaky]
oakum_container_verdict{verdict="unknown"} 1
oakum_container_memory_bytes{kind="anonymous"} 1048576
`

// Containers that tie, so that each of a table's queries could choose others.
const crowdedSeries = `
[default shop pod-%d]
oakum_container_verdict{verdict="growing"} 1
oakum_container_memory_bytes{kind="anonymous"} 1048576
oakum_memory_growth_bytes_per_second 1024
oakum_double_frees_total 0
oakum_dangling_bytes 0
oakum_quarantined_bytes 1024
`

var seriesLine = regexp.MustCompile(`^(\w+)(?:\{(.+)\})? ([+@]?)(\S+)(?: until (-\d+))?$`)

// samples gives five minutes of some series in OpenMetrics. testdata/fleet.txt explains the notation.
func samples(t *testing.T, end time.Time, series string) (out []byte) {
	t.Helper()
	const agent = `job="pods",instance="agent"`
	var shared string
	for line := range strings.SplitSeq(series, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		if line[0] == '[' {
			shared = agent
			if names := strings.Fields(strings.Trim(line, "[]")); len(names) > 0 {
				shared += fmt.Sprintf(`,namespace=%q,workload=%q,pod=%q,container="app"`, names[0], names[1], names[2])
			}
			continue
		}
		parts := seriesLine.FindStringSubmatch(line)
		if parts == nil {
			t.Fatalf("%q is not a series", line)
		}
		figure, err := strconv.ParseFloat(parts[4], 64)
		must(t, err)
		last, err := strconv.ParseInt(cmp.Or(parts[5], "0"), 10, 64)
		must(t, err)
		for second := int64(-300); second <= last; second += 15 {
			value := map[string]float64{"": figure, "+": figure * float64(3600+second), "@": figure + float64(end.Unix())}[parts[3]]
			out = fmt.Appendf(out, "%s{%s} %f %d\n", parts[1], strings.TrimSuffix(shared+","+parts[2], ","), value, end.Unix()+second)
		}
	}
	return out
}

func startPrometheusOfFleets(t *testing.T) prometheus {
	t.Helper()
	var crowd []byte
	for i := range 60 {
		crowd = fmt.Appendf(crowd, crowdedSeries, i)
	}
	dataDir, input := t.TempDir(), filepath.Join(t.TempDir(), "samples")
	for end, series := range map[time.Time]string{youngFleet: youngSeries, crowdedFleet: string(crowd), mixedFleet: string(read(t, "testdata/fleet.txt"))} {
		nodetest.Write(t, input, append(samples(t, end, series), "# EOF\n"...))
		if output, err := exec.CommandContext(t.Context(), "promtool", "tsdb", "create-blocks-from", "openmetrics", input, dataDir).CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
	}
	p := servePrometheus(t, dataDir, nil)
	p.await(t, "vector(1)")
	return p
}
