#include "spill/page_traits.h"

#include "spill/slice_table.h"

namespace oakum::page_traits {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAdviseDontNeedLocked = 24;

// Calls visit(start, bytes, traits) for each run of equal pages, and keeps what it changes.
template <typename Visit>
bool for_each_run(uintptr_t start, size_t bytes, Visit visit) {
  const arena::SpillRange* range = arena::range_containing(start, bytes);
  SliceTable* table = range != nullptr ? SliceTable::of(*range) : nullptr;
  if (table == nullptr || bytes == 0) return false;
  const size_t page_bytes = os::page_bytes();
  PageTraits* pages = table->pages + (start - range->start) / page_bytes;
  const size_t count = round_up(bytes, page_bytes) / page_bytes;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && pages[end] == pages[first]) ++end;
    PageTraits traits = pages[first];
    if (!visit(start + first * page_bytes, (end - first) * page_bytes, traits)) return false;
    const bool has_changed = !(traits == pages[first]);
    for (size_t page = first; has_changed && page < end; ++page) pages[page] = traits;
  }
  return true;
}

template <typename Change>
void note(uintptr_t start, size_t bytes, Change change) {
  for_each_run(start, bytes, [&](uintptr_t, size_t, PageTraits& traits) {
    change(traits);
    return true;
  });
}

bool replace(uintptr_t start, size_t bytes, PageTraits& traits) {
  const int protection = kReadWrite ^ traits.lacks_protection;
  if (!os::replace_with_anonymous(start, bytes, protection)) return false;
  if (traits.protection_key != 0) {
    os::call(SYS_pkey_mprotect, start, bytes, protection, traits.protection_key);
  }
  if (traits.is_not_dumped) os::advise(start, bytes, MADV_DONTDUMP);
  if (traits.is_not_forked) os::advise(start, bytes, MADV_DONTFORK);
  if (traits.is_wiped_on_fork) os::advise(start, bytes, MADV_WIPEONFORK);
  traits.is_replaced = true;
  return true;
}

bool discard(uintptr_t start, size_t bytes, int advice) {
  // Locked pages refuse this too, and the kernel then has the last word.
  if (advice != kAdviseDontNeedLocked && !os::advise(start, bytes, os::kAdviseCold)) return false;
  return for_each_run(start, bytes, [=](uintptr_t first, size_t run_bytes, PageTraits& traits) {
    return traits.is_replaced ? os::advise(first, run_bytes, advice)
                              : replace(first, run_bytes, traits);
  });
}

bool wipe_on_fork(uintptr_t start, size_t bytes) {
  return for_each_run(start, bytes, [](uintptr_t first, size_t run_bytes, PageTraits& traits) {
    traits.is_wiped_on_fork = true;
    SliceTable::of(*arena::range_containing(first, run_bytes))->has_pages_to_wipe.set(true);
    return !traits.is_replaced || os::advise(first, run_bytes, MADV_WIPEONFORK);
  });
}

}  // namespace

void note_protection(uintptr_t start, size_t bytes, int protection, int key) {
  note(start, bytes, [=](PageTraits& traits) {
    traits.lacks_protection = protection ^ kReadWrite;
    if (key != -1) traits.protection_key = key;
  });
}

void note_replacement(uintptr_t start, size_t bytes) {
  note(start, bytes, [](PageTraits& traits) { traits.is_replaced = true; });
}

bool advise(uintptr_t start, size_t bytes, int advice) {
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == kAdviseDontNeedLocked) {
    return discard(start, bytes, advice);
  }
  if (advice == MADV_WIPEONFORK) return wipe_on_fork(start, bytes);
  note(start, bytes, [=](PageTraits& traits) {
    if (advice == MADV_KEEPONFORK) traits.is_wiped_on_fork = false;
    if (advice == MADV_DONTDUMP || advice == MADV_DODUMP) {
      traits.is_not_dumped = advice == MADV_DONTDUMP;
    }
    if (advice == MADV_DONTFORK || advice == MADV_DOFORK) {
      traits.is_not_forked = advice == MADV_DONTFORK;
    }
  });
  return false;
}

void wipe_in_child() {
  for (const arena::SpillRange& range : arena::used_ranges()) {
    const SliceTable* table = SliceTable::of(range);
    if (table == nullptr || !table->has_pages_to_wipe.get()) continue;
    for_each_run(range.start, range.frontier.load(kRelaxed),
                 [](uintptr_t start, size_t bytes, PageTraits& traits) {
                   if (traits.is_wiped_on_fork && !traits.is_replaced && !traits.is_not_forked) {
                     replace(start, bytes, traits);
                   }
                   return true;
                 });
  }
}

}  // namespace oakum::page_traits
