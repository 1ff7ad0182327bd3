#pragma once

#include "os/memory.h"

namespace oakum::sites {

// Reads DWARF values from memory that may have been unmapped. After a failure every read gives 0.
class TableReader {
 public:
  explicit TableReader(uintptr_t start) : position(start) {}

  uintptr_t position;

  bool ok() const { return ok_; }
  void fail() { ok_ = false; }

  uint8_t byte() {
    const uintptr_t page = round_down(position, os::kSmallestPageBytes);
    if (ok_ && page != readable_page_) {
      ok_ = os::is_readable(page);
      readable_page_ = page;
    }
    return ok_ ? *pointer_to<uint8_t>(position++) : 0;
  }

  uint64_t fixed(size_t bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; ++i) value |= uint64_t{byte()} << (8 * i);
    return value;
  }

  int64_t signed32() { return static_cast<int32_t>(fixed(4)); }
  uint64_t unsigned_leb() { return leb(false); }
  int64_t signed_leb() { return static_cast<int64_t>(leb(true)); }

  // A DW_EH_PE_* value: absolute, or relative to its own position.
  uintptr_t encoded(uint8_t encoding) {
    const uintptr_t base = (encoding & 0x70) == 0x10 ? position : 0;
    switch (encoding & 0x0f) {
      case 0x00:
      case 0x04:
      case 0x0c:
        return base + fixed(8);
      case 0x03:
        return base + fixed(4);
      case 0x0b:
        return base + signed32();
      default:
        fail();
        return 0;
    }
  }

 private:
  uint64_t leb(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63;) {
      const uint8_t part = byte();
      value |= uint64_t{part & 0x7fU} << shift;
      shift += 7;
      if ((part & 0x80) != 0) continue;
      return is_signed && (part & 0x40) != 0 ? value | ~uint64_t{0} << shift : value;
    }
    fail();
    return 0;
  }

  uintptr_t readable_page_ = 1;
  bool ok_ = true;
};

}  // namespace oakum::sites
