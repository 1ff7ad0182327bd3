package goheap

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

// One call of Follow searches no more files than this, and so many that are not Go's are remembered.
const maxNewFiles, maxOtherFiles = 16, 64

// A Reading is one Go process at one moment. Its snapshot never changes.
type Reading struct {
	PID      int
	Snapshot *abi.Snapshot
}

// Name tells it from the stats segments of any process.
func (r Reading) Name() string { return "go-" + strconv.Itoa(r.PID) }

// BesideSegment is for a process that has the allocator too, whose segment already counts its footprint.
func (r Reading) BesideSegment() Reading {
	r.Snapshot = new(*r.Snapshot)
	t := &r.Snapshot.Totals
	t.FootprintBytes, t.AnonymousBytes, t.SharedBytes, t.PageTableBytes, t.ResidentBytes, t.AnonymousHistoryKib = 0, 0, 0, 0, 0, series[uint32]{}
	return r
}

// A Group follows the Go processes of a container or a process tree. It is safe for concurrent use.
type Group struct {
	Proc   string
	Detail Detail
	// Followed counts the processes of all the groups that share it, which follow no more than Processes.
	Followed  *atomic.Int32
	Processes int32
	// Paced holds it to about half a percent of a core, by giving the last readings again.
	Paced bool

	mutex      sync.Mutex
	following  map[int]*process
	otherFiles []os.FileInfo
	last       []Reading
	restUntil  time.Time
	ended      atomic.Bool
}

// Follow adds those of these processes that are Go's, and returns how many it follows. Its error is about
// those that it may not read. belongs is asked once a process is held, since its pid may have been used again.
func (g *Group) Follow(pids []int, belongs func(pid int) bool) (count int, err error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	files := 0
	for _, pid := range pids {
		if g.ended.Load() || g.Followed.Load() >= g.Processes || files == maxNewFiles {
			break
		}
		file, gone := os.Stat(filepath.Join(g.Proc, strconv.Itoa(pid), "exe"))
		if gone != nil || g.following[pid] != nil || slices.ContainsFunc(g.otherFiles, func(other os.FileInfo) bool { return os.SameFile(file, other) }) {
			continue
		}
		switch p, refusal := open(g.Proc, pid, g.Detail); {
		case refusal == nil && !belongs(pid):
			p.close()
		case refusal == nil:
			if g.following == nil {
				g.following = map[int]*process{}
			}
			g.following[pid], g.restUntil = p, time.Time{}
			g.Followed.Add(1)
		case errors.Is(refusal, errNotGo):
			g.otherFiles, files = append(g.otherFiles[max(0, len(g.otherFiles)+1-maxOtherFiles):], file), files+1
		case !errors.Is(refusal, errEnded):
			err = refusal
		}
	}
	return len(g.following), err
}

// Read adds a point to each history, and forgets the processes that have ended.
func (g *Group) Read() []Reading {
	const restPerStep = 2 * time.Microsecond
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.Paced && time.Now().Before(g.restUntil) {
		return g.last
	}
	g.last, g.restUntil = nil, time.Now()
	for _, pid := range slices.Sorted(maps.Keys(g.following)) {
		p := g.following[pid]
		isFirst := p.started.IsZero() // That one names every line, which no later one has to.
		snapshot, err := p.read(time.Now())
		if err != nil {
			p.close()
			delete(g.following, pid)
			g.Followed.Add(-1)
			continue
		}
		if g.last = append(g.last, Reading{pid, snapshot}); !isFirst {
			g.restUntil = g.restUntil.Add(time.Duration(p.steps) * restPerStep)
		}
	}
	return g.last
}

// Close lets go of all its processes. It may be given others afterwards.
func (g *Group) Close() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, p := range g.following {
		p.close()
	}
	g.Followed.Add(-int32(len(g.following)))
	g.following, g.last = nil, nil
}

// End is Close for good. It does not wait for a reading that is stuck.
func (g *Group) End() {
	g.ended.Store(true)
	go g.Close()
}
