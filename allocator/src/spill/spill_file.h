#pragma once

#include "abi/segment.h"
#include "os/file.h"
#include "service/settings.h"
#include "spill/disk_space_policy.h"

namespace oakum::os {

struct SpillStatus {
  abi::SpillState state;
  int error;  // the errno behind it, or 0

  bool ok() const { return state == abi::SpillState::kReady; }
};

// A nameless file, so that its space comes back however the process ends. With
// Storage::kEncrypted it only holds the space, and all contents go through a device laid over it.
class SpillFile {
 public:
  SpillStatus open(const char* directory, Storage storage);
  void close();
  bool is_open() const { return file_.is_open(); }
  // Of the contents: -1 while a device is lacking, so that no slip can write clear text.
  int number() const { return contents().number(); }

  bool lacks_device() const { return is_encrypted() && !device_.is_open(); }
  // Waits only briefly. The request stands, and the next call looks for its answer.
  SpillStatus ask_for_device();
  // Whether there is anyone to ask.
  static SpillStatus find_encryptor();
  // If so, what was never written reads as noise, and not as zeroes.
  bool is_encrypted() const { return storage_ == Storage::kEncrypted; }

  // Zero if the kernel does not say.
  policy::DiskSpace disk_space() const;

  // Takes disk blocks now, so that no later write through a mapping can end in SIGBUS.
  SpillStatus reserve(uint64_t offset, size_t bytes) const;
  // Gives blocks and cached pages back without writing their contents. Private copies of pages
  // stay.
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

  // The same, wherever the kernel likes. 0 on failure.
  uintptr_t map_private(uint64_t offset, size_t bytes) const;

  // Puts zeroes in the page cache as folios of `folio_bytes`. Nothing else may be using the range.
  bool warm(uint64_t offset, size_t bytes, size_t folio_bytes) const;

  // A page at a time, so that a page which is read later keeps no neighbour in RAM.
  bool write_pages(uint64_t offset, uintptr_t data, size_t bytes) const;

  bool read(uint64_t offset, void* buffer, size_t bytes) const {
    return contents().read_all_at(buffer, bytes, offset);
  }
  // How long a fault on the first page of a clean stretch takes. All of it is in the cache again
  // afterwards, by way of `buffer`.
  uint64_t time_read(uint64_t offset, void* buffer, size_t bytes) const;

  void start_write_back(uint64_t offset, size_t bytes) const;
  // 0, or the errno of a write that has failed at any time.
  int finish_write_back(uint64_t offset, size_t bytes) const;
  // The kernel skips pages that are mapped or dirty, so this never takes a page that is in use.
  void drop_cache(uint64_t offset, size_t bytes) const;

  // mincore and MADV_PAGEOUT only serve a file's owner.
  void give_to(uint32_t user, uint32_t group) const;

 private:
  bool cut_from_written(uintptr_t address, size_t bytes, uint64_t offset) const;
  const File& contents() const { return is_encrypted() ? device_ : file_; }
  int note_error(long result) const;
  bool release(uint64_t offset, size_t bytes) const;
  bool overwrite(uint64_t offset, size_t bytes) const;
  bool has_written_blocks(uint64_t offset, size_t bytes) const;

  File file_;
  File device_;
  mutable File request_;  // a socket, while the encryptor has yet to answer
  mutable int write_error_ = 0;
  Storage storage_ = Storage::kNone;
  mutable uintptr_t written_mapping_ = 0;  // of the first page; it moves as it is stretched
  bool has_written_mapping_ = false;       // for the thread that makes it, while another moves it
  bool on_overlay_ = false;
};

}  // namespace oakum::os
