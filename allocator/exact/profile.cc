#include "exact/profile.h"

#include "base/crc32.h"
#include "exact/chunk_table.h"
#include "exact/clock.h"
#include "os/file.h"

namespace oakum::exact {
namespace {

using abi::UsageSection;

struct Head {
  abi::UsageFileHeader file;
  abi::SnapshotHeader snapshot;
  abi::Section sections[7];
  abi::UsageSummary summary;
};

constexpr size_t kCommandBytes = 16;
constexpr size_t kFixedRoom = sizeof(Head) + abi::kMaxModules * sizeof(abi::Module) +
                              abi::kMaxStringBytes + kCommandBytes + 64;
constexpr size_t kIntervalRoom =
    size_t{chunk_table::kParts} * chunk_table::kIntervalsPerPart * sizeof(abi::UsageInterval);

// Lays sections out one after another. Each is filled in place, and then declared.
class Layout {
 public:
  explicit Layout(uintptr_t memory)
      : head_(*pointer_to<Head>(memory)), next_(memory + offsetof(Head, summary)) {}

  Head& head() { return head_; }
  size_t size() const { return next_ - address_of(&head_); }

  template <typename Record>
  Record* next() const {
    return pointer_to<Record>(next_);
  }

  template <typename Record, typename Kind>
  Record* add(Kind kind, size_t count) {
    Record* records = next<Record>();
    head_.sections[head_.snapshot.section_count++] = {
        static_cast<abi::SectionKind>(kind),
        static_cast<uint32_t>(next_ - address_of(&head_.snapshot)), static_cast<uint32_t>(count),
        sizeof(Record)};
    next_ += round_up(count * sizeof(Record), 8);
    return records;
  }

 private:
  Head& head_;
  uintptr_t next_;
};

void add_frames(Layout& layout, const chunk_table::Snapshot& snapshot) {
  auto* frames = layout.next<uint64_t>();
  uint32_t count = 0;
  for (SiteId id = 0; id < snapshot.site_count; ++id) {
    const Site& site = site_table::records[id];
    snapshot.sites[id].first_frame = count;
    snapshot.sites[id].frame_count = site.stack.size;
    snapshot.sites[id].vtable = site.vtable.get();
    for (uint32_t i = 0; i < site.stack.size; ++i) frames[count++] = site.stack.frames[i];
  }
  layout.add<uint64_t>(UsageSection::kFrames, count);
}

void add_samples(Layout& layout, const chunk_table::Snapshot& snapshot) {
  auto* chunks = layout.next<abi::UsageChunk>();
  size_t count = 0;
  for (SiteId id = 0; id < snapshot.site_count; ++id) {
    const uint64_t all = snapshot.sites[id].samples;
    const uint64_t kept = min<uint64_t>(all, chunk_table::sample_places(id));
    for (uint64_t i = 0; i < kept; ++i) {
      chunks[count] = snapshot.samples[chunk_table::sample_start(id) + i];
      chunks[count++].weight = static_cast<double>(all) / static_cast<double>(kept);
    }
  }
  layout.add<abi::UsageChunk>(UsageSection::kChunks, count);
}

// Returns the command's name, which it puts after the paths.
abi::String add_modules(Layout& layout) {
  const code_map::Modules modules = code_map::modules();
  __builtin_memcpy(layout.add<abi::Module>(abi::SectionKind::kModules, modules.count),
                   modules.records, modules.count * sizeof *modules.records);
  char buffer[kCommandBytes] = {};
  const View command = os::read_file("/proc/self/comm", buffer).trimmed();
  char* strings =
      layout.add<char>(abi::SectionKind::kStrings, modules.paths.size() + command.size());
  __builtin_memcpy(strings, modules.paths.data(), modules.paths.size());
  __builtin_memcpy(strings + modules.paths.size(), command.data(), command.size());
  return {static_cast<uint32_t>(modules.paths.size()), static_cast<uint32_t>(command.size())};
}

void seal(Head& head, size_t size) {
  constexpr size_t kPieceBytes = 64 * kKiB;
  head.file = {abi::kUsageMagic, abi::kUsageVersion, offsetof(Head, snapshot)};
  head.snapshot.bytes = size - offsetof(Head, snapshot);
  head.snapshot.sequence = 1;
  const auto* bytes = reinterpret_cast<const uint8_t*>(&head);
  for (size_t at = offsetof(Head, snapshot.bytes); at < size; at += kPieceBytes) {
    head.snapshot.crc32 = crc32(bytes + at, min(kPieceBytes, size - at), head.snapshot.crc32);
    clock::now();  // this thread is the one that keeps the recent time fresh
  }
}

}  // namespace

Profile::Profile(bool at_exit) {
  const SiteId site_count = site_table::count();
  const size_t sample_room = chunk_table::sample_start(site_count) * sizeof(abi::UsageChunk);
  const size_t site_room = site_count * (sizeof(abi::UsageSite) + sizeof(Stack));
  // The samples are gathered at the far end, with gaps, and packed from there.
  room_ = kFixedRoom + site_room + kIntervalRoom + 2 * sample_room;
  memory_ = os::map_anonymous(room_);
  if (memory_ == 0) return;
  os::advise(memory_, room_, MADV_DONTFORK);

  Layout layout(memory_);
  abi::UsageSummary& summary = *layout.add<abi::UsageSummary>(UsageSection::kSummary, 1);
  chunk_table::Snapshot snapshot{};
  snapshot.site_count = site_count;
  snapshot.sites = layout.add<abi::UsageSite>(UsageSection::kSites, site_count);
  snapshot.samples = pointer_to<abi::UsageChunk>(memory_ + room_ - sample_room);
  snapshot.intervals = layout.next<abi::UsageInterval>();
  chunk_table::take(snapshot);
  summary.started_unix_ms = os::unix_ms() - snapshot.taken_at / 1'000'000;
  layout.add<abi::UsageInterval>(UsageSection::kIntervals, snapshot.interval_count);
  add_frames(layout, snapshot);
  add_samples(layout, snapshot);

  summary.command = add_modules(layout);
  summary.source = abi::UsageSource::kExact;
  summary.flags = at_exit ? abi::kUsageAtExit : 0;
  summary.pid = os::process_id();
  summary.duration_ns = snapshot.taken_at;
  summary.interval_ns = snapshot.interval_ns;
  summary.time_resolution_ns = clock::kResolution;
  summary.range_resolution = 1;
  summary.dropped_chunks = snapshot.dropped_chunks;
  size_ = layout.size();
  seal(layout.head(), size_);
}

Profile::~Profile() {
  if (memory_ != 0) os::unmap(memory_, room_);
}

}  // namespace oakum::exact
