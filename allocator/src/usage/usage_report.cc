#include "usage/usage_report.h"

#include <sys/stat.h>

#include "heap/metadata.h"
#include "sites/site_table.h"
#include "usage/sampled_objects.h"

namespace oakum::usage_report {
namespace {

using abi::UsageSection;

constexpr size_t kMostOwnBytes =
    4 * kKiB +
    usage_log::kMostSites * (sizeof(abi::UsageSite) + abi::kMaxFrames * sizeof(uint64_t) +
                             usage_log::kExamplesPerSite * sizeof(abi::UsageChunk)) +
    usage_log::kMostIntervals * sizeof(abi::UsageInterval) +
    policy::sampled_objects::kMost * (sizeof(abi::UsageChunk) + sizeof(abi::UsageInterval));
static_assert(kMostOwnBytes + abi::kMaxModules * sizeof(abi::Module) +
                  abi::kMaxSourceLines * sizeof(abi::SourceLine) + abi::kMaxStringBytes <=
              abi::kSlotBytes);

// It is mapped only while it is put together and written.
struct Room {
  alignas(8) uint8_t bytes[kMostOwnBytes + abi::kSlotBytes];
};

Millis again_at;
uint64_t last_sequence;

// Returns the process's name, which is in the strings.
abi::String copy_sections(SnapshotWriter& snapshot, const uint8_t* ordinary, bool all) {
  const auto* head = reinterpret_cast<const SnapshotWriter::Head*>(ordinary);
  abi::String command{};
  for (const abi::Section& section : std::span(head->sections, head->header.section_count)) {
    const uint8_t* records = ordinary + section.offset;
    if (section.kind == abi::SectionKind::kTotals) {
      command = reinterpret_cast<const abi::Totals*>(records)->command;
    }
    if (section.kind == abi::SectionKind::kModules || section.kind == abi::SectionKind::kStrings ||
        section.kind == abi::SectionKind::kSourceLines ||
        (all && (section.kind <= abi::SectionKind::kHistoryClock ||
                 section.kind == abi::SectionKind::kRuntime))) {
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

void add_usage_sites(SnapshotWriter& snapshot, const usage_log::Log& log, uint64_t now_ns) {
  uint32_t frames = 0;
  for (const usage_log::Entry* entry : log.all()) {
    abi::UsageSite site = entry->sums;
    site.first_frame = frames;
    frames += site.frame_count = usage_log::frame_count_of(*entry);
    if (entry->held != 0) {
      for_each_open_chunk(now_ns, entry, [&](const auto& chunk) { abi::fold(site, chunk); });
    }
    usage_log::scale_to_site(*entry, site);
    snapshot.append(UsageSection::kSites, &site);
  }
  for (const usage_log::Entry* entry : log.all()) {
    snapshot.append(UsageSection::kFrames, entry->sites->stack.frames,
                    usage_log::frame_count_of(*entry));
  }
}

void add_usage_chunks(SnapshotWriter& snapshot, const usage_log::Log& log, uint64_t now_ns) {
  snapshot.append(UsageSection::kIntervals, log.intervals.records(), log.intervals.count());
  for_each_open_chunk(now_ns, nullptr, [&](const abi::UsageChunk& chunk) {
    const abi::UsageInterval interval = usage_log::interval_of(chunk);
    snapshot.append(UsageSection::kIntervals, &interval);
  });
  for (const usage_log::Entry* entry : log.all()) {
    snapshot.append(UsageSection::kChunks, entry->examples,
                    min<size_t>(entry->sums.samples, usage_log::kExamplesPerSite));
  }
  for_each_open_chunk(now_ns, nullptr,
                      [&](const auto& chunk) { snapshot.append(UsageSection::kChunks, &chunk); });
}

View take_usage_snapshot(Room& room, const Publisher& publisher, uint64_t sequence, bool at_exit) {
  SnapshotWriter snapshot(room.bytes);
  abi::UsageSummary summary{};
  summary.source = abi::UsageSource::kSampled;
  summary.flags = at_exit ? abi::kUsageAtExit : 0;
  summary.pid = os::process_id();
  summary.command = copy_sections(snapshot, publisher.snapshot(), at_exit);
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
    snapshot.append(UsageSection::kSummary, &summary);
    add_usage_sites(snapshot, log, summary.duration_ns);
    add_usage_chunks(snapshot, log, summary.duration_ns);
  }
  return snapshot.seal(sequence);
}

long write_whole(const os::File& file, const void* data, size_t bytes, size_t offset) {
  const long written = os::call(SYS_pwrite64, file.number(), data, bytes, offset);
  if (os::failed(written)) return written;
  return static_cast<size_t>(written) == bytes ? 0 : -ENOSPC;
}

// By rename, so that no reader sees half a file. Returns 0 or -errno.
long replace_usage_file(const Path& path, View snapshot) {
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
  if (result == 0) result = write_whole(file, snapshot.data(), snapshot.size(), sizeof header);
  file.close();
  if (result == 0) result = os::call(SYS_renameat, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str());
  if (result != 0) os::call(SYS_unlinkat, AT_FDCWD, draft.c_str(), 0);
  return result;
}

}  // namespace

void reset() { again_at = last_sequence = 0; }

void publish(Millis now, const Publisher& publisher) {
  if (now < again_at || sampled_objects::table == nullptr) return;
  const Millis rest = rest_after(2000, [&] {
    Room* room = heap::metadata::create<Room>();
    if (room == nullptr) return;
    publisher.file().write_usage(take_usage_snapshot(*room, publisher, ++last_sequence, false));
    heap::metadata::destroy(room);
  });
  // Less often as the sums settle.
  const Millis age = usage_log::now_ns() / policy::sampled_objects::kMillisecondNs;
  again_at = now + max(clamp(age / 16, 3 * kSecond / 2, 10 * kSecond), rest);
}

int save(const Path& path, const Publisher& publisher) {
  if (sampled_objects::table == nullptr) return ENOTSUP;
  Room* room = heap::metadata::create<Room>();
  if (room == nullptr) return ENOMEM;
  const long result = replace_usage_file(path, take_usage_snapshot(*room, publisher, 1, true));
  heap::metadata::destroy(room);
  return static_cast<int>(-result);
}

}  // namespace oakum::usage_report
