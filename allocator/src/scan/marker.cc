#include "scan/marker.h"

#include "heap/marks.h"
#include "scan/words.h"

namespace oakum::scan {
namespace {

constexpr size_t kStackPieces = 16384;
// Below this, asking which pages were written costs more than reading them all.
constexpr size_t kSparseFromBytes = 256 * kKiB;

}  // namespace

bool Marker::start() {
  if (!stack_.resize(kStackPieces) || !queue_.resize(heap_.end() - heap_.begin())) return false;
  for (const uintptr_t address : heap_.in_transit()) mark(address);
  for (const Block& block : heap_) {
    for (size_t slot = 0; block.is_unsettled && slot < block.slots; ++slot) {
      mark(block.address_of_slot(slot));
    }
  }
  return true;
}

OAKUM_INLINE void Marker::mark(uintptr_t address) {
  Block* block = heap_.block_at(address);
  if (block == nullptr) return;
  const size_t slot = block->slot_at(address);
  const uint64_t bit = uint64_t{1} << (slot % 64);
  SlotBits& bits = block->bits[slot / 64];
  if ((bits.marked & bit) != 0) return;
  bits.marked |= bit;
  if ((bits.allocated & bit) == 0) return;
  marked_bytes_ += block->slot_bytes;
  if (block->is_on_disk || block->slots == 1 || depth_ == kStackPieces) return defer(*block, slot);
  const uintptr_t start = block->address_of_slot(slot);
  __builtin_prefetch(pointer_to(start));
  stack_[depth_++] = {start, start + block->slot_bytes};
}

void Marker::defer(Block& block, size_t slot) {
  block.bits[slot / 64].pending |= uint64_t{1} << (slot % 64);
  if (block.is_queued) return;
  block.is_queued = true;
  queue_[(queue_front_ + queue_length_++) % queue_.size()] = &block;
}

template <typename Visit>
OAKUM_INLINE void Marker::read_range(uintptr_t start, uintptr_t end, bool continues, Visit visit) {
  for (; start < end; start += Pace::kStrideBytes, continues = true) {
    const size_t bytes = min(end - start, Pace::kStrideBytes);
    for_each_candidate(start, start + bytes, finds_unaligned_, continues, visit);
    pace_.note_read(bytes);
  }
}

template <typename Visit>
void Marker::read_slot(const Block& block, size_t slot, bool whole, Visit visit) {
  const uintptr_t start = block.address_of_slot(slot);
  const uintptr_t end = start + block.slot_bytes;
  if (block.is_on_disk) {
    for (uintptr_t slice = round_down(start, heap::kSliceBytes); slice < end;
         slice += heap::kSliceBytes) {
      // A merged slice has only some of its pages in a file.
      window_.open(slice, whole && (block.pooled() != nullptr ||
                                    heap::marks::has(heap::Mark::kAdopted, slice)));
      read_range(max(start, slice), min(end, slice + heap::kSliceBytes), slice > start, visit);
    }
    return;
  }
  auto read_run = [&](uintptr_t from, uintptr_t to) { read_range(from, to, false, visit); };
  if (block.slot_bytes < kSparseFromBytes || !for_each_written(page_map_, start, end, read_run)) {
    read_run(start, end);
  }
}

void Marker::add_root(uintptr_t word) { mark(heap_.object_of_record(word & kAddressMask)); }

void Marker::add_roots(uintptr_t start, uintptr_t end) {
  read_range(start, end, false, [this](uintptr_t word) { add_root(word); });
}

void Marker::drain() {
  while (depth_ != 0) {
    const Piece piece = stack_[--depth_];
    read_range(piece.start, piece.end, false, [this](uintptr_t word) { mark(word); });
  }
}

// A block on disk is finished before the next is begun, and read ahead only the first time, so that
// a chain which keeps coming back to it costs a page each time.
void Marker::read_pending(Block& block) {
  for (bool found_any = true; found_any;) {
    found_any = false;
    for (size_t word = 0; word < block.words(); ++word) {
      for (uint64_t& pending = block.bits[word].pending; pending != 0; found_any = true) {
        const size_t slot = word * 64 + __builtin_ctzll(pending);
        pending &= pending - 1;
        read_slot(block, slot, !block.was_read, [this](uintptr_t address) { mark(address); });
        drain();
      }
    }
  }
  block.was_read = true;
  block.is_queued = false;
}

void Marker::catch_up() {
  drain();
  while (queue_length_ != 0) {
    Block& block = *queue_[queue_front_++ % queue_.size()];
    --queue_length_;
    read_pending(block);
  }
}

void Marker::finish() {
  catch_up();
  window_.close_all();
}

void Marker::for_each_word(RangeVisitor visit) {
  for (const Block& block : heap_) {
    for (size_t slot = 0; slot < block.slots; ++slot) {
      if (!block.has(&SlotBits::allocated, slot)) continue;
      read_slot(block, slot, true,
                [&](uintptr_t word) { visit(block.address_of_slot(slot), word); });
    }
  }
  window_.close_all();
}

}  // namespace oakum::scan
