package daemon

import (
	"cmp"
	"slices"
	"sync"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/cgroup"
	"oakum.io/oakum/agent/internal/source/discover"
)

const (
	// The kubelet may tell of a death this long after the kill, or this long before the agent hears.
	killToDeath = 30 * time.Second
	// Less anonymous memory than this is no process: the container has ended, and its cgroup is about to go.
	leastLivingBytes = 16 << 10
	killedBySignal   = 128 + 9
)

// A gauge follows the cgroups of one container's runs.
type gauge struct {
	// mutex is held over reads of cgroup files, which no pod can make wait.
	mutex             sync.Mutex
	closed            bool
	current, previous run
	atLastDeath       podKills
}

// podKills is how many kills the pod's cgroup had counted by some time.
type podKills struct {
	known bool
	count uint64
	at    time.Time
}

// A run is one life of a container, as its cgroup shows it.
type run struct {
	id string
	report.Account

	group        cgroup.Group
	meter        *cgroup.Meter // nil until the group is found, and once it is gone
	sampled      time.Time
	sampledBytes uint64 // on the meter
	kills        uint64
	// atKill is the account as it was before the last kill freed its memory.
	atKill *report.Account
	// The pod's cgroup outlasts the run, and with it the run's kill and its files in tmpfs.
	podAtStart, podAtEnd podReading
}

// A podReading leaves out the tmpfs of the pod's other containers.
type podReading struct {
	known, nodeRanOut             bool
	tmpfsBytes, limitBytes, kills uint64
}

// A place is where to look for one container's cgroups.
type place struct {
	tree      *cgroup.Tree // nil if the agent sees none
	pod       *discover.Pod
	container discover.Container
	readings  *podReadings
}

func (p place) readPod() podReading {
	if p.tree == nil {
		return podReading{}
	}
	group := p.tree.Pod(p.pod.CgroupUID)
	if group == "" {
		return podReading{}
	}
	whole, err := group.Read()
	if err != nil {
		return podReading{}
	}
	tmpfs := whole.Split.TmpfsBytes
	for _, other := range p.pod.Containers {
		if reading := p.readings.container(other.Name); reading != nil && other.Name != p.container.Name && other.Life == discover.Running {
			tmpfs -= min(tmpfs, reading.report.Summary.Split.GetTmpfsBytes())
		}
	}
	return podReading{true, whole.NodeRanOut, tmpfs, whole.LimitBytes, whole.Kills}
}

// otherKilledSince reports whether a kill that the pod's cgroup has counted may be another container's.
func (p place) otherKilledSince(from time.Time) bool {
	return slices.ContainsFunc(p.pod.Containers, func(other discover.Container) bool {
		var last time.Time
		if reading := p.readings.container(other.Name); reading != nil {
			last = reading.report.Summary.OomKill.GetAt().AsTime()
		}
		// The kubelet tells only of the last end, which may hide a kill.
		return other.Name != p.container.Name && (last.After(from) || other.Ended != nil && other.Ended.Finished.After(from))
	})
}

// then keeps the most tmpfs, since the pod's volumes are emptied before its cgroup goes.
func (p podReading) then(next podReading) podReading {
	if !next.known {
		return p
	}
	next.tmpfsBytes = max(next.tmpfsBytes, p.tmpfsBytes)
	return next
}

// check takes a sample if one is due or, where spare allows it, if one would show something.
func (g *gauge) check(at place, interval time.Duration, spare bool) (tookExtra bool) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.closed {
		return false
	}
	r := &g.current
	if at.container.ID != "" && at.container.ID != r.id {
		r.stop()
		g.previous, g.current = *r, run{id: at.container.ID}
	}
	since := time.Since(r.sampled)
	due := since >= interval-interval/ticksPerInterval/2
	if !due && (!spare || !r.eventful(since, interval)) {
		return false
	}
	if r.sampled = time.Now(); at.container.ID == "" || !r.sample(at) {
		r.stop()
		r.podAtEnd = r.podAtEnd.then(at.readPod())
	}
	return !due
}

// eventful reports whether the time between two regular samples may hide something.
func (r *run) eventful(since, interval time.Duration) bool {
	if r.meter == nil {
		return true // It may have just ended, or start and end before the kubelet tells of it.
	}
	now := r.meter.Bytes()
	moved := max(now, r.sampledBytes)-min(now, r.sampledBytes) > max(1<<20, r.sampledBytes/50)
	// At the limit, new memory pushes out page cache, and the meter stands still.
	full := r.LimitBytes > 0 && now > r.LimitBytes-r.LimitBytes/20
	return moved || now == 0 || (full || r.History.Span() < 2*interval) && since > interval*3/2/ticksPerInterval
}

// sample returns false if the run has no cgroup, or no process is left in it.
func (r *run) sample(at place) bool {
	if r.meter == nil {
		if r.group = at.tree.Container(at.pod.CgroupUID, r.id); r.group == "" {
			return false
		}
		if r.meter, _ = r.group.OpenMeter(); r.meter == nil {
			return false
		}
	}
	reading, err := r.group.Read()
	if err != nil {
		return false
	}
	first := !r.podAtStart.known
	if first {
		r.History.Started = cmp.Or(at.container.Started, r.sampled)
		r.podAtStart = at.readPod()
		r.podAtStart.known = true
		r.podAtStart.tmpfsBytes -= min(r.podAtStart.tmpfsBytes, reading.Split.TmpfsBytes)
	}
	if reading.Kills > r.kills && !first {
		r.noteKill(reading, at.readings.container(at.container.Name))
	}
	if r.kills, r.sampledBytes = reading.Kills, r.meter.Bytes(); reading.Split.AnonymousBytes < leastLivingBytes {
		return false
	}
	r.Record(reading.Split, reading.LimitBytes, reading.PeakBytes, r.sampled)
	r.podAtEnd = podReading{}
	return true
}

// noteKill is for any process of the container. Under cgroup v1 the others may live on.
func (r *run) noteKill(after cgroup.Reading, last *containerReading) {
	killed := r.account()
	killed.Killed, killed.NodeRanOut = r.sampled, after.NodeRanOut
	killed.Split = withTmpfs(killed.Split, after.Split.TmpfsBytes)
	var leaks *agentv1.LeakTotals
	if last != nil {
		leaks = last.report.Summary.Leaks
	}
	r.atKill, r.LastKill = &killed, report.ExplainKill(killed, leaks)
}

func (r *run) stop() {
	r.meter.Close()
	r.meter = nil
}

func (r *run) account() report.Account {
	account := r.Account
	account.History = account.History.Clone()
	return account
}

func withTmpfs(split *agentv1.MemorySplit, bytes uint64) *agentv1.MemorySplit {
	if bytes <= split.GetTmpfsBytes() {
		return split
	}
	return &agentv1.MemorySplit{
		Basis: agentv1.BasisCgroup, AnonymousBytes: split.GetAnonymousBytes(), PageCacheBytes: split.GetPageCacheBytes(),
		KernelBytes: cmp.Or(split, &agentv1.MemorySplit{}).KernelBytes, TmpfsBytes: bytes,
	}
}

// account is that of the run that is going on.
func (g *gauge) account(at place) *report.Account {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	switch r := &g.current; {
	case at.container.Life == discover.NotRunning:
		return &report.Account{LimitBytes: at.container.LimitBytes, Unread: "It is not running."}
	case at.tree != nil && r.id == at.container.ID && r.Split != nil:
		return new(r.account())
	}
	return &report.Account{LimitBytes: at.container.LimitBytes, Unread: "The agent has not found its cgroup."}
}

// finalAccount is that of a run that has ended. It corrects a reason that the runtime got wrong.
func (g *gauge) finalAccount(at place, died *death) *report.Account {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	r := run{podAtEnd: g.current.podAtEnd} // It started and ended unseen.
	for _, seen := range []*run{&g.current, &g.previous} {
		if seen.id != "" && seen.id == died.containerID {
			r = *seen
		}
	}
	ended, pod, account := died.ending.At.AsTime(), r.podAtEnd, r.account()
	if time.Since(ended) < killToDeath {
		pod = pod.then(at.readPod())
	}
	g.current.podAtEnd, g.previous = podReading{}, run{}

	// A runtime can miss the kernel's notice of a kill.
	if before := g.killsBefore(&r, at, died); died.wasKilledBySignal() && before.known && pod.kills > before.count+r.killsSurvived(ended) &&
		(r.killedNear(ended) || !at.otherKilledSince(before.at)) {
		died.ending.Reason = agentv1.EndedOOMKilled
	}
	g.atLastDeath = podKills{pod.known, pod.kills, ended}
	if died.ending.Reason == agentv1.EndedOOMKilled {
		if r.killedNear(ended) {
			account = *r.atKill
		}
		// Files from before this run count against it only where it has the pod's whole limit.
		if account.LimitBytes = cmp.Or(account.LimitBytes, at.container.LimitBytes); pod.limitBytes != account.LimitBytes {
			pod.tmpfsBytes -= min(pod.tmpfsBytes, r.podAtStart.tmpfsBytes)
		}
		account.Killed, account.NodeRanOut, account.Split = ended, pod.nodeRanOut, withTmpfs(account.Split, pod.tmpfsBytes)
	}
	account.History.Started = cmp.Or(account.History.Started, died.from)
	return &account
}

func (g *gauge) killsBefore(r *run, at place, died *death) podKills {
	switch {
	case r.podAtStart.known:
		return podKills{true, r.podAtStart.kills, died.from}
	case died.until.Sub(died.from) >= killToDeath:
		return podKills{} // It may have survived a kill unseen.
	case at.container.Ended != nil && at.container.Ended.First:
		return podKills{true, 0, at.pod.Created}
	}
	return g.atLastDeath
}

func (r *run) killedNear(ended time.Time) bool {
	return r.atKill != nil && ended.Sub(r.atKill.Killed) < killToDeath
}

// killsSurvived counts those that did not end the run.
func (r *run) killsSurvived(ended time.Time) uint64 {
	if r.killedNear(ended) {
		return 0
	}
	return r.kills
}

// saved is what the next agent needs, or nil.
func (g *gauge) saved() *history.Run {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if len(g.current.History.Samples) == 0 {
		return nil
	}
	return &history.Run{ID: g.current.id, History: g.current.History.Clone()}
}

func (g *gauge) close() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.closed = true
	g.current.stop()
}
