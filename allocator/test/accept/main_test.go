//go:build accept

package accept

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	nobody = 65534

	// patience bounds waits for things that have no time limit of their own.
	patience = 2 * time.Minute
)

// programs holds copies of the built files that any user can run, and that a rebuild cannot change.
var programs string

func program(name string) string { return filepath.Join(programs, name) }

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "oakum-programs"); err == nil {
		err = copyPrograms()
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintf(os.Stderr, "%v\nrun these tests with make test-accept\n", err)
	}
	_ = os.RemoveAll(programs)
	os.Exit(status)
}

func copyPrograms() error {
	install := exec.Command("install", "-m", "755", "-t", programs,
		"bin/oakum", "bin/liboakum.so", "build/accept/leaker", "build/accept/full_disk")
	install.Dir = "../../.."
	if output, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return os.Chmod(programs, 0o755)
}

// diskDirectory makes an empty directory that any user can enter. /tmp is often in memory.
func diskDirectory(t *testing.T) string {
	t.Helper()
	directory, err := os.MkdirTemp(defaultSpillDirectory, "oakum-test")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(directory)) })
	must(t, os.Chmod(directory, 0o755))
	return directory
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually fails with check's last complaint unless it is satisfied within the limit.
func eventually(t *testing.T, limit time.Duration, check func() error) time.Duration {
	t.Helper()
	for start := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		elapsed := time.Since(start)
		err := check()
		if err == nil {
			return elapsed
		}
		if time.Since(start) > limit {
			t.Fatalf("after %v: %v", limit, err)
		}
	}
}

// size prints as MiB.
type size int64

func (s size) String() string { return fmt.Sprintf("%.1f MiB", float64(s)/mib) }

func isNear(measured, truth, share float64) bool { return math.Abs(measured-truth) <= share*truth }

// expectUnder logs a figure beside its target, and fails if it misses.
func expectUnder(t *testing.T, what string, measured, target size) {
	t.Helper()
	if measured < target {
		t.Logf("%s: %v (target: under %v)", what, measured, target)
	} else {
		t.Errorf("%s: %v, which MISSES the target of under %v", what, measured, target)
	}
}
