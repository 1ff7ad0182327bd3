#pragma once

#include "base/basics.h"

namespace oakum {

// The IEEE checksum, as in zlib and Go's hash/crc32. `so_far` is that of any bytes before these.
inline uint32_t crc32(const uint8_t* bytes, size_t size, uint32_t so_far = 0) {
  static constexpr auto kTable = [] {
    struct {
      uint32_t remainders[256];
    } table{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t remainder = byte;
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder % 2 * 0xedb88320);
      table.remainders[byte] = remainder;
    }
    return table;
  }();
  uint32_t crc = ~so_far;
  for (size_t i = 0; i < size; ++i) crc = kTable.remainders[(crc ^ bytes[i]) & 0xff] ^ (crc >> 8);
  return ~crc;
}

}  // namespace oakum
