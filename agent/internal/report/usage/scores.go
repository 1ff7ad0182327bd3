package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	// Memoro parts groups at a gap of 0.1% of the run.
	groupGapsPerRun = 1000
	// A few samples stand for a site only if they are most of its chunks.
	fewestSamples = 4
	// Advice rests on what most of them did, which fewer than these would often show by chance.
	fewestSamplesForAdvice = 8
	// One site with a score of 0 would hide all the others in a geometric mean.
	scoreFloor = 0.001
	// The share of a site's chunks that die within its lifetime class.
	classShare = 0.95
)

// judge derives all that a saved profile leaves out, and puts the worst first.
func (p *Profile) judge() {
	for i := range p.Sites {
		p.Sites[i].judge(p.Duration)
	}
	for i := range p.Types {
		p.Types[i].judge(p.Duration)
	}
	markTopPercentiles(p.Sites)
	sortWorstFirst(p.Sites, func(s *Site) *Measures { return &s.Measures })
	sortWorstFirst(p.Types, func(t *Type) *Measures { return &t.Measures })

	totals := &p.Totals
	totals.judge(p.Duration)
	totals.Scores.Lifetime, totals.Scores.Usage, totals.Scores.UsefulLifetime = meanScores(p.Sites)
	totals.Severity, totals.Findings = totals.Scores.severity(), nil
}

// meanScores takes geometric means, each over the sites that have the score.
func meanScores(sites []Site) (lifetime, usage, usefulLifetime Figure) {
	var logs, counts [3]float64
	for i := range sites {
		for kind, score := range sites[i].Scores.all() {
			if score.Known() {
				logs[kind] += math.Log(max(float64(score), scoreFloor))
				counts[kind]++
			}
		}
	}
	mean := func(kind int) Figure {
		if counts[kind] == 0 {
			return Unknown
		}
		return Figure(math.Exp(logs[kind] / counts[kind]))
	}
	return mean(0), mean(1), mean(2)
}

func (m *Measures) judge(run time.Duration) {
	s := &m.sums
	m.Samples, m.HeldBytes, m.WastedBytes = s.Samples, Unknown, Unknown
	if s.Samples > 0 {
		m.HeldBytes = Figure(meanBytes(s.All.ByteNs, run))
	}
	if s.Timed.Chunks > 0 {
		m.WastedBytes = Figure(meanBytes(s.Unused.ByteNs+s.BeforeUseByteNs+s.AfterUseByteNs+s.UntouchedByteNs, run))
	}
	m.Scores.Usage, m.Scores.UsageAtMost = ratio(s.UsefulBytes, s.Judged.Bytes), s.DoubtfulBytes > 0
	m.Scores.UsefulLifetime = ratio(s.ActiveShares, s.Timed.Chunks)
	m.Severity = m.Scores.severity()
	m.Findings = m.infer(run)
}

func meanBytes(byteNs float64, run time.Duration) float64 {
	return float64(wholeBytes(byteNs / float64(max(run, 1))))
}

func (s Scores) all() [3]Figure { return [3]Figure{s.Lifetime, s.Usage, s.UsefulLifetime} }

func (s Scores) severity() Figure {
	product, count := 1.0, 0.0
	for _, score := range s.all() {
		if score.Known() {
			product *= float64(score)
			count++
		}
	}
	if count == 0 {
		return Unknown
	}
	return Figure(1 - math.Pow(product, 1/count))
}

// sortWorstFirst sorts small keys, and then moves each of the large items at most once.
func sortWorstFirst[T any](items []T, measures func(*T) *Measures) {
	type key struct {
		bytes [3]Figure
		from  int
	}
	keys := make([]key, len(items))
	for i := range keys {
		m := measures(&items[i])
		keys[i] = key{[3]Figure{m.WastedBytes, m.LiveBytes, m.AllocatedBytes}, i}
	}
	slices.SortFunc(keys, func(a, b key) int { return cmp.Or(slices.Compare(b.bytes[:], a.bytes[:]), a.from-b.from) })
	for start := range keys {
		if keys[start].from == start {
			continue
		}
		first, to := items[start], start
		for from := keys[to].from; from != start; from = keys[to].from {
			items[to], keys[to].from, to = items[from], to, from
		}
		items[to], keys[to].from = first, to
	}
}

func isRepresentative(samples uint64, chunks float64) bool {
	return samples >= fewestSamples || samples > 0 && 2*float64(samples) >= chunks
}

func (m *Measures) supportsAdvice() bool {
	return m.sums.Samples >= fewestSamplesForAdvice || m.sums.Samples > 0 && 2*float64(m.sums.Samples) >= m.sums.All.Chunks
}

// lifetimeScore is the mean, over groups of chunks born within gap of one another, of their mean
// lifetime over the group's. A sample stands for others born since the sample before it, which
// divide that wait among them.
func lifetimeScore(intervals []abi.UsageInterval, gap time.Duration) Figure {
	slices.SortFunc(intervals, func(a, b abi.UsageInterval) int { return cmp.Compare(a.FirstBornNs, b.FirstBornNs) })
	var group abi.UsageInterval
	var scores, groups, chunks float64
	var samples uint64
	closeGroup := func() {
		if group.Chunks > 0 {
			score := ratio(group.LifeNs/group.Chunks, float64(group.LastEndedNs)-float64(group.FirstBornNs))
			if groups++; !score.Known() { // born and freed within one tick of the clock
				score = 1
			}
			scores += float64(score)
		}
	}
	for _, next := range intervals {
		if next.Samples == 0 || next.Chunks == 0 {
			continue
		}
		samples, chunks = samples+uint64(next.Samples), chunks+next.Chunks
		wait := (float64(next.FirstBornNs) - float64(group.LastBornNs)) / (next.Chunks / float64(next.Samples))
		if group.Chunks == 0 || wait > float64(gap) {
			closeGroup()
			group = next
			continue
		}
		group.Chunks += next.Chunks
		group.LifeNs += next.LifeNs
		group.LastBornNs, group.LastEndedNs = max(group.LastBornNs, next.LastBornNs), max(group.LastEndedNs, next.LastEndedNs)
	}
	closeGroup()
	if !isRepresentative(samples, chunks) {
		return Unknown
	}
	return ratio(scores, groups)
}

// lifetimeClass counts live chunks as outliving every class, which leaves the class open until they end.
func lifetimeClass(s *abi.UsageSite, atExit bool) abi.Lifetime {
	const tenMillisecondsBin = 3
	if !isRepresentative(s.Samples, s.All.Chunks) {
		return abi.LifetimeUnknown
	}
	var freed float64
	for bin, chunks := range s.FreedByLife {
		if freed += chunks; freed >= classShare*s.All.Chunks {
			return abi.LifetimeTenMilliseconds + abi.Lifetime(max(0, bin-tenMillisecondsBin))
		}
	}
	if atExit {
		return abi.LifetimeImmortal
	}
	return abi.LifetimeUnknown
}
