// What the marker sends to the keeper, in a memory file. The keeper reads it only once the marker
// has gone, and acts on none of it until all of it has been checked.
#pragma once

#include "os/file.h"

namespace oakum::scan {

constexpr size_t kMaxRecordBytes = 8 * kKiB;

// Why the marker ended: its exit status is always 0, as whoever adopts it may take any other for a
// crash.
enum class Ending : uint32_t {
  kUnfinished,
  kDone,
  kNotSaved,
  kNoMemory,
  kRootsHidden,
  kNotAllForked
};

// At the start of the file. The records follow.
struct VerdictHeader {
  uint64_t bytes;     // of the records
  uint64_t checksum;  // of them and the scan's secret
  Ending ending;
  uint32_t reserved;
};

class VerdictWriter {
 public:
  VerdictWriter(const os::File& file, uint64_t secret) : file_(file), checksum_(secret) {}

  // At most kMaxRecordBytes, and a multiple of 8.
  void send(uint16_t tag, const void* record, size_t bytes);
  template <typename Body>
  void send(uint16_t tag, const Body& record) {
    static_assert(sizeof record % 8 == 0 && sizeof record <= kMaxRecordBytes);
    send(tag, &record, sizeof record);
  }

  void address_to(uint32_t client) { client_ = client; }
  void finish(Ending ending);

 private:
  void flush();

  const os::File& file_;
  uint64_t checksum_;
  uint64_t flushed_bytes_ = 0;
  uint32_t client_ = 0;
  bool has_failed_ = false;
  size_t held_words_ = 0;
  uint64_t buffer_[2 * kMaxRecordBytes / 8];
};

struct Record {
  // Null if it is another kind. `extra_bytes` follow the body.
  template <typename Body>
  const Body* as(uint16_t wanted, size_t extra_bytes = 0) const {
    const bool is_it = tag == wanted && bytes == sizeof(Body) + extra_bytes;
    return is_it ? static_cast<const Body*>(data) : nullptr;
  }

  uint16_t client;
  uint16_t tag;  // which of that client's records it is
  uint32_t bytes;
  const void* data;  // valid until the next is read
};

class VerdictReader {
 public:
  // All zero if it cannot be read.
  static VerdictHeader header_of(const os::File& file);

  void start(const os::File& file, uint64_t bytes, uint64_t secret);
  // False at the end, or at anything that is no record.
  bool next(Record& record);
  bool is_whole(uint64_t checksum) const { return offset_ == bytes_ && checksum_ == checksum; }

 private:
  os::File file_;
  uint64_t bytes_ = 0;
  uint64_t offset_ = 0;
  uint64_t checksum_ = 0;
  uint64_t buffer_from_ = 0;
  uint64_t buffer_to_ = 0;
  uint64_t buffer_[2 * kMaxRecordBytes / 8] = {};
};

}  // namespace oakum::scan
