// The stream cipher of RFC 8439, with a nonce of zero: a key must serve for one stream only.
#pragma once

#include "base/basics.h"

namespace oakum {

struct ChaCha20 {
  uint32_t key[8];

  // Encrypts, or decrypts, the bytes that stand at `offset` in the stream.
  void apply(uint8_t* bytes, size_t size, uint64_t offset) const {
    uint32_t block[kWords] = {};
    for (size_t index = 0; index < size; ++index, ++offset) {
      if (index == 0 || offset % sizeof block == 0) fill(block, offset / sizeof block);
      bytes[index] ^= block[offset / 4 % kWords] >> (offset % 4 * 8);
    }
  }

 private:
  static constexpr size_t kWords = 16;

  static void mix(uint32_t& sum, uint32_t addend, uint32_t& rotated, int bits) {
    sum += addend;
    rotated ^= sum;
    rotated = rotated << bits | rotated >> (32 - bits);
  }

  void fill(uint32_t (&block)[kWords], uint32_t counter) const {
    uint32_t state[kWords] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    __builtin_memcpy(state + 4, key, sizeof key);
    state[12] = counter;
    __builtin_memcpy(block, state, sizeof state);
    // Even rounds mix the columns, and odd ones the diagonals.
    for (size_t round = 0; round < 20; ++round) {
      for (size_t column = 0; column < 4; ++column) {
        const auto in_row = [&](size_t row) -> uint32_t& {
          return block[4 * row + (column + round % 2 * row) % 4];
        };
        mix(in_row(0), in_row(1), in_row(3), 16);
        mix(in_row(2), in_row(3), in_row(1), 12);
        mix(in_row(0), in_row(1), in_row(3), 8);
        mix(in_row(2), in_row(3), in_row(1), 7);
      }
    }
    for (size_t word = 0; word < kWords; ++word) block[word] += state[word];
  }
};

}  // namespace oakum
