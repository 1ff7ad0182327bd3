//go:build managed

package managed

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

// A profiler's own start fails while oakum's sampler runs, and pprof's does not check for that.
func TestTheKillSwitchLeavesV8sSamplerToAnAddon(t *testing.T) {
	t.Parallel()
	stats, addon := t.TempDir(), filepath.Join(t.TempDir(), "profiler.node")
	must(exec.Command("cc", "-shared", "-fPIC", "-o", addon, "testdata/node/profiler.c").Output())(t)
	r := launch(t, "bin/liboakum.so", "env", "OAKUM_STATS_DIR="+stats, strings.Fields(*nodes)[0], "testdata/node/profiled.js", addon)
	if line, err := r.output.ReadString('\n'); line != "true\n" {
		t.Fatalf("the sampler did not start: %q, %v and %s", line, err, &r.errors)
	}
	if err := os.WriteFile(filepath.Join(stats, abi.ControlFileName), abi.EncodeControl(abi.ModeObserve), 0o600); err != nil {
		t.Fatal(err)
	}
	time.Sleep(5 * time.Second)
	r.input.Close()
	if rest := string(must(io.ReadAll(r.output))(t)); rest != "true\n" {
		t.Errorf("the addon has no profile: %q", rest)
	}
}

func TestACollectionThatOakumAsksForDoesNotShrinkTheHeap(t *testing.T) {
	t.Parallel()
	for _, java := range strings.Fields(*javas) {
		log, s := filepath.Join(t.TempDir(), "gc.log"), javaService(java, "G1")
		s.words = slices.Insert(s.words, 1, "-Xlog:gc:file="+log)
		r := s.start(t, true, "cache", "1000000") // Only a busy program has a heap that is mostly free.
		sizes, found := regexp.MustCompile(`(?s)Periodic Collection\) \S+\((\d+)M\).*?Pause Remark \S+\((\d+)M\)`), []string(nil)
		for began := time.Now(); found == nil && time.Since(began) < time.Minute; time.Sleep(time.Second) {
			found = sizes.FindStringSubmatch(string(must(os.ReadFile(log))(t)))
		}
		_ = r.Process.Kill()
		if found == nil || must(strconv.Atoi(found[2]))(t) < must(strconv.Atoi(found[1]))(t) {
			t.Errorf("%s: got %q", java, found)
		}
	}
}
