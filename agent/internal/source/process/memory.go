package process

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/cgroup"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// Listing a tree reads all of /proc.
	relistEvery    = time.Second
	ticksPerSecond = 100 // USER_HZ, on every architecture
)

// A Watch keeps the kernel's account of a process tree. It needs no allocator.
type Watch struct {
	report.Account
	family *Family
	groups []cgroup.Group // the founder's, innermost first
	// own is set if the tree has the first of those to itself. Its memory is then the cgroup's.
	own bool

	pids   []int
	listed time.Time
}

// Watch takes a first sample.
func (pid PID) Watch() (*Watch, error) {
	stat, err := pid.stat()
	if err != nil {
		return nil, pid.explain(err)
	}
	var sinceBoot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot)
	listing, _ := os.ReadFile(pid.Path("cgroup"))
	w := &Watch{family: NewFamily(pid), groups: cgroup.OfProcess(cgroupMount, string(listing))}
	w.History.Started = time.Now().Add(time.Duration(stat.Starttime)*(time.Second/ticksPerSecond) - time.Duration(sinceBoot.Nano()))
	if !w.Sample() {
		return nil, fmt.Errorf("pid %d has ended, or is a kernel thread", pid)
	}
	return w, nil
}

// Sample returns false once the tree has ended.
func (w *Watch) Sample() bool {
	first := w.listed.IsZero()
	if time.Since(w.listed) > relistEvery {
		members, _ := w.family.Members()
		w.pids, w.listed = w.pids[:0], time.Now()
		for _, member := range members {
			w.pids = append(w.pids, int(member.PID))
		}
		w.pids = slices.DeleteFunc(w.pids, func(pid int) bool { return pid == os.Getpid() })
	}
	if first {
		w.own = len(w.groups) > 0 && w.groups[0].HoldsOnly(w.pids)
	}
	reading, alive := footprint(w.pids, first)
	if w.own && alive {
		var err error
		reading, err = w.groups[0].Read()
		alive = err == nil
	}
	if alive {
		w.Record(reading.Split, reading.LimitBytes, reading.PeakBytes, time.Now())
		w.findLimit(reading.Split.HeldBytes())
	}
	return alive
}

// findLimit takes the cgroup that has the least room left, which others may share.
func (w *Watch) findLimit(heldBytes uint64) {
	var tightest report.Account
	room := func(a report.Account) uint64 { return a.LimitBytes - min(a.LimitBytes, a.OthersBytes) }
	for i, group := range w.groups {
		reading, err := group.Read()
		if err != nil || reading.LimitBytes == 0 {
			continue
		}
		next := report.Account{LimitBytes: reading.LimitBytes}
		if i > 0 || !w.own {
			next.OthersBytes = max(reading.Split.HeldBytes(), heldBytes) - heldBytes
		}
		if tightest.LimitBytes == 0 || room(next) < room(tightest) {
			tightest = next
		}
	}
	w.LimitBytes, w.OthersBytes = tightest.LimitBytes, tightest.OthersBytes
}

// footprint counts pages that the processes share only once. Their peaks may have come at different
// times, so only the highest counts, and in a tree only for the time before the first sample.
func footprint(pids []int, first bool) (reading cgroup.Reading, alive bool) {
	split := &agentv1.MemorySplit{Basis: agentv1.BasisFootprint, KernelBytes: new(uint64)}
	var fallenBytes uint64
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		status, _ := proc.NewStatus()
		if status.VmRSS == 0 {
			continue
		}
		if len(pids) > 1 {
			PID(pid).takeShares(&status)
		}
		split.AnonymousBytes += status.RssAnon
		split.TmpfsBytes += status.RssShmem
		split.PageCacheBytes += status.RssFile
		*split.KernelBytes += status.VmPTE
		fallenBytes, alive = max(fallenBytes, max(status.VmHWM, status.VmRSS)-status.VmRSS), true
	}
	reading.Split = split
	if first || len(pids) == 1 {
		reading.PeakBytes = split.HeldBytes() + split.PageCacheBytes + fallenBytes
	}
	return reading, alive
}

// takeShares leaves the whole sizes if the process is another user's. procfs has no parser for these fields.
func (pid PID) takeShares(status *procfs.ProcStatus) {
	rollup, _ := os.ReadFile(pid.Path("smaps_rollup"))
	fields := map[string]*uint64{"Pss_Anon:": &status.RssAnon, "Pss_Shmem:": &status.RssShmem, "Pss_File:": &status.RssFile}
	for line := range strings.Lines(string(rollup)) {
		var name string
		var kib uint64
		if _, err := fmt.Sscan(line, &name, &kib); err == nil && fields[name] != nil {
			*fields[name] = 1024 * kib
		}
	}
}
