#include "sites/unwinder.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "sites/eh_frame.h"
#include "sites/recent_steps.h"
#include "sites/step_table.h"
#include "support/random.h"

using namespace oakum;
using namespace oakum::sites;
using test::opaque;
using test::Random;

OAKUM_THREAD_LOCAL uint32_t os::locks_entered;

namespace {

void load_modules() {
  static ModuleTable tables[2];
  ModuleTable& modules = tables[unwinder::modules() == tables ? 1 : 0];
  modules.load(os::File::open("/proc/self/maps", O_RDONLY),
               os::File(memfd_create("scratch", MFD_CLOEXEC)));
  unwinder::install(&modules);
}

OAKUM_NOINLINE void compare_with_backtrace() {
  Stack ours{};
  CHECK(unwinder::unwind(OAKUM_CALLER_FRAME(), ours));
  void* theirs[abi::kMaxFrames + 1];  // the first is this function
  const uint32_t count = backtrace(theirs, abi::kMaxFrames + 1) - 1;
  CHECK_THAT(ours.size == count, "%u frames, not %u", ours.size, count);
  for (size_t index = 0; index < count; ++index) {
    CHECK_THAT(ours.frames[index] == address_of(theirs[index + 1]), "frame %zu differs", index);
  }
}

// Each call has a frame of another kind, chosen by `path`; the last one compares.
void descend(uint64_t path, int depth);

OAKUM_NOINLINE void with_saved_registers(uint64_t path, int depth) {
  const uint64_t kept[] = {opaque(path), opaque(path), opaque(path),
                           opaque(path), opaque(path), opaque(path)};
  descend(path, depth);
  CHECK((kept[0] ^ kept[1] ^ kept[2] ^ kept[3] ^ kept[4] ^ kept[5]) == 0);
}

OAKUM_NOINLINE void with_large_frame(uint64_t path, int depth) {
  char buffer[70'000];
  opaque(+buffer);
  descend(path, depth);
  opaque(+buffer);
}

OAKUM_NOINLINE void with_variable_frame(uint64_t path, int depth) {
  void* buffer = opaque(alloca(path % 5000 + 1));
  descend(path, depth);
  opaque(buffer);
}

OAKUM_NOINLINE void with_aligned_frame(uint64_t path, int depth) {
  alignas(128) char buffer[128];
  opaque(+buffer);
  descend(path, depth);
  opaque(+buffer);
}

// The distribution's own code.
OAKUM_NOINLINE void through_libc(uint64_t path, int depth) {
  struct Call {
    uint64_t path;
    int depth;
  } calls[] = {{path, depth}, {path, depth}};
  qsort(calls, 2, sizeof *calls, [](const void* first, const void*) {
    descend(static_cast<const Call*>(first)->path, static_cast<const Call*>(first)->depth);
    return 0;
  });
}

void descend(uint64_t path, int depth) {
  constexpr void (*kKinds[])(uint64_t, int) = {with_saved_registers, with_large_frame,
                                               with_variable_frame, with_aligned_frame,
                                               through_libc};
  if (depth == 0) return compare_with_backtrace();
  kKinds[path % 5](path / 5, depth - 1);
}

void* compare_many_stacks(void* = nullptr) {
  Random random = Random::seeded();
  for (int count = 0; count < 2000; ++count) descend(random.next(), count % 24);
  return nullptr;
}

// Bytes with nothing mapped on either side.
uint8_t* map_island(size_t bytes) {
  const size_t page = os::page_bytes();
  const uintptr_t start = os::map_anonymous(bytes + 2 * page);
  CHECK(start != 0 && mprotect(pointer_to(start), page, PROT_NONE) == 0);
  CHECK(mprotect(pointer_to(start + page + bytes), page, PROT_NONE) == 0);
  return pointer_to<uint8_t>(start + page);
}

constexpr size_t kIslandBytes = 64 * kKiB;

// One function of 4 KiB at the table's own address. Its frame is 16 bytes from its second byte on.
constexpr uint8_t kSoundTable[] = {1,    0x1b, 0x03, 0x3b, 16, 0, 0,    0, 1,    0,
                                   0,    0,    0,    0,    0,  0, 44,   0, 0,    0,  // the header
                                   20,   0,    0,    0,    0,  0, 0,    0, 1,    'z',
                                   'R',  0,    1,    0x78, 16, 1, 0x1b,  // the common entry
                                   0x0c, 7,    8,    0x90, 1,  0, 0,     // and its program
                                   20,   0,    0,    0,    28, 0, 0,    0, 0xcc, 0xff,
                                   0xff, 0xff, 0,    0x10, 0,  0, 0,   // the function's entry
                                   0x41, 0x0e, 16,   0,    0,  0, 0};  // and its program

}  // namespace

TEST(it_agrees_with_backtrace_on_code_without_frame_pointers) {
  load_modules();
  compare_many_stacks();
}

TEST(it_agrees_with_backtrace_on_another_thread) {
  load_modules();
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, compare_many_stacks, nullptr) == 0);
  pthread_join(thread, nullptr);
}

TEST(it_asks_for_modules_when_it_meets_unknown_code) {
  Stack stack{};
  CHECK(!unwinder::unwind(OAKUM_CALLER_FRAME(), stack) && unwinder::wants_modules.get());
}

TEST(a_damaged_table_causes_no_crash_and_no_hang) {
  uint8_t* table = map_island(kIslandBytes) + kIslandBytes - sizeof kSoundTable;
  const auto step_in_table = [=] { return find_step(address_of(table), address_of(table) + 100); };
  memcpy(table, kSoundTable, sizeof kSoundTable);
  CHECK(step_in_table().cfa_offset == 16 && step_in_table().return_address_offset == -8);

  Random random = Random::seeded();
  int refusals = 0;
  for (int count = 0; count < 50'000; ++count) {
    memcpy(table, kSoundTable, sizeof kSoundTable);
    for (uint64_t changes = random.between(1, 6); changes != 0; --changes) {
      table[random.below(sizeof kSoundTable)] = random.one_in(2) ? random.next() : random.below(24);
    }
    refusals += step_in_table().base == Step::kOutermost ? 1 : 0;
  }
  CHECK(refusals > 10'000);
}

TEST(an_unmapped_table_ends_the_stack) {
  const uintptr_t nothing = address_of(map_island(kIslandBytes)) + kIslandBytes;
  CHECK(find_step(nothing, nothing).base == Step::kOutermost);
  CHECK(find_step(8, 8).base == Step::kOutermost);
}

TEST(wrong_steps_over_a_garbage_stack_cause_no_crash_and_always_end) {
  Random random = Random::seeded();
  auto* stack = reinterpret_cast<uintptr_t*>(map_island(kIslandBytes));
  const auto draw_address = [&] {
    return random.one_in(8) ? random.next() : address_of(stack) + random.below(2 * kIslandBytes);
  };
  const auto draw_offset = [&] {
    return static_cast<int32_t>(random.one_in(8) ? random.next() : 8 * random.below(2048) - 4096);
  };
  for (size_t index = 0; index < kIslandBytes / sizeof *stack; ++index) {
    stack[index] = draw_address();
  }
  int steps = 0;
  for (int count = 0; count < 50'000; ++count) {
    Frame frame{1, address_of(stack + random.below(kIslandBytes / sizeof *stack)), draw_address()};
    StackWalker walker(frame.sp);
    for (uintptr_t below = frame.sp;
         walker.step(frame, {draw_offset(), draw_offset(), draw_offset(),
                             random.one_in(4) ? Step::kFramePointer : Step::kStackPointer});
         below = frame.sp, ++steps) {
      CHECK(frame.sp > below);
    }
  }
  CHECK(steps > 1000);
}

TEST(a_stack_that_was_cut_short_is_not_read_from_memory) {
  const uintptr_t stack = address_of(map_island(4 * kIslandBytes));
  constexpr Step kLongStep{2 * kIslandBytes, -8, 0, Step::kStackPointer};
  memset(pointer_to(stack), 1, 4 * kIslandBytes);
  OwnStack own;
  const auto can_step = [&] {
    Frame frame{1, stack + 64, 0};
    return StackWalker(frame.sp, own).step(frame, kLongStep);
  };
  CHECK(can_step());
  CHECK(mprotect(pointer_to(stack + kIslandBytes), 3 * kIslandBytes, PROT_NONE) == 0);
  CHECK(!can_step());
}

TEST(each_thread_knows_its_own_stack_and_no_other) {
  static uintptr_t first_stack;
  constexpr auto check = [](void*) -> void* {
    char deep[300'000];
    const uintptr_t sp = address_of(memset(opaque(+deep), 0, sizeof deep));
    OwnStack own;
    CHECK(!own.holds(address_of(map_island(kIslandBytes))) && !own.holds(first_stack));
    CHECK(own.holds(sp) && own.top() > sp + sizeof deep);
    first_stack = sp;
    return nullptr;
  };
  check(nullptr);
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, check, nullptr) == 0);
  pthread_join(thread, nullptr);
}

TEST(the_step_table_forgets_only_what_it_is_told_to) {
  constexpr int32_t kCount = 20'000;
  StepTable steps;
  for (int32_t pc = 1; pc < kCount; ++pc) steps.add(pc, {pc, -8, 0, Step::kStackPointer});
  steps.keep_only([](uintptr_t pc) { return pc % 3 != 0; });
  for (int32_t pc = 1; pc < kCount; ++pc) {
    const Step* step = steps.find(pc);
    CHECK(pc % 3 == 0 ? step == nullptr : step != nullptr && step->cfa_offset == pc);
  }
}

// The lock is never released, so a walk that waited for it would never end.
TEST(a_stack_that_was_seen_lately_is_unwound_without_the_lock) {
  load_modules();
  const Frame own = OAKUM_CALLER_FRAME();
  Stack first{};
  CHECK(unwinder::unwind(own, first) && first.size >= 3);
  // Only its start, or two of its frames might share a place in the cache.
  const unwinder::Bound bound{own.sp, {}};
  CHECK(unwinder::unwind(own, first, bound));
  os::Lock lock;
  lock.lock();
  alarm(60);
  Stack again{};
  CHECK(unwinder::unwind(own, again, bound, &lock) && again.size == 1 && again.frames[0] == own.pc);
}

TEST(the_cache_of_steps_returns_a_step_exactly_or_not_at_all) {
  static RecentSteps recent;
  Random random = Random::seeded();
  const auto offset = [&] { return static_cast<int32_t>(random.next()) >> random.between(8, 31); };
  int hits = 0;
  for (uintptr_t pc = 1; pc < 100'000; ++pc) {
    const Step step{offset(), offset(), offset(), static_cast<Step::Base>(random.below(3))};
    Step found{};
    CHECK(!recent.find(pc, found));
    recent.add(pc, step);
    if (!recent.find(pc, found)) continue;
    CHECK(found == step);
    if (++hits % 100 != 0) continue;
    recent.forget_all();
    CHECK(!recent.find(pc, found));
  }
  CHECK(hits > 10'000);
}

TEST(a_step_is_known_without_its_table_until_its_module_is_seen_to_be_gone) {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  CHECK_THAT(library != nullptr, "%s", dlerror());
  load_modules();
  const Frame own = OAKUM_CALLER_FRAME();
  const Frame foreign{address_of(dlsym(library, "ns_get16")) + 1, own.sp, own.fp};
  CHECK(unwinder::known_step(foreign.pc) == nullptr);
  Stack stack{};
  unwinder::unwind(own, stack);
  unwinder::unwind(foreign, stack);
  CHECK(dlclose(library) == 0 && !os::is_readable(foreign.pc));
  CHECK(unwinder::known_step(foreign.pc) != nullptr);
  load_modules();
  CHECK(unwinder::known_step(foreign.pc) == nullptr && unwinder::known_step(own.pc) != nullptr);
}
