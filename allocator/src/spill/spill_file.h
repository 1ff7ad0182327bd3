#pragma once

#include "abi/segment.h"
#include "os/file.h"

namespace oakum::os {

struct SpillStatus {
  abi::SpillState state;
  int error;  // the errno behind it, or 0

  bool ok() const { return state == abi::SpillState::kReady; }
};

// A nameless file, so that its space comes back however the process ends.
class SpillFile {
 public:
  SpillStatus open(const char* directory);
  void close() { file_.close(); }
  bool is_open() const { return file_.is_open(); }
  int number() const { return file_.number(); }

  // Takes disk blocks now, so that no later write through a mapping can end in SIGBUS.
  SpillStatus reserve(uint64_t offset, size_t bytes) const;
  // Gives blocks and cached pages back without writing them. Private copies of pages stay.
  bool punch(uint64_t offset, size_t bytes) const;

  // Fails if anything is mapped there.
  bool map_shared(uintptr_t address, size_t bytes, uint64_t offset) const;
  // Call it once the file has a page. The kernel leaves a private file mapping out of core dumps
  // unless it was written to, so this makes one that was, and remap_private() cuts from it.
  void prepare_for_core_dumps();
  // For a file whose descriptor is gone, as in a forked child.
  void forget() const;
  // Replaces a shared mapping in one step, so that a racing write lands in one or the other.
  bool remap_private(uintptr_t address, size_t bytes, uint64_t offset) const;
  // The same in one system call, for a caller that may be killed. Core dumps may lack it.
  bool remap_private_at_once(uintptr_t address, size_t bytes, uint64_t offset) const;

  // Puts zeroes in the page cache as folios of `folio_bytes`. Nothing else may be using the range.
  void warm(uint64_t offset, size_t bytes, size_t folio_bytes) const;

  // A page at a time, so that a page which is read later keeps no neighbour in RAM.
  bool write_pages(uint64_t offset, uintptr_t data, size_t bytes) const;

  void start_write_back(uint64_t offset, size_t bytes) const;
  // 0, or the errno of a failed write.
  int finish_write_back(uint64_t offset, size_t bytes) const;
  // The kernel skips pages that are mapped or dirty, so this never takes a page that is in use.
  void drop_cache(uint64_t offset, size_t bytes) const;

  // mincore and MADV_PAGEOUT only serve a file's owner.
  void give_to(uint32_t user, uint32_t group) const;

 private:
  bool cut_from_written(uintptr_t address, size_t bytes, uint64_t offset) const;

  File file_;
  mutable uintptr_t written_mapping_ = 0;  // of the first page; it moves as it is stretched
  bool on_overlay_ = false;
};

}  // namespace oakum::os
