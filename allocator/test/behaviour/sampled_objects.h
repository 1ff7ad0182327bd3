// Getting hold of a sampled object, and reading what the usage records say of it.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "abi/usage.h"
#include "support/process.h"
#include "support/stats.h"

namespace test {

using abi::UsageChunk;
using abi::UsageSection;

constexpr uint32_t kUse = abi::kChunkAccessed | abi::kChunkRead | abi::kChunkWritten;
constexpr uint64_t kSecondNs = 1'000'000'000;

class Records {
 public:
  bool read_file(const char* path) {
    return read(open(path, O_RDONLY | O_CLOEXEC), sizeof(abi::UsageFileHeader));
  }

  bool read_segment() {
    return read(open_segment(getpid()), abi::kFirstSlotOffset + abi::kUsageSlot * abi::kSlotBytes);
  }

  template <typename Record>
  const Record* section(UsageSection kind, size_t& count) const {
    const auto* sections = reinterpret_cast<const abi::Section*>(&header() + 1);
    for (size_t index = 0; index < header().section_count; ++index) {
      if (static_cast<UsageSection>(sections[index].kind) != kind) continue;
      count = sections[index].record_count;
      return reinterpret_cast<const Record*>(bytes_ + sections[index].offset);
    }
    count = 0;
    return nullptr;
  }

  const abi::UsageSummary& summary() const {
    size_t count = 0;
    return *section<abi::UsageSummary>(UsageSection::kSummary, count);
  }

  const abi::UsageSite& site_of(const UsageChunk& chunk) const {
    size_t count = 0;
    return section<abi::UsageSite>(UsageSection::kSites, count)[chunk.site];
  }

  // Tests tell their objects apart by size. Zero if there is none.
  UsageChunk newest_of(size_t bytes) const {
    size_t count = 0;
    const auto* chunks = section<UsageChunk>(UsageSection::kChunks, count);
    UsageChunk newest{};
    for (size_t index = 0; index < count; ++index) {
      if (chunks[index].bytes == bytes && chunks[index].born_ns > newest.born_ns) {
        newest = chunks[index];
      }
    }
    return newest;
  }

 private:
  bool read(int file, off_t offset) {
    const bool is_whole = read_snapshot(file, offset, bytes_, sizeof bytes_);
    close(file);
    return is_whole;
  }

  const abi::SnapshotHeader& header() const {
    return *reinterpret_cast<const abi::SnapshotHeader*>(bytes_);
  }

  alignas(8) uint8_t bytes_[2 * abi::kSlotBytes];
};

inline Records records;

inline size_t page() { return sysconf(_SC_PAGESIZE); }
inline bool has(const UsageChunk& chunk, uint32_t flags) { return (chunk.flags & flags) == flags; }
inline uint8_t peek(const uint8_t* byte) {
  return *static_cast<const volatile uint8_t*>(opaque(byte));
}

// On one processor, which the keeper shares, so that no new page waits in another's batch.
inline void start_keeper() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  static void* const ballast = malloc(8 * kMiB);
  CHECK(ballast != nullptr && eventually([] { return totals().uptime_ms != 0; }));
}

inline uint8_t* sampled(size_t bytes) {
  uint8_t* object = nullptr;
  CHECK(eventually([&] {
    for (size_t spent = 0; spent < 4 * kMiB && !is_sampled_object(object); spent += bytes) {
      free(object);
      object = static_cast<uint8_t*>(malloc(bytes));
    }
    return is_sampled_object(object);
  }));
  return object;
}

template <typename Condition>
UsageChunk await_chunk(size_t bytes, Condition holds) {
  UsageChunk chunk{};
  CHECK_THAT(eventually([&] {
               if (!records.read_segment()) return false;
               chunk = records.newest_of(bytes);
               return chunk.bytes != 0 && holds(chunk);
             }),
             "%zu bytes: flags %#x, life %lu to %lu, accessed %lu to %lu", bytes, chunk.flags,
             chunk.born_ns, chunk.ended_ns, chunk.first_access_ns, chunk.last_access_ns);
  return chunk;
}

inline UsageChunk await_flags(size_t bytes, uint32_t flags) {
  return await_chunk(bytes, [=](const UsageChunk& chunk) { return has(chunk, flags); });
}

inline UsageChunk await_idle(size_t bytes) {
  return await_chunk(bytes, [](const UsageChunk& chunk) {
    return has(chunk, abi::kChunkTimesKnown) && chunk.ended_ns > chunk.last_access_ns + kSecondNs;
  });
}

// Until the last look, a freed chunk is listed with what was known before.
inline UsageChunk await_last_look(size_t bytes) {
  const uint64_t freed_ns = await_flags(bytes, abi::kChunkFreed).ended_ns;
  return await_chunk(bytes, [=](const UsageChunk&) {
    return records.summary().duration_ns > freed_ns + 2 * kSecondNs;
  });
}

inline bool holds_only(const uint8_t* object, size_t bytes, uint8_t value) {
  return bytes == 0 || (object[0] == value && memcmp(object, object + 1, bytes - 1) == 0);
}

inline void check_takes_none() {
  start_keeper();
  for (int round = 0; round < 200; ++round) {
    void* object = malloc(kMiB);
    CHECK(!is_sampled_object(object));
    free(object);
  }
}

}  // namespace test
