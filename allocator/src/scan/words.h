// Which bits of memory are taken for pointers.
#pragma once

#include "base/basics.h"

namespace oakum::scan {

// Programs keep tags in the bits above these, as NaN-boxing does. Low tags make interior pointers.
#if defined(__x86_64__)
constexpr uintptr_t kAddressMask = (uintptr_t{1} << 47) - 1;
#else
constexpr uintptr_t kAddressMask = (uintptr_t{1} << 48) - 1;
#endif

// A bit for each byte that is zero, lowest first.
constexpr uint32_t zero_bytes_of(uint64_t word) {
  constexpr uint64_t kLow = 0x7f7f'7f7f'7f7f'7f7f;
  const uint64_t tops = ~(((word & kLow) + kLow) | word | kLow);
  return (tops >> 7) * 0x0102'0408'1020'4080 >> 56;
}

// Visits the aligned words of [start, end) that are not zero, without their tags. With `unaligned`,
// also any eight bytes that end there and look like an address of the heap, which is from 4 GiB up:
// two bytes that are not both zero, then two that are. Those may begin in the word before, if
// `continues`.
template <typename Visit>
OAKUM_INLINE void for_each_candidate(uintptr_t start, uintptr_t end, bool unaligned, bool continues,
                                     Visit visit) {
  using Word [[gnu::may_alias]] = const uint64_t;
  uint64_t previous = unaligned && continues ? *pointer_to<uint64_t>(start - 8) : 0;
  for (auto* at = reinterpret_cast<Word*>(start); address_of(at) < end; ++at) {
    const uint64_t word = *at;
    if (word != 0) visit(word & kAddressMask);
    if (unaligned && (previous | word) != 0) {
      // Bit n of `ends` stands for a pointer whose last byte is byte n of this word.
      const uint32_t zeroes = zero_bytes_of(word) << 3 | zero_bytes_of(previous) >> 5;
      const uint32_t pairs = zeroes & zeroes >> 1;
      for (uint32_t ends = pairs >> 2 & ~pairs & 0x7f; ends != 0; ends &= ends - 1) {
        const int shift = 8 * (__builtin_ctz(ends) + 1);
        visit((previous >> shift | word << (64 - shift)) & kAddressMask);
      }
    }
    previous = word;
  }
}

}  // namespace oakum::scan
