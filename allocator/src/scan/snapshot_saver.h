#pragma once

#include "abi/snapshot.h"
#include "base/chacha20.h"
#include "scan/marker.h"
#include "spill/spill_file.h"

namespace oakum {

// Where a snapshot is saved. Its key is never on disk, and goes when the keeper closes it.
struct SnapshotFile {
  // It stays closed on failure.
  void open();
  void close();
  bool is_open() const { return file.is_open(); }

  os::SpillFile file;
  os::File key_file;
  ChaCha20 cipher;
};

// Writes a snapshot as abi/snapshot.h describes. For the marker.
class SnapshotSaver {
 public:
  SnapshotSaver(const SnapshotFile& saved, uint64_t request_id)
      : file_(saved.file), cipher_(saved.cipher), request_id_(request_id) {}

  // While only the roots' own objects are marked.
  void write_graph(scan::Marker& marker);
  // After the mark. False if anything could not be written; the file then has no end.
  bool finish(const scan::HeapMap& heap);

 private:
  void write_span(const scan::Block& block);
  void write_pointers(scan::Marker& marker);
  void write_sites();

  // Adds to the last record if that is of the same kind and has room.
  template <typename Item>
  void add(abi::SavedKind kind, const Item& item);
  void open_record(abi::SavedKind kind);
  void append(const void* data, size_t bytes);
  void flush();

  const os::SpillFile& file_;
  const ChaCha20& cipher_;
  const uint64_t request_id_;
  scan::Array<uint8_t> buffer_;
  size_t held_bytes_ = 0;
  abi::SavedRecord* record_ = nullptr;  // the last, while it is in the buffer
  uint64_t written_bytes_ = 0;
  uint32_t checksum_ = 0;
  bool has_failed_ = false;
};

}  // namespace oakum
