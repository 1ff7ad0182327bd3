// What the kernel says about this process's memory. For the keeper thread only.
#pragma once

#include "os/file.h"

namespace oakum::os {

struct ProcessMemory {
  uint64_t anonymous_bytes;
  uint64_t shared_bytes;
  uint64_t page_table_bytes;
};

struct CgroupMemory {
  uint64_t limit_bytes;  // 0 with no limit
  uint64_t usage_bytes;
  uint64_t file_cache_bytes;
  uint64_t mapped_or_dirty_cache_bytes;
};

struct MachineMemory {
  uint64_t total_bytes;  // 0 if the kernel will not say
  uint64_t available_bytes;
};

// Its files are opened once, because they may be out of reach after setuid or chroot.
class MemoryGauges {
 public:
  void open();

  // Cheap, but counts in full the pages that are shared with a forked relative.
  ProcessMemory resident() const;
  // Walks the page tables. False if the kernel will not say.
  bool proportional(ProcessMemory& memory) const;

  uint64_t cgroup_limit_bytes() const;
  CgroupMemory cgroup() const;
  MachineMemory machine() const;
  // What the cgroup may still swap out. 0 with no limit on its memory, and under cgroup v1.
  uint64_t swap_room_bytes() const;

  // Fills one pagemap entry a page. False in a process that was not dumpable at open().
  bool read_page_map(uintptr_t address, size_t pages, uint64_t* entries) const {
    return read_page_map(page_map_, address, pages, entries);
  }
  static bool read_page_map(const File& file, uintptr_t address, size_t pages, uint64_t* entries);
  static bool is_guard(uint64_t entry) { return (entry >> 58 & 1) != 0; }  // which passes for swap
  static bool is_present(uint64_t entry) { return (entry >> 62) != 0; }    // or in swap
  static bool is_in_ram(uint64_t entry) { return (entry >> 63) != 0; }
  static bool is_anonymous(uint64_t entry) { return is_present(entry) && (entry >> 61 & 1) == 0; }
  static bool is_exclusive(uint64_t entry) { return (entry >> 56 & 1) != 0 || (entry >> 63) == 0; }

  // Also true if the kernel will not say.
  bool has_locked_or_pinned_pages() const;
  bool has_pinned_pages() const;
  bool has_pinned_or_hugetlb_pages() const;

 private:
  bool open_cgroup(View root, View group);

  File status_;
  File rollup_;
  File page_map_;
  File machine_;
  File cgroup_limit_;
  File cgroup_usage_;
  File cgroup_stat_;
  File swap_limit_;
  File swap_usage_;
  bool cgroup_v1_ = false;
};

}  // namespace oakum::os
