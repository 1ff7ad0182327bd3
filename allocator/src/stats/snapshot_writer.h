#pragma once

#include <new>

#include "abi/segment.h"
#include "base/crc32.h"
#include "base/text.h"

namespace oakum {

// Lays a snapshot's sections out one after another. Records of one kind must be added together.
class SnapshotWriter {
 public:
  struct Head {
    abi::SnapshotHeader header;
    abi::Section sections[16];
  };

  // The caller sees to it that all fits. `memory` is aligned to 8 bytes.
  explicit SnapshotWriter(void* memory) : head_(new (memory) Head{}) {}

  size_t bytes() const { return bytes_; }

  // Where the next section will begin, for records that are counted as they are filled in.
  template <typename Record>
  Record* next() const {
    return pointer_to<Record>(address_of(head_) + round_up(bytes_, 8));
  }

  // Returns the records' place, and leaves its bytes as they are.
  template <typename Record>
  Record* add(auto kind, uint32_t count, uint32_t record_bytes = sizeof(Record)) {
    const auto wanted = static_cast<abi::SectionKind>(kind);
    uint32_t& sections = head_->header.section_count;
    if (sections == 0 || head_->sections[sections - 1].kind != wanted) {
      bytes_ = round_up(bytes_, 8);
      head_->sections[sections++] = {wanted, bytes_, 0, record_bytes};
    }
    head_->sections[sections - 1].record_count += count;
    auto* records = pointer_to<Record>(address_of(head_) + bytes_);
    bytes_ += count * record_bytes;
    return records;
  }

  template <typename Record>
  void append(auto kind, const Record* records, size_t count = 1, size_t each = sizeof(Record)) {
    __builtin_memcpy(add<Record>(kind, count, each), records, count * each);
  }

  // Returns the whole snapshot. A large one takes a while, and `meanwhile` is called often.
  View seal(uint64_t sequence, void (*meanwhile)() = nullptr) {
    constexpr size_t kPieceBytes = 64 * kKiB;
    abi::SnapshotHeader& header = head_->header;
    header.sequence = sequence;
    header.bytes = bytes_;
    for (size_t at = sizeof header.crc32; at < bytes_; at += kPieceBytes) {
      const auto* piece = pointer_to<uint8_t>(address_of(head_) + at);
      header.crc32 = crc32(piece, min(kPieceBytes, bytes_ - at), header.crc32);
      if (meanwhile != nullptr) meanwhile();
    }
    return {reinterpret_cast<const char*>(head_), bytes_};
  }

 private:
  Head* head_;
  uint32_t bytes_ = sizeof(Head);
};

}  // namespace oakum
