// Package nodetest sets up what the agent's and the doctor's tests run against: stats directories,
// real processes and a real API server on loopback. Only tests import it.
package nodetest

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until check returns nil. The deadline suits a heavily loaded machine.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Built returns the absolute path of a make target, such as bin/liboakum.so.
func Built(t testing.TB, target string) string {
	t.Helper()
	path := inProject(target)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("run 'make %s' first: %v", target, err)
	}
	return path
}

func inProject(path string) string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(source), "../../..", path)
}

// Segment returns a valid segment of a process with this many live bytes.
func Segment(liveBytes uint64) []byte {
	return abitest.Segment(&abi.Snapshot{Totals: abi.Totals{UptimeMs: 1, Mode: abi.ModeTolerate, LiveBytes: liveBytes}})
}

// Write makes a file, and the directories above it.
func Write(t testing.TB, path string, content []byte) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	Must(t, os.WriteFile(path, content, 0o600))
}

// Hold writes a file and locks it as a live process would. Closing the result ends that process.
func Hold(t testing.TB, path string, content []byte) *os.File {
	t.Helper()
	Write(t, path, content)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	// Unlike a POSIX lock, this kind is seen from the process that holds it.
	Must(t, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	return file
}

// FreeAddress returns a loopback address for a program that cannot be handed a listener.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}
