// Faulting a spilled gibibyte in page by page takes half a minute of waiting for the disk. This
// asks for most of it in larger pieces, and leaves one piece in 15 to be met by real faults.
#pragma once

#include <sys/mman.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "pattern.h"

namespace workload {

class ReadAhead {
 public:
  void Request(Words object) {
    const auto begin = reinterpret_cast<uintptr_t>(object.data());
    const uintptr_t last = (begin + object.size_bytes() - 1) / kPieceBytes;
    for (uintptr_t piece = begin / kPieceBytes; piece <= last; ++piece) {
      uintptr_t& recent = recent_[piece % recent_.size()];
      if (recent != piece && piece % 15 != 0) {
        recent = piece;
        // Only a hint, so failure does not matter.
        madvise(reinterpret_cast<void*>(piece * kPieceBytes), kPieceBytes, MADV_WILLNEED);
      }
    }
  }

 private:
  // The most that the kernel reads for one request, by default.
  static constexpr size_t kPieceBytes = size_t{128} << 10U;

  std::array<uintptr_t, 4093> recent_{};
};

}  // namespace workload
