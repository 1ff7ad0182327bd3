#include "usage/usage_report.h"

#include <sys/stat.h>

#include "base/crc32.h"
#include "heap/metadata.h"
#include "sites/site_table.h"
#include "usage/sampled_objects.h"

namespace oakum {
namespace {

using abi::UsageSection;

constexpr size_t kMostUsageSections = 16;
constexpr size_t kMostOwnBytes =
    4 * kKiB +
    usage_log::kMostSites * (sizeof(abi::UsageSite) + abi::kMaxFrames * sizeof(uint64_t) +
                             usage_log::kExamplesPerSite * sizeof(abi::UsageChunk)) +
    usage_log::kMostIntervals * sizeof(abi::UsageInterval) +
    policy::sampled_objects::kMost * (sizeof(abi::UsageChunk) + sizeof(abi::UsageInterval));
static_assert(kMostOwnBytes + abi::kMaxModules * sizeof(abi::Module) + abi::kMaxStringBytes <=
              abi::kSlotBytes);

// It is mapped only while it is put together and written.
struct UsageSnapshot {
  // Records of one kind must be appended together.
  void append(abi::SectionKind kind, const void* records, size_t count, size_t record_bytes) {
    if (header.section_count == 0 || sections[header.section_count - 1].kind != kind) {
      used = round_up(used, 8);
      sections[header.section_count++] = {kind, static_cast<uint32_t>(body - start() + used), 0,
                                          static_cast<uint32_t>(record_bytes)};
    }
    sections[header.section_count - 1].record_count += count;
    __builtin_memcpy(body + used, records, count * record_bytes);
    used += count * record_bytes;
  }

  template <typename Record>
  void append(UsageSection section, const Record* records, size_t count = 1) {
    append(abi::section_kind(section), records, count, sizeof(Record));
  }

  void seal(uint64_t sequence) {
    header.sequence = sequence;
    header.bytes = body - start() + used;
    header.crc32 = crc32(start() + sizeof header.crc32, header.bytes - sizeof header.crc32);
  }

  const uint8_t* start() const { return reinterpret_cast<const uint8_t*>(&header); }

  size_t used;
  abi::SnapshotHeader header;
  abi::Section sections[kMostUsageSections];
  uint8_t body[kMostOwnBytes + abi::kSlotBytes];
};

// Returns the process's name, which is in the strings.
abi::String copy_sections(UsageSnapshot& snapshot, const uint8_t* ordinary, bool all) {
  const auto* header = reinterpret_cast<const abi::SnapshotHeader*>(ordinary);
  const auto* sections = reinterpret_cast<const abi::Section*>(header + 1);
  abi::String command{};
  for (size_t index = 0; index < header->section_count; ++index) {
    const abi::Section& section = sections[index];
    const uint8_t* records = ordinary + section.offset;
    if (section.kind == abi::SectionKind::kTotals) {
      command = reinterpret_cast<const abi::Totals*>(records)->command;
    }
    if (section.kind == abi::SectionKind::kModules || section.kind == abi::SectionKind::kStrings ||
        (all && section.kind <= abi::SectionKind::kHistoryClock)) {
      snapshot.append(section.kind, records, section.record_count, section.record_bytes);
    }
  }
  return command;
}

template <typename Visit>
void for_each_open_chunk(uint64_t now_ns, const usage_log::Entry* only, Visit visit) {
  for (const SampledObject& sampled : sampled_objects::table->all) {
    if (sampled.entry != nullptr && (only == nullptr || sampled.entry == only)) {
      visit(sampled.chunk(now_ns));
    }
  }
}

void add_usage_sites(UsageSnapshot& snapshot, const usage_log::Log& log, uint64_t now_ns) {
  uint32_t frames = 0;
  for (size_t index = 0; index < log.count; ++index) {
    const usage_log::Entry& entry = *log.entries[index];
    abi::UsageSite site = entry.sums;
    site.first_frame = frames;
    frames += site.frame_count = usage_log::frame_count_of(entry);
    if (entry.held != 0) {
      for_each_open_chunk(now_ns, &entry, [&](const auto& chunk) { abi::fold(site, chunk); });
    }
    usage_log::scale_to_site(entry, site);
    snapshot.append(UsageSection::kSites, &site);
  }
  for (size_t index = 0; index < log.count; ++index) {
    const usage_log::Entry& entry = *log.entries[index];
    snapshot.append(UsageSection::kFrames, entry.sites->stack.frames,
                    usage_log::frame_count_of(entry));
  }
}

void add_usage_chunks(UsageSnapshot& snapshot, const usage_log::Log& log, uint64_t now_ns) {
  snapshot.append(UsageSection::kIntervals, log.intervals.records(), log.intervals.count());
  for_each_open_chunk(now_ns, nullptr, [&](const abi::UsageChunk& chunk) {
    const abi::UsageInterval interval = usage_log::interval_of(chunk);
    snapshot.append(UsageSection::kIntervals, &interval);
  });
  for (size_t index = 0; index < log.count; ++index) {
    const usage_log::Entry& entry = *log.entries[index];
    snapshot.append(UsageSection::kChunks, entry.examples,
                    min<size_t>(entry.sums.samples, usage_log::kExamplesPerSite));
  }
  for_each_open_chunk(now_ns, nullptr,
                      [&](const auto& chunk) { snapshot.append(UsageSection::kChunks, &chunk); });
}

// Null when out of memory.
UsageSnapshot* take_usage_snapshot(const uint8_t* ordinary, uint64_t sequence, bool at_exit) {
  auto* snapshot = heap::metadata::create<UsageSnapshot>();
  if (snapshot == nullptr) return nullptr;
  abi::UsageSummary summary{};
  summary.source = abi::UsageSource::kSampled;
  summary.flags = at_exit ? abi::kUsageAtExit : 0;
  summary.pid = os::process_id();
  summary.command = copy_sections(*snapshot, ordinary, at_exit);
  summary.range_resolution = os::page_bytes();
  summary.sample_period_bytes = sampled_objects::sample_interval_bytes.get();
  {
    const os::Guard guard(sites::lock);
    const usage_log::Log& log = *usage_log::current;
    usage_log::follow_sites(1);
    summary.started_unix_ms = log.began_unix_ms;
    summary.duration_ns = usage_log::now_ns();
    summary.interval_ns = log.intervals.interval_ns();
    summary.time_resolution_ns = max(log.widest_gap_ns, policy::sampled_objects::kShortestLookNs);
    summary.dropped_chunks = log.dropped_chunks;
    snapshot->append(UsageSection::kSummary, &summary);
    add_usage_sites(*snapshot, log, summary.duration_ns);
    add_usage_chunks(*snapshot, log, summary.duration_ns);
  }
  snapshot->seal(sequence);
  return snapshot;
}

long write_whole(const os::File& file, const void* data, size_t bytes, size_t offset) {
  const long written = os::call(SYS_pwrite64, file.number(), data, bytes, offset);
  if (os::failed(written)) return written;
  return static_cast<size_t>(written) == bytes ? 0 : -ENOSPC;
}

// By rename, so that no reader sees half a file. Returns 0 or -errno.
long replace_usage_file(const Path& path, const UsageSnapshot& snapshot) {
  struct stat about {};
  if (os::call(SYS_newfstatat, AT_FDCWD, path.c_str(), &about, 0) == 0 && !S_ISREG(about.st_mode)) {
    return -EEXIST;
  }
  Path draft;
  draft << path.view() << "." << static_cast<uint64_t>(os::process_id()) << ".part";
  os::File file = os::File::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (!file.is_open()) return -file.open_error();
  const abi::UsageFileHeader header{abi::kUsageMagic, abi::kUsageVersion, sizeof header};
  long result = write_whole(file, &header, sizeof header, 0);
  if (result == 0)
    result = write_whole(file, snapshot.start(), snapshot.header.bytes, sizeof header);
  file.close();
  if (result == 0) result = os::call(SYS_renameat, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str());
  if (result != 0) os::call(SYS_unlinkat, AT_FDCWD, draft.c_str(), 0);
  return result;
}

}  // namespace

void UsageReport::publish(Millis now, const SegmentFile& file, const uint8_t* ordinary) {
  if (now < again_at_ || sampled_objects::table == nullptr) return;
  const Millis rest = rest_after(2000, [&] {
    UsageSnapshot* snapshot = take_usage_snapshot(ordinary, ++sequence_, false);
    if (snapshot == nullptr) return;
    file.write_usage(snapshot->start(), snapshot->header.bytes);
    heap::metadata::destroy(snapshot);
  });
  // Less often as the sums settle.
  const Millis age = usage_log::now_ns() / policy::sampled_objects::kMillisecondNs;
  again_at_ = now + max(clamp(age / 16, 3 * kSecond / 2, 10 * kSecond), rest);
}

int UsageReport::save(const Path& path, const uint8_t* ordinary) {
  if (sampled_objects::table == nullptr) return ENOTSUP;
  UsageSnapshot* snapshot = take_usage_snapshot(ordinary, 1, true);
  if (snapshot == nullptr) return ENOMEM;
  const long result = replace_usage_file(path, *snapshot);
  heap::metadata::destroy(snapshot);
  return static_cast<int>(-result);
}

}  // namespace oakum
