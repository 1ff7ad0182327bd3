// sites/ learns where allocations come from: unwinding, sampling, and the table of sites and
// routes. It depends on base/, os/ and heap/.
#pragma once

#include <sys/auxv.h>

#include "os/memory.h"

namespace oakum::sites {

// A suspended call: where it returns to, and the two registers as they will be then.
struct Frame {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;

  // Word by word, as it has just been written. A wider load would wait for every earlier store.
  OAKUM_INLINE Frame copy() const {
    const volatile Frame& words = *this;
    return {words.pc, words.sp, words.fp};
  }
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

  bool operator==(const Step&) const = default;
};

constexpr uintptr_t kWithoutSignature = (uintptr_t{1} << 48) - 1;  // arm64 signs return addresses

// The part of a thread's own stack that is known to be mapped, which it stays while the thread
// lives. Any other stack may be gone, or shorter, by the next call.
class OwnStack {
 public:
  OAKUM_INLINE bool holds(uintptr_t sp) {
    return sp < top_ ? OAKUM_LIKELY(sp >= low_) || reach_down_to(sp) : top_ == 0 && find(sp);
  }
  uintptr_t top() const { return top_; }

 private:
  static constexpr size_t kLongestReachBytes = 8 * kMiB;

  // The kernel puts AT_RANDOM above the first stack, and libc a thread's record above its stack.
  OAKUM_NOINLINE bool find(uintptr_t sp) {
    const long thread = os::call(SYS_gettid);
    const long process = os::process_id();
    const bool is_first_thread = thread == process || thread < 0 || process < 0;
    const uintptr_t above =
        is_first_thread ? getauxval(AT_RANDOM) : address_of(__builtin_thread_pointer());
    low_ = round_down(above, kPage);
    std::atomic_signal_fence(kRelease);  // a signal handler may allocate
    top_ = low_ + kPage;
    return sp < top_ && (sp >= low_ || reach_down_to(sp));
  }

  // A gap or a guard page ends the stack. No page is asked about twice.
  OAKUM_NOINLINE bool reach_down_to(uintptr_t sp) {
    if (sp < floor_ || low_ - sp > kLongestReachBytes) return false;
    for (uintptr_t page = round_down(sp, kPage); page < low_; page += kPage) {
      if (os::is_readable(page)) continue;
      floor_ = page + kPage;
      return false;
    }
    low_ = round_down(sp, kPage);
    return true;
  }

  static constexpr size_t kPage = os::kSmallestPageBytes;

  uintptr_t top_ = 0;
  uintptr_t low_ = 0;
  uintptr_t floor_ = 0;  // what lies below is another stack
};

// One walk, from the frame of a call in progress. However wrong the unwind tables are, it reads
// only the page that it starts in, and those that the kernel has just called readable.
class StackWalker {
 public:
  explicit StackWalker(uintptr_t sp) : low_(sp), high_(round_up(sp, kPage)) {}
  // For walks too frequent for a system call: takes the thread's own stack on trust.
  OAKUM_INLINE StackWalker(uintptr_t sp, OwnStack& own)
      : low_(sp), high_(OAKUM_LIKELY(own.holds(sp)) ? own.top() : round_up(sp, kPage)) {}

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

  // Before the first step: how far the stack can be read without asking.
  size_t known_bytes() const { return high_ - low_; }

 private:
  static constexpr size_t kPage = os::kSmallestPageBytes;
  static constexpr size_t kLargestFrameBytes = kMiB;

  OAKUM_INLINE bool read(uintptr_t address, uintptr_t& word) {
    if (address < low_ || address % sizeof word != 0) return false;
    if (OAKUM_UNLIKELY(address >= high_)) {
      const uintptr_t page = round_down(address, kPage);
      if (page - high_ > kLargestFrameBytes || !os::is_readable(page)) return false;
      if (page != high_) low_ = page;
      high_ = page + kPage;
    }
    word = *pointer_to<uintptr_t>(address);
    return true;
  }

  uintptr_t low_;
  uintptr_t high_;
};

}  // namespace oakum::sites
