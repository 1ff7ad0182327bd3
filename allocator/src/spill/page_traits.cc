#include "spill/page_traits.h"

#include "base/bitmap.h"
#include "heap/marks.h"
#include "heap/metadata.h"
#include "os/memory.h"
#include "spill/arena.h"

namespace oakum::page_traits {
namespace {

using heap::Mark;

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAdviseDontNeedLocked = 24;
constexpr size_t kTableBytes = heap::page_map::kFanOut * heap::kSliceBytes;

Published<bool> has_pages_to_wipe;

// Null if there is no table. This takes no lock, since a signal handler may make a memory call. A
// thread writes only the traits of its own objects' pages.
PageTraits* traits_of(uintptr_t page, bool may_create) {
  constexpr size_t kBytes = kTableBytes / os::kSmallestPageBytes * sizeof(PageTraits);
  heap::page_map::Leaf* leaf = heap::page_map::leaf_of(page);
  if (leaf == nullptr) return nullptr;
  std::atomic<PageTraits*>& link = leaf->traits;
  PageTraits* table = link.load(kAcquire);
  if (table == nullptr && may_create) {
    auto* made = static_cast<PageTraits*>(heap::metadata::allocate(kBytes));
    if (link.compare_exchange_strong(table, made, kAcquireRelease)) table = made;
    if (made != nullptr && table != made) heap::metadata::release(made, kBytes);
  }
  return table != nullptr ? table + page % kTableBytes / os::page_bytes() : nullptr;
}

// A fast-heap slice that is left alone will never be adopted, so it counts as replaced.
PageTraits read(uintptr_t page, bool is_watched) {
  const PageTraits* kept = traits_of(page, false);
  PageTraits traits = kept != nullptr ? *kept : PageTraits{};
  traits.is_replaced |= !is_watched && !heap::marks::has(Mark::kAdopted, page);
  return traits;
}

// Calls visit(start, bytes, traits) for each run of equal pages, and keeps what it changes.
template <typename Visit>
bool for_each_run(uintptr_t start, size_t bytes, Visit visit) {
  if (!are_kept_for(start, bytes)) return false;
  const bool is_watched = arena::range_containing(start, bytes) != nullptr;
  const size_t page_bytes = os::page_bytes();
  const uintptr_t limit = start + round_up(bytes, page_bytes);
  for (uintptr_t first = start, end = start; first < limit; first = end) {
    const PageTraits before = read(first, is_watched);
    while (end < limit && read(end, is_watched) == before) end += page_bytes;
    PageTraits traits = before;
    if (!visit(first, end - first, traits)) return false;
    for (uintptr_t page = first; !(traits == before) && page < end; page += page_bytes) {
      if (PageTraits* kept = traits_of(page, true)) *kept = traits;
    }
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

// Gives a new anonymous mapping the traits of the one that it took the place of.
void carry_over(uintptr_t start, size_t bytes, int protection, PageTraits& traits) {
  if (traits.protection_key != 0) {
    os::call(SYS_pkey_mprotect, start, bytes, protection, traits.protection_key);
  }
  if (traits.is_not_dumped) os::advise(start, bytes, MADV_DONTDUMP);
  if (traits.is_not_forked) os::advise(start, bytes, MADV_DONTFORK);
  if (traits.is_wiped_on_fork) os::advise(start, bytes, MADV_WIPEONFORK);
  traits.is_replaced = true;
}

bool replace(uintptr_t start, size_t bytes, PageTraits& traits) {
  const int protection = kReadWrite ^ traits.lacks_protection;
  if (!os::replace_with_anonymous(start, bytes, protection)) return false;
  carry_over(start, bytes, protection, traits);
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
    has_pages_to_wipe.set(true);
    return !traits.is_replaced || os::advise(first, run_bytes, MADV_WIPEONFORK);
  });
}

}  // namespace

bool are_kept_for(uintptr_t start, size_t bytes) {
  return bytes != 0 && heap::marks::has(Mark::kLeftAlone, start) &&
         (arena::range_containing(start, bytes) != nullptr ||
          heap::marks::any(Mark::kAdopted, start, bytes));
}

void forget(uintptr_t start, size_t bytes) {
  for (uintptr_t page = start; page < start + bytes; page += os::page_bytes()) {
    PageTraits* traits = traits_of(page, false);
    if (traits != nullptr && !(*traits == PageTraits{})) *traits = {};
  }
}

void note_protection(uintptr_t start, size_t bytes, int protection, int key) {
  note(start, bytes, [=](PageTraits& traits) {
    traits.lacks_protection = protection ^ kReadWrite;
    if (key != -1) traits.protection_key = key;
  });
}

void note_replacement(uintptr_t start, size_t bytes) {
  note(start, bytes, [](PageTraits& traits) { traits.is_replaced = true; });
}

void replace_with(Replacer replacer, uintptr_t start, size_t bytes, int protection) {
  for_each_run(start, bytes, [=](uintptr_t first, size_t run_bytes, PageTraits& traits) {
    if (!traits.is_replaced && replacer(first, run_bytes, protection)) {
      carry_over(first, run_bytes, protection, traits);
    }
    return true;
  });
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
  if (!has_pages_to_wipe.get()) return;
  const auto wipe = [](uintptr_t start, size_t bytes, PageTraits& traits) {
    if (traits.is_wiped_on_fork && !traits.is_replaced && !traits.is_not_forked) {
      replace(start, bytes, traits);
    }
    return true;
  };
  for (uintptr_t at = 0;
       (at = heap::marks::next_word(at + 1, Mark::kLeftAlone, Mark::kLeftAlone));) {
    for (const size_t slice : SetBits{heap::marks::word(Mark::kLeftAlone, at)}) {
      for_each_run(at + slice * heap::kSliceBytes, heap::kSliceBytes, wipe);
    }
  }
}

}  // namespace oakum::page_traits
