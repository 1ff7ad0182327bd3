package report

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Process is one stats segment at one moment, and the verdict on it.
type Process struct {
	// ID tells the segment from every other that its subject has had.
	ID       string
	PID      int           // 0 to go by the one that the process knows
	Snapshot *abi.Snapshot // nil if it could not be read
	Verdict  analyze.Verdict
	Trend    analyze.Trend
}

// NewProcess judges a snapshot by itself. name tells the segment from those of other processes.
func NewProcess(name string, pid int, snapshot *abi.Snapshot) Process {
	// After exec, a process starts a new segment under the old name.
	p := Process{ID: name + "@" + strconv.FormatUint(snapshot.Header.StartedUnixMs, 10), PID: pid, Snapshot: snapshot}
	p.SetVerdict(analyze.Verdict{Leaks: analyze.Leaks(snapshot)})
	return p
}

// SetVerdict is for a caller that knows more of the process's past.
func (p *Process) SetVerdict(verdict analyze.Verdict) {
	p.Verdict, p.Trend = verdict, analyze.TrendOf(p.Snapshot, verdict)
}

// Proven adds every site that has unreachable bytes to the leaks, whether or not it grows.
func (p Process) Proven() Process {
	p.Verdict.Leaks = analyze.Proven(p.Snapshot, p.Verdict.Leaks)
	return p
}

// Detail bounds a report's lists.
type Detail struct {
	Ranked                      int // sites that are merged, ordered and named
	Sites, DanglingSites        int // the first of those, which are listed
	Caches, SymbolNotes         int
	NoSizeClasses, EmptyClasses bool
	ByStack                     bool // the stacks of one line are listed apart
}

var (
	// Brief is for every reading of every container.
	Brief = Detail{Ranked: 128, Sites: 5, DanglingSites: 5, NoSizeClasses: true}
	// Bounded is for one container, on request or at its death.
	Bounded = Detail{Ranked: 128, Sites: 64, DanglingSites: 10, Caches: 3, SymbolNotes: 8}
	// Full is for the user's own process or file.
	Full = Detail{Ranked: math.MaxInt, Sites: math.MaxInt, DanglingSites: math.MaxInt, Caches: math.MaxInt, SymbolNotes: math.MaxInt}
)

// A Subject is what one report is about: a process, a process tree or a container. Sources add to it.
// It holds on to no snapshot, since their number and size are a pod's choice.
type Subject struct {
	Detail Detail
	// Account is nil if neither a cgroup nor /proc was read.
	Account *Account
	// NoStats is the note for a report that turns out to have none.
	NoStats string

	processes               []*agentv1.Process
	members                 []*member // those that could be read
	largest                 *member
	command, spillDirectory string // of the largest

	runtimeNote             string
	seesManagedHeap         bool
	classes                 classes
	leaks, dangling, caches ranking
}

// A member is what is kept of a process.
type member struct {
	analyze.Process
	stats *agentv1.Stats
	clock *abi.HistoryClock

	cyclicSites            int
	leaks                  analyze.Leak // all of them together
	heldFlatBytesPerSecond float64
}

// Add takes in a process. Its sites are listed only if names gives their frames.
func (s *Subject) Add(p Process, names symbolize.Namer) {
	if p.Snapshot == nil {
		s.processes = append(s.processes, &agentv1.Process{Id: p.ID})
		return
	}
	m := &member{
		Process: analyze.Process{Totals: new(p.Snapshot.Totals), Trend: p.Trend},
		stats:   statsOf(p), clock: new(p.Snapshot.Clock), cyclicSites: p.Verdict.CyclicSites,
	}
	s.processes, s.members = append(s.processes, &agentv1.Process{Id: p.ID, Stats: m.stats}), append(s.members, m)
	if s.largest == nil || m.stats.LiveBytes > s.largest.stats.LiveBytes {
		s.largest, s.command, s.spillDirectory = m, strings.Clone(p.Snapshot.Command), strings.Clone(p.Snapshot.SpillDirectory)
	}
	s.classes.add(p.Snapshot, s.Detail)
	s.seesManagedHeap = s.seesManagedHeap || p.Snapshot.Runtime.Runtime == abi.RuntimeGo || p.Snapshot.Runtime.ManagedHeapBytes > 0
	s.runtimeNote = cmp.Or(s.runtimeNote, runtimeNote(p.Snapshot.Runtime))

	var leaking, dangling []*site
	for _, leak := range p.Verdict.Leaks {
		leaking, m.leaks = append(leaking, &site{names: &names, leak: leak}), m.leaks.Plus(leak)
		if leak.HeldFlat {
			m.heldFlatBytesPerSecond += leak.GrowthBytesPerSecond
		}
	}
	for _, held := range analyze.DanglingSites(p.Snapshot) {
		dangling = append(dangling, &site{names: &names, leak: analyze.Leak{Stack: held.Stack}, danglingBytes: held.Bytes})
	}
	if s.Detail.Caches > 0 {
		var caches []*site
		for _, cache := range analyze.Caches(p.Snapshot, p.Verdict.Leaks) {
			caches = append(caches, &site{names: &names, leak: cache})
		}
		s.caches.add(caches, p.Snapshot.Mappings, s.Detail.Caches)
	}
	s.leaks.add(leaking, p.Snapshot.Mappings, s.Detail.Ranked)
	s.dangling.add(dangling, p.Snapshot.Mappings, s.Detail.Ranked)
}
