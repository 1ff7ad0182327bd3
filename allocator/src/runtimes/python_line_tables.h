// The line of an instruction, in each of the formats that CPython has had. A table may hold any
// bytes. `offset` is in bytes from the start of the code.
#pragma once

#include <span>

#include "base/basics.h"

namespace oakum::runtimes::python {

using LineTable = std::span<const uint8_t>;

// 3.9: pairs of steps, in offset and then in line. Each pair says where a line starts.
inline uint32_t line_in_lnotab(LineTable table, uint32_t line, size_t offset) {
  size_t start = 0;
  for (size_t index = 0; index + 1 < table.size(); index += 2) {
    start += table[index];
    if (start > offset) break;
    line += static_cast<int8_t>(table[index + 1]);
  }
  return line;
}

// 3.10: the same pairs, but each says where a line ends. Code that has no line gets the last one.
inline uint32_t line_in_ranges(LineTable table, uint32_t line, size_t offset) {
  constexpr int8_t kNoLine = -128;
  size_t end = 0;
  for (size_t index = 0; index + 1 < table.size() && end <= offset; index += 2) {
    end += table[index];
    const auto step = static_cast<int8_t>(table[index + 1]);
    if (step != kNoLine) line += step;
  }
  return line;
}

// Six bits a byte, lowest first, with the sign in the lowest bit of all.
inline int32_t signed_varint(LineTable bytes) {
  uint32_t value = 0;
  for (size_t index = 0; index < min<size_t>(bytes.size(), 5); ++index) {
    value |= static_cast<uint32_t>(bytes[index] & 63) << 6 * index;
    if ((bytes[index] & 64) == 0) break;
  }
  const auto size = static_cast<int32_t>(value >> 1);
  return (value & 1) != 0 ? -size : size;
}

// From 3.11: only an entry's first byte has its top bit set. It has the entry's kind, and how many
// two-byte instructions it covers.
inline uint32_t line_in_locations(LineTable table, uint32_t line, size_t offset) {
  constexpr uint32_t kOneLine = 10, kNoColumns = 13, kLong = 14;
  size_t end = 0;
  for (size_t index = 0; index < table.size() && end <= offset; ++index) {
    if (table[index] < 0x80) continue;
    end += 2 * (size_t{table[index]} % 8 + 1);
    const uint32_t kind = table[index] >> 3 & 15;
    if (kind == kNoColumns || kind == kLong) {
      line += signed_varint(table.subspan(index + 1));
    } else if (kind >= kOneLine && kind < kNoColumns) {
      line += kind - kOneLine;
    }
  }
  return line;
}

}  // namespace oakum::runtimes::python
