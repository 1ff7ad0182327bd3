#include "os/memory_gauges.h"

#include "os/memory.h"

namespace oakum::os {
namespace {

uint64_t kib_field(View text, View key) { return text.field(key).take_number() * kKiB; }

uint64_t number_in(const File& file) {
  char buffer[32] = {};
  return file.read(buffer).take_number();
}

View parent_of(View group) {
  size_t size = excess(group.size(), 1);
  while (size != 0 && group[size] != '/') --size;
  return group.first(size);
}

}  // namespace

void MemoryGauges::open() {
  status_ = File::open("/proc/thread-self/status", O_RDONLY);
  rollup_ = File::open("/proc/thread-self/smaps_rollup", O_RDONLY);
  page_map_ = File::open("/proc/thread-self/pagemap", O_RDONLY);
  machine_ = File::open("/proc/meminfo", O_RDONLY);

  char buffer[4096] = {};
  for (View rest = read_file("/proc/self/cgroup", buffer); !rest.empty();) {
    View group = rest.take_until('\n');
    group.take_until(':');
    const View controllers = group.take_until(':');
    cgroup_v1_ = controllers == "memory";
    if (!cgroup_v1_ && !controllers.empty()) continue;
    // The nearest limit counts. In a container, the root of the mount is often the group itself.
    const View root = cgroup_v1_ ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (;; group = parent_of(group)) {
      if (open_cgroup(root, group)) return;
      if (group.empty()) break;
    }
  }
}

bool MemoryGauges::open_cgroup(View root, View group) {
  const auto open_control = [&](View name) {
    Path path;
    return File::open((path << root << group << "/memory." << name).c_str(), O_RDONLY);
  };
  cgroup_limit_ = open_control(cgroup_v1_ ? "limit_in_bytes" : "max");
  if (cgroup_limit_bytes() == 0) {
    cgroup_limit_.close();
    return false;
  }
  cgroup_usage_ = open_control(cgroup_v1_ ? "usage_in_bytes" : "current");
  cgroup_stat_ = open_control("stat");
  swap_limit_ = open_control("swap.max");
  swap_usage_ = open_control("swap.current");
  return true;
}

ProcessMemory MemoryGauges::resident() const {
  char buffer[4096] = {};
  const View status = status_.read(buffer);
  return {kib_field(status, "RssAnon:"), kib_field(status, "RssShmem:"),
          kib_field(status, "VmPTE:")};
}

bool MemoryGauges::has_locked_or_pinned_pages() const {
  char buffer[4096] = {};
  const View status = status_.read(buffer);
  return status.field("VmPin:").empty() ||
         kib_field(status, "VmLck:") + kib_field(status, "VmPin:") != 0;
}

bool MemoryGauges::has_pinned_pages() const {
  char buffer[4096] = {};
  const View pinned = status_.read(buffer).field("VmPin:");
  return pinned.empty() || View(pinned).take_number() != 0;
}

bool MemoryGauges::has_pinned_or_hugetlb_pages() const {
  char buffer[4096] = {};
  const View status = status_.read(buffer);
  return kib_field(status, "VmPin:") + kib_field(status, "HugetlbPages:") != 0;
}

bool MemoryGauges::proportional(ProcessMemory& memory) const {
  char buffer[2048] = {};
  const View rollup = rollup_.read(buffer);
  if (rollup.field("Pss_Anon:").empty()) return false;
  memory.anonymous_bytes = kib_field(rollup, "Pss_Anon:");
  memory.shared_bytes = kib_field(rollup, "Pss_Shmem:");
  return true;
}

uint64_t MemoryGauges::cgroup_limit_bytes() const {
  constexpr uint64_t kUnlimited = uint64_t{1}
                                  << 60;  // v1 says so with a huge number, v2 with "max"
  const uint64_t limit = cgroup_limit_.is_open() ? number_in(cgroup_limit_) : 0;
  return limit < kUnlimited ? limit : 0;
}

CgroupMemory MemoryGauges::cgroup() const {
  const uint64_t limit = cgroup_limit_bytes();
  if (limit == 0) return {};
  char buffer[4096] = {};
  const View stat = cgroup_stat_.read(buffer);
  const auto bytes = [&](View v1_key, View v2_key) {
    return stat.field(cgroup_v1_ ? v1_key : v2_key).take_number();
  };
  // What has been swapped out stays charged, like clean cache, until the room is needed. But once
  // swap is full, the kernel no longer looks at such pages.
  const uint64_t swap_cache = bytes("total_swapcached ", "swapcached ");
  const uint64_t cache = bytes("total_active_file ", "active_file ") +
                         bytes("total_inactive_file ", "inactive_file ") +
                         (swap_cache != 0 && swap_room_bytes() >= kMiB ? swap_cache : 0);
  const uint64_t unwritten =
      bytes("total_dirty ", "file_dirty ") + bytes("total_writeback ", "file_writeback ");
  const uint64_t mapped = bytes("total_mapped_file ", "file_mapped ");
  return {limit, number_in(cgroup_usage_), cache, min(cache, max(mapped, unwritten))};
}

MachineMemory MemoryGauges::machine() const {
  char buffer[256] = {};
  const View info = machine_.read(buffer);
  if (info.field("MemAvailable:").empty()) return {};
  return {kib_field(info, "MemTotal:"), kib_field(info, "MemAvailable:")};
}

uint64_t MemoryGauges::swap_room_bytes() const {
  char buffer[1024] = {};
  View limit = swap_limit_.read(buffer);
  const uint64_t allowed = limit.starts_with("max") ? ~uint64_t{0} : limit.take_number();
  if (allowed == 0) return 0;
  return min(excess(allowed, number_in(swap_usage_)),
             kib_field(machine_.read(buffer), "SwapFree:"));
}

bool MemoryGauges::read_page_map(const File& file, uintptr_t address, size_t pages, uint64_t* to) {
  return file.read_all_at(to, pages * sizeof *to, address / page_bytes() * sizeof *to);
}

}  // namespace oakum::os
