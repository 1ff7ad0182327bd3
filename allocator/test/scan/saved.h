// Reads this process's saved snapshot, and marks it by itself. It leaves no address behind.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "abi/snapshot.h"
#include "base/chacha20.h"
#include "base/crc32.h"
#include "scan/table.h"
#include "support/scans.h"

namespace test {

class Saved {
 public:
  struct Slot {
    size_t bytes;
    bool is_live;
    bool is_marked;
  };

  static int open_file() {
    return open_keepers_file("/spill/", O_RDONLY, [](int file) {
      uint64_t magic = 0;
      if (pread(file, &magic, sizeof magic, 0) != sizeof magic) return false;
      CHECK(magic != abi::kSavedMagic);  // nothing is on disk in clear text
      decrypt(reinterpret_cast<uint8_t*>(&magic), sizeof magic);
      return magic == abi::kSavedMagic;
    });
  }

  Saved() {
    run_apart([this] {
      load();
      mark();
    });
  }

  Slot slot_at(uintptr_t disguised) const {
    const Object* object = find(disguised);
    // A large object may start anywhere in its slot's first page.
    if (const Object* large = find(disguised | 4095);
        object == nullptr && large != nullptr && large->bytes > 32 * kKiB) {
      object = large;
    }
    return object != nullptr ? Slot{object->bytes, true, object->is_marked} : Slot{};
  }
  uint64_t reachable_bytes() const { return bytes_with(true); }
  uint64_t unreachable_bytes() const { return bytes_with(false); }

 private:
  static constexpr size_t kCapacity = 16 * kMiB;

  // Addresses are disguised, so their order is reversed.
  struct Object {
    uintptr_t address;
    size_t bytes;
    bool is_marked;
  };

  static void decrypt(uint8_t* bytes, size_t size) {
    oakum::ChaCha20 cipher{};
    const int key = open_keepers_file(abi::kSnapshotKeyMemfdName, O_RDONLY);
    if (key < 0) return;
    CHECK(pread(key, cipher.key, sizeof cipher.key, 0) == sizeof cipher.key);
    close(key);
    cipher.apply(bytes, size, 0);
  }

  void load() {
    const int file = open_file();
    struct stat about {};
    CHECK(file >= 0 && fstat(file, &about) == 0);
    const auto size = static_cast<size_t>(about.st_size);
    const Table<uint8_t> bytes(size);
    CHECK(pread(file, bytes.data(), size, 0) == about.st_size);
    close(file);
    decrypt(bytes.data(), size);
    const auto* end = reinterpret_cast<const abi::SavedEnd*>(&bytes[size]) - 1;
    CHECK(oakum::crc32(bytes.data(), size - sizeof end->crc32) == end->crc32);
    for (size_t offset = sizeof(abi::SavedHeader); offset < size;) {
      const auto* record = reinterpret_cast<const abi::SavedRecord*>(&bytes[offset]);
      offset += sizeof *record + record->bytes;
      if (record->kind == abi::SavedKind::kSpan)
        add_span(reinterpret_cast<const abi::SavedSpan*>(record + 1));
      if (record->kind != abi::SavedKind::kPointers) continue;
      const auto* pointers = reinterpret_cast<const abi::SavedPointer*>(record + 1);
      for (size_t index = 0; index < record->bytes / sizeof *pointers; ++index) {
        pointers_[pointer_count_++] = {~pointers[index].from, ~pointers[index].to};
      }
    }
  }

  void add_span(const abi::SavedSpan* span) {
    const auto* slots = reinterpret_cast<const abi::SavedSlots*>(span + 1);
    for (size_t slot = 0; slot < span->slot_count; ++slot) {
      if ((slots[slot / 64].live >> (slot % 64) & 1) == 0) continue;
      objects_[object_count_++] = {~(span->start + slot * span->slot_bytes), span->slot_bytes,
                                   false};
    }
  }

  Object* find(uintptr_t disguised) const {
    Object* end = &objects_[object_count_];
    Object* found = std::partition_point(
        objects_.data(), end, [=](const Object& object) { return object.address > disguised; });
    return found != end && found->address == disguised ? found : nullptr;
  }

  void mark() {
    abi::SavedPointer* end = &pointers_[pointer_count_];
    const auto by_source = [](abi::SavedPointer a, abi::SavedPointer b) { return a.from < b.from; };
    std::sort(pointers_.data(), end, by_source);
    const Table<uintptr_t> stack(object_count_);
    stack[0] = disguise(nullptr);
    for (size_t depth = 1; depth != 0;) {
      const auto [first, last] =
          std::equal_range(pointers_.data(), end, abi::SavedPointer{stack[--depth], 0}, by_source);
      for (const abi::SavedPointer* pointer = first; pointer != last; ++pointer) {
        Object* target = find(pointer->to);
        CHECK(target != nullptr);
        if (!target->is_marked) stack[depth++] = target->address;
        target->is_marked = true;
      }
    }
  }

  uint64_t bytes_with(bool mark) const {
    uint64_t bytes = 0;
    for (size_t index = 0; index < object_count_; ++index) {
      bytes += objects_[index].is_marked == mark ? objects_[index].bytes : 0;
    }
    return bytes;
  }

  Table<Object> objects_{kCapacity};
  Table<abi::SavedPointer> pointers_{kCapacity};
  size_t object_count_ = 0;
  size_t pointer_count_ = 0;
};

}  // namespace test
