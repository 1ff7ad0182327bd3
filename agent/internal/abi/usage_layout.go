// Code generated from allocator/abi/usage.h. DO NOT EDIT.

package abi

const UsageMagic = 0x5355_4d55_4b41_4f7f // "\x7fOAKUMUS"
const UsageVersion = 1
const UsageSlot = 3

const MaxUsageFileBytes = 536870912
const MaxUsageSites = 262144
const MaxUsageIntervals = 2097152
const MaxUsageChunks = 1048576

// Bin n holds lifetimes under 10^(n+4) ns that no earlier bin holds. The last holds all the rest.
const UsageLifeBins = 10

// Values of Section::kind, far from those of SectionKind.
type UsageSection uint32

const (
	UsageSectionSummary   UsageSection = 64 // one UsageSummary
	UsageSectionSites     UsageSection = 65 // UsageSite records; several may have one stack, and the reader adds them up
	UsageSectionFrames    UsageSection = 66 // uint64_t return addresses
	UsageSectionIntervals UsageSection = 67 // UsageInterval records, in any order; the reader adds up any that coincide
	UsageSectionChunks    UsageSection = 68 // UsageChunk records, in any order: a sample of those folded, to be looked at
)

func (v UsageSection) String() string {
	switch v {
	case UsageSectionSummary:
		return "summary"
	case UsageSectionSites:
		return "sites"
	case UsageSectionFrames:
		return "frames"
	case UsageSectionIntervals:
		return "intervals"
	case UsageSectionChunks:
		return "chunks"
	}
	return "unknown"
}

type UsageSource uint32

const (
	UsageSourceSampled UsageSource = 1
	UsageSourceExact   UsageSource = 2
)

func (v UsageSource) String() string {
	switch v {
	case UsageSourceSampled:
		return "sampled"
	case UsageSourceExact:
		return "exact"
	}
	return "unknown"
}

type UsageFileHeader struct {
	Magic          uint64
	Version        uint32
	SnapshotOffset uint32
}

const UsageAtExit = 1 // so chunks that are live were never freed

type UsageSummary struct {
	Source            UsageSource
	Flags             uint32
	PID               uint32
	Reserved          uint32
	Command           String
	StartedUnixMs     uint64
	DurationNs        uint64 // up to this snapshot
	IntervalNs        uint64 // of the widest UsageInterval; a power of two
	TimeResolutionNs  uint64 // how far off the time of an access may be
	RangeResolution   uint64 // in bytes, of a chunk's touched range
	SamplePeriodBytes uint64 // the mean distance between samples; 0 if every chunk is seen
	DroppedChunks     uint64 // seen, but in no site's sums for want of room
}

// What was seen to happen. Any of the first three means that the chunk was accessed.
const ChunkAccessed = 1
const ChunkRead = 2
const ChunkWritten = 4
const ChunkShared = 8 // accessed by more than one thread
const ChunkFreed = 16
const ChunkOutgrown = 32 // ended when a larger one took its place, as by realloc
// What would have been seen, had it happened. Without its bit here, a thing is not known.
const ChunkAccessKnown = 256  // if not accessed, it was unused
const ChunkReadsKnown = 512   // if not kChunkRead, it was never read
const ChunkWritesKnown = 1024 // if not kChunkWritten, it was never written
const ChunkTimesKnown = 2048  // first_access_ns and last_access_ns hold
const ChunkRangeKnown = 4096  // touched_start and touched_end hold
const ChunkCountsKnown = 8192 // reads, writes and kChunkShared hold

type UsageChunk struct {
	Site          uint32 // an index into the sites section
	Flags         uint32
	Weight        float64 // how many chunks it stands for; 1 if every chunk is seen
	Bytes         uint64  // that the program asked for
	BornNs        uint64
	EndedNs       uint64 // when it was freed, or else duration_ns
	FirstAccessNs uint64
	LastAccessNs  uint64
	TouchedStart  uint64 // the lowest offset accessed
	TouchedEnd    uint64 // one past the highest
	Reads         uint32 // saturating
	Writes        uint32
}

// Some of a site's chunks.
type UsageShare struct {
	Chunks float64
	Bytes  float64
	ByteNs float64 // the sum of size times lifetime
}

type UsageSite struct {
	FirstFrame uint32 // an index into the frames section; innermost first, as in Site
	FrameCount uint32 // at most kMaxFrames
	// The first word of one of its chunks while in use, if that may point into a module; or 0.
	Vtable    uint64
	PeakBytes uint64 // the most that were live at once; 0 if not known

	// The rest is written by fold().
	Samples   uint64 // chunks folded, unweighted
	All       UsageShare
	Live      UsageShare
	Outgrown  UsageShare
	Judged    UsageShare // known to be accessed, or known not to be
	Unused    UsageShare
	ReadOnly  UsageShare
	WriteOnly UsageShare
	Timed     UsageShare // unused, or accessed at known times
	Early     UsageShare // over half of its life passed before the first access
	Late      UsageShare // over half of its life passed after the last

	// The touched bytes of judged chunks that were both read and written, with the benefit of any
	// doubt; and the part of those that needed it.
	UsefulBytes   float64
	DoubtfulBytes float64
	// The sum over timed chunks of the time from first to last access, as a share of the lifetime.
	ActiveShares float64
	// The waste of accessed chunks. With unused.byte_ns, no byte counts twice.
	BeforeUseByteNs float64
	AfterUseByteNs  float64
	UntouchedByteNs float64 // outside the touched range, between first and last access

	SharedChunks float64
	Reads        float64
	Writes       float64
	FreedByLife  [UsageLifeBins]float64 // chunks
}

// What one site did in one interval of time. While interval_ns is within the gap that parts
// Memoro's groups, no group ends inside an interval, so these give its lifetime score exactly.
type UsageInterval struct {
	Site    uint32
	Samples uint32 // born in it, unweighted and saturating
	StartNs uint64
	// Of the chunks born in it.
	FirstBornNs    uint64
	LastBornNs     uint64
	LastEndedNs    uint64
	Chunks         float64
	LifeNs         float64
	AllocatedBytes float64
	// Of the chunks freed in it.
	FreedBytes float64
}
