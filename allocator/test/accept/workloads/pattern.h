// Seeded random contents. Any word can be computed alone, so a check need not read a whole object.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "check.h"

namespace workload {

using Words = std::span<uint64_t>;

inline uint64_t RandomWord(uint64_t seed, uint64_t index) {
  const uint64_t state = seed + (index * 0x9e37'79b9'7f4a'7c15);
  const __uint128_t product = static_cast<__uint128_t>(state) * (state ^ 0xd1b5'4a32'd192'ed03);
  return static_cast<uint64_t>(product >> 64U) ^ static_cast<uint64_t>(product);
}

inline void Fill(Words words, uint64_t seed) {
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = RandomWord(seed, i);
  }
}

inline bool Intact(Words words, uint64_t seed) {
  uint64_t difference = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    difference |= words[i] ^ RandomWord(seed, i);
  }
  return difference == 0;
}

enum class Access : uint8_t { kNone, kRead, kWrite };

// Checks a word in every page that the object covers and, for kWrite, stores it back.
inline void Touch(Words words, uint64_t seed, Access access) {
  constexpr size_t kWordsPerPage = 4096 / sizeof(uint64_t);
  const auto touch = [&](size_t i) {
    volatile uint64_t& word = words[i];
    const uint64_t expected = RandomWord(seed, i);
    Check(word == expected, "an object in use kept its contents");
    if (access == Access::kWrite) {
      word = expected;
    }
  };
  for (size_t i = 0; i < words.size(); i += kWordsPerPage) {
    touch(i);
  }
  touch(words.size() - 1);
}

}  // namespace workload
