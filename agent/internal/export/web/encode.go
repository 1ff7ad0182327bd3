package web

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
)

// The page's data is a header in JSON and then varints, which frontend/src/decode.ts reads in the same order.
// Only the script of the same build ever reads it, so it has no version.
type header struct {
	usage.About
	Step  time.Duration `json:"step_ns"`
	Texts []string      `json:"texts"`
}

const (
	scoreScale = 10_000
	ownFrames  = 4 // as many as a site's title has room for
	// A guess that spares most of the buffer's growth.
	bytesPerSite = 400
)

type encoder struct {
	data    []byte
	texts   []string
	numbers map[string]int
}

func encode(profile *usage.Profile) ([]byte, error) {
	e := encoder{data: make([]byte, 0, bytesPerSite*len(profile.Sites)), numbers: map[string]int{}}
	totals := profile.Totals
	if profile.Heap != nil && profile.Heap.StalenessUnmeasured {
		totals.StaleBytes = usage.Unknown
	}
	e.measures(&totals)
	e.timeline(profile.Timeline)
	list(&e, profile.Frames, func(frame **agentv1.Frame) { e.frame(*frame) })
	list(&e, profile.Sites, func(site *usage.Site) { e.site(profile, site) })
	list(&e, profile.Types, func(t *usage.Type) {
		e.text(t.Name)
		e.measures(&t.Measures)
	})

	about := profile.About
	about.Command, about.Target = report.Printable(about.Command), report.Printable(about.Target)
	about.Notes = make([]string, len(profile.Notes))
	for i, note := range profile.Notes {
		about.Notes[i] = report.Printable(note)
	}
	if v := about.Verdict; v != nil {
		about.Verdict = &usage.Verdict{
			Verdict: report.Printable(v.Verdict), Reason: report.Printable(v.Reason), NextStep: report.Printable(v.NextStep), WorstSite: report.Printable(v.WorstSite),
		}
	}
	head, err := json.Marshal(header{about, profile.TimelineStep(), e.texts})
	return slices.Concat(binary.AppendUvarint(nil, uint64(len(head))), head, e.data), err
}

func (e *encoder) frame(frame *agentv1.Frame) {
	for _, text := range [...]string{frame.Function, frame.File, frame.Module, frame.Offset} {
		e.text(text)
	}
	whole(e, frame.Line)
	e.flag(frame.Inlined)
}

func (e *encoder) site(profile *usage.Profile, site *usage.Site) {
	e.measures(&site.Measures)
	stack := site.Stack
	// What calls main would part the stacks that reach it from those that were cut just short of it.
	for len(stack) > 1 && report.IsStartUp(profile.Frames[stack[len(stack)-1]]) {
		stack = stack[:len(stack)-1]
	}
	list(e, stack, func(frame *uint32) { whole(e, *frame) })
	own := slices.DeleteFunc(report.Fold(profile.Stack(site)).Own, func(depth int) bool { return depth >= len(stack) })
	list(e, own[:min(len(own), ownFrames)], func(depth *int) { whole(e, *depth) })
	e.text(site.Type)
	e.text(site.Lifetime.String())
	e.skippable(func() { e.timeline(site.Timeline) })
	e.skippable(func() {
		list(e, site.Findings, func(finding *usage.Finding) {
			whole(e, finding.Bytes)
			e.sentence(finding.Advice())
		})
		if len(site.Findings) > 0 && site.Findings[0].Kind.IsFault() {
			e.sentence("")
		} else {
			e.sentence(site.Advice())
		}
	})
	e.skippable(func() { list(e, site.Examples, e.chunk) })
}

func (e *encoder) measures(m *usage.Measures) {
	whole(e, m.Samples)
	for _, figure := range [...]usage.Figure{
		m.Chunks, m.AllocatedBytes, m.LiveBytes, m.PeakBytes, m.StaleBytes, m.UnreachableBytes, m.HeldBytes, m.WastedBytes,
		usage.Figure(m.GrowthBytesPerSecond),
	} {
		e.figure(figure)
	}
	for _, score := range [...]usage.Figure{m.Scores.Lifetime, m.Scores.Usage, m.Scores.UsefulLifetime, m.Severity} {
		e.figure(score * scoreScale)
	}
	e.flag(m.Scores.UsageAtMost)
	e.flag(m.Leaking)
	list(e, m.Findings, func(finding *usage.Finding) { e.text(string(finding.Kind)) })
}

func (e *encoder) timeline(points []usage.Point) {
	list(e, points, func(point *usage.Point) {
		whole(e, point.At)
		whole(e, point.LiveBytes)
		whole(e, point.AllocatedBytes)
	})
}

func (e *encoder) chunk(chunk *usage.Chunk) {
	has := func(flags uint32) bool { return chunk.Flags&flags == flags }
	figureIf := func(known bool, value float64) {
		if !known {
			value = float64(usage.Unknown)
		}
		e.figure(usage.Figure(value))
	}
	// What was seen is so, and what was not seen is absent only if it would have been seen.
	seen := func(flag, knownFlag uint32) {
		figureIf(has(flag) || has(knownFlag), float64(min(chunk.Flags&flag, 1)))
	}
	whole(e, chunk.Bytes)
	e.figure(usage.Figure(chunk.Weight))
	whole(e, chunk.Born)
	whole(e, chunk.Ended)
	e.flag(has(abi.ChunkFreed))
	seen(abi.ChunkAccessed, abi.ChunkAccessKnown)
	seen(abi.ChunkRead, abi.ChunkReadsKnown)
	seen(abi.ChunkWritten, abi.ChunkWritesKnown)
	seen(abi.ChunkShared, abi.ChunkCountsKnown)
	figureIf(has(abi.ChunkAccessed|abi.ChunkTimesKnown), float64(chunk.FirstAccess))
	figureIf(has(abi.ChunkAccessed|abi.ChunkTimesKnown), float64(chunk.LastAccess))
	figureIf(has(abi.ChunkRangeKnown), float64(chunk.TouchedBytes))
	figureIf(has(abi.ChunkCountsKnown), float64(chunk.Reads))
	figureIf(has(abi.ChunkCountsKnown), float64(chunk.Writes))
}

func whole[T ~int | ~int64 | ~uint32 | ~uint64](e *encoder, number T) {
	e.data = binary.AppendUvarint(e.data, uint64(number))
}

func list[T any](e *encoder, items []T, item func(*T)) {
	whole(e, len(items))
	for i := range items {
		item(&items[i])
	}
}

// figure is 0 if not known, and else one more than the nearest whole number.
func (e *encoder) figure(figure usage.Figure) {
	if !figure.Known() {
		whole(e, 0)
		return
	}
	whole(e, 1+uint64(min(math.Round(float64(figure)), math.MaxInt64)))
}

func (e *encoder) flag(flag bool) {
	if flag {
		whole(e, 1)
	} else {
		whole(e, 0)
	}
}

// text is an index into the header's texts. Those are printable, so that no control character or
// direction mark can disguise a name.
func (e *encoder) text(text string) {
	number, known := e.numbers[text]
	if !known {
		number = len(e.texts)
		e.numbers[text], e.texts = number, append(e.texts, report.Printable(text))
	}
	whole(e, number)
}

// sentence is for our own text, which seldom repeats.
func (e *encoder) sentence(text string) {
	whole(e, len(text))
	e.data = append(e.data, text...)
}

// skippable puts a size before what the script reads only on demand.
func (e *encoder) skippable(write func()) {
	const sizeBytes = 4
	start := len(e.data)
	e.data = append(e.data, make([]byte, sizeBytes)...)
	write()
	binary.LittleEndian.PutUint32(e.data[start:], uint32(len(e.data)-start-sizeBytes))
}
