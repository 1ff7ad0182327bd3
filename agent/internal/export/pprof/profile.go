// Package pprof writes heaps in pprof's format, and reads their lifetimes back.
// Imports: abi, symbolize.
package pprof

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	pprof "github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Process is one heap, with the frames of each of its sites in the order of Stacks.
type Process struct {
	Snapshot *abi.Snapshot
	Frames   [][]symbolize.Frame
}

// Named gives a snapshot's sites their frames.
func Named(snapshot *abi.Snapshot, names symbolize.Namer) Process {
	frames, _ := names.Stacks(snapshot.Mappings, Stacks(snapshot))
	return Process{snapshot, frames}
}

// Stacks returns the return addresses of each of a snapshot's sites, then those of its survey.
func Stacks(snapshot *abi.Snapshot) [][]uint64 {
	stacks := snapshot.Stacks()
	for i := range snapshot.Survey {
		stacks = append(stacks, snapshot.Survey[i].Stack())
	}
	return stacks
}

// Write writes one gzipped profile of all the processes.
func Write(out io.Writer, processes ...Process) error { return Build(processes...).Write(out) }

// Build returns a profile whose values are estimates of the whole heap, already scaled up from the samples.
func Build(processes ...Process) *pprof.Profile {
	b := newBuilder(&pprof.Profile{
		SampleType: []*pprof.ValueType{
			{Type: "alloc_objects", Unit: "count"}, {Type: "alloc_space", Unit: "bytes"},
			{Type: "inuse_objects", Unit: "count"}, {Type: "inuse_space", Unit: "bytes"},
			{Type: "stale_space", Unit: "bytes"},
		},
		DefaultSampleType: "inuse_space",
		PeriodType:        &pprof.ValueType{Type: "space", Unit: "bytes"},
		TimeNanos:         time.Now().UnixNano(),
	})
	for _, process := range processes {
		b.add(process)
	}
	return b.Profile
}

// A builder gives each module, call and function one record, whichever process it is seen in. For that,
// addresses are those of the module's file, as if it were loaded at 0.
type builder struct {
	*pprof.Profile
	mappings  map[symbolize.Module]*pprof.Mapping
	locations map[symbolize.Call]*pprof.Location
	functions map[[2]string]*pprof.Function
}

func newBuilder(p *pprof.Profile) *builder {
	return &builder{p, map[symbolize.Module]*pprof.Mapping{}, map[symbolize.Call]*pprof.Location{}, map[[2]string]*pprof.Function{}}
}

func (b *builder) add(process Process) {
	for i, frames := range process.Frames {
		var sample *pprof.Sample
		if sites := process.Snapshot.Sites; i < len(sites) {
			sample = heapSample(&sites[i])
		} else {
			sample = b.surveySample(&process.Snapshot.Survey[i-len(sites)])
		}
		for len(frames) > 0 {
			outermost := slices.IndexFunc(frames, func(f symbolize.Frame) bool { return !f.Inlined })
			count := cmp.Or(outermost+1, len(frames))
			sample.Location, frames = append(sample.Location, b.location(frames[:count])), frames[count:]
		}
		b.Sample = append(b.Sample, sample)
	}
}

func heapSample(site *abi.Site) *pprof.Sample {
	return &pprof.Sample{Value: []int64{
		clamp(site.AllocatedObjectsTotal), clamp(site.AllocatedBytesTotal), clamp(site.LiveObjects), clamp(site.LiveBytes), clamp(site.StaleBytes),
	}}
}

func (b *builder) location(frames []symbolize.Frame) *pprof.Location {
	call := frames[0].Call()
	if b.locations[call] == nil {
		location := &pprof.Location{ID: uint64(len(b.Location) + 1), Address: call.Offset, Mapping: b.mapping(call)}
		b.name(location, frames)
		b.locations[call], b.Location = location, append(b.Location, location)
	}
	return b.locations[call]
}

func (b *builder) mapping(call symbolize.Call) *pprof.Mapping {
	if call.Module == (symbolize.Module{}) {
		return nil
	}
	mapping := b.mappings[call.Module]
	if mapping == nil {
		// A mapping of the whole address space tells pprof that its addresses need no adjusting.
		mapping = &pprof.Mapping{ID: uint64(len(b.Mapping) + 1), Limit: math.MaxUint64, File: text(call.Path), BuildID: call.BuildID}
		b.mappings[call.Module], b.Mapping = mapping, append(b.Mapping, mapping)
	}
	return mapping
}

// name leaves a call that has no name without lines, which is how pprof says so.
func (b *builder) name(location *pprof.Location, frames []symbolize.Frame) {
	if len(frames) == 1 && frames[0].Function == "" && frames[0].File == "" {
		return
	}
	location.Line = nil
	for _, frame := range frames {
		location.Line = append(location.Line, pprof.Line{Function: b.function(frame), Line: int64(frame.Line)})
	}
	if m := location.Mapping; m != nil {
		m.HasFunctions = true
		if frames[0].File != "" {
			m.HasFilenames, m.HasLineNumbers, m.HasInlineFrames = true, true, true
		}
	}
}

func (b *builder) function(frame symbolize.Frame) *pprof.Function {
	key := [2]string{frame.Name(), frame.File}
	if b.functions[key] == nil {
		function := &pprof.Function{ID: uint64(len(b.Function) + 1), Name: text(key[0]), Filename: text(key[1])}
		b.functions[key], b.Function = function, append(b.Function, function)
	}
	return b.functions[key]
}

// text replaces control characters, which pprof would pass to the terminal, and bytes that are not
// UTF-8, for which collectors refuse a whole profile.
func text(raw string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, raw)
}
