// Package process finds the stats segment of a process on this machine, or says why it has none.
// Imports: abi, api/v1, report, source/cgroup, source/executable, source/goheap, source/scan, symbolize.
package process

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
)

// ErrNoSegment means that a process has not made a stats segment.
var ErrNoSegment = errors.New("the process has no stats segment")

// PID is a process in the caller's PID namespace.
type PID int

// ParsePID reads a process id as a person types it.
func ParsePID(text string) (PID, error) {
	pid, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || pid <= 0 {
		return 0, fmt.Errorf("%q is not a process id", text)
	}
	return PID(pid), nil
}

// Path returns the name of one of the process's files in /proc.
func (pid PID) Path(name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// Snapshot returns the process's newest stats, or ErrNoSegment.
func (pid PID) Snapshot() (*abi.Snapshot, error) {
	segment, err := pid.openSegment()
	if err != nil {
		return nil, err
	}
	defer segment.Close()
	snapshot, err := abi.Read(segment)
	if errors.Is(err, abi.ErrNotReady) {
		return nil, ErrNoSegment
	}
	if err != nil {
		return nil, fmt.Errorf("pid %d: %w", pid, err)
	}
	return snapshot, nil
}

// Survey returns the lifetimes of the process's sites, or nil if there are none to be had now.
func (pid PID) Survey() []abi.SiteLifetime { return readOrNil(pid, abi.ReadSurvey) }

// Usage returns how the process uses its objects, or nil if that is not to be had now.
func (pid PID) Usage() *abi.Usage { return readOrNil(pid, abi.ReadUsage) }

func readOrNil[T any](pid PID, read func(io.ReaderAt) (T, error)) (found T) {
	if segment, err := pid.openSegment(); err == nil {
		defer segment.Close()
		found, _ = read(segment)
	}
	return found
}

func (pid PID) openSegment() (*os.File, error) { return pid.openKeepersFile(isSegment, os.O_RDONLY) }

// The allocator's files are open only in the keeper thread's private descriptor table.
func (pid PID) openKeepersFile(wanted func(link string) bool, access int) (*os.File, error) {
	threads, err := os.ReadDir(pid.Path("task"))
	if err != nil {
		return nil, pid.explain(err)
	}
	for _, thread := range threads {
		// The keeper is never a first thread. The task that it starts for a pause is one, with the same files.
		if thread.Name() == strconv.Itoa(int(pid)) {
			continue
		}
		directory := pid.Path("task/" + thread.Name())
		if name, _ := os.ReadFile(directory + "/comm"); string(name) != abi.KeeperThreadName+"\n" {
			continue
		}
		descriptors, err := os.ReadDir(directory + "/fd")
		if errors.Is(err, fs.ErrPermission) {
			return nil, pid.explain(err)
		}
		for _, descriptor := range descriptors {
			if link := filepath.Join(directory, "fd", descriptor.Name()); wanted(link) {
				file, err := openRegular(link, access)
				return file, pid.explain(err)
			}
		}
	}
	return nil, ErrNoSegment
}

func isSegment(link string) bool {
	target, _ := os.Readlink(link)
	target = strings.TrimSuffix(target, " (deleted)")
	return target == "/memfd:"+abi.SegmentMemfdName || strings.HasSuffix(target, abi.SegmentSuffix)
}

// openRegular looks before it opens, since opening a FIFO or a device can block or have effects.
func openRegular(name string, access int) (*os.File, error) {
	handle, err := os.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), access|unix.O_NONBLOCK, 0)
}

func (pid PID) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ESRCH):
		return fmt.Errorf("there is no process with pid %d", pid)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("not allowed to inspect pid %d; run oakum as the same user, or as root with CAP_SYS_PTRACE", pid)
	}
	return err
}

func (pid PID) stat() (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(int(pid))
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

// A process whose first thread has left is a zombie to /proc while its other threads run on.
func hasEnded(stat procfs.ProcStat) bool { return stat.State == "Z" && stat.NumThreads <= 1 }

// Namer reads the process's own files, and remembers its answers.
func (pid PID) Namer(options symbolize.Options) symbolize.Namer {
	options.Executable = pid.Path("exe")
	return symbolize.New(pid.Path("root"), options).Name
}
