// Packs blocks into huge pages by lifetime class, as Llama does (Maas et al., ASPLOS 2020).
//
// Each class fills one open page at a time, and those blocks are the page's residual ones. Once it
// is closed, a page has a deadline, and its gaps go only to blocks of shorter classes, which should
// be gone before the residual ones are. So no page is kept for longer than its class says.
#pragma once

#include "abi/segment.h"
#include "base/list.h"

namespace oakum::policy {

constexpr uint32_t kBlocksInHugePage = 32;

struct HugePage {
  HugePage* next;
  HugePage* previous;
  uint32_t live;  // a bit for each block
  uint32_t residual;
  Millis deadline;  // 0 for none
  abi::Lifetime lifetime;

  bool is_full() const { return live == ~0U; }
};

// The caller owns the pages' records.
class Packer {
 public:
  struct Spot {
    HugePage* page;  // null if there is no room
    uint32_t first_block;
  };

  struct Counters {
    uint64_t promoted;
    uint64_t demoted;
    uint64_t released;
  };

  // A large object takes a gap of the nearest class, and a span of small ones that of the longest,
  // since one misjudged object among its many keeps it all.
  Spot take_gap(uint32_t blocks, abi::Lifetime lifetime, bool is_large_object);
  Spot take_from_open_page(uint32_t blocks, abi::Lifetime lifetime, Millis now);
  // Gaps cost only address space and page tables, but those are limited too.
  bool may_add_page() const;
  // Closes the class's open page, if it has one.
  Spot take_from_new_page(HugePage* page, uint32_t blocks, abi::Lifetime lifetime, Millis now);

  // True if the page is now empty, and so no longer the packer's.
  bool release(Spot spot, uint32_t blocks, Millis now);
  void promote_overdue(Millis now);

  HugePage* first_page(abi::Lifetime lifetime) const { return of(lifetime).pages.front(); }
  size_t page_count(abi::Lifetime lifetime) const { return of(lifetime).page_count; }
  size_t gap_blocks_for(abi::Lifetime lifetime) const;

  Counters counters = {};

 private:
  struct Class {
    List<HugePage> pages;
    HugePage* open = nullptr;
    size_t page_count = 0;
    size_t live_blocks = 0;
  };

  Class& of(abi::Lifetime lifetime) { return classes_[static_cast<size_t>(lifetime)]; }
  const Class& of(abi::Lifetime lifetime) const { return classes_[static_cast<size_t>(lifetime)]; }
  static size_t gap_blocks_in(const Class& of_class);

  Spot take(HugePage* page, uint32_t blocks, bool residual);
  void close_open_page(abi::Lifetime lifetime, Millis now);
  void enter(HugePage* page);
  void leave(HugePage* page);
  void reclassify(HugePage* page, int step, Millis now);

  Class classes_[abi::kLifetimeCount] = {};
};

}  // namespace oakum::policy
