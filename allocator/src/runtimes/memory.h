// Reads a runtime's structures without faulting, whatever its pointers hold.
//
// A runtime calls malloc while it takes frames apart, so a pointer may dangle. Memory that is known
// to be mapped is read directly, and the kernel is asked about the rest.
#pragma once

#include "heap/page_map.h"
#include "os/symbols.h"
#include "service/thread_state.h"

namespace oakum::runtimes {

// For one walk, on one thread.
class Memory {
 public:
  // `image` is the runtime's own module, which has its static objects.
  explicit Memory(const os::Image& image) : image_(image) {}

  OAKUM_INLINE bool holds(uintptr_t address, size_t bytes) {
    const bool is_in_one_slice = bytes <= heap::kSliceBytes - address % heap::kSliceBytes;
    return OAKUM_LIKELY(is_in_one_slice && address >> 48 == 0 &&
                        heap::page_map::tag_of(address) > heap::page_map::kUnmapped) ||
           holds_slowly(address, bytes);
  }

  // For an address that holds() has accepted.
  template <typename T = uintptr_t>
  static OAKUM_INLINE T at(uintptr_t address) {
    T value;
    __builtin_memcpy(&value, pointer_to(address), sizeof value);
    return value;
  }

  template <typename T>
  OAKUM_INLINE bool copy(uintptr_t address, T& value) {
    if (!holds(address, sizeof value)) return false;
    value = at<T>(address);
    return true;
  }

  // 0 if it cannot be read.
  template <typename T = uintptr_t>
  OAKUM_INLINE T read(uintptr_t address) {
    return holds(address, sizeof(T)) ? at<T>(address) : 0;
  }

 private:
  static constexpr size_t kPage = os::kSmallestPageBytes;
  static constexpr size_t kLargestReadBytes = 16 * kMiB;

  OAKUM_NOINLINE bool holds_slowly(uintptr_t address, size_t bytes) {
    if (address < kPage || address >> 48 != 0 || bytes > kLargestReadBytes) return false;
    const uintptr_t end = address + bytes;
    if (image_.holds(address, end) || is_on_own_stack(address, end)) return true;
    for (uintptr_t page = round_down(address, kPage); page < end; page += kPage) {
      if (page == readable_page_ || is_in_heap(page)) continue;
      if (!os::is_readable(page)) return false;
      readable_page_ = page;
    }
    return true;
  }

  static bool is_on_own_stack(uintptr_t address, uintptr_t end) {
    const uintptr_t here = address_of(__builtin_frame_address(0));
    return address >= here && this_thread != &no_thread_state &&
           this_thread->own_stack.holds(here) && end <= this_thread->own_stack.top();
  }

  // A huge or a sampled object has a mapping of its own, which need not fill its slices.
  static bool is_in_heap(uintptr_t address) {
    const heap::Span* span = heap::page_map::span_of(address);
    return span != nullptr && span->kind != heap::SpanKind::kHuge;
  }

  const os::Image& image_;
  uintptr_t readable_page_ = 0;
};

}  // namespace oakum::runtimes
