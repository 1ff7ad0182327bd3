//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"oakum.io/oakum/injector/contract"
)

// The one-liner of docs/find-a-leak.md, with an end.
const liveBySite = `usdt:%[1]s:oakum:sample_alloc { @live[arg3] = sum((int64)arg2); }
	usdt:%[1]s:oakum:sample_free { @live[arg3] = sum(-(int64)arg2); @freed = sum(arg2); }
	interval:s:20 { exit(); }`

// onNode runs a script as root in the guest.
func onNode(t *testing.T, script string) string {
	t.Helper()
	return mustRun(t, "guest/ssh", script)
}

func TestBpftraceRunsInTheAgent(t *testing.T) {
	if testing.Short() || os.Getenv("OAKUM_E2E_GUEST") == "" {
		t.Skip("this changes the node's kernel settings, so it runs only in the guest, and not in the short form")
	}
	mustRun(t, "make", "--directory", "..", "build/e2e/tracing.tar")
	mustRun(t, "guest/load-image", "../build/e2e/tracing.tar")
	const paranoia = "/proc/sys/kernel/perf_event_paranoid"
	onNode(t, "echo 3 >"+paranoia) // Debian's default
	// On a saturated node the default request would leave bpftrace no time to compile.
	release.install(t, "tracing.enabled=true", "tracing.resources.requests.cpu=500m")
	ns := newNamespace(t)
	plain, plainMusl := ns.create(servicePod("plain", "glibc")), ns.create(servicePod("plain-musl", "musl"))
	web := ns.inject(annotated(servicePod("web", "glibc"), contract.AnnotationMode, "observe"))
	must(t, awaitLoadPod())
	web.awaitAnswer()

	t.Run("without privilege a metric says so and all else works", func(t *testing.T) {
		web.in(t).awaitSeries(`oakum_agent_tracing_state{state="no_privilege"} == 1`)
		web.in(t).awaitSeries(`oakum_container_state{$pod, state="active"} unless on () oakum_page_faults_total`)
	})
	onNode(t, "echo 2 >"+paranoia) // the kernel's own
	web.awaitSeries(`oakum_agent_tracing_state{state="running"} == 1`)

	t.Run("faults are counted as the kernel counts them", func(t *testing.T) { requireTrueFaults(web.in(t)) })
	t.Run("the dashboards' queries have data", func(t *testing.T) { requireTracingPanels(web.in(t)) })
	t.Run("a pod without the allocator is traced to its line", func(t *testing.T) { requireTracedLine(plain.in(t)) })
	t.Run("so is one on musl", func(t *testing.T) { requireTracedLine(plainMusl.in(t)) })
	t.Run("the allocator's probes fire", func(t *testing.T) { requireProbes(web.in(t)) })
	t.Run("an OOM kill is counted for its container", func(t *testing.T) {
		web := web.in(t)
		web.awaitSeries(`oakum_oom_kills_total{$pod} == 0`)
		web.leakUntilKilled(memoryLimit)
		web.awaitSeries(`oakum_oom_kills_total{$pod} == 1`)
	})
}

// mainPID is the node's number for the container's process.
func (s *service) mainPID() (pid string) {
	s.ns.t.Helper()
	// A container can answer before its pod's status names it.
	eventually(s.ns.t, func() error {
		_, container := s.status()
		pid = onNode(s.ns.t, fmt.Sprintf(`ctr -n k8s.io tasks list | awk '$1 == "%s" {print $2}'`, filepath.Base(container.ContainerID)))
		if pid == "" {
			return fmt.Errorf("the container %q has no process", container.ContainerID)
		}
		return nil
	})
	return pid
}

func requireTrueFaults(s *service) {
	t := s.ns.t
	t.Helper()
	pid := s.mainPID()
	kernel := func(field int) float64 {
		count, err := strconv.ParseFloat(strings.Fields(onNode(t, "cat /proc/"+pid+"/stat"))[field-1], 64)
		must(t, err)
		return count
	}
	const minorField, majorField = 10, 12
	traced := func(kinds string) float64 {
		return float64(s.awaitSeries(`sum(oakum_page_faults_total{$pod, kind=~%q})`, kinds).Value)
	}
	// Starting the container faulted too. A count that has stood for three scrapes includes all of that.
	s.awaitSeries(`sum(changes(oakum_page_faults_total{$pod}[35s])) == 0 and on () sum(oakum_page_faults_total{$pod} offset 30s)`)
	minor, major := traced("anonymous|file")-kernel(minorField), traced("major")-kernel(majorField)
	minorBefore, majorBefore := kernel(minorField), kernel(majorField)

	// With its cache emptied, the container must read its code from disk again.
	onNode(t, fmt.Sprintf(`echo 1G >/sys/fs/cgroup$(cut -d : -f 3 /proc/%s/cgroup)/memory.reclaim; sync; echo 1 >/proc/sys/vm/drop_caches`, pid))
	s.leak(memoryLimit / 8)
	eventually(t, func() error {
		minorMissed, majorMissed := kernel(minorField)+minor-traced("anonymous|file"), kernel(majorField)+major-traced("major")
		minorMade, majorMade := kernel(minorField)-minorBefore, kernel(majorField)-majorBefore
		comparison := fmt.Errorf("the kernel counted %.0f minor and %.0f major faults, and the metrics differ by %.0f and %.0f",
			minorMade, majorMade, minorMissed, majorMissed)
		if math.Abs(minorMissed) > minorMade/100 || majorMissed != 0 {
			return comparison
		}
		if t.Log(comparison); minorMade == 0 || majorMade == 0 {
			t.Error("both kinds were meant to happen")
		}
		return nil
	})
	for _, kind := range []string{"anonymous", "file", "major"} {
		latency := s.awaitSeries(`1e-7 < oakum_page_fault_seconds_total{$pod, kind=%q} / oakum_page_faults_total < 10`, kind)
		t.Logf("a fault of the kind %s took %.0f µs", kind, latency.Value*1e6)
	}
}

func requireTracingPanels(s *service) {
	t := s.ns.t
	t.Helper()
	values := []string{"$__rate_interval", "5m"}
	for name, value := range map[string]string{"namespace": s.ns.name, "workload": s.admitted.Name, "pod": s.admitted.Name, "container": containerName} {
		values = append(values, "${"+name+":percentencode}", url.QueryEscape(value))
	}
	needsTracing := regexp.MustCompile(`oakum_(page_fault|oom_kills|agent_untimed)`)
	paths, err := filepath.Glob("../charts/oakum/monitoring/*.json")
	must(t, err)
	tried := 0
	for _, path := range paths {
		content, err := os.ReadFile(path)
		type panel struct {
			Title   string
			Targets []struct{ Expr string }
			Panels  []panel // of a collapsed row
		}
		board, err := decode[panel](string(content), err)
		must(t, err)
		for _, row := range board.Panels {
			board.Panels = append(board.Panels, row.Panels...)
		}
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				if needsTracing.MatchString(target.Expr) {
					tried++
					t.Log(panel.Title, s.awaitSeries("count((%s) >= 0)", strings.NewReplacer(values...).Replace(target.Expr)).Value)
				}
			}
		}
	}
	if tried == 0 {
		t.Error("no panel shows what bpftrace measures")
	}
}

func requireTracedLine(s *service) {
	t := s.ns.t
	t.Helper()
	s.awaitAnswer()
	const seconds = 20
	stop := s.leakSteadily(memoryLimit*3/4, steadyBytesPerSecond)
	output, err := s.oakum("trace", "--json", fmt.Sprintf("--duration=%ds", seconds))
	must(t, stop())
	growth, err := decode[struct {
		Stacks []struct {
			Call      string
			KeptBytes float64 `json:"kept_bytes"`
			Samples   int
			Stack     []frame
		}
		Notes []string
	}](output, err)
	must(t, err)
	t.Logf("%+v", growth)
	if len(growth.Stacks) == 0 {
		t.Fatal("nothing grew")
	}
	must(t, checkLeakingFrame(t, growth.Stacks[0].Stack))
	var kept float64
	for _, stack := range growth.Stacks {
		kept += stack.KeptBytes
	}
	// The load may fall behind, and some dozens of samples make a rough estimate.
	if sent := float64(seconds * steadyBytesPerSecond); kept < sent/3 || kept > 2*sent {
		t.Errorf("%.0f bytes were kept, of about %.0f that leaked", kept, sent)
	}
}

func requireProbes(s *service) {
	t := s.ns.t
	t.Helper()
	program := fmt.Sprintf(liveBySite, "/proc/"+s.mainPID()+"/root"+contract.LibraryPath)
	stop := s.leakSteadily(memoryLimit/2, steadyBytesPerSecond)
	// The agent's capabilities do not allow uprobes, so this is the node's root, with the agent's files.
	output, err := run(t.Context(), "guest/ssh", `nsenter --mount --target "$(busybox pidof bpftrace)" bpftrace -f json -e '`+program+"'")
	must(t, stop())
	must(t, err)
	t.Log(output)
	var maps struct {
		Data struct {
			Live  map[string]int `json:"@live"`
			Freed int            `json:"@freed"`
		}
	}
	for line := range strings.Lines(output) {
		_ = json.Unmarshal([]byte(line), &maps) // Some lines are blank.
	}
	most := 0
	for _, live := range maps.Data.Live {
		most = max(most, live)
	}
	if sent := 20 * steadyBytesPerSecond; most < sent/4 || most > 3*sent || maps.Data.Freed == 0 {
		t.Errorf("about %d bytes leaked and as many were freed, but the probes give %+v", sent, maps.Data)
	}
}
