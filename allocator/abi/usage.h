// Usage records: how a process used its heap. Depends on segment.h, whose rules for extension hold
// here too. The Go types are generated from this file, and usage_fold.h fills the records in.
//
// The records are the sections of one snapshot (see SnapshotHeader), beside its own kModules and
// kStrings. The allocator rewrites one in place in slot kUsageSlot of the stats segment, counted
// from 0. A usage file is a UsageFileHeader and then one snapshot, which may also hold the kTotals,
// kSizeClasses, kSites and kHistoryClock sections of an ordinary one.
//
// Times are monotonic nanoseconds since recording began. Every chunk is folded into its site's sums
// once: when it is freed or, as if it ended then, when the snapshot is taken. Sums are weighted, so
// they estimate the whole heap, and are doubles because bytes times nanoseconds overflow 64 bits.
#pragma once

#include <stdint.h>

#include "abi/segment.h"

namespace oakum::abi {

constexpr uint64_t kUsageMagic = 0x5355'4d55'4b41'4f7f;  // "\x7fOAKUMUS"
constexpr uint32_t kUsageVersion = 1;
constexpr uint32_t kUsageSlot = 3;

constexpr uint32_t kMaxUsageFileBytes = 536870912;
constexpr uint32_t kMaxUsageSites = 262144;
constexpr uint32_t kMaxUsageIntervals = 2097152;
constexpr uint32_t kMaxUsageChunks = 1048576;

// Bin n holds lifetimes under 10^(n+4) ns that no earlier bin holds. The last holds all the rest.
constexpr uint32_t kUsageLifeBins = 10;

// Values of Section::kind, far from those of SectionKind.
enum class UsageSection : uint32_t {
  kSummary = 64,    // one UsageSummary
  kSites = 65,      // UsageSite records; several may have one stack, and the reader adds them up
  kFrames = 66,     // uint64_t return addresses
  kIntervals = 67,  // UsageInterval records, in any order; the reader adds up any that coincide
  kChunks = 68,     // UsageChunk records, in any order: a sample of those folded, to be looked at
};

enum class UsageSource : uint32_t {
  kSampled = 1,
  kExact = 2,
};

struct UsageFileHeader {
  uint64_t magic;
  uint32_t version;
  uint32_t snapshot_offset;
};

constexpr uint32_t kUsageAtExit = 1;  // so chunks that are live were never freed

struct UsageSummary {
  UsageSource source;
  uint32_t flags;
  uint32_t pid;
  uint32_t reserved;
  String command;
  uint64_t started_unix_ms;
  uint64_t duration_ns;          // up to this snapshot
  uint64_t interval_ns;          // of the widest UsageInterval; a power of two
  uint64_t time_resolution_ns;   // how far off the time of an access may be
  uint64_t range_resolution;     // in bytes, of a chunk's touched range
  uint64_t sample_period_bytes;  // the mean distance between samples; 0 if every chunk is seen
  uint64_t dropped_chunks;       // seen, but in no site's sums for want of room
};

// What was seen to happen. Any of the first three means that the chunk was accessed.
constexpr uint32_t kChunkAccessed = 1;
constexpr uint32_t kChunkRead = 2;
constexpr uint32_t kChunkWritten = 4;
constexpr uint32_t kChunkShared = 8;  // accessed by more than one thread
constexpr uint32_t kChunkFreed = 16;
constexpr uint32_t kChunkOutgrown = 32;  // ended when a larger one took its place, as by realloc
// What would have been seen, had it happened. Without its bit here, a thing is not known.
constexpr uint32_t kChunkAccessKnown = 256;   // if not accessed, it was unused
constexpr uint32_t kChunkReadsKnown = 512;    // if not kChunkRead, it was never read
constexpr uint32_t kChunkWritesKnown = 1024;  // if not kChunkWritten, it was never written
constexpr uint32_t kChunkTimesKnown = 2048;   // first_access_ns and last_access_ns hold
constexpr uint32_t kChunkRangeKnown = 4096;   // touched_start and touched_end hold
constexpr uint32_t kChunkCountsKnown = 8192;  // reads, writes and kChunkShared hold

struct UsageChunk {
  uint32_t site;  // an index into the sites section
  uint32_t flags;
  double weight;   // how many chunks it stands for; 1 if every chunk is seen
  uint64_t bytes;  // that the program asked for
  uint64_t born_ns;
  uint64_t ended_ns;  // when it was freed, or else duration_ns
  uint64_t first_access_ns;
  uint64_t last_access_ns;
  uint64_t touched_start;  // the lowest offset accessed
  uint64_t touched_end;    // one past the highest
  uint32_t reads;          // saturating
  uint32_t writes;
};

// Some of a site's chunks.
struct UsageShare {
  double chunks;
  double bytes;
  double byte_ns;  // the sum of size times lifetime
};

struct UsageSite {
  uint32_t first_frame;  // an index into the frames section; innermost first, as in Site
  uint32_t frame_count;  // at most kMaxFrames
  // The first word of one of its chunks while in use, if that may point into a module; or 0.
  uint64_t vtable;
  uint64_t peak_bytes;  // the most that were live at once; 0 if not known

  // The rest is written by fold().
  uint64_t samples;  // chunks folded, unweighted
  UsageShare all;
  UsageShare live;
  UsageShare outgrown;
  UsageShare judged;  // known to be accessed, or known not to be
  UsageShare unused;
  UsageShare read_only;
  UsageShare write_only;
  UsageShare timed;  // unused, or accessed at known times
  UsageShare early;  // over half of its life passed before the first access
  UsageShare late;   // over half of its life passed after the last

  // The touched bytes of judged chunks that were both read and written, with the benefit of any
  // doubt; and the part of those that needed it.
  double useful_bytes;
  double doubtful_bytes;
  // The sum over timed chunks of the time from first to last access, as a share of the lifetime.
  double active_shares;
  // The waste of accessed chunks. With unused.byte_ns, no byte counts twice.
  double before_use_byte_ns;
  double after_use_byte_ns;
  double untouched_byte_ns;  // outside the touched range, between first and last access

  double shared_chunks;
  double reads;
  double writes;
  double freed_by_life[kUsageLifeBins];  // chunks
};

// What one site did in one interval of time. While interval_ns is within the gap that parts
// Memoro's groups, no group ends inside an interval, so these give its lifetime score exactly.
struct UsageInterval {
  uint32_t site;
  uint32_t samples;  // born in it, unweighted and saturating
  uint64_t start_ns;
  // Of the chunks born in it.
  uint64_t first_born_ns;
  uint64_t last_born_ns;
  uint64_t last_ended_ns;
  double chunks;
  double life_ns;
  double allocated_bytes;
  // Of the chunks freed in it.
  double freed_bytes;
};

}  // namespace oakum::abi
