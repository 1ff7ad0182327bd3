#include "exact/profile.h"

#include "exact/chunk_table.h"
#include "exact/clock.h"
#include "os/file.h"
#include "stats/snapshot_writer.h"

namespace oakum::exact {
namespace {

using abi::UsageSection;

constexpr size_t kCommandBytes = 16;
constexpr size_t kFixedRoom = sizeof(abi::UsageFileHeader) + sizeof(SnapshotWriter::Head) +
                              sizeof(abi::UsageSummary) + abi::kMaxModules * sizeof(abi::Module) +
                              abi::kMaxStringBytes + kCommandBytes + 64;
constexpr size_t kIntervalRoom =
    size_t{chunk_table::kParts} * chunk_table::kIntervalsPerPart * sizeof(abi::UsageInterval);

void add_frames(SnapshotWriter& layout, const chunk_table::Snapshot& snapshot) {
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

void add_samples(SnapshotWriter& layout, const chunk_table::Snapshot& snapshot) {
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
abi::String add_modules(SnapshotWriter& layout) {
  const code_map::Modules modules = code_map::modules();
  layout.append(abi::SectionKind::kModules, modules.records, modules.count);
  char buffer[kCommandBytes] = {};
  const View command = os::read_file("/proc/self/comm", buffer).trimmed();
  layout.append(abi::SectionKind::kStrings, modules.paths.data(), modules.paths.size());
  layout.append(abi::SectionKind::kStrings, command.data(), command.size());
  return {static_cast<uint32_t>(modules.paths.size()), static_cast<uint32_t>(command.size())};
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

  auto* file = pointer_to<abi::UsageFileHeader>(memory_);
  *file = {abi::kUsageMagic, abi::kUsageVersion, sizeof *file};
  SnapshotWriter layout(file + 1);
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
  // This thread is the one that keeps the recent time fresh.
  size_ = sizeof *file + layout.seal(1, [] { clock::now(); }).size();
}

Profile::~Profile() {
  if (memory_ != 0) os::unmap(memory_, room_);
}

}  // namespace oakum::exact
