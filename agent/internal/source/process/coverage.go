package process

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"

	"oakum.io/oakum/agent/internal/source/executable"
)

// LibraryName is the allocator's file name.
const LibraryName = "liboakum.so"

// CheckLoaded returns nil if the process has the allocator, and otherwise why it has not.
func (pid PID) CheckLoaded() error {
	stat, err := pid.stat()
	if err != nil {
		return pid.explain(err)
	}
	if hasEnded(stat) {
		return fmt.Errorf("pid %d has ended", pid)
	}
	maps, err := os.ReadFile(pid.Path("maps"))
	if err != nil {
		return pid.explain(err)
	}
	if bytes.Contains(maps, []byte("/"+LibraryName)) {
		return nil
	}
	if IsStatic(pid.Path("exe")) {
		return fmt.Errorf("pid %d is statically linked, so the allocator cannot be preloaded", pid)
	}
	environment, _ := os.ReadFile(pid.Path("environ"))
	if slices.ContainsFunc(bytes.Split(environment, []byte{0}), func(variable []byte) bool {
		return bytes.HasPrefix(variable, []byte("LD_PRELOAD=")) && bytes.Contains(variable, []byte(LibraryName))
	}) {
		return fmt.Errorf("pid %d has %s in LD_PRELOAD but did not load it: the file is missing, unreadable or "+
			"for another architecture, or the program is setuid or has file capabilities", pid, LibraryName)
	}
	return fmt.Errorf("pid %d was not started with the allocator; restart it with 'oakum run', or with %s in LD_PRELOAD",
		pid, LibraryName)
}

// IsStatic reports whether a file is a program that ignores LD_PRELOAD for want of a dynamic loader.
func IsStatic(path string) bool {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	header, err := executable.ReadHeader(file)
	return err == nil && header.Static()
}

// Outline is what the kernel knows of a process that has no stats segment.
type Outline struct {
	Command        string
	FootprintBytes uint64
}

// Outline leaves out whatever cannot be read.
func (pid PID) Outline() Outline {
	var outline Outline
	if proc, err := procfs.NewProc(int(pid)); err == nil {
		outline.Command, _ = proc.Comm()
		status, _ := proc.NewStatus()
		outline.FootprintBytes = status.RssAnon + status.RssShmem + status.VmPTE
	}
	return outline
}
