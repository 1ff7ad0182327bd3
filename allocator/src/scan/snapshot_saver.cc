#include "scan/snapshot_saver.h"

#include <sys/random.h>

#include "base/bitmap.h"
#include "base/crc32.h"
#include "scan/proof.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/disk.h"

namespace oakum {
namespace {

using abi::SavedKind;
using scan::SlotBits;

constexpr size_t kSaveBufferBytes = 2 * kMiB;

// The spill limit is shared with the pod's other processes, and the kubelet evicts a pod that goes
// far past it.
uint64_t most_saved_bytes() {
  return min(settings.spill_limit_bytes / 16, excess(disk::limit_bytes(), disk::file_bytes()));
}

}  // namespace

// With a key of its own, it needs no encryptor, and the agent can read it without a device.
void SnapshotFile::open() {
  static_assert(sizeof cipher.key == abi::kSnapshotKeyBytes);
  key_file = os::File(os::call(SYS_memfd_create, abi::kSnapshotKeyMemfdName, MFD_CLOEXEC));
  if (os::call(SYS_getrandom, cipher.key, sizeof cipher.key, GRND_NONBLOCK) != sizeof cipher.key ||
      !key_file.write_at(cipher.key, sizeof cipher.key, 0) ||
      !file.open(settings.spill_directory.c_str(), Storage::kTrusted).ok()) {
    close();
  }
}

void SnapshotFile::close() {
  file.close();
  key_file.close();
  cipher = {};
}

void SnapshotSaver::write_graph(scan::Marker& marker) {
  has_failed_ = !buffer_.resize(kSaveBufferBytes);
  if (has_failed_) return;
  const abi::SavedHeader header{abi::kSavedMagic, abi::kSavedVersion, 0, request_id_,
                                os::unix_ms()};
  append(&header, sizeof header);
  for (const scan::Block& block : marker.heap()) write_span(block);
  write_pointers(marker);
  write_sites();
}

void SnapshotSaver::write_span(const scan::Block& block) {
  const proof::Staleness staleness(block);
  abi::SavedSpan span{block.start, block.slot_bytes, 0, block.slots, 0};
  if (block.pooled() != nullptr)
    span.site_id = static_cast<sites::Site*>(block.pooled()->pool->site)->id;
  if (block.slots == 1 && staleness.bytes_in(0) != 0) {
    span.busy_kib = (block.slot_bytes - staleness.bytes_in(0)) / kKiB;
  }
  open_record(SavedKind::kSpan);
  append(&span, sizeof span);
  for (size_t word = 0; word < block.words(); ++word) {
    abi::SavedSlots slots{block.bits[word].live(), 0, block.bits[word].retired};
    for (const size_t bit : SetBits{staleness.has_any() ? slots.live : 0}) {
      if (staleness.bytes_in(word * 64 + bit) != 0) slots.stale |= uint64_t{1} << bit;
    }
    append(&slots, sizeof slots);
  }
}

void SnapshotSaver::write_pointers(scan::Marker& marker) {
  for (const scan::Block& block : marker.heap()) {
    for (size_t word = 0; word < block.words(); ++word) {
      const SlotBits& bits = block.bits[word];
      for (const size_t slot : SetBits{bits.allocated & bits.marked, word * 64}) {
        add(SavedKind::kPointers, abi::SavedPointer{0, block.address_of_slot(slot)});
      }
    }
  }
  marker.for_each_word([&](uintptr_t from, uintptr_t word) {
    const scan::Block* block = marker.heap().block_at(word);
    if (block == nullptr || !block->has(&SlotBits::allocated, block->slot_at(word))) return;
    const uintptr_t to = block->address_of_slot(block->slot_at(word));
    if (to != from) add(SavedKind::kPointers, abi::SavedPointer{from, to});
  });
}

void SnapshotSaver::write_sites() {
  sites::table::for_each_sample([&](uintptr_t address, auto& site, uint64_t bytes, Millis) {
    add(SavedKind::kSamples, abi::SavedSample{address, site.id, bytes});
  });
  sites::table::for_each_sample([&](uintptr_t address, auto& site, uint64_t bytes, Millis born_at) {
    const uint64_t stale = proof::stale_bytes_of_sample(site, bytes, born_at);
    if (stale != 0) add(SavedKind::kStaleSamples, abi::SavedSample{address, site.id, stale});
  });
  for (const sites::Site* site : sites::table::all()) {
    add(SavedKind::kSites, abi::SavedSite{site->id, site->requested_bytes, site->slot_bytes});
  }
}

bool SnapshotSaver::finish(const scan::HeapMap& heap) {
  if (has_failed_) return false;
  abi::SavedEnd end{};
  for (const scan::Block& block : heap) {
    for (size_t word = 0; word < block.words(); ++word) {
      const SlotBits& bits = block.bits[word];
      end.reachable_bytes += count_bits(bits.live() & bits.marked) * block.slot_bytes;
      end.unreachable_bytes += count_bits(bits.unreachable()) * block.slot_bytes;
    }
  }
  add(SavedKind::kEnd, end);
  const size_t covered = held_bytes_ - sizeof end.crc32;
  end.crc32 = crc32(buffer_.begin(), covered, checksum_);
  __builtin_memcpy(buffer_.begin() + covered, &end.crc32, sizeof end.crc32);
  flush();
  return !has_failed_;
}

template <typename Item>
void SnapshotSaver::add(SavedKind kind, const Item& item) {
  if (record_ == nullptr || record_->kind != kind ||
      record_->bytes + sizeof item > abi::kMaxSavedRecordBytes) {
    open_record(kind);
  }
  append(&item, sizeof item);
}

void SnapshotSaver::open_record(SavedKind kind) {
  if (held_bytes_ + sizeof *record_ + abi::kMaxSavedRecordBytes > kSaveBufferBytes) flush();
  record_ = new (buffer_.begin() + held_bytes_) abi::SavedRecord{kind, 0};
  held_bytes_ += sizeof *record_;
}

void SnapshotSaver::append(const void* data, size_t bytes) {
  __builtin_memcpy(buffer_.begin() + held_bytes_, data, bytes);
  held_bytes_ += bytes;
  if (record_ != nullptr) record_->bytes += bytes;
}

// Each part leaves RAM before the next is written.
void SnapshotSaver::flush() {
  checksum_ = crc32(buffer_.begin(), held_bytes_, checksum_);
  cipher_.apply(buffer_.begin(), held_bytes_, written_bytes_);
  has_failed_ = has_failed_ || written_bytes_ + held_bytes_ > most_saved_bytes() ||
                !file_.reserve(written_bytes_, held_bytes_).ok() ||
                !os::File(file_.number()).write_at(buffer_.begin(), held_bytes_, written_bytes_) ||
                file_.finish_write_back(written_bytes_, held_bytes_) != 0;
  if (!has_failed_) {
    written_bytes_ += held_bytes_;
    file_.drop_cache(0, written_bytes_);
  }
  held_bytes_ = 0;
  record_ = nullptr;
}

}  // namespace oakum
