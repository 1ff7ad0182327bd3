package process

import (
	"os"
	"sync/atomic"

	"oakum.io/oakum/agent/internal/source/goheap"
)

const maxGoProcesses = 64

// NewGoGroup returns one for this machine's processes.
func NewGoGroup(detail goheap.Detail) *goheap.Group {
	return &goheap.Group{Proc: "/proc", Detail: detail, Followed: new(atomic.Int32), Processes: maxGoProcesses}
}

// FollowGo is Group.Follow for the family. It leaves out oakum's own helpers.
func (f *Family) FollowGo(group *goheap.Group) (int, error) {
	members, err := f.Members()
	if err != nil {
		return 0, err
	}
	own, _ := os.Stat("/proc/self/exe")
	var pids []int
	for _, member := range members {
		if program, err := os.Stat(member.PID.Path("exe")); err == nil && (member == f.founder || !os.SameFile(own, program)) {
			pids = append(pids, int(member.PID))
		}
	}
	return group.Follow(pids, func(int) bool { return true })
}

// IsGo reports whether a file is a Go program.
func IsGo(path string) bool {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	return goheap.IsProgram(file)
}
