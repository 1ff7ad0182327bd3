// sites/ learns where allocations come from: unwinding, sampling, and the table of sites and
// routes. It depends on base/, os/ and heap/.
#pragma once

#include "os/memory.h"

namespace oakum::sites {

// A suspended call: where it returns to, and the two registers as they will be then.
struct Frame {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;
};

// The frame of whoever called the enclosing function, which therefore must not be inlined.
#define OAKUM_CALLER_FRAME()                                                    \
  ::oakum::sites::Frame {                                                       \
    address_of(__builtin_return_address(0)), address_of(__builtin_dwarf_cfa()), \
        *static_cast<uintptr_t*>(__builtin_frame_address(0))                    \
  }

// How to get from a frame to its caller's: DWARF's rule, cut down to what compilers emit.
struct Step {
  enum Base : uint8_t { kOutermost, kStackPointer, kFramePointer };

  int32_t cfa_offset;
  int32_t return_address_offset;  // from the canonical frame address
  int32_t frame_pointer_offset;   // likewise; 0 if the register is unchanged
  Base base;
};

constexpr uintptr_t kWithoutSignature = (uintptr_t{1} << 48) - 1;  // arm64 signs return addresses

// Reads one thread's stack without ever faulting, however wrong the unwind tables are. It remembers
// the pages that the kernel called readable, so on the usual stack it makes no system call.
class StackWalker {
 public:
  OAKUM_INLINE void begin(const Frame& frame) {
    if (OAKUM_UNLIKELY(frame.sp < low_ || frame.sp >= high_)) move_window(frame.sp);
  }

  OAKUM_INLINE bool step(Frame& frame, const Step& rule) {
    const uintptr_t cfa =
        (rule.base == Step::kFramePointer ? frame.fp : frame.sp) + rule.cfa_offset;
    if (rule.base == Step::kOutermost || cfa <= frame.sp) return false;
    if (rule.frame_pointer_offset != 0 && !read(cfa + rule.frame_pointer_offset, frame.fp)) {
      return false;
    }
    if (!read(cfa + rule.return_address_offset, frame.pc)) return false;
    frame.pc &= kWithoutSignature;
    frame.sp = cfa;
    return frame.pc != 0;
  }

  // Whether the stack is already known to be readable from `sp` for so many bytes.
  bool has_read(uintptr_t sp, size_t bytes) const { return sp >= low_ && sp + bytes <= high_; }

 private:
  static constexpr size_t kPage = os::kSmallestPageBytes;
  static constexpr size_t kLargestFrameBytes = kMiB;

  OAKUM_INLINE bool read(uintptr_t address, uintptr_t& word) {
    if (address < low_ || address % sizeof word != 0) return false;
    if (OAKUM_UNLIKELY(address >= high_) && !extend_to(address)) return false;
    word = *pointer_to<uintptr_t>(address);
    return true;
  }

  OAKUM_NOINLINE bool extend_to(uintptr_t address) {
    if (address - high_ > kLargestFrameBytes) return false;
    while (high_ <= address && os::is_readable(high_)) high_ += kPage;
    return address < high_;
  }

  OAKUM_NOINLINE void move_window(uintptr_t sp) {
    const uintptr_t old_low = low_;
    const uintptr_t old_high = high_;
    low_ = high_ = round_down(sp, kPage);
    // A deeper call on the same stack joins up with what is already known.
    if (sp < old_low && old_low - sp <= 16 * kPage && extend_to(old_low)) {
      high_ = max(high_, old_high);
    }
  }

  uintptr_t low_ = 0;
  uintptr_t high_ = 0;
};

}  // namespace oakum::sites
