#include "scan/heap_map.h"

#include "heap/heap_registry.h"
#include "heap/large.h"
#include "heap/quarantine_bitmap.h"
#include "os/memory.h"
#include "scan/slices.h"

namespace oakum::scan {
namespace {

using heap::FreeSlot;
using heap::SmallSpan;
using heap::SpanKind;

bool has_free_lists(const Block& block) {
  return block.span->kind == SpanKind::kSmall || block.span->kind == SpanKind::kLocked;
}

// The first `count` slots, but for those in `free_bits`, which may be null.
void set_allocated(const Block& block, size_t count, const uint64_t* free_bits) {
  count = min<size_t>(count, block.slots);
  for (size_t word = 0; word * 64 < count; ++word) {
    const uint64_t all = ~uint64_t{0} >> excess((word + 1) * 64, count);
    block.bits[word].allocated = all & ~(free_bits != nullptr ? free_bits[word] : 0);
  }
}

void make_readable(Mapping& mapping) {
  const size_t bytes = mapping.end - mapping.start;
  mapping.is_readable =
      os::call(SYS_mprotect, mapping.start, bytes, PROT_READ) == 0 &&
      (!mapping.has_key || os::call(SYS_pkey_mprotect, mapping.start, bytes, PROT_READ, 0) == 0);
}

}  // namespace

bool HeapMap::build(Mappings& mappings) {
  for (const Mapping& mapping : mappings) {
    for (uintptr_t slice = mapping.start;
         (slice = next_heap_slice(slice, mapping.end)) != mapping.end; slice += heap::kSliceBytes) {
      if (const heap::Span* span = span_starting_at(slice)) add_block(*span);
    }
  }
  if (blocks_.is_incomplete() || !index_blocks() || !open_mappings(mappings)) return false;
  for (Block& block : blocks_) find_allocated(block);
  take_cached_slots();
  return !in_transit_.is_incomplete() && !huge_.is_incomplete();
}

void HeapMap::add_block(const heap::Span& span) {
  // A large object that is being shrunk has given up its end before its record says so.
  if (blocks_.size() != 0) {
    Block& last = blocks_[blocks_.size() - 1];
    if (last.slots == 1) last.slot_bytes = min(last.slot_bytes, span.start - last.start);
  }
  const bool is_large = span.size_class == heap::kLargeClass;
  Block block{};
  block.start = span.start;
  block.slot_bytes = min(span.slot_bytes, span.bytes());
  // A dangling pointer may lead past the end of an object that had been shrunk.
  if (is_large && heap::quarantined::holds(&span, span.start)) block.slot_bytes = span.bytes();
  block.inverse = heap::kInverses.of_class[span.size_class];
  block.span = &span;
  block.slots = is_large ? 1 : span.capacity;
  blocks_.push_back(block);
}

bool HeapMap::index_blocks() {
  size_t words = 0;
  for (const Block& block : blocks_) words += block.words();
  if (!bits_.resize(words) || !leaves_.resize(heap::page_map::kFanOut)) return false;
  SlotBits* bits = bits_.begin();
  uint32_t number = 0;
  for (Block& block : blocks_) {
    block.bits = bits;
    bits += block.words();
    ++number;
    for (uintptr_t slice = block.start; slice < block.end(); slice += heap::kSliceBytes) {
      uint32_t*& leaf = leaves_[slice >> 32];
      if (leaf == nullptr) {
        leaf = pointer_to<uint32_t>(os::own_memory::map(heap::page_map::kFanOut * sizeof *leaf));
      }
      if (leaf == nullptr) return false;
      leaf[heap::page_map::index_of(slice)] = number;
    }
    if (block.span->kind == SpanKind::kHuge) {
      huge_.push_back(&block);
      lowest_record_ = min(lowest_record_, address_of(block.span));
      highest_record_ = max(highest_record_, address_of(block.span));
    }
    lowest_ = blocks_[0].start;
    extent_ = block.end() - lowest_;
  }
  return true;
}

bool HeapMap::open_mappings(Mappings& mappings) {
  Block* first = begin();
  for (Mapping& mapping : mappings) {
    while (first != end() && first->end() <= mapping.start) ++first;
    bool holds_objects = false;
    for (Block* block = first; block != end() && block->start < mapping.end; ++block) {
      holds_objects = true;
      block->is_on_disk |= mapping.is_on_disk;
    }
    if (mapping.is_device && holds_objects) return false;
    if (mapping.is_readable || mapping.is_device) continue;
    if (holds_objects || mapping.was_written || mapping.is_shared) make_readable(mapping);
    if (holds_objects && !mapping.is_readable) return false;
  }
  return true;
}

// Pools and the shelf are under their locks. Any other span's holder may be at any instruction.
void HeapMap::find_allocated(Block& block) {
  if (const heap::WatchedSpan* span = block.pooled()) {
    const bool is_large = span->size_class == heap::kLargeClass;
    set_allocated(block, is_large ? span->live : span->bump, span->freed);
    block.is_unsettled = !is_large && span->live + span->freed_count != span->bump;
    return;
  }
  if (!has_free_lists(block)) {
    return set_allocated(block, heap::large::is_cached(block.span) ? 0 : 1, nullptr);
  }

  const auto* span = static_cast<const SmallSpan*>(block.span);
  const SmallSpan::Remote remote = span->load_remote();
  if (remote.state() == SmallSpan::kShelved) {
    return set_allocated(block, span->carved, span->free_bits);
  }
  set_allocated(block, span->carved, nullptr);
  block.is_unsettled =
      span->free_bits != nullptr ||
      !take_free_list(span->free_slots, span->carved - span->used, &block, block.slot_bytes) ||
      !take_free_list(remote.head(), remote.count(), &block, block.slot_bytes);
}

// An object that passed for free would not be read, and what it points to would pass for lost. So a
// list counts only if it is just as long as its owner says, and has nothing but slots of its size.
bool HeapMap::take_free_list(const void* head, size_t length, const Block* only_in,
                             size_t slot_bytes) {
  const auto* slot = static_cast<const FreeSlot*>(head);
  for (size_t left = min<size_t>(length, 1 << 16); left != 0; --left, slot = slot->next) {
    const Block* block = block_at(address_of(slot));
    if (block == nullptr || !has_free_lists(*block) || block->slot_bytes != slot_bytes ||
        (only_in != nullptr && block != only_in)) {
      return false;
    }
    const size_t index = block->slot_at(address_of(slot));
    if (block->address_of_slot(index) != address_of(slot) ||
        !block->has(&SlotBits::allocated, index)) {
      return false;
    }
  }
  if (slot != nullptr) return false;
  for (slot = static_cast<const FreeSlot*>(head); slot != nullptr; slot = slot->next) {
    const Block& block = *block_at(address_of(slot));
    const size_t index = block.slot_at(address_of(slot));
    block.bits[index / 64].allocated &= ~(uint64_t{1} << (index % 64));
  }
  return true;
}

void HeapMap::take_cached_slots() {
  const auto take = [this](heap::ThreadHeap& owner) {
    for (heap::SizeClass size_class = 1; size_class < heap::kClassCount; ++size_class) {
      heap::SlotCounts counts{};
      owner.add_counts(size_class, counts);
      const FreeSlot* head = owner.bin(size_class).head;
      if (!take_free_list(head, counts.cached, nullptr, heap::slot_bytes_of(size_class))) {
        in_transit_.push_back(address_of(head));
      }
    }
  };
  take(heap::locked_heap::heap());
  for (heap::ThreadHeap* owner = heap::registry::first(); owner != nullptr;
       owner = owner->next_registered) {
    take(*owner);
  }
}

void HeapMap::find_retired() {
  for (const Block& block : blocks_) {
    heap::QuarantineBitmap* bitmap = heap::quarantined::of(block.span);
    for (size_t word = 0; bitmap != nullptr && word < min<size_t>(bitmap->words, block.words());
         ++word) {
      block.bits[word].retired = bitmap->freed()[word].load(kRelaxed) & block.bits[word].allocated;
    }
  }
}

uintptr_t HeapMap::search_huge(uintptr_t record) const {
  for (const Block* block : huge_) {
    if (address_of(block->span) == record) return block->start;
  }
  return record;
}

}  // namespace oakum::scan
