package process

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
)

// Identity names one process for good, though its pid may be used again.
type Identity struct {
	PID        PID
	StartTicks uint64
}

// Family follows a process and its descendants. One that has been seen stays in it when orphaned.
type Family struct {
	founder Identity
	mutex   sync.Mutex // guards members
	members map[Identity]bool
}

// NewFamily returns the family of a process, which is empty if there is no such process.
func NewFamily(pid PID) *Family {
	stat, _ := pid.stat()
	founder := Identity{pid, stat.Starttime}
	return &Family{founder: founder, members: map[Identity]bool{founder: true}}
}

// Members scans /proc, and returns the living members by pid. The allocator's marker is none of them.
func (f *Family) Members() ([]Identity, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	children := map[PID][]Identity{}
	var queue []Identity
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil || hasEnded(stat) || stat.Comm == abi.MarkerName {
			continue
		}
		if identity := (Identity{PID(proc.PID), stat.Starttime}); f.members[identity] {
			queue = append(queue, identity)
		} else {
			children[PID(stat.PPID)] = append(children[PID(stat.PPID)], identity)
		}
	}
	clear(f.members)
	for ; len(queue) > 0; queue = queue[1:] {
		f.members[queue[0]] = true
		queue = append(queue, children[queue[0].PID]...)
	}
	return slices.SortedFunc(maps.Keys(f.members), func(a, b Identity) int { return cmp.Compare(a.PID, b.PID) }), nil
}

// Member is a process with its stats.
type Member struct {
	PID      PID
	Snapshot *abi.Snapshot
}

// Survey is that of its process, unless this is its Go heap.
func (m Member) Survey() []abi.SiteLifetime {
	if m.Snapshot.Runtime.Runtime == abi.RuntimeGo {
		return nil
	}
	return m.PID.Survey()
}

// Usage is like Survey.
func (m Member) Usage() *abi.Usage {
	if m.Snapshot.Runtime.Runtime == abi.RuntimeGo {
		return nil
	}
	return m.PID.Usage()
}

// Tree reads a process and its descendants, and returns those that have stats, itself first.
func (pid PID) Tree() (members []Member, err error) {
	if snapshot, err := pid.Snapshot(); err == nil {
		members = append(members, Member{pid, snapshot})
	} else if !errors.Is(err, ErrNoSegment) {
		return nil, err
	}
	family, err := NewFamily(pid).Members()
	for _, relative := range family {
		if relative.PID == pid {
			continue
		}
		// A worker may end at any moment.
		if snapshot, err := relative.PID.Snapshot(); err == nil {
			members = append(members, Member{relative.PID, snapshot})
		}
	}
	return members, err
}

// WaitForFounder returns when the first process has ended. It need not be the caller's child.
func (f *Family) WaitForFounder() {
	// Where there are no pidfds, poll ignores the descriptor and merely sleeps.
	const recheckEvery = 250 * time.Millisecond
	pidfd, err := unix.PidfdOpen(int(f.founder.PID), 0)
	if err == nil {
		defer unix.Close(pidfd)
	} else {
		pidfd = -1
	}
	for {
		if stat, err := f.founder.PID.stat(); err != nil || stat.Starttime != f.founder.StartTicks || hasEnded(stat) {
			return
		}
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(recheckEvery.Milliseconds())); ready > 0 {
			return
		}
	}
}
