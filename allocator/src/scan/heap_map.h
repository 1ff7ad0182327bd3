// Every span of a heap that stands still, with a few bits for each slot.
#pragma once

#include "heap/page_map.h"
#include "heap/pool.h"
#include "scan/mappings.h"

namespace oakum::scan {

// For 64 slots, lowest first.
struct SlotBits {
  uint64_t allocated;
  uint64_t retired;  // allocated, but freed into the quarantine; see HeapMap::find_retired()
  uint64_t marked;   // something that is reachable points into it, even if it is free
  uint64_t pending;  // marked, and yet to be read

  uint64_t live() const { return allocated & ~retired; }
  uint64_t unreachable() const { return live() & ~marked; }
};

struct Block {
  uintptr_t start;
  size_t slot_bytes;
  uint64_t inverse;  // 2^40 / slot_bytes, rounded up; 0 if it has one slot
  SlotBits* bits;
  const heap::Span* span;
  uint32_t slots;
  bool is_unsettled;  // a thread was changing it, so all its slots count as reachable
  bool is_on_disk;    // reading it may bring pages into RAM
  bool is_queued;
  bool was_read;

  size_t words() const { return (slots + 63) / 64; }
  uintptr_t end() const { return start + slots * slot_bytes; }
  uintptr_t address_of_slot(size_t slot) const { return start + slot * slot_bytes; }
  size_t slot_at(uintptr_t address) const { return (address - start) * inverse >> 40; }
  bool has(uint64_t SlotBits::*kind, size_t slot) const {
    return (bits[slot / 64].*kind >> (slot % 64) & 1) != 0;
  }
  // Null unless it is a pool's.
  const heap::WatchedSpan* pooled() const {
    return span->kind == heap::SpanKind::kWatched ? static_cast<const heap::WatchedSpan*>(span)
                                                  : nullptr;
  }
};

class HeapMap {
 public:
  // Makes the mappings that hold objects or roots readable. False if it cannot, or memory is short.
  bool build(Mappings& mappings);

  // Fills in SlotBits::retired, which is otherwise all zero.
  void find_retired();

  // In rising order of address.
  Block* begin() const { return blocks_.begin(); }
  Block* end() const { return blocks_.end(); }

  // Null unless the address is in a slot.
  OAKUM_INLINE Block* block_at(uintptr_t address) const {
    if (address - lowest_ >= extent_) return nullptr;
    const uint32_t* leaf = leaves_[address >> 32];
    const uint32_t number = leaf != nullptr ? leaf[heap::page_map::index_of(address)] : 0;
    return number != 0 && address < blocks_[number - 1].end() ? &blocks_[number - 1] : nullptr;
  }

  // True also for an address that was in no slot, since nothing is known of that.
  bool is_marked(uintptr_t address) const {
    const Block* block = block_at(address);
    return block == nullptr || block->has(&SlotBits::marked, block->slot_at(address));
  }

  // Addresses that the allocator itself was holding, and that count as roots.
  const Array<uintptr_t>& in_transit() const { return in_transit_; }

  // realloc moves a huge object by mremap, and for a moment then holds nothing but its record. So a
  // root that is such a record stands for the object. Any other word is returned as it is.
  uintptr_t object_of_record(uintptr_t word) const {
    return word >= lowest_record_ && word <= highest_record_ ? search_huge(word) : word;
  }

 private:
  uintptr_t search_huge(uintptr_t record) const;
  void add_block(const heap::Span& span);
  bool index_blocks();
  bool open_mappings(Mappings& mappings);
  void find_allocated(Block& block);
  bool take_free_list(const void* head, size_t length, const Block* only_in, size_t slot_bytes);
  void take_cached_slots();

  Array<Block> blocks_;
  Array<SlotBits> bits_;
  Array<uint32_t*> leaves_;  // as in the page map, of one more than a block's index
  Array<uintptr_t> in_transit_;
  Array<const Block*> huge_;
  uintptr_t lowest_record_ = ~uintptr_t{0};
  uintptr_t highest_record_ = 0;
  uintptr_t lowest_ = 0;
  size_t extent_ = 0;
};

}  // namespace oakum::scan
