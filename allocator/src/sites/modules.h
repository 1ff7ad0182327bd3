#pragma once

#include "abi/segment.h"
#include "os/file.h"

namespace oakum::sites {

// The process's executable mappings, sorted. They come from /proc and not from the loader, whose
// lock malloc's caller may hold, and whose lock-free lookup only recent glibc has.
class ModuleTable {
 public:
  struct Module {
    abi::Module described;      // with an empty path for code that is not from a file
    uintptr_t eh_frame_header;  // 0 if it has none
    uint64_t file_id;           // differs for another file, or the same one at another address
    uint64_t inode;
    uint64_t file_offset;
  };

  // For the keeper thread. `scratch` is a memory file, through which memory is copied safely.
  void load(const os::File& maps, const os::File& scratch);

  const Module* find(uintptr_t pc) const;
  bool has_same_files_as(const ModuleTable& other) const { return digest_ == other.digest_; }

  size_t size() const { return size_; }
  const Module& operator[](size_t index) const { return modules_[index]; }
  View path_of(const Module& module) const {
    return {paths_ + module.described.path.offset, module.described.path.bytes};
  }
  size_t mapping_count() const { return mapping_count_; }

 private:
  static constexpr size_t kCapacity = 4096;

  size_t size_;
  size_t path_bytes_;
  size_t mapping_count_;
  uint64_t digest_;
  Module modules_[kCapacity];
  char paths_[256 * kKiB];
};

}  // namespace oakum::sites
