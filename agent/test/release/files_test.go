package release

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

// eventually tries again, because a busy machine can make a pause too slow.
func eventually(t *testing.T, arguments ...string) (output []byte) {
	t.Helper()
	nodetest.Eventually(t, func() (err error) {
		output, err = try(t, "bin/oakum", arguments...)
		return err
	})
	return output
}

func recordFiles(t *testing.T) {
	raw, program := Path(t, "raw.usage"), nodetest.CompileService(t, "-g", "-ffile-prefix-map="+nodetest.Built(t, ".")+"=.")
	service := nodetest.StartService(t, append(nodetest.UnderAllocator(t, t.TempDir()), "OAKUM_STALE_AFTER=1s"), program)
	pid := strconv.Itoa(service.PID)
	service.Do(t, "grow")
	eventually(t, "usage", pid, "-o", Path(t, "before.usage"))
	for range 150 {
		service.Do(t, "leak")
		service.Do(t, "blip")
		time.Sleep(200 * time.Millisecond)
	}
	eventually(t, "usage", pid, "-o", Path(t, "after.usage"))
	eventually(t, "snapshot", pid, "-o", Path(t, "heap.snapshot"))
	eventually(t, "profile", pid, "-o", Path(t, "heap.pb.gz"))
	run(t, "bin/oakum", "train", Path(t, "heap.pb.gz"), "-o", Path(t, "lifetimes.model"))
	run(t, "bin/oakum", "run", "--", "sh", "-c", `echo grow | OAKUM_USAGE_FILE="$1" "$0"`, program, raw)
}

func TestStoredFilesOpenWhole(t *testing.T) {
	if *Recording {
		recordFiles(t)
	}
	heap := Path(t, "heap.pb.gz")
	oakum := func(arguments ...string) []byte { return run(t, "bin/oakum", append(arguments, "--json")...) }
	Keeps(t, "scan", Values(t, oakum("scan", Path(t, "heap.snapshot"))))
	Keeps(t, "usage", Values(t, oakum("usage", Path(t, "after.usage"))))
	Keeps(t, "diff", Values(t, oakum("diff", Path(t, "before.usage"), Path(t, "after.usage"), "--fail-on", "peak", "--max-bytes", "1Gi")))
	Keeps(t, "train", Fields(t, oakum("train", heap, "-o", filepath.Join(t.TempDir(), "model"), "--test", heap)))
	// A raw profile is named from this machine's files.
	Keeps(t, "usage-raw", slices.DeleteFunc(Values(t, oakum("usage", Path(t, "raw.usage"))), func(fact string) bool {
		return strings.Contains(fact, "stack[") || strings.Contains(fact, `"`) || strings.HasPrefix(fact, ".notes")
	}))
	run(t, "bin/oakum", "run", "--model", Path(t, "lifetimes.model"), "--", "true")
}

// Pods keep their library until they restart, however often the chart is upgraded.
func TestALiveProcessIsReportedInFull(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 has pauses, and so all the fields")
	}
	program := nodetest.CompileService(t, "-g")
	t.Run("under today's allocator", func(t *testing.T) { inspect(t, program, nodetest.Built(t, "bin/liboakum.so")) })
	t.Run("under the release's", func(t *testing.T) {
		library := filepath.Join(nodetest.Built(t, "build/release"), "bin/liboakum.so")
		if _, err := os.Stat(library); err != nil {
			t.Skip("this copy of the source lacks the release's commit; run 'git fetch --unshallow' and remove build/release")
		}
		inspect(t, program, library)
	})
}

func inspect(t *testing.T, program, library string) {
	t.Parallel()
	service := nodetest.StartService(t, []string{"LD_PRELOAD=" + library, "OAKUM_SPILL_DIR=" + t.TempDir(), "OAKUM_QUARANTINE=true"}, program)
	for _, order := range []string{"grow", "misuse", "grow"} {
		service.Do(t, order)
	}
	pid, snapshot := strconv.Itoa(service.PID), filepath.Join(t.TempDir(), "snapshot")
	eventually(t, "snapshot", pid, "-o", snapshot)
	eventually(t, "profile", pid, "-o", filepath.Join(t.TempDir(), "profile"))
	for _, c := range []struct {
		name, want string
		arguments  []string
	}{
		{"live-leaks", `.sites[0].stack[0].function = "keep"`, []string{"leaks", "--prove", pid}},
		{"live-scan", `.sites[0].stack[0].function = "keep"`, []string{"scan", snapshot}},
		{"live-stats", ".double_frees_total = 1", []string{"stats", pid}},
		{"live-usage", `.stack[0].function = "keep"`, []string{"usage", pid}},
	} {
		nodetest.Eventually(t, func() error {
			report := eventually(t, append(c.arguments, "--json")...)
			if !slices.ContainsFunc(Values(t, report), func(fact string) bool { return strings.HasSuffix(fact, c.want) }) {
				return fmt.Errorf("%s: want %s in %s", c.name, c.want, report)
			}
			// Whether libc's frames have names depends on the machine.
			return Lost(t, c.name, slices.DeleteFunc(Fields(t, report), func(fact string) bool {
				return strings.Contains(fact, "stack[].") && !strings.Contains(fact, ".function ") && !strings.Contains(fact, ".file ") && !strings.Contains(fact, ".line ")
			}))
		})
	}
}
