package daemon

import (
	"cmp"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

// A process is a report.Process from a stats directory. Its snapshot never changes.
type process struct {
	report.Process
	segmentName string
	usage       *abi.Usage // nil unless it was asked for
}

func processOf(segment statsdir.Segment) process {
	return process{report.NewProcess(segment.Name, segment.PID, segment.Snapshot), segment.Name, segment.Usage}
}

func (p process) started() time.Time { return time.UnixMilli(int64(p.Snapshot.Header.StartedUnixMs)) }
func (p process) taken() time.Time   { return time.UnixMilli(int64(p.Snapshot.Totals.TakenUnixMs)) }

// A detail bounds what is held of a container's processes, whose number and size are the pod's choice.
type detail struct{ processes, sites int }

var (
	// For as long as a container lives, in case its stats vanish with it.
	standbyDetail = detail{processes: 8, sites: 16}
	finalDetail   = detail{processes: 16, sites: 128}
	fullDetail    = detail{processes: 16, sites: abi.MaxSites}
)

// Of so many more processes, the totals are held.
const maxOutlinedProcesses = 256

// A selection gathers processes: the worst ones with their sites, and the others without.
type selection struct {
	detail
	detailed, outlined []process
}

func (s *selection) add(p process) {
	position, _ := slices.BinarySearchFunc(s.detailed, p, worstFirst)
	s.detailed = slices.Insert(s.detailed, position, p.withSites(s.sites))
	if len(s.detailed) <= s.processes {
		return
	}
	if len(s.outlined) < maxOutlinedProcesses {
		s.outlined = append(s.outlined, s.detailed[s.processes].outline())
	}
	s.detailed = slices.Delete(s.detailed, s.processes, s.processes+1)
}

func (s *selection) all() []process { return slices.Concat(s.detailed, s.outlined) }

func worstFirst(a, b process) int {
	if len(a.Verdict.Leaks) > 0 && len(b.Verdict.Leaks) > 0 {
		return analyze.WorstFirst(a.Verdict.Leaks[0], b.Verdict.Leaks[0])
	}
	return cmp.Or(cmp.Compare(len(b.Verdict.Leaks), len(a.Verdict.Leaks)), cmp.Compare(b.Snapshot.Totals.LiveBytes, a.Snapshot.Totals.LiveBytes))
}

// withSites keeps the leaking sites first, then those with the most dangling bytes, then the largest.
func (p process) withSites(most int) process {
	if len(p.Snapshot.Sites) <= most {
		return p
	}
	p.Verdict.Leaks = slices.Clone(p.Verdict.Leaks[:min(len(p.Verdict.Leaks), most)])
	var leaking, others []*abi.Site
	for i := range p.Snapshot.Sites {
		site := &p.Snapshot.Sites[i]
		if slices.ContainsFunc(p.Verdict.Leaks, func(leak analyze.Leak) bool { return leak.Covers(site) }) {
			leaking = append(leaking, site)
		} else {
			others = append(others, site)
		}
	}
	slices.SortFunc(others, func(a, b *abi.Site) int {
		return cmp.Or(cmp.Compare(b.DanglingBytes, a.DanglingBytes), cmp.Compare(b.LiveBytes, a.LiveBytes))
	})
	p.Snapshot = new(*p.Snapshot)
	p.Snapshot.Sites = make([]abi.Site, most)
	for i, site := range append(leaking, others...)[:most] {
		p.Snapshot.Sites[i] = *site
	}
	return p
}

// withoutSpareMappings is for a process that is held for long. An interpreter has one for each line.
func (p process) withoutSpareMappings() process {
	frames := slices.Concat(p.Snapshot.Stacks()...)
	for _, leak := range p.Verdict.Leaks {
		frames = append(frames, leak.Stack...)
	}
	slices.Sort(frames)
	used := slices.DeleteFunc(slices.Clone(p.Snapshot.Mappings), func(m abi.Mapping) bool {
		next, _ := slices.BinarySearch(frames, m.Start+1) // They are return addresses.
		return next == len(frames) || frames[next] > m.End
	})
	p.Snapshot = new(*p.Snapshot)
	p.Snapshot.Mappings = slices.Clone(used)
	return p
}

func (p process) outline() process {
	p.Snapshot = &abi.Snapshot{Header: p.Snapshot.Header, Totals: p.Snapshot.Totals, LifetimeClasses: p.Snapshot.LifetimeClasses}
	p.Verdict, p.usage = analyze.Verdict{}, nil
	return p
}

func hasProcess(processes []process, id string) bool {
	return slices.ContainsFunc(processes, func(p process) bool { return p.ID == id })
}
