package goheap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"oakum.io/oakum/agent/internal/abi"
)

// errEnded means that the process has ended, or has started another program.
var errEnded = errors.New("the Go program has ended")

// A process follows one Go process. It is not safe for concurrent use.
type process struct {
	proc procfs.Proc
	// The file stays with the program that it was opened on, whatever becomes of the pid.
	memory *os.File
	entry  uint64
	build  *build
	detail Detail
	claim  claim
	heap   *heap // nil until its variables are found

	steps int // that the last reading took

	started   time.Time
	clock     series[uint64]
	anonymous series[uint32]
}

// open reads no memory of a process that is not Go's, and returns errNotGo for it. proc is the path of a proc
// file system.
func open(proc string, pid int, detail Detail) (*process, error) {
	path := func(name string) string { return filepath.Join(proc, strconv.Itoa(pid), name) }
	file, err := os.Open(path("exe"))
	if err != nil {
		return nil, errNotGo // It is the kernel's, or not ours to see.
	}
	defer file.Close()
	p := &process{detail: detail}
	if p.build, err = readBuild(file); err != nil {
		return nil, err
	}
	fs, err := procfs.NewFS(proc)
	if err == nil {
		p.proc, err = fs.Proc(pid)
	}
	if err == nil {
		p.entry, err = entryPoint(path("auxv"))
	}
	if err == nil {
		p.memory, err = os.Open(path("mem"))
	}
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("not allowed to read the Go heap of pid %d; that takes the right to trace it, such as root's with CAP_SYS_PTRACE", pid)
	}
	if err != nil {
		return nil, errEnded
	}
	p.claim = detail.Budget.join()
	return p, nil
}

// entryPoint is where the kernel started the program, which tells where it loaded it.
func entryPoint(auxv string) (uint64, error) {
	const atEntry, pairBytes = 9, 16
	pairs, err := os.ReadFile(auxv)
	for ; len(pairs) >= pairBytes; pairs = pairs[pairBytes:] {
		if binary.LittleEndian.Uint64(pairs) == atEntry {
			return binary.LittleEndian.Uint64(pairs[8:]), nil
		}
	}
	return 0, errors.Join(err, io.ErrUnexpectedEOF)
}

func (p *process) close() {
	p.claim.leave()
	_ = p.memory.Close()
}

// read adds a point to the history, which starts with the first call. Its only error is errEnded: a heap that
// cannot be read gives a snapshot with no sites, whose Runtime says why.
func (p *process) read(now time.Time) (*abi.Snapshot, error) {
	if p.started.IsZero() {
		p.started = now
	}
	status, err := p.proc.NewStatus()
	if err != nil {
		return nil, errEnded
	}
	snapshot := &abi.Snapshot{
		Header:  abi.SegmentHeader{PID: uint32(p.proc.PID), StartedUnixMs: uint64(p.started.UnixMilli())},
		Command: status.Name, Runtime: abi.RuntimeSummary{Runtime: abi.RuntimeGo, MajorVersion: 1, MinorVersion: p.build.minorVersion},
		Totals: abi.Totals{
			TakenUnixMs: uint64(now.UnixMilli()), UptimeMs: uint64(now.Sub(p.started).Milliseconds()) + 1,
			Mode: abi.ModeObserve, SpillState: abi.SpillStateObserving,
			AnonymousBytes: status.RssAnon, SharedBytes: status.RssShmem, PageTableBytes: status.VmPTE,
			FootprintBytes: status.RssAnon + status.RssShmem + status.VmPTE,
		},
	}
	if len(status.NSpids) > 0 {
		snapshot.Header.PID = uint32(status.NSpids[len(status.NSpids)-1])
	}
	totals := &snapshot.Totals
	levels := dueLevels(&p.clock, totals.UptimeMs)
	snapshot.Runtime.State = p.addHeap(snapshot, levels)
	// Last, so that what was read while it ended is not taken for an empty heap.
	if _, err := p.memory.ReadAt(make([]byte, 1), int64(p.entry)); err != nil {
		return nil, errEnded
	}
	p.clock.push(levels, totals.UptimeMs)
	p.anonymous.push(levels, kib(float64(totals.FootprintBytes)))
	snapshot.Clock.UptimeMs, totals.AnonymousHistoryKib = p.clock, p.anonymous
	totals.ResidentBytes, totals.StalenessUnknownBytes = min(totals.LiveBytes, totals.AnonymousBytes), totals.LiveBytes
	return snapshot, nil
}

// Looking for the variables is tried again, since a loader may not have relocated the program yet.
func (p *process) addHeap(snapshot *abi.Snapshot, levels int) abi.RuntimeState {
	m := newMemory(p.memory)
	defer m.release()
	defer func() { p.steps = mostSteps - m.steps }()
	if p.heap == nil {
		found, err := locate(p.build, m, p.entry-p.build.entry)
		if errors.Is(err, errUnknownVersion) {
			return abi.RuntimeStateUnknownVersion
		} else if err != nil {
			return abi.RuntimeStateUnknownBuild
		}
		p.heap = &heap{program: found, detail: p.detail}
	}
	state := p.heap.addTo(snapshot, m, levels)
	if !p.heap.fit(&p.claim, snapshot) {
		return abi.RuntimeStateTooLarge
	}
	return state
}
