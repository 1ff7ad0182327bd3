// Package usagetest makes up usage records for tests and benchmarks. It depends on usage, shm and symbolize.
package usagetest

import (
	"fmt"
	"math/rand/v2"
	"time"

	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/shm/shmtest"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/usage"
)

const (
	run      = uint64(time.Minute)
	interval = 1 << 25
	depth    = 12
	known    = shm.ChunkAccessKnown | shm.ChunkReadsKnown | shm.ChunkWritesKnown | shm.ChunkTimesKnown |
		shm.ChunkRangeKnown | shm.ChunkCountsKnown
)

// Synthetic returns a named process with so many sites, each of 12 frames and a few chunks. It is
// the same every time.
func Synthetic(sites int) usage.Process {
	random := rand.New(rand.NewPCG(1, 2))
	records := &shm.Usage{Command: "synthetic", Summary: shm.UsageSummary{
		Source: shm.UsageSourceExact, PID: 412, StartedUnixMs: 1_700_000_000_000,
		DurationNs: run, IntervalNs: interval, TimeResolutionNs: 1000, RangeResolution: 1,
	}}
	for i := range uint32(sites) {
		site := shm.UsageSite{FirstFrame: uint32(len(records.Frames)), FrameCount: depth}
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
func makeChunk(random *rand.Rand, site uint32, bytes uint64, habit int) shm.UsageChunk {
	born := random.Uint64N(run / 2)
	life := 100 + random.Uint64N(run/2-100)
	chunk := shm.UsageChunk{
		Site: site, Flags: known | shm.ChunkFreed | shm.ChunkRead | shm.ChunkWritten, Weight: 1, Bytes: bytes,
		BornNs: born, EndedNs: born + life, FirstAccessNs: born + life/50, LastAccessNs: born + life - life/50,
		TouchedEnd: bytes, Reads: 1 + random.Uint32N(1000), Writes: 1 + random.Uint32N(100),
	}
	switch habit {
	case 0:
		chunk.Flags, chunk.Reads, chunk.Writes = known|shm.ChunkFreed, 0, 0
	case 1:
		chunk.FirstAccessNs = born + life/10*8
	case 2:
		chunk.Flags, chunk.EndedNs, chunk.LastAccessNs = chunk.Flags&^shm.ChunkFreed, run, born+life/10
	case 3:
		chunk.TouchedEnd = bytes / 8
	}
	return chunk
}

// addChunk folds just the kinds of chunk that makeChunk makes.
func addChunk(records *shm.Usage, site *shm.UsageSite, c shm.UsageChunk) {
	bytes, life := float64(c.Bytes), float64(c.EndedNs-c.BornNs)
	shares := []*shm.UsageShare{&site.All, &site.Judged, &site.Timed}
	records.Chunks = append(records.Chunks, c)
	records.Intervals = append(records.Intervals, shm.UsageInterval{
		Site: c.Site, Samples: 1, StartNs: c.BornNs &^ (interval - 1), FirstBornNs: c.BornNs, LastBornNs: c.BornNs,
		LastEndedNs: c.EndedNs, Chunks: 1, LifeNs: life, AllocatedBytes: bytes,
	})
	if c.Flags&shm.ChunkFreed == 0 {
		shares = append(shares, &site.Live)
	} else {
		records.Intervals = append(records.Intervals, shm.UsageInterval{Site: c.Site, StartNs: c.EndedNs &^ (interval - 1), FreedBytes: bytes})
		bin := 0
		for bound := 1e4; life >= bound; bound *= 10 {
			bin++
		}
		site.FreedByLife[bin]++
	}
	if c.Flags&shm.ChunkRead == 0 {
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
		*share = shm.UsageShare{Chunks: share.Chunks + 1, Bytes: share.Bytes + bytes, ByteNs: share.ByteNs + bytes*life}
	}
}

// Slot encodes records as a process publishes them, but with no command and no modules.
func Slot(records *shm.Usage) []byte {
	return shmtest.Slot(1,
		section(shm.UsageSectionSummary, []shm.UsageSummary{records.Summary}), section(shm.UsageSectionSites, records.Sites),
		section(shm.UsageSectionFrames, records.Frames), section(shm.UsageSectionIntervals, records.Intervals),
		section(shm.UsageSectionChunks, records.Chunks))
}

// File is Slot as a process writes it to OAKUM_USAGE_FILE.
func File(records *shm.Usage) []byte {
	header := shmtest.Encode(shm.UsageFileHeader{Magic: shm.UsageMagic, Version: shm.UsageVersion, SnapshotOffset: 16})
	return append(header, Slot(records)...)
}

func section[T any](kind shm.UsageSection, records []T) shmtest.Section {
	return shmtest.Section{Kind: shm.SectionKind(kind), Count: len(records), Data: shmtest.Encode(records)}
}
