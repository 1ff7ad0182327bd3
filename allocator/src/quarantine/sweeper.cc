#include "quarantine/sweeper.h"

#include "pause/pause.h"
#include "quarantine/quarantine_policy.h"
#include "quarantine/sweep.h"
#include "scan/kernel_roots.h"
#include "service/service.h"
#include "spill/disk.h"
#include "spill/slice_table.h"

namespace oakum::sweeper {
namespace {

constexpr Millis kRetryForbiddenAfter = 2 * kSecond;

// These outlive a keeper, so that the next one uses their mappings again.
OAKUM_TABLE scan::Sweep the_sweep;
scan::Mappings swept_mappings;
scan::KernelRoots swept_kernel;
scan::Array<uintptr_t> kernel_words;

int swept_process;
size_t bytes_from_disk;

scan::Sweep::Means means;
Millis forbidden_until;
const char* refusal;
uint64_t used_ns;

// Whether the slice's unmapped pages are those of our spill file.
bool is_backed_by_spill_file(const arena::SpillRange& range, uintptr_t address) {
  if (range.state.get() == arena::SpillRange::kInherited) return false;
  const SliceTable* table = SliceTable::of(range);
  if (table == nullptr) return true;
  const SliceRecord& slice = table->slices[(address - range.start) / heap::kSliceBytes];
  return slice.age.phase != policy::Phase::kDetached && !slice.is_cold;
}

// The pages lie in one slice.
const void* read_unmapped(uintptr_t start, size_t bytes, void* buffer) {
  const arena::SpillRange* range = arena::range_containing(start, bytes);
  uint8_t resident[heap::kSliceBytes / os::kSmallestPageBytes] = {};
  if (range == nullptr || os::call(SYS_mincore, start, bytes, resident) != 0) return nullptr;
  const size_t before = bytes_from_disk;
  for (size_t page = 0; page < bytes / os::page_bytes(); ++page) {
    bytes_from_disk += (resident[page] & 1) == 0 ? os::page_bytes() : 0;
  }
  if (bytes_from_disk > policy::quarantine::kMostSweptFromDiskBytes) return nullptr;
  if (!is_backed_by_spill_file(*range, start)) return pointer_to(start);

  const int file = disk::file().number();
  const uint64_t offset = range->file_offset + (start - range->start);
  const bool uses_disk = bytes_from_disk != before;
  if (uses_disk) os::call(SYS_fadvise64, file, 0, 0, POSIX_FADV_RANDOM);
  const long count = os::call(SYS_pread64, file, buffer, bytes, offset);
  if (uses_disk) os::call(SYS_fadvise64, file, offset, bytes, POSIX_FADV_DONTNEED);
  return count == static_cast<long>(bytes) ? buffer : nullptr;
}

// Those in registers, and with the kernel. A parked thread's registers are on its stack.
bool add_outside_roots(bool is_paused) {
  const os::Thread thread{swept_process,
                          is_paused ? os::pause::first_held_thread() : swept_process};
  swept_kernel.find_sets(thread);
  kernel_words.clear();
  if (!swept_kernel.read(thread, kernel_words) || kernel_words.is_incomplete()) return false;
  for (const uintptr_t word : kernel_words) the_sweep.add_root(word);
  const auto add = [](uint64_t word) { the_sweep.add_root(word); };
  return !is_paused || os::pause::for_each_register(add);
}

Result sweep(bool is_parked) {
  bool is_complete = false;
  const auto work = [&] {
    const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bytes_from_disk = 0;
    is_complete = add_outside_roots(!is_parked) && scan::read_mappings(swept_mappings) &&
                  the_sweep.run(swept_mappings);
    used_ns += os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
  };
  if (is_parked) {
    work();
  } else {
    const os::pause::Result pause = os::pause::run(work, service::worker_thread.id());
    if (pause.outcome == os::pause::Outcome::kForbidden) {
      forbidden_until = os::monotonic_ms() + kRetryForbiddenAfter;
      refusal = pause.reason;
    }
    if (pause.outcome != os::pause::Outcome::kDone) return {pause.reason, false};
  }
  if (!is_complete) return {"some of the program's memory cannot be read", true};
  return {nullptr, false};
}

}  // namespace

void open() {
  swept_process = os::process_id();
  forbidden_until = used_ns = 0;
  means.page_map = os::File::open("/proc/thread-self/pagemap", O_RDONLY);
  means.memory = os::File::open("/proc/thread-self/mem", O_RDONLY);
  means.read_unmapped = read_unmapped;
}

Result run(heap::QuarantineBitmap* batch, bool is_parked, uint64_t most_bytes) {
  if (!is_parked && os::monotonic_ms() < forbidden_until) return {refusal, false};
  means.most_root_bytes = most_bytes;
  const Result result =
      the_sweep.prepare(batch, means) ? sweep(is_parked) : Result{"memory is short", false};
  the_sweep.tidy();
  return result;
}

uint64_t cpu_ns() { return used_ns; }

}  // namespace oakum::sweeper
