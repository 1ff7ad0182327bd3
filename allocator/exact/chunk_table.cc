#include "exact/chunk_table.h"

#include "exact/chunk_map.h"
#include "exact/clock.h"
#include "exact/verdict.h"

namespace oakum::exact::chunk_table {
namespace {

using chunk_map::kBlockRecords;

constexpr size_t kIntervalBytes = abi::UsageIntervals::memory_bytes(kIntervalsPerPart);

// The lock also guards the sums and samples of the part's sites. No other is taken under it.
struct alignas(64) Part {
  os::Lock lock;
  ChunkId spare = 0;         // a list of records that were used before
  ChunkId unused = 0;        // the next record of the newest block, unless that is used up
  ChunkId newest_block = 0;  // each leads to the one before
  abi::UsageIntervals intervals;
};

constinit Part parts[kParts];
OAKUM_TABLE ChunkId block_before[chunk_map::kMaxBlocks] = {};
OAKUM_TABLE abi::UsageChunk dead_samples[sample_start(kMaxSites)] = {};
constinit abi::UsageIntervals snapshot_intervals;
std::atomic<uint64_t> dropped_chunks;
Published<bool> started;

// This thread's latest allocation, until its next free.
OAKUM_THREAD_LOCAL struct {
  SiteId site;
  uint64_t bytes;
} latest;

OAKUM_THREAD_LOCAL Part* entered_part;

Part& part_of(SiteId site) { return parts[site % kParts]; }

os::Lock& enter(Part& part) {
  entered_part = &part;
  return part.lock;
}

// A signal handler that allocates must not wait for a lock that its own thread holds.
bool is_reentered() { return os::locks_entered != 0; }

ChunkId take_record(Part& part) {
  if (const ChunkId id = part.spare) {
    part.spare = tables.records[id].next_spare;
    return id;
  }
  if (part.unused % kBlockRecords == 0) {
    const ChunkId block = chunk_map::add_block();
    if (block == 0) return 0;
    block_before[block / kBlockRecords] = part.newest_block;
    part.unused = part.newest_block = block;
  }
  return part.unused++;
}

ChunkId id_of(const Chunk& chunk) { return &chunk - tables.records; }

// Each of a site's chunks has the same chance of a place in the sample (Vitter's algorithm R).
void fold_in(const abi::UsageChunk& chunk, abi::UsageSite& sums, abi::UsageChunk* samples,
             abi::UsageIntervals& intervals) {
  const uint32_t places = sample_places(chunk.site);
  const uint64_t random = mix_bits(sums.samples + (uint64_t{chunk.site} << 40));
  const uint64_t place =
      sums.samples < places ? sums.samples
                            : static_cast<uint64_t>(__uint128_t{random} * (sums.samples + 1) >> 64);
  if (place < places) samples[sample_start(chunk.site) + place] = chunk;
  abi::fold(sums, chunk);
  intervals.fold(chunk);
}

void copy_dead(uint32_t part, Snapshot& snapshot) {
  for (SiteId site = part; site < snapshot.site_count; site += kParts) {
    snapshot.sites[site] = site_table::records[site].sums;
    const size_t count = min<uint64_t>(snapshot.sites[site].samples, sample_places(site));
    __builtin_memcpy(snapshot.samples + sample_start(site), dead_samples + sample_start(site),
                     count * sizeof *dead_samples);
  }
  snapshot_intervals.copy_from(parts[part].intervals);
}

void fold_live(const Part& part, Nanos ended, Snapshot& snapshot) {
  uintptr_t readable_page = 0;
  for (ChunkId block = part.newest_block; block != 0; block = block_before[block / kBlockRecords]) {
    clock::now();  // this thread is the one that keeps the recent time fresh
    for (ChunkId id = block; id < block + kBlockRecords && id != part.unused; ++id) {
      const Chunk& chunk = tables.records[id];
      if (!chunk.live || chunk.site >= snapshot.site_count) continue;
      Site& site = site_of(chunk);
      site.consider_vtable(chunk);
      const bool seen_in_part = site.seen_in_part.get() ||
                                (!chunk.withdrawn && (!is_trap_readable(chunk, readable_page) ||
                                                      was_written_unseen(chunk)));
      fold_in(describe(chunk, ended, seen_in_part), snapshot.sites[chunk.site], snapshot.samples,
              snapshot_intervals);
    }
  }
}

}  // namespace

bool start() {
  const uintptr_t memory = os::map_anonymous((kParts + 1) * kIntervalBytes);
  if (memory == 0 || !chunk_map::reserve_records()) return false;
  os::advise(memory, (kParts + 1) * kIntervalBytes, MADV_NOHUGEPAGE);
  for (uint32_t i = 0; i <= kParts; ++i) {
    (i < kParts ? parts[i].intervals : snapshot_intervals) = {
        pointer_to(memory + i * kIntervalBytes), kIntervalsPerPart};
  }
  started.set(true);
  return true;
}

Chunk* open(const void* object, size_t bytes, const sites::Frame& caller) {
  if (!started.get()) return nullptr;
  const uintptr_t start = address_of(object);
  SiteId site_id = kNoSite;
  if (!is_reentered() && start % kGranuleBytes == 0 && chunk_map::prepare(start, bytes)) {
    Stack stack;
    stack.frames[0] = 0;
    code_map::capture(caller, stack);
    site_id = site_table::find_or_add(stack);
  }
  const Nanos born = clock::now();
  ChunkId id = 0;
  if (site_id != kNoSite) {
    const os::Guard guard(enter(part_of(site_id)));
    id = take_record(part_of(site_id));
    if (id != 0) {
      Chunk& chunk = tables.records[id];
      chunk = {.live = true, .start = start, .bytes = bytes, .born = born, .site = site_id};
      Site& site = site_of(chunk);
      site.live_bytes += bytes;
      site.sums.peak_bytes = max(site.sums.peak_bytes, site.live_bytes);
    }
  }
  if (id == 0) {
    dropped_chunks.fetch_add(1, kRelaxed);
    return nullptr;
  }
  chunk_map::assign(start, bytes, id);
  latest = {site_id, bytes};
  return &tables.records[id];
}

Chunk* withdraw(const void* object) {
  Chunk* chunk = chunk_map::find(object);
  if (chunk == nullptr || chunk->start != address_of(object)) return nullptr;
  chunk_map::assign(chunk->start, chunk->bytes, 0);
  Site& site = site_of(*chunk);
  if (!site.seen_in_part.get() && was_written_unseen(*chunk)) site.seen_in_part.set(true);
  chunk->withdrawn = true;
  return chunk;
}

void wait_for_snapshot(const Chunk& chunk) {
  if (is_reentered()) return;
  const os::Guard guard(enter(part_of(chunk.site)));
}

void put_back(Chunk& chunk) {
  chunk.withdrawn = false;
  chunk_map::assign(chunk.start, chunk.bytes, id_of(chunk));
}

void close(Chunk& chunk, bool outgrown) {
  if (is_reentered()) {
    chunk.live = false;  // its record is lost, with what it says
    dropped_chunks.fetch_add(1, kRelaxed);
    return;
  }
  Site& site = site_of(chunk);
  site.consider_vtable(chunk);
  abi::UsageChunk record = describe(chunk, clock::now(), site.seen_in_part.get());
  record.flags |= abi::kChunkFreed;
  // A vector grows by allocating, copying and freeing.
  const bool replaced =
      latest.site == chunk.site && latest.bytes > chunk.bytes && record.reads != 0;
  if (outgrown || replaced) record.flags |= abi::kChunkOutgrown;
  latest.bytes = 0;

  Part& part = part_of(chunk.site);
  const os::Guard guard(enter(part));
  fold_in(record, site.sums, dead_samples, part.intervals);
  site.live_bytes -= chunk.bytes;
  chunk.live = false;
  chunk.next_spare = part.spare;
  part.spare = id_of(chunk);
}

void take(Snapshot& snapshot) {
  const Nanos began = clock::now();
  for (uint32_t index = 0; index < kParts; ++index) {
    {
      const os::Guard guard(parts[index].lock);
      copy_dead(index, snapshot);
      fold_live(parts[index], began, snapshot);
    }
    for (uint32_t i = 0; i < snapshot_intervals.count(); ++i) {
      const abi::UsageInterval& interval = snapshot_intervals.records()[i];
      if (interval.site < snapshot.site_count)
        snapshot.intervals[snapshot.interval_count++] = interval;
    }
    snapshot.interval_ns = max(snapshot.interval_ns, snapshot_intervals.interval_ns());
  }
  snapshot.taken_at = clock::now();
  snapshot.dropped_chunks = dropped_chunks.load(kRelaxed);
}

void lock_all() {
  for (Part& part : parts) part.lock.lock();
}

void unlock_all() {
  for (Part& part : parts) part.lock.unlock();
}

void abandon_lock() {
  if (entered_part != nullptr) entered_part->lock.unlock();
}

}  // namespace oakum::exact::chunk_table
