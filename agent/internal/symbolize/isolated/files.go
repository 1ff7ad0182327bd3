package isolated

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// files are the ways into a container. Neither descriptor has been opened for reading, so holding them
// asks nothing of the container's file systems.
type files struct {
	// root outlives the container. The kernel then detaches the mounts below it, so no volume stays busy.
	root *os.File
	// process leads to a program that has been deleted, for as long as it runs.
	process *os.File
}

// openFiles prefers the oldest process: one that a runtime is still moving in may have the node's root.
func openFiles(proc, containerID string, pids []int) (*files, error) {
	table, err := procfs.NewFS(proc)
	if err != nil {
		return nil, err
	}
	started := map[int]uint64{}
	for _, pid := range pids {
		started[pid] = math.MaxUint64
		if process, err := table.Proc(pid); err == nil {
			if status, err := process.Stat(); err == nil {
				started[pid] = status.Starttime
			}
		}
	}
	err = errors.New("none of its processes is visible")
	for _, pid := range slices.SortedFunc(slices.Values(pids), func(a, b int) int { return cmp.Compare(started[a], started[b]) }) {
		var held *files
		if held, err = openProcess(filepath.Join(proc, strconv.Itoa(pid)), containerID); err == nil {
			return held, nil
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; the agent needs CAP_SYS_PTRACE", err)
	}
	return nil, fmt.Errorf("opening the container's root: %w", err)
}

// openProcess goes through one descriptor of the process, as its pid may pass to another pod's.
func openProcess(directory, containerID string) (*files, error) {
	process, err := os.OpenFile(directory, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	pinned := fmt.Sprintf("/proc/self/fd/%d/", process.Fd())
	cgroups, err := os.ReadFile(pinned + "cgroup")
	if err == nil && !strings.Contains(string(cgroups), containerID) {
		err = fmt.Errorf("%s is not in the container", directory)
	}
	var root *os.File
	if err == nil {
		root, err = os.OpenFile(pinned+"root", unix.O_PATH|unix.O_DIRECTORY, 0)
	}
	if err != nil {
		return nil, errors.Join(err, process.Close())
	}
	return &files{root, process}, nil
}

func (f *files) close() {
	if f != nil {
		_, _ = f.root.Close(), f.process.Close()
	}
}

// duplicate returns descriptors of the caller's own, as a Container may be closed at any time.
func (f *files) duplicate() (*files, error) {
	root, rootErr := duplicate(f.root)
	process, processErr := duplicate(f.process)
	copied := &files{root, process}
	if rootErr != nil || processErr != nil {
		copied.close()
		return nil, errNoFiles
	}
	return copied, nil
}

func duplicate(file *os.File) (copied *os.File, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := raw.Control(func(fd uintptr) {
		var number int
		if number, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			copied = os.NewFile(uintptr(number), file.Name())
		}
	})
	return copied, errors.Join(closed, err)
}
