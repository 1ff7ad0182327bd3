package usage

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	maxDuration     = 1 << 60
	maxSiteExamples = 256
)

// Build scores processes as one. Sites whose frames have the same names become one site.
func Build(processes ...Process) *Profile {
	b := builder{Profile: &Profile{About: describe(processes)}, frames: map[frameKey]uint32{}, sites: map[string]*draft{}}
	most := 0
	for i := range processes {
		most += processes[i].mostSites()
	}
	b.Sites = make([]Site, 0, most) // Drafts point into it, so it must not move.
	for i := range processes {
		b.add(&processes[i])
	}
	b.finish(processes)
	b.judge()
	return b.Profile
}

type builder struct {
	*Profile
	frames map[frameKey]uint32
	sites  map[string]*draft // by stack
	drafts []*draft
	key    []byte
}

// A draft is a site while its parts are gathered.
type draft struct {
	*Site
	intervals []abi.UsageInterval
	histories [][]Point
	counted   *Process // the last whose stats counted the site
}

func newSum() *draft { return &draft{Site: &Site{Measures: unmeasured()}} }

// A namedCall is one address of a process.
type namedCall struct {
	frames  []symbolize.Frame
	indices []uint32 // of the same frames in the profile; made on first use
}

type namedCalls map[uint64]*namedCall

func (b *builder) add(p *Process) {
	calls := namedCalls{}
	for i, address := range p.addresses() {
		calls[address] = &namedCall{frames: []symbolize.Frame{{Offset: address - 1}}}
		if i < len(p.Frames) {
			calls[address].frames = p.Frames[i]
		}
	}
	if p.Snapshot != nil {
		b.addStats(p, calls)
	}
	if p.Usage != nil {
		b.addUsage(p, calls)
	}
	for _, leak := range p.Leaks {
		b.addLeak(p, leak, calls)
	}
	if p.Snapshot != nil {
		b.addSurvey(p.Snapshot.Survey, calls)
	}
}

// addLeak shares a leak's growth out among the sites that it is the sum of.
func (b *builder) addLeak(p *Process, leak analyze.Leak, calls namedCalls) {
	var parts []*abi.Site
	var live float64
	for i := 0; p.Snapshot != nil && i < len(p.Snapshot.Sites); i++ {
		if part := &p.Snapshot.Sites[i]; leak.Covers(part) && part.LiveBytes > 0 {
			parts, live = append(parts, part), live+float64(part.LiveBytes)
		}
	}
	mark := func(stack []uint64, share float64) {
		site := b.site(stack, calls)
		site.Leaking = true
		site.GrowthBytesPerSecond += share * sane(leak.GrowthBytesPerSecond)
	}
	for _, part := range parts {
		mark(part.Stack(), float64(part.LiveBytes)/live)
	}
	if len(parts) == 0 {
		mark(leak.Stack, 1)
	}
}

// staleness is not known of what is too young to be stale, nor of what has no sampled object.
func staleness(totals *abi.Totals, firstSeenMs, staleBytes, unknownBytes uint64) Figure {
	if staleBytes == 0 && (unknownBytes > 0 || totals.UptimeMs < firstSeenMs+totals.StaleAfterMs) {
		return Unknown
	}
	return Figure(staleBytes)
}

// stackOf leaves the stack's key in b.key.
func (b *builder) stackOf(addresses []uint64, calls namedCalls) (stack []uint32) {
	b.key, stack = b.key[:0], make([]uint32, 0, len(addresses))
	for _, address := range addresses {
		call := calls[address]
		if call == nil {
			break
		}
		if call.indices == nil {
			for _, frame := range report.NewStack(call.frames) {
				call.indices = append(call.indices, b.frame(frame))
			}
		}
		stack = append(stack, call.indices...)
	}
	if len(stack) == 0 {
		return nil
	}
	stack = stack[:min(len(stack), maxStackFrames)]
	for _, index := range stack {
		b.key = binary.LittleEndian.AppendUint32(b.key, index)
	}
	return stack
}

type frameKey struct {
	function, file, module, offset, buildID string
	line                                    int64
	inlined                                 bool
}

func (b *builder) frame(frame *agentv1.Frame) uint32 {
	frame.Function, frame.File, frame.Module = clip(frame.Function), clip(frame.File), clip(frame.Module)
	frame.Line = max(frame.Line, 0)
	key := frameKey{frame.Function, frame.File, frame.Module, frame.Offset, frame.BuildId, frame.Line, frame.Inlined}
	index, known := b.frames[key]
	if !known {
		index = uint32(len(b.Frames))
		b.frames[key], b.Frames = index, append(b.Frames, frame)
	}
	return index
}

func clip(text string) string { return text[:min(len(text), maxTextBytes)] }

func (b *builder) site(addresses []uint64, calls namedCalls) *draft {
	stack := b.stackOf(addresses, calls)
	site := b.sites[string(b.key)]
	if site == nil {
		b.Sites = append(b.Sites, Site{Measures: unmeasured(), Stack: stack, Type: typeFromStack(addresses, calls)})
		site = &draft{Site: &b.Sites[len(b.Sites)-1]}
		b.sites[string(b.key)], b.drafts = site, append(b.drafts, site)
	}
	return site
}

func (b *builder) addStats(p *Process, calls namedCalls) {
	for i := range p.Snapshot.Sites {
		from := &p.Snapshot.Sites[i]
		part := unmeasured()
		part.Chunks, part.AllocatedBytes = Figure(from.AllocatedObjectsTotal), Figure(from.AllocatedBytesTotal)
		part.LiveBytes = Figure(from.LiveBytes)
		part.StaleBytes = staleness(&p.Snapshot.Totals, from.FirstSeenUptimeMs, from.StaleBytes, from.StalenessUnknownBytes)
		if proved := p.Snapshot.Totals.ProvedUptimeMs; proved > 0 && from.FirstSeenUptimeMs <= proved {
			part.UnreachableBytes = Figure(from.UnreachableBytes)
		}
		site := b.site(from.Stack(), calls)
		site.add(&part)
		site.counted = p
		site.histories = append(site.histories, history(p.Snapshot, &from.HistoryKib, from.LiveBytes, b.Duration))
	}
}

func (b *builder) addSurvey(survey []abi.SiteLifetime, calls namedCalls) {
	for i := range survey {
		b.stackOf(survey[i].Stack(), calls)
		if site := b.sites[string(b.key)]; site != nil {
			site.Lifetime = max(site.Lifetime, survey[i].Measured)
		}
	}
}

func (b *builder) addUsage(p *Process, calls namedCalls) {
	usage := p.Usage
	sites := make([]*draft, len(usage.Sites))
	for i := range usage.Sites {
		from := &usage.Sites[i]
		site := b.site(usage.Stack(i), calls)
		part := unmeasured()
		addSums(&part.sums, from)
		if site.counted != p { // The allocator's own count is the better one.
			part.Chunks, part.AllocatedBytes = Figure(wholeBytes(from.All.Chunks)), Figure(wholeBytes(from.All.Bytes))
			part.LiveBytes = Figure(wholeBytes(from.Live.Bytes))
		}
		site.add(&part)
		site.PeakBytes = max(site.PeakBytes, Figure(from.PeakBytes))
		if from.Vtable != 0 {
			site.Type = cmp.Or(typeFromVtable(calls[from.Vtable].frames), site.Type)
		}
		sites[i] = site
	}

	counts := make([]struct{ intervals, chunks int }, len(sites))
	for i := range usage.Intervals {
		counts[usage.Intervals[i].Site].intervals++
	}
	for i := range usage.Chunks {
		counts[usage.Chunks[i].Site].chunks++
	}
	for i, site := range sites {
		site.intervals, site.Examples = slices.Grow(site.intervals, counts[i].intervals), slices.Grow(site.Examples, counts[i].chunks)
	}

	// All processes were read at about one time, so their ends are aligned.
	duration := min(usage.Summary.DurationNs, maxDuration)
	at := func(ns uint64) uint64 { return uint64(b.Duration) - duration + min(ns, duration) }
	for _, v := range usage.Intervals {
		site := sites[v.Site]
		site.intervals = append(site.intervals, abi.UsageInterval{
			Samples: v.Samples, StartNs: at(v.StartNs),
			FirstBornNs: at(v.FirstBornNs), LastBornNs: at(v.LastBornNs), LastEndedNs: at(v.LastEndedNs),
			Chunks: sane(v.Chunks), LifeNs: sane(v.LifeNs), AllocatedBytes: sane(v.AllocatedBytes), FreedBytes: sane(v.FreedBytes),
		})
	}
	for _, c := range usage.Chunks {
		chunk := Chunk{
			Bytes: c.Bytes, Weight: sane(c.Weight), Flags: c.Flags, Reads: c.Reads, Writes: c.Writes,
			Born: time.Duration(at(c.BornNs)), Ended: time.Duration(at(max(c.BornNs, c.EndedNs))),
		}
		if c.Flags&(abi.ChunkAccessed|abi.ChunkRead|abi.ChunkWritten) != 0 {
			chunk.Flags |= abi.ChunkAccessed
			chunk.FirstAccess = min(max(time.Duration(at(c.FirstAccessNs)), chunk.Born), chunk.Ended)
			chunk.LastAccess = min(max(time.Duration(at(c.LastAccessNs)), chunk.FirstAccess), chunk.Ended)
			end := min(c.TouchedEnd, c.Bytes)
			chunk.TouchedBytes = end - min(c.TouchedStart, end)
		}
		sites[c.Site].Examples = append(sites[c.Site].Examples, chunk)
	}
}

func (b *builder) finish(processes []Process) {
	var width time.Duration
	for i := range processes {
		if usage := processes[i].Usage; usage != nil {
			width = max(width, time.Duration(min(usage.Summary.IntervalNs, maxDuration)))
		}
	}
	if b.Source != SourceNone {
		b.Resolution.GroupGap = max(b.Duration/groupGapsPerRun, width)
	}
	steps := newSteps(b.Duration, width)
	whole, types := newSum(), map[string]*draft{}
	for _, site := range b.drafts {
		site.finish(steps, b.Resolution.GroupGap)
		site.Lifetime = cmp.Or(site.Lifetime, lifetimeClass(&site.sums, b.AtExit))
		site.Examples = spread(site.Examples)
		whole.add(&site.Measures)
		whole.PeakBytes = max(whole.PeakBytes, site.PeakBytes)
		if site.Type != "" {
			if types[site.Type] == nil {
				types[site.Type] = newSum()
				b.Types = append(b.Types, Type{Name: site.Type})
			}
			types[site.Type].absorb(site)
		}
	}
	for i := range b.Types {
		sum := types[b.Types[i].Name]
		sum.finish(steps, b.Resolution.GroupGap)
		b.Types[i].Measures = sum.Measures
	}
	b.countTypes()

	if heap := b.Heap; heap != nil { // It also counts the sites that are too small to be listed.
		measured := false
		for i := range processes {
			if s := processes[i].Snapshot; s != nil {
				whole.histories = append(whole.histories, history(s, &s.Totals.LiveHistoryKib, s.Totals.LiveBytes, b.Duration))
				measured = measured || staleness(&s.Totals, 0, s.Totals.StaleBytes, s.Totals.StalenessUnknownBytes).Known()
			}
		}
		whole.LiveBytes, whole.StaleBytes, whole.UnreachableBytes = Figure(heap.LiveBytes), Figure(heap.StaleBytes), heap.UnreachableBytes
		heap.StalenessUnmeasured = !measured
	} else {
		whole.intervals = traffic(b.drafts)
	}
	whole.finishTimeline(steps)
	if b.Heap != nil && b.Source == SourceSampled { // Many sites have no sample.
		whole.sums.All.ByteNs = max(whole.sums.All.ByteNs, byteNs(whole.Timeline))
	}
	b.Totals, b.Timeline = whole.Measures, whole.Timeline
}

func (p *Profile) countTypes() {
	counts := map[string]int{}
	for i := range p.Sites {
		counts[p.Sites[i].Type]++
	}
	for i := range p.Types {
		p.Types[i].Sites = counts[p.Types[i].Name]
	}
}

func (d *draft) absorb(site *draft) {
	d.add(&site.Measures)
	d.PeakBytes = max(d.PeakBytes, site.PeakBytes)
	if len(site.intervals) > 0 {
		d.intervals = append(d.intervals, site.intervals...)
	} else {
		d.histories = append(d.histories, site.histories...)
	}
}

func (d *draft) finish(steps steps, groupGap time.Duration) {
	d.Scores.Lifetime = lifetimeScore(d.intervals, groupGap)
	d.finishTimeline(steps)
}

func (d *draft) finishTimeline(steps steps) {
	if len(d.intervals) > 0 {
		var peak uint64
		d.Timeline, peak = steps.timeline(d.intervals)
		d.PeakBytes = max(d.PeakBytes, Figure(peak))
	} else {
		d.Timeline = addTimelines(d.histories)
	}
	d.PeakBytes = max(d.PeakBytes, d.LiveBytes)
	for _, point := range d.Timeline {
		d.PeakBytes = max(d.PeakBytes, Figure(point.LiveBytes))
	}
}

// spread keeps chunks from all through the run.
func spread(chunks []Chunk) []Chunk {
	slices.SortStableFunc(chunks, func(a, b Chunk) int { return cmp.Compare(a.Born, b.Born) })
	if len(chunks) <= maxSiteExamples {
		return chunks
	}
	for i := range maxSiteExamples {
		chunks[i] = chunks[i*len(chunks)/maxSiteExamples]
	}
	return chunks[:maxSiteExamples]
}
