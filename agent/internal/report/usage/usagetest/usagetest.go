// Package usagetest makes up usage records for tests and benchmarks.
// Imports: abi, abi/abitest, report/usage, symbolize.
package usagetest

import (
	"fmt"
	"math/rand/v2"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	run      = uint64(time.Minute)
	interval = 1 << 25
	depth    = 12
	known    = abi.ChunkAccessKnown | abi.ChunkReadsKnown | abi.ChunkWritesKnown | abi.ChunkTimesKnown |
		abi.ChunkRangeKnown | abi.ChunkCountsKnown
)

// Synthetic returns a named process with so many sites, each of 12 frames and a few chunks. It is
// the same every time.
func Synthetic(sites int) usage.Process {
	random := rand.New(rand.NewPCG(1, 2))
	records := &abi.Usage{Command: "synthetic", Summary: abi.UsageSummary{
		Source: abi.UsageSourceExact, PID: 412, StartedUnixMs: 1_700_000_000_000,
		DurationNs: run, IntervalNs: interval, TimeResolutionNs: 1000, RangeResolution: 1,
	}}
	for i := range uint32(sites) {
		site := abi.UsageSite{FirstFrame: uint32(len(records.Frames)), FrameCount: depth}
		for level := range depth { // a tree that branches three ways
			records.Frames = append(records.Frames, uint64(level+1)<<24+uint64(i)/pow3(level)%4096)
		}
		bytes, habit := uint64(16)<<random.IntN(14)+random.Uint64N(16), random.IntN(8)
		for range 1 + random.IntN(4) {
			chunk := makeChunk(random, i, bytes, habit)
			addChunk(records, &site, chunk)
		}
		records.Sites = append(records.Sites, site)
	}
	process := usage.Process{Usage: records}
	for _, stack := range process.Stacks() {
		level, number := stack[0]>>24, stack[0]&0xffffff
		frame := symbolize.Frame{
			Function: fmt.Sprintf("shop::Layer%d::step%d(int)", depth-level, number),
			File:     fmt.Sprintf("/src/shop/layer%d.cc", depth-level), Line: int(10 + number),
		}
		if number%3 == 0 {
			frame.AssignedType = fmt.Sprintf("shop::Record%d", number%100)
		}
		process.Frames = append(process.Frames, []symbolize.Frame{frame})
	}
	return process
}

func pow3(exponent int) uint64 {
	power := uint64(1)
	for range exponent {
		power *= 3
	}
	return power
}

// makeChunk gives half of the habits a fault.
func makeChunk(random *rand.Rand, site uint32, bytes uint64, habit int) abi.UsageChunk {
	born := random.Uint64N(run / 2)
	life := 100 + random.Uint64N(run/2-100)
	chunk := abi.UsageChunk{
		Site: site, Flags: known | abi.ChunkFreed | abi.ChunkRead | abi.ChunkWritten, Weight: 1, Bytes: bytes,
		BornNs: born, EndedNs: born + life, FirstAccessNs: born + life/50, LastAccessNs: born + life - life/50,
		TouchedEnd: bytes, Reads: 1 + random.Uint32N(1000), Writes: 1 + random.Uint32N(100),
	}
	switch habit {
	case 0:
		chunk.Flags, chunk.Reads, chunk.Writes = known|abi.ChunkFreed, 0, 0
	case 1:
		chunk.FirstAccessNs = born + life/10*8
	case 2:
		chunk.Flags, chunk.EndedNs, chunk.LastAccessNs = chunk.Flags&^abi.ChunkFreed, run, born+life/10
	case 3:
		chunk.TouchedEnd = bytes / 8
	}
	return chunk
}

// addChunk folds just the kinds of chunk that makeChunk makes.
func addChunk(records *abi.Usage, site *abi.UsageSite, c abi.UsageChunk) {
	bytes, life := float64(c.Bytes), float64(c.EndedNs-c.BornNs)
	shares := []*abi.UsageShare{&site.All, &site.Judged, &site.Timed}
	records.Chunks = append(records.Chunks, c)
	records.Intervals = append(records.Intervals, abi.UsageInterval{
		Site: c.Site, Samples: 1, StartNs: c.BornNs &^ (interval - 1), FirstBornNs: c.BornNs, LastBornNs: c.BornNs,
		LastEndedNs: c.EndedNs, Chunks: 1, LifeNs: life, AllocatedBytes: bytes,
	})
	if c.Flags&abi.ChunkFreed == 0 {
		shares = append(shares, &site.Live)
	} else {
		records.Intervals = append(records.Intervals, abi.UsageInterval{Site: c.Site, StartNs: c.EndedNs &^ (interval - 1), FreedBytes: bytes})
		bin := 0
		for bound := 1e4; life >= bound; bound *= 10 {
			bin++
		}
		site.FreedByLife[bin]++
	}
	if c.Flags&abi.ChunkRead == 0 {
		shares = append(shares, &site.Unused)
	} else {
		active := float64(c.LastAccessNs - c.FirstAccessNs)
		if c.FirstAccessNs-c.BornNs > uint64(life)/2 {
			shares = append(shares, &site.Early)
		} else if c.EndedNs-c.LastAccessNs > uint64(life)/2 {
			shares = append(shares, &site.Late)
		}
		site.UsefulBytes += float64(c.TouchedEnd)
		site.ActiveShares += active / life
		site.BeforeUseByteNs += bytes * float64(c.FirstAccessNs-c.BornNs)
		site.AfterUseByteNs += bytes * float64(c.EndedNs-c.LastAccessNs)
		site.UntouchedByteNs += float64(c.Bytes-c.TouchedEnd) * active
	}
	site.Samples++
	for _, share := range shares {
		*share = abi.UsageShare{Chunks: share.Chunks + 1, Bytes: share.Bytes + bytes, ByteNs: share.ByteNs + bytes*life}
	}
}

// Slot encodes records as a process publishes them, but with no command and no modules.
func Slot(records *abi.Usage) []byte {
	return abitest.Slot(1,
		section(abi.UsageSectionSummary, []abi.UsageSummary{records.Summary}), section(abi.UsageSectionSites, records.Sites),
		section(abi.UsageSectionFrames, records.Frames), section(abi.UsageSectionIntervals, records.Intervals),
		section(abi.UsageSectionChunks, records.Chunks))
}

// File is Slot as a process writes it to OAKUM_USAGE_FILE.
func File(records *abi.Usage) []byte {
	header := abitest.Encode(abi.UsageFileHeader{Magic: abi.UsageMagic, Version: abi.UsageVersion, SnapshotOffset: 16})
	return append(header, Slot(records)...)
}

func section[T any](kind abi.UsageSection, records []T) abitest.Section {
	return abitest.Section{Kind: abi.SectionKind(kind), Count: len(records), Data: abitest.Encode(records)}
}
