#include "walk/walker.h"

#include <dlfcn.h>
#include <malloc.h>

#include "support/process.h"

namespace test {
namespace {

constexpr size_t kChurnSlots = 1024;
constexpr size_t kSlotCount = 1 << 20;

// The hoard comes after the churning slots.
Slot slots[kSlotCount];
size_t slots_used = kChurnSlots;  // relaxed, as each slot has its own lock
bool hole_was_refilled;           // relaxed

size_t used_slots() { return __atomic_load_n(&slots_used, __ATOMIC_RELAXED); }

template <typename Signature>
Signature* look_up(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  CHECK_THAT(function != nullptr, "no %s: preload the checked library", name);
  return reinterpret_cast<Signature*>(function);
}

// What one libc or the other lacks, so that it cannot be linked against.
struct LateBound {
  void (*check_heap)();
  void* (*pvalloc)(size_t);
  int (*malloc_trim)(size_t);
  void (*free_sized)(void*, size_t);
} late;

pthread_once_t late_once = PTHREAD_ONCE_INIT;

const LateBound& bound() {
  pthread_once(&late_once, [] {
    late = {look_up<void()>("oakum_check_heap"), look_up<void*(size_t)>("pvalloc"),
            look_up<int(size_t)>("malloc_trim"), look_up<void(void*, size_t)>("free_sized")};
  });
  return late;
}

void* aligned_by_posix(size_t alignment, size_t bytes) {
  void* start = nullptr;
  CHECK(posix_memalign(&start, alignment, bytes) == 0);
  return start;
}

void* zeroed(size_t count, size_t size) {
  void* start = calloc(count, size);
  check_zeroed(start, count * size);
  return start;
}

// Each is a call site of its own, with sizes from one class.
struct HoardSite {
  size_t least_bytes;
  size_t most_bytes;
  size_t rarity;
  void* (*allocate)(size_t bytes);
};

constexpr HoardSite kHoardSites[] = {
    {33, 48, 1, [](size_t bytes) { return opaque(malloc(bytes)); }},
    {513, 640, 1, [](size_t bytes) { return zeroed(1, bytes); }},
    {3600, 4096, 4, [](size_t bytes) { return opaque(memalign(256, bytes)); }},
    {17000, 20000, 16, [](size_t bytes) { return opaque(realloc(malloc(8), bytes)); }},
    {33 * kKiB, 300 * kKiB, 128, [](size_t bytes) { return zeroed(bytes, 1); }},
    {kMiB, 3 * kMiB, 2048, [](size_t bytes) { return opaque(realloc(malloc(8), bytes)); }},
};

}  // namespace

// Mostly small, and often within a byte or two of a boundary between classes.
size_t Walker::draw_size() {
  if (random_.one_in(64)) return 0;
  const size_t bits = random_.one_in(1000) ? random_.between(21, 26)
                      : random_.one_in(16) ? random_.between(13, 20)
                                           : random_.between(2, 12);
  const size_t quarter = size_t{1} << (bits - 2);
  return random_.one_in(3) ? quarter * random_.between(2, 4) + random_.below(3) - 1
                           : random_.below(4 * quarter);
}

Object Walker::allocate() {
  const size_t bytes = draw_size();
  const size_t alignment = size_t{8} << random_.below(random_.one_in(16) ? 20 : 10);
  const size_t page = getpagesize();
  const size_t count = random_.between(1, 7);
  const size_t size = bytes / count;
  const uint64_t pattern = random_.next();
  switch (random_.below(16)) {
    case 0:
      return Object::adopt(memalign(alignment, bytes), bytes, alignment, pattern);
    case 1:
      return Object::adopt(aligned_alloc(alignment, bytes), bytes, alignment, pattern);
    case 2:
      return Object::adopt(aligned_by_posix(alignment, bytes), bytes, alignment, pattern);
    case 3:
      return Object::adopt(valloc(bytes), bytes, page, pattern);
    case 4:
      return Object::adopt(bound().pvalloc(bytes), (bytes + page - 1) / page * page, page, pattern);
    case 5:
      return Object::adopt(realloc(nullptr, bytes), bytes, 1, pattern);
    case 6:
      return Object::adopt(reallocarray(nullptr, count, size), count * size, 1, pattern);
    case 7:
    case 8:
    case 9:
      return Object::adopt(zeroed(count, size), count * size, 1, pattern);
    default:
      return Object::adopt(malloc(bytes), bytes, 1, pattern);
  }
}

void Walker::resize(Object& object, size_t bytes) {
  void* moved = bytes % 4 == 0 ? reallocarray(opaque(object.start), 4, bytes / 4)
                               : realloc(opaque(object.start), bytes);
  if (moved == nullptr && bytes == 0) {
    object = {};  // glibc's way
    return;
  }
  object.check_copy(moved, bytes);
  object = Object::adopt(moved, bytes, 1, random_.next());
}

void Walker::step(Slot& slot) {
  if (!slot.try_lock()) return;
  Object& object = slot.object;
  if (object.start == nullptr) {
    object = allocate();
    return slot.unlock();
  }
  object.check();
  switch (random_.below(8)) {
    case 0:
      object.fill(random_.next());
      break;
    case 1:
      resize(object, draw_size());
      break;
    case 2:
      resize(object, object.usable_bytes + random_.below(object.usable_bytes / 2));
      break;
    case 3:
      resize(object, object.usable_bytes - random_.below(object.usable_bytes));
      break;
    case 4:
      bound().free_sized(object.start, object.usable_bytes);
      object = {};
      break;
    default:
      free(object.start);
      object = {};
  }
  slot.unlock();
}

void Walker::churn(size_t steps) {
  for (size_t done = 0; done < steps; ++done) {
    step(slots[random_.below(kChurnSlots)]);
    if (random_.one_in(200)) bound().check_heap();
    if (random_.one_in(5000)) bound().malloc_trim(0);
  }
}

size_t Walker::hoard_one() {
  const HoardSite& site = kHoardSites[random_.below(sizeof kHoardSites / sizeof *kHoardSites)];
  if (!random_.one_in(site.rarity)) return 0;
  const size_t bytes = random_.between(site.least_bytes, site.most_bytes);
  Object object{};
  for (uintptr_t hole = 0;; hole = address_of(object.start), free(object.start)) {
    object = Object::adopt(site.allocate(bytes), bytes, 1, random_.next());
    if (may_look_for_refill_ && hole == address_of(object.start)) {
      may_look_for_refill_ = false;
      if (backing_of(object.start) == Backing::kSharedSpillFile) {
        __atomic_store_n(&hole_was_refilled, true, __ATOMIC_RELAXED);
      }
    }
    if (!random_.one_in(3)) break;
  }
  const size_t index = __atomic_fetch_add(&slots_used, 1, __ATOMIC_RELAXED);
  CHECK_THAT(index < kSlotCount, "the hoard grew to its bound in vain");
  Slot& slot = slots[index];
  if (slot.try_lock()) {
    free(slot.object.start);  // another walker may have got here first
    slot.object = object;
    slot.unlock();
  } else {
    free(object.start);
  }
  return bytes;
}

void Walker::hoard(size_t bytes) {
  may_look_for_refill_ = !refilled_a_hole();  // once, because it reads /proc
  for (size_t added = 0; added < bytes;) added += hoard_one();
  bound().check_heap();
}

void Walker::disturb_hoard(size_t steps) {
  for (size_t done = 0; done < steps; ++done) step(slots[random_.below(used_slots())]);
  bound().check_heap();
}

void Walker::use_hoard(size_t objects) {
  const size_t end = used_slots();
  for (size_t index = end > objects ? end - objects : 0; index < end; ++index) {
    Slot& slot = slots[index];
    if (!slot.try_lock()) continue;
    if (slot.object.start != nullptr) {
      slot.object.check();
      slot.object.fill(random_.next());
    }
    slot.unlock();
  }
}

bool Walker::refilled_a_hole() { return __atomic_load_n(&hole_was_refilled, __ATOMIC_RELAXED); }

void Walker::check_everything() {
  check_all(slots, used_slots());
  bound().check_heap();
}

void Walker::free_everything() {
  check_everything();
  for (Slot* slot = slots; slot != slots + used_slots(); ++slot) {
    if (slot->locked) continue;
    free(slot->object.start);
    slot->object = {};
  }
  slots_used = kChurnSlots;
  bound().check_heap();
}

}  // namespace test
