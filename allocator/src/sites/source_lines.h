// Frames of a language's runtime, which stand in a stack as one word each: a hash of the function,
// file and line. Their names are copied when first seen, since the runtime may free its own.
#pragma once

#include "abi/segment.h"
#include "base/text.h"

namespace oakum::sites {

// Text in the program's memory, as its runtime stores it. All of it must be readable.
struct Name {
  enum Encoding : uint8_t { kUtf8, kLatin1, kUtf16, kUtf32 };

  Name() = default;
  Name(const void* start, size_t units, Encoding as) : data(start), size(units), encoding(as) {}
  // NOLINTNEXTLINE(google-explicit-constructor): UTF-8 should pass as it is.
  Name(View text) : Name(text.data(), text.size(), kUtf8) {}

  size_t unit_bytes() const { return encoding <= kLatin1 ? 1 : encoding == kUtf16 ? 2 : 4; }
  uint32_t operator[](size_t index) const {
    uint32_t unit = 0;
    const char* at = static_cast<const char*>(data) + index * unit_bytes();
    if (unit_bytes() == 1) return static_cast<uint8_t>(*at);
    __builtin_memcpy(&unit, at, unit_bytes());
    return unit;
  }

  Name first(size_t units) const { return {data, min(size, units), encoding}; }
  Name last(size_t units) const {
    return {static_cast<const char*>(data) + excess(size, units) * unit_bytes(), min(size, units),
            encoding};
  }

  // These take ASCII.
  bool has_at(size_t index, View part) const {
    if (index > size || part.size() > size - index) return false;
    for (size_t i = 0; i < part.size(); ++i) {
      if ((*this)[index + i] != static_cast<uint8_t>(part[i])) return false;
    }
    return true;
  }
  bool ends_with(View part) const { return has_at(excess(size, part.size()), part); }
  bool contains(View part) const {
    for (size_t index = 0; index < size; ++index) {
      if ((*this)[index] == static_cast<uint8_t>(part[0]) && has_at(index, part)) return true;
    }
    return false;
  }

  uint64_t hash() const;

  const void* data = "";
  size_t size = 0;  // in units
  Encoding encoding = kUtf8;
};

struct SourceLine {
  Name function;
  Name file;
  uint32_t line = 0;        // 0 if it is not known
  bool is_own = false;      // the program's own code, and so a line to blame, unlike a library's
  uint32_t site_flags = 0;  // for a site that has it, unless beyond the program's own line
  abi::Runtime runtime = abi::Runtime::kNone;
};

// Callers hold sites::lock, but for word_of().
namespace source_lines {

// A longer function keeps its start, and a longer file its end.
constexpr size_t kMostFunctionUnits = 120;
constexpr size_t kMostFileUnits = 240;
constexpr size_t kMostLines = 16384;

struct Entry {
  Entry* next_in_bucket;
  uint64_t key;
  uint32_t pass;  // the last that visited it
};

struct CopiedName : Entry {
  uint32_t bytes;
  abi::String published;  // in `pass`

  View view() const { return {reinterpret_cast<const char*>(this + 1), bytes}; }
};

struct Copy : Entry {
  uint32_t line;
  abi::Runtime runtime;
  uint32_t site_flags;
  CopiedName* function;
  CopiedName* file;
};

uint64_t word_of(const SourceLine& line);

// Null for a return address, or a line that found the table full.
Copy* find(uint64_t word);
void remember(uint64_t word, const SourceLine& line);

// A number that no entry has yet.
uint32_t begin_pass();

// Once the table is filling up, forget_unmarked() drops all that was not marked in a new pass.
bool is_crowded();
void mark(uint64_t word, uint32_t pass);
void forget_unmarked(uint32_t pass);

}  // namespace source_lines

}  // namespace oakum::sites
