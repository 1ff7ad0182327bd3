package isolated_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

const (
	buildID  = "0123456789abcdef"
	loadBias = 0x7000_0000
)

// A pod has a root with /app/shop in it, and process 7 in a stand-in for /proc.
type pod struct {
	*testing.T
	directory string
	mappings  []abi.Mapping
	stacks    [][]uint64
	label     string // of its stack, when fully named
}

var program []byte

func newPod(t *testing.T) *pod {
	p := &pod{T: t, directory: t.TempDir()}
	p.shell("mkdir -p root/app proc/7; ln -s ../../root proc/7/root; echo 0::/kubepods/shop > proc/7/cgroup")
	if program == nil {
		source, _ := filepath.Abs("../testdata/calls.cc")
		program = []byte(p.shell("g++ -O2 -g -no-pie -Wl,--build-id=0x" + buildID + " '" + source + "' -o built; cat built"))
	}
	p.write("root/app/shop", program)
	var address, line uint64
	if _, err := fmt.Sscan(p.shell("root/app/shop"), &address, &line); err != nil {
		t.Fatal(err)
	}
	p.mappings = []abi.Mapping{{Start: loadBias, End: 2 * loadBias, LoadBias: loadBias, Path: "/app/shop", BuildID: buildID}}
	p.stacks, p.label = [][]uint64{{loadBias + address}}, fmt.Sprintf("shop::Cart::Add (calls.cc:%d) < shop::Checkout", line)
	return p
}

func (p *pod) write(name string, content []byte) {
	if err := os.WriteFile(filepath.Join(p.directory, name), content, 0o755); err != nil {
		p.Fatal(err)
	}
}

func (p *pod) shell(script string) string {
	command := exec.Command("sh", "-ec", script)
	command.Dir = p.directory
	output, err := command.CombinedOutput()
	if err != nil {
		p.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (p *pod) namer(config isolated.Config) *isolated.Namer {
	config.Proc = p.directory + "/proc"
	return isolated.New(config)
}

func (p *pod) attach(namer *isolated.Namer) *isolated.Container {
	c := namer.NewContainer()
	p.Cleanup(c.Close)
	if err := c.Attach("shop", []int{6, 7}); err != nil || !c.Attached() {
		p.Fatal(err)
	}
	return c
}

func (p *pod) expect(c *isolated.Container, label, problem string) {
	p.Helper()
	frames, problems := c.Awaited(p.Context()).Stacks(p.mappings, p.stacks)
	if got := labelOf(frames[0]); got != label || !strings.Contains(fmt.Sprint(problems["/app/shop"]), problem) {
		p.Errorf("got %q (%v), want %q (%s)", got, problems, label, problem)
	}
	if f := frames[0][0]; f.Module != "/app/shop" || f.BuildID != buildID || f.Offset != p.stacks[0][0]-loadBias-1 {
		p.Errorf("got %+v", f)
	}
}

func (p *pod) unnamed() string { return fmt.Sprintf("shop+%#x", p.stacks[0][0]-loadBias-1) }

func (p *pod) awaitKnown(c *isolated.Container) {
	ctx, cancel := context.WithTimeout(p.Context(), 2*time.Minute)
	defer cancel()
	for {
		frames, complete := c.Known(symbolize.Locate(p.mappings, p.stacks))
		if got := labelOf(frames[0]); complete && got == p.label {
			return
		} else if complete || ctx.Err() != nil {
			p.Fatalf("got %q", got)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func debuginfod(t *testing.T, maxTime time.Duration, handler http.HandlerFunc) *symbolize.Debuginfod {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &symbolize.Debuginfod{URLs: []string{server.URL}, CacheDirectory: t.TempDir(), MaxFileBytes: 1 << 20, MaxCacheBytes: 1 << 20, MaxTime: maxTime}
}

// children returns those of this process.
func children() (pids []int) {
	lists, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, list := range lists {
		if status, _ := os.ReadFile(list); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(list)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func labelOf(frames []symbolize.Frame) string { return report.Label(report.NewStack(frames)) }
