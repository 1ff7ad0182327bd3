#include "exact/sites.h"

#include "exact/imports.h"

namespace oakum::exact::site_table {
namespace {

constexpr size_t kIndexSize = size_t{2} * kMaxSites;
// The last places are kept for single frames, so that recursion cannot crowd out a whole function.
constexpr SiteId kMaxWholeStacks = kMaxSites - 8192;

// One more than a site's id, or 0. Release and acquire, here and on the count, publish its stack.
OAKUM_TABLE std::atomic<SiteId> by_hash[kIndexSize] = {};
std::atomic<SiteId> site_count;

bool same(const Stack& a, const Stack& b) {
  if (a.hash != b.hash || a.size != b.size) return false;
  uint64_t difference = 0;
  for (uint32_t i = 0; i < a.size; ++i) difference |= a.frames[i] ^ b.frames[i];
  return difference == 0;
}

// Leaves `place` where the search ended.
OAKUM_INLINE SiteId find(const Stack& stack, size_t& place) {
  for (place = stack.hash % kIndexSize;; place = (place + 1) % kIndexSize) {
    const SiteId id = by_hash[place].load(kAcquire) - 1;
    if (id == kNoSite || same(records[id].stack, stack)) return id;
  }
}

OAKUM_NOINLINE SiteId add(const Stack& whole) {
  const os::Guard guard(lock);
  const SiteId id = count();
  const Stack innermost{min(whole.size, 1U), mix_bits(whole.frames[0]), {whole.frames[0]}};
  const Stack& stack = id < kMaxWholeStacks ? whole : innermost;
  size_t place = 0;
  const SiteId found = find(stack, place);
  if (found != kNoSite || id == kMaxSites) return found;
  records[id].stack = stack;
  records[id].seen_in_part.set(stack.size == 0 || !imports::has_hooks(stack.frames[0]));
  site_count.store(id + 1, kRelease);
  by_hash[place].store(id + 1, kRelease);
  return id;
}

}  // namespace

SiteId find_or_add(const Stack& stack) {
  size_t place = 0;
  const SiteId id = find(stack, place);
  return OAKUM_LIKELY(id != kNoSite) ? id : add(stack);
}

SiteId count() { return site_count.load(kAcquire); }

}  // namespace oakum::exact::site_table
