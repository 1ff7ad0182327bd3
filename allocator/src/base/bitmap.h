#pragma once

#include "base/basics.h"

namespace oakum {

// The first index in [from, limit) whose bit equals `value`, or limit.
inline size_t find_bit(const uint64_t* words, size_t from, size_t limit, bool value) {
  while (from < limit) {
    const uint64_t word = (value ? words[from / 64] : ~words[from / 64]) >> (from % 64);
    if (word != 0) return min(limit, from + __builtin_ctzll(word));
    from = round_down(from, 64) + 64;
  }
  return limit;
}

inline bool test_bit(const uint64_t* words, size_t index) {
  return ((words[index / 64] >> (index % 64)) & 1) != 0;
}

// Without the instruction, which x86-64's baseline lacks, the built-in is a call.
constexpr size_t count_bits(uint64_t word) {
  word -= word >> 1 & 0x5555'5555'5555'5555;
  word = (word & 0x3333'3333'3333'3333) + (word >> 2 & 0x3333'3333'3333'3333);
  return ((word + (word >> 4)) & 0x0f0f'0f0f'0f0f'0f0f) * 0x0101'0101'0101'0101 >> 56;
}

// For a loop over the set bits of one word, whose lowest bit has the index `first`.
struct SetBits {
  SetBits begin() const { return *this; }
  static int end() { return 0; }
  bool operator==(int) const { return word == 0; }
  size_t operator*() const { return first + __builtin_ctzll(word); }
  void operator++() { word &= word - 1; }

  uint64_t word;
  size_t first = 0;
};

// Calls visit(first, count) for each run of set bits below `limit`.
template <typename Visit>
void for_each_set_run(const uint64_t* words, size_t limit, Visit visit) {
  for (size_t end = 0, first = 0; (first = find_bit(words, end, limit, true)) < limit;) {
    end = find_bit(words, first, limit, false);
    visit(first, end - first);
  }
}

// Returns how many bits changed.
inline size_t assign_bits(uint64_t* words, size_t from, size_t count, bool value) {
  size_t changed = 0;
  while (count != 0) {
    const size_t width = min(count, 64 - from % 64);
    const uint64_t mask = (width >= 64 ? ~uint64_t{0} : (uint64_t{1} << width) - 1) << (from % 64);
    const uint64_t flips = (value ? ~words[from / 64] : words[from / 64]) & mask;
    words[from / 64] ^= flips;
    changed += flips == mask ? width : count_bits(flips);
    from += width;
    count -= width;
  }
  return changed;
}

// The start of the first run of `length` set bits, or limit.
inline size_t find_run(const uint64_t* words, size_t limit, size_t length, size_t from = 0) {
  size_t start = find_bit(words, from, limit, true);
  while (start + length <= limit) {
    const size_t end = find_bit(words, start, start + length, false);
    if (end == start + length) return start;
    start = find_bit(words, end, limit, true);
  }
  return limit;
}

}  // namespace oakum
