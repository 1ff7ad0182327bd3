// Picks out the words that may point into a range of *leaves*, which are bits 32 to 47 of an
// address, without a branch for each.
#pragma once

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "scan/words.h"

namespace oakum::scan {

class NearWords {
 public:
  static constexpr uint16_t kLeafMask = kAddressMask >> 32;
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kMostLines = 32;
  using List = uint8_t[kMostLines * 8];

  NearWords(uint16_t lowest, uint16_t highest) : lowest_(lowest), extent_(highest - lowest) {}

  // Lists their indices, and returns how many there are. `start` is a multiple of 16.
  OAKUM_INLINE size_t list(uintptr_t start, size_t lines, List& indices) const {
    size_t count = 0;
    for (uint64_t first = 0; lines != 0; --lines, start += kLineBytes, first += kEightInEachByte) {
      __builtin_prefetch(pointer_to(start + 2048));
      const uint32_t near = in_line(start);
      const uint64_t eight = kBits.positions[near] + first;
      __builtin_memcpy(indices + count, &eight, sizeof eight);
      count += kBits.counts[near];
    }
    return count;
  }

 private:
  static constexpr uint64_t kEightInEachByte = 0x0808'0808'0808'0808;

  // For each value of a byte, its set bits: their positions, one to a byte, and their number.
  struct Bits {
    uint64_t positions[256];
    uint8_t counts[256];
  };
  static constexpr Bits kBits = [] {
    Bits bits{};
    for (size_t value = 0; value < 256; ++value) {
      for (uint64_t bit = 0; bit < 8; ++bit) {
        if ((value >> bit & 1) != 0) bits.positions[value] |= bit << 8 * bits.counts[value]++;
      }
    }
    return bits;
  }();

  // A bit for each word.
  OAKUM_INLINE uint32_t in_line(uintptr_t start) const {
#if defined(__x86_64__)
    const auto leaves_of_four = [](const __m128* pairs) {
      const __m128 tops = _mm_shuffle_ps(pairs[0], pairs[1], _MM_SHUFFLE(3, 1, 3, 1));
      return _mm_and_si128(_mm_castps_si128(tops), _mm_set1_epi32(kLeafMask));
    };
    const auto* line = reinterpret_cast<const __m128*>(start);
    const __m128i leaves = _mm_packs_epi32(leaves_of_four(line), leaves_of_four(line + 2));
    const __m128i offsets = _mm_sub_epi16(leaves, _mm_set1_epi16(static_cast<int16_t>(lowest_)));
    const __m128i beyond = _mm_subs_epu16(offsets, _mm_set1_epi16(static_cast<int16_t>(extent_)));
    const __m128i near = _mm_cmpeq_epi16(beyond, _mm_setzero_si128());
    return _mm_movemask_epi8(_mm_packs_epi16(near, _mm_setzero_si128()));
#else
    using Word __attribute__((may_alias)) = const uint64_t;
    uint32_t near = 0;
    for (size_t index = 0; index < 8; ++index) {
      const uint16_t leaf = reinterpret_cast<Word*>(start)[index] >> 32 & kLeafMask;
      near |= uint32_t{static_cast<uint16_t>(leaf - lowest_) <= extent_} << index;
    }
    return near;
#endif
  }

  uint16_t lowest_;
  uint16_t extent_;
};

}  // namespace oakum::scan
