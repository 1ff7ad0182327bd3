// Objects in the spill file must act like the anonymous memory that the program expects.
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr size_t kObjectBytes = 256 * kKiB;
constexpr size_t kRangeOffset = 64 * kKiB;  // whole pages of any size, as large objects are aligned
constexpr size_t kRangeBytes = 64 * kKiB;

void check_zeroes_just_its_range(int (*discard)(void*, size_t)) {
  Leak leak(kObjectBytes);
  leak.grow_until_spilled();
  uint8_t* object = leak.newest();
  const uint8_t filling = object[0];
  CHECK(discard(object + kRangeOffset, kRangeBytes) == 0);
  CHECK(is_filled_with(object + kRangeOffset, kRangeBytes, 0));

  memset(object + kRangeOffset, filling, kRangeBytes);
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}

}  // namespace

TEST_WITH(the_programs_own_madvise_dontneed_gives_zeroes, SPILL_AT_ONCE) {
  check_zeroes_just_its_range(
      [](void* start, size_t bytes) { return madvise(start, bytes, MADV_DONTNEED); });
}

TEST_WITH(it_gives_zeroes_as_a_plain_system_call_too, SPILL_AT_ONCE) {
  check_zeroes_just_its_range([](void* start, size_t bytes) {
    return static_cast<int>(syscall(SYS_madvise, start, bytes, MADV_DONTNEED));
  });
}

TEST_WITH(the_programs_own_madvise_free_succeeds, SPILL_AT_ONCE) {
  Leak leak(kObjectBytes);
  leak.grow_until_watched();
  CHECK(madvise(leak.newest() + kRangeOffset, kRangeBytes, MADV_FREE) == 0);
  leak.rewrite(1);
  CHECK(leak.is_intact());
}

TEST_WITH(the_programs_own_mprotect_outlasts_ageing_and_forks, SPILL_AT_ONCE) {
  Leak leak(kObjectBytes);
  leak.grow_until_watched();
  static uint8_t* guarded = leak.newest() + kRangeOffset;
  CHECK(mprotect(guarded, kRangeBytes, PROT_READ) == 0);
  leak.grow_until_spilled();

  const Outcome writing = run_in_child([] { *opaque(guarded) = 0; });
  CHECK(WIFSIGNALED(writing.wait_status) && WTERMSIG(writing.wait_status) == SIGSEGV);
  CHECK(!mapping_has_flag(guarded, " wr"));
  CHECK(leak.is_intact());

  CHECK(mprotect(guarded, kRangeBytes, PROT_READ | PROT_WRITE) == 0);
  leak.rewrite(1);
  next_totals();
  CHECK(leak.is_intact());
}

// A direct read that is in flight when its buffer turns private would be lost.
TEST_WITH(buffers_aligned_for_direct_io_are_never_in_the_spill_file, SPILL_AT_ONCE) {
  // Both alignments come from one call site, so that site is certainly routed.
  const auto allocate_pair = [](size_t bytes) {
    void* object = nullptr;
    for (size_t alignment = opaque(size_t{512}); alignment >= 256;
         alignment = opaque(alignment / 2)) {
      object = memalign(alignment, bytes);
      CHECK(alignment == 256 || backing_of(object) == Backing::kOther);
    }
    return object;
  };
  Leak(16 * kKiB, allocate_pair).grow_until_watched();
  Leak(kObjectBytes, allocate_pair).grow_until_watched();
}

// Its addresses are never used again, so a heap that swings would gather page tables for ever.
TEST_WITH(freed_memory_gives_its_page_tables_back, "OAKUM_STALE_AFTER=1h") {
  constexpr size_t kBytes = 128 * kMiB;
  constexpr size_t kTableBytes = kBytes / 512;
  const auto tables = [] { return field_of("/proc/self/status", "VmPTE:") * kKiB; };
  void* probe = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(probe != MAP_FAILED && madvise(probe, kBytes, MADV_NOHUGEPAGE) == 0);
  CHECK(is_filled_with(probe, kBytes, 0));
  uint64_t before = tables();
  CHECK(madvise(probe, kBytes, MADV_DONTNEED) == 0);
  if (tables() + kTableBytes / 2 > before) skip("this kernel keeps empty page tables");

  Leak leak(16 * kKiB);
  leak.grow_until_watched();
  const size_t first = leak.size();
  leak.grow(kBytes);
  before = tables();
  for (size_t index = first; index + 1 < leak.size(); ++index) free(leak[index]);
  CHECK(eventually([&] { return tables() + kTableBytes / 2 <= before; }));
}
