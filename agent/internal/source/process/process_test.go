package process_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/source/process"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheTaskOfAPauseIsNotTakenForASecondProcess(t *testing.T) {
	descriptor, err := unix.MemfdCreate(abi.SegmentMemfdName, unix.MFD_CLOEXEC)
	must(t, err)
	segment := os.NewFile(uintptr(descriptor), "segment")
	defer segment.Close()
	_, err = segment.Write(abitest.Segment(abitest.History(9)))
	must(t, err)

	// Like that task, this has one thread, with the keeper's name and its segment.
	program := filepath.Join(t.TempDir(), abi.KeeperThreadName)
	must(t, os.Symlink("/bin/sh", program))
	task := exec.CommandContext(t.Context(), program, "-c", "echo; read -r line")
	task.ExtraFiles = []*os.File{segment}
	input, err := task.StdinPipe()
	must(t, err)
	output, err := task.StdoutPipe()
	must(t, err)
	must(t, task.Start())
	defer func() { _, _ = input.Close(), task.Wait() }()
	_, err = output.Read(make([]byte, 1))
	must(t, err)

	if _, err := process.PID(task.Process.Pid).Snapshot(); !errors.Is(err, process.ErrNoSegment) {
		t.Errorf("got %v, want %v", err, process.ErrNoSegment)
	}
}
