// Folds chunks into the records of usage.h, for every writer of them. Depends on usage.h alone: it
// allocates nothing, locks nothing and calls no library.
#pragma once

#include <stdint.h>

#include "abi/usage.h"

namespace oakum::abi {

namespace folding {

constexpr uint64_t clamp(uint64_t value, uint64_t low, uint64_t high) {
  return value < low ? low : (value > high ? high : value);
}

// Clocks of two threads may disagree a little, so no order of times is taken on trust.
constexpr uint64_t end_of(const UsageChunk& chunk) {
  return chunk.ended_ns > chunk.born_ns ? chunk.ended_ns : chunk.born_ns;
}

constexpr bool has(const UsageChunk& chunk, uint32_t any_of) { return (chunk.flags & any_of) != 0; }

inline void add(UsageShare& sum, const UsageShare& part) {
  sum.chunks += part.chunks;
  sum.bytes += part.bytes;
  sum.byte_ns += part.byte_ns;
}

constexpr uint32_t life_bin(uint64_t life_ns) {
  uint32_t bin = 0;
  for (uint64_t bound = 10'000; life_ns >= bound && bin + 1 < kUsageLifeBins; bound *= 10) ++bin;
  return bin;
}

inline void fold_accesses(UsageSite& site, const UsageChunk& chunk, const UsageShare& share) {
  double touched_bytes = share.bytes;
  if (has(chunk, kChunkRangeKnown)) {
    const uint64_t end = clamp(chunk.touched_end, 0, chunk.bytes);
    touched_bytes = chunk.weight * static_cast<double>(end - clamp(chunk.touched_start, 0, end));
  }
  if (has(chunk, kChunkWritesKnown) && !has(chunk, kChunkWritten)) {
    add(site.read_only, share);
  } else if (has(chunk, kChunkReadsKnown) && !has(chunk, kChunkRead)) {
    add(site.write_only, share);
  } else {
    site.useful_bytes += touched_bytes;
    constexpr uint32_t kCertain = kChunkRead | kChunkWritten | kChunkRangeKnown;
    if ((chunk.flags & kCertain) != kCertain) site.doubtful_bytes += touched_bytes;
  }

  const uint64_t end = end_of(chunk);
  const uint64_t life = end - chunk.born_ns;
  if (!has(chunk, kChunkTimesKnown) || life == 0) return;
  const uint64_t first = clamp(chunk.first_access_ns, chunk.born_ns, end);
  const uint64_t last = clamp(chunk.last_access_ns, first, end);
  const auto active = static_cast<double>(last - first);
  add(site.timed, share);
  if (first - chunk.born_ns > life / 2) add(site.early, share);
  if (end - last > life / 2) add(site.late, share);
  site.active_shares += chunk.weight * active / static_cast<double>(life);
  site.before_use_byte_ns += share.bytes * static_cast<double>(first - chunk.born_ns);
  site.after_use_byte_ns += share.bytes * static_cast<double>(end - last);
  site.untouched_byte_ns += (share.bytes - touched_bytes) * active;
}

}  // namespace folding

inline void fold(UsageSite& site, const UsageChunk& chunk) {
  using folding::add;
  using folding::has;
  const uint64_t life = folding::end_of(chunk) - chunk.born_ns;
  const double bytes = chunk.weight * static_cast<double>(chunk.bytes);
  const UsageShare share{chunk.weight, bytes, bytes * static_cast<double>(life)};
  ++site.samples;
  add(site.all, share);
  if (has(chunk, kChunkFreed)) {
    site.freed_by_life[folding::life_bin(life)] += chunk.weight;
  } else {
    add(site.live, share);
  }
  if (has(chunk, kChunkOutgrown)) add(site.outgrown, share);
  if (has(chunk, kChunkShared)) site.shared_chunks += chunk.weight;
  if (has(chunk, kChunkCountsKnown)) {
    site.reads += chunk.weight * chunk.reads;
    site.writes += chunk.weight * chunk.writes;
  }

  if (has(chunk, kChunkAccessed | kChunkRead | kChunkWritten)) {
    add(site.judged, share);
    folding::fold_accesses(site, chunk, share);
  } else if (has(chunk, kChunkAccessKnown)) {
    add(site.judged, share);
    add(site.unused, share);
    add(site.timed, share);
  }
}

// The intervals of all sites, in fixed memory. They widen to stay between 1/2048 and 1/1024 of the
// run, and further whenever the table is full. records() is the section, as it stands.
class UsageIntervals {
 public:
  static constexpr uint64_t memory_bytes(uint32_t capacity) {
    return capacity * (sizeof(UsageInterval) + kIndexPerRecord * sizeof(uint32_t));
  }

  constexpr UsageIntervals() = default;
  // memory is memory_bytes(capacity) of zeroes. capacity is a power of two, and at least twice the
  // number of sites, so that widening always makes room.
  UsageIntervals(void* memory, uint32_t capacity)
      : records_(static_cast<UsageInterval*>(memory)),
        index_(reinterpret_cast<uint32_t*>(records_ + capacity)),
        capacity_(capacity) {}

  void fold(const UsageChunk& chunk) {
    const uint64_t end = folding::end_of(chunk);
    while (end >> shift_ >= kMostPerSite) widen();
    const double bytes = chunk.weight * static_cast<double>(chunk.bytes);
    const double life = chunk.weight * static_cast<double>(end - chunk.born_ns);
    const bool freed = folding::has(chunk, kChunkFreed);
    const bool same = chunk.born_ns >> shift_ == end >> shift_;
    add({chunk.site, 1, chunk.born_ns, chunk.born_ns, chunk.born_ns, end, chunk.weight, life, bytes,
         freed && same ? bytes : 0});
    if (freed && !same) add({chunk.site, 0, end, 0, 0, 0, 0, 0, 0, bytes});
  }

  // Starts again as a copy of other, so that live chunks can be folded in for one snapshot.
  void copy_from(const UsageIntervals& other) {
    shift_ = other.shift_;
    forget();
    for (uint32_t i = 0; i < other.count_; ++i) add(other.records_[i]);
  }

  void add(const UsageInterval& part) {
    while (count_ == capacity_ && shift_ < kWidestShift) widen();
    if (count_ < capacity_) merge(part);
  }

  const UsageInterval* records() const { return records_; }
  uint32_t count() const { return count_; }
  uint64_t interval_ns() const { return uint64_t{1} << shift_; }

 private:
  static constexpr uint32_t kIndexPerRecord = 2;
  static constexpr uint64_t kMostPerSite = 2048;
  static constexpr uint32_t kWidestShift = 62;

  // Removes only the entries in use, so that the pages of a large, sparse index stay untouched.
  // Last in, first out keeps every probe sequence whole.
  void forget() {
    for (; count_ > 0; --count_)
      entry(records_[count_ - 1].site, records_[count_ - 1].start_ns) = 0;
  }

  // Merging never moves a record up, so it can be done in place.
  void widen() {
    const uint32_t old_count = count_;
    forget();
    ++shift_;
    for (uint32_t i = 0; i < old_count; ++i) merge(records_[i]);
  }

  // One more than the record's place, or 0 if there is none.
  uint32_t& entry(uint32_t site, uint64_t start_ns) {
    constexpr uint64_t kGolden = 0x9e37'79b9'7f4a'7c15;
    const uint64_t mixed = (start_ns ^ (start_ns >> 29)) + site * kGolden;
    for (uint64_t at = (mixed * kGolden) >> 32;; ++at) {
      uint32_t& found = index_[at & (capacity_ * kIndexPerRecord - 1)];
      if (found == 0) return found;
      if (records_[found - 1].site == site && records_[found - 1].start_ns == start_ns)
        return found;
    }
  }

  void merge(UsageInterval part) {
    part.start_ns = part.start_ns >> shift_ << shift_;
    uint32_t& found = entry(part.site, part.start_ns);
    if (found == 0) {
      records_[count_] = part;
      found = ++count_;
      return;
    }
    UsageInterval& sum = records_[found - 1];
    sum.freed_bytes += part.freed_bytes;
    if (part.samples == 0) return;
    if (sum.samples == 0 || part.first_born_ns < sum.first_born_ns) {
      sum.first_born_ns = part.first_born_ns;
    }
    if (part.last_born_ns > sum.last_born_ns) sum.last_born_ns = part.last_born_ns;
    if (part.last_ended_ns > sum.last_ended_ns) sum.last_ended_ns = part.last_ended_ns;
    sum.samples = part.samples > UINT32_MAX - sum.samples ? UINT32_MAX : sum.samples + part.samples;
    sum.chunks += part.chunks;
    sum.life_ns += part.life_ns;
    sum.allocated_bytes += part.allocated_bytes;
  }

  UsageInterval* records_ = nullptr;
  uint32_t* index_ = nullptr;
  uint32_t capacity_ = 0;
  uint32_t count_ = 0;
  uint32_t shift_ = 0;
};

}  // namespace oakum::abi
