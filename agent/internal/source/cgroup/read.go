// Package cgroup reads the kernel's account of a container's memory, under cgroup v2 or v1. It needs no
// allocator, and only reads.
// Imports: api/v1.
package cgroup

import (
	"bytes"
	"errors"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// cgroup v1 writes "no limit" as the largest multiple of the page size.
const noLimitBytes = 1 << 62

// A Group is the directory of a cgroup that has the memory controller.
type Group string

// Reading is a Group at one moment.
type Reading struct {
	Split      *agentv1.MemorySplit
	LimitBytes uint64 // 0 if there is none
	// PeakBytes is the most that was ever charged, page cache included; 0 before Linux 5.19.
	PeakBytes uint64
	Kills     uint64
	// NodeRanOut says that there have been kills, though the cgroup never reached its limit.
	NodeRanOut bool
}

// Read fails once the cgroup has been removed. It reads the kills last, so that a reading which shows
// memory that a kill has freed also shows the kill.
func (g Group) Read() (Reading, error) {
	var buffer [8 << 10]byte
	stat, err := g.file("memory.stat", buffer[:])
	if err != nil {
		return Reading{}, err
	}
	var r Reading
	peakFile, eventsFile := "memory.peak", "memory.events"
	switch {
	case has(stat, "anon"):
		r.Split, r.LimitBytes = splitV2(stat), g.number("memory.max")
	case has(stat, "total_rss"):
		r.Split, r.LimitBytes = splitV1(stat, g.number("memory.kmem.usage_in_bytes")), g.number("memory.limit_in_bytes")
		peakFile, eventsFile = "memory.max_usage_in_bytes", "memory.oom_control"
	default:
		return Reading{}, &fs.PathError{Op: "read", Path: string(g), Err: errors.New("memory.stat is of no known cgroup version")}
	}
	r.PeakBytes = g.number(peakFile)
	events, err := g.file(eventsFile, buffer[:])
	r.Kills = field(events, "oom_kill")
	r.NodeRanOut = r.Kills > 0 && has(events, "oom") && field(events, "oom") == 0
	return r, err
}

func splitV2(stat []byte) *agentv1.MemorySplit {
	tmpfs, droppableKernel := field(stat, "shmem"), field(stat, "slab_reclaimable")
	kernel := field(stat, "kernel")
	if kernel == 0 { // before Linux 5.18
		kernel = field(stat, "kernel_stack") + field(stat, "pagetables") + field(stat, "percpu") + field(stat, "slab_unreclaimable") + droppableKernel
	}
	anonymous, freed := withoutLazyFree(field(stat, "anon"), tmpfs, field(stat, "active_anon")+field(stat, "inactive_anon")+field(stat, "unevictable"))
	return &agentv1.MemorySplit{
		Basis: agentv1.BasisCgroup, AnonymousBytes: anonymous, TmpfsBytes: tmpfs,
		PageCacheBytes: minus(field(stat, "file"), tmpfs) + droppableKernel + freed,
		KernelBytes:    new(minus(kernel, droppableKernel) + field(stat, "sock")),
	}
}

// cgroup v1 does not say how much of the kernel's memory it could drop. Most of it usually is such caches.
func splitV1(stat []byte, kernelBytes uint64) *agentv1.MemorySplit {
	tmpfs := field(stat, "total_shmem")
	anonymous, freed := withoutLazyFree(field(stat, "total_rss"), tmpfs,
		field(stat, "total_active_anon")+field(stat, "total_inactive_anon")+field(stat, "total_unevictable"))
	return &agentv1.MemorySplit{
		Basis: agentv1.BasisCgroup, AnonymousBytes: anonymous, TmpfsBytes: tmpfs,
		PageCacheBytes: minus(field(stat, "total_cache"), tmpfs) + kernelBytes + freed,
	}
}

// Pages given up with MADV_FREE still count as anonymous, but move to the lists of file pages. New pages
// reach a list in batches, so a small difference is not such memory.
func withoutLazyFree(anonymous, tmpfs, listed uint64) (held, freed uint64) {
	const batchesBytes = 8 << 20
	if freed = minus(anonymous, minus(listed, tmpfs)+batchesBytes); listed == 0 {
		freed = 0 // A sandbox's kernel may keep no lists.
	}
	return anonymous - freed, freed
}

func minus(a, b uint64) uint64 { return a - min(a, b) }

// file does without os.File, which would double the system calls.
func (g Group) file(name string, buffer []byte) ([]byte, error) {
	path := string(g) + "/" + name
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(descriptor)
	length, err := unix.Read(descriptor, buffer)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return buffer[:length], nil
}

// number is 0 for "max", and for a file that this kernel lacks.
func (g Group) number(name string) uint64 {
	var buffer [32]byte
	text, _ := g.file(name, buffer[:])
	return parse(text)
}

func parse(text []byte) uint64 {
	value, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, 64)
	if err != nil || value >= noLimitBytes {
		return 0
	}
	return value
}

func find(pairs []byte, key string) (value []byte, found bool) {
	for line := range bytes.Lines(pairs) {
		if len(line) > len(key) && line[len(key)] == ' ' && string(line[:len(key)]) == key {
			return line[len(key):], true
		}
	}
	return nil, false
}

func has(pairs []byte, key string) bool {
	_, found := find(pairs, key)
	return found
}

func field(pairs []byte, key string) uint64 {
	value, _ := find(pairs, key)
	return parse(value)
}

// A Meter gives a Group's whole charge for one system call, which is far cheaper than a Reading.
type Meter struct{ descriptor int }

// OpenMeter returns one that the caller must close.
func (g Group) OpenMeter() (*Meter, error) {
	descriptor, err := unix.Open(string(g)+"/memory.current", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		descriptor, err = unix.Open(string(g)+"/memory.usage_in_bytes", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open the memory use of", Path: string(g), Err: err}
	}
	return &Meter{descriptor}, nil
}

// Bytes is 0 once the cgroup has been removed.
func (m *Meter) Bytes() uint64 {
	var buffer [32]byte
	length, _ := unix.Pread(m.descriptor, buffer[:], 0)
	return parse(buffer[:max(0, length)])
}

// Close does nothing to a nil Meter.
func (m *Meter) Close() {
	if m != nil {
		_ = unix.Close(m.descriptor)
	}
}
