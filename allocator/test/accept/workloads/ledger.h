// The addresses of leaked objects, kept outside the address space in a memory file that is never
// mapped. The objects are thus unreachable, and the list adds nothing to the footprint.
#pragma once

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "check.h"

namespace workload {

class Ledger {
 public:
  void Append(uint64_t* object) {
    page_[count_ % kPageEntries] = object;
    if (++count_ % kPageEntries == 0) {
      Check(write(file_, page_.data(), sizeof(Page)) == sizeof(Page), "the ledger was written");
    }
  }

  uint64_t* At(size_t index) {
    const size_t page = index / kPageEntries;
    if (page == count_ / kPageEntries) {
      return page_[index % kPageEntries];
    }
    if (page != loaded_index_) {
      const auto offset = static_cast<off_t>(page * sizeof(Page));
      Check(pread(file_, loaded_.data(), sizeof(Page), offset) == sizeof(Page),
            "the ledger was read");
      loaded_index_ = page;
    }
    return loaded_[index % kPageEntries];
  }

  // Gives a forked child a file of its own to append to.
  void Unshare() {
    const int copy = NewFile();
    const auto bytes = static_cast<off_t>(count_ / kPageEntries * sizeof(Page));
    for (off_t offset = 0; offset < bytes;) {
      Check(sendfile(copy, file_, &offset, bytes - offset) > 0, "the ledger was copied");
    }
    close(file_);
    file_ = copy;
  }

 private:
  static constexpr size_t kPageEntries = 512;
  using Page = std::array<uint64_t*, kPageEntries>;

  static int NewFile() { return memfd_create("ledger", 0); }

  int file_ = NewFile();
  size_t count_ = 0;
  Page page_{};  // the entries that are not in the file yet
  Page loaded_{};
  size_t loaded_index_ = SIZE_MAX;
};

}  // namespace workload
