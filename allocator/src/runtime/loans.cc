#include "runtime/loans.h"

#include "os/own_memory.h"
#include "runtime/disk.h"
#include "runtime/ledger.h"

namespace oakum::runtime::loans {
namespace {

namespace arena = heap::arena;
using heap::kSliceBytes;

constexpr size_t kMaxLoans = 1024;  // each takes a mapping
constexpr uint64_t kWorkPerPauseNs = 1'000'000;
constexpr int kMoveAndLeave = MREMAP_MAYMOVE | 4;  // MREMAP_DONTUNMAP, for files since Linux 5.13

// Offsets are bytes from the lane's start.
struct Loan {
  const arena::Lane* lane;
  size_t first;
  size_t end;
  uintptr_t aside;  // where the shared mapping of `first` waits
  // Volatile, since whoever writes them may be killed at any instruction.
  volatile size_t lent_from;
  volatile size_t in_doubt_to;  // from `lent_from`, a system call may or may not have switched it

  uintptr_t home_of(size_t offset) const { return lane->start + offset; }
  uintptr_t aside_of(size_t offset) const { return aside + (offset - first); }
};

OAKUM_TABLE Loan all_loans[kMaxLoans] = {};
Published<size_t> loan_count;

void make_permanent(const Loan& loan) {
  Ledger& ledger = *Ledger::of(*loan.lane);
  const auto now = static_cast<policy::Instant>(os::monotonic_ms());
  for (size_t index = loan.lent_from / kSliceBytes;
       loan.lent_from != loan.end && index < loan.end / kSliceBytes; ++index) {
    ledger.slices[index].private_pages.set(kSliceBytes / os::page_bytes());
    policy::note_remapped(ledger.slices[index].age, now);
    ledger.revisit_soon(index);
    if (heap::WatchedSpan* span = span_at(*loan.lane, index)) span->shared_from = span->capacity;
  }
}

void close_last_loan() {
  const Loan& loan = all_loans[loan_count.get() - 1];
  if (loan.aside != 0) os::own_memory::unmap(loan.aside, loan.end - loan.first);
  loan_count.subtract(1);
}

// A run that cannot be moved aside stays private for good.
bool lend_run(const arena::Lane& lane, size_t first, size_t end) {
  const size_t bytes = end - first;
  Loan& loan = all_loans[loan_count.get()];
  new (&loan) Loan{&lane, first, end, 0, first, end};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  loan_count.add(1);
  if (loan_count.get() < kMaxLoans) {
    const long moved = os::call(SYS_mremap, loan.home_of(first), bytes, bytes, kMoveAndLeave, 0);
    if (!os::failed(moved)) os::own_memory::adopt(loan.aside = moved, bytes);
  }
  const bool is_private =
      disk::file().remap_private(loan.home_of(first), bytes, lane.file_offset + first);
  if (!is_private) loan.lent_from = end;
  loan.in_doubt_to = 0;
  if (loan.aside == 0) {
    make_permanent(loan);
    close_last_loan();
  }
  return is_private;
}

size_t private_bytes_of(const Ledger& ledger, size_t index) {
  if (ledger.groups[index / kGroupSlices].retired) return kSliceBytes;
  return ledger.slices[index].private_pages.get() * os::page_bytes();
}

bool lend_lane(const arena::Lane& lane, const Ledger& ledger) {
  for (size_t index = 0; index < ledger.lent_slices;) {
    const size_t first = index * kSliceBytes + private_bytes_of(ledger, index);
    if (first == ++index * kSliceBytes) continue;
    bool has_span = span_at(lane, index - 1) != nullptr;
    for (; index < ledger.lent_slices && private_bytes_of(ledger, index) == 0; ++index) {
      has_span = has_span || span_at(lane, index) != nullptr;
    }
    if (has_span && !lend_run(lane, first, index * kSliceBytes)) return false;
  }
  return true;
}

// Only a shared mapping can be duplicated.
bool is_shared(uintptr_t address) {
  const long copy = os::call(SYS_mremap, address, 0, os::page_bytes(), MREMAP_MAYMOVE);
  if (!os::failed(copy)) os::unmap(copy, os::page_bytes());
  return copy != -EINVAL;
}

// Does to the shared mapping what the program did to the private one. Returns how far it came.
size_t replay(const Loan& loan, const os::MemoryGauges& gauges, uint64_t deadline_ns) {
  const size_t page_bytes = os::page_bytes();
  uint64_t entries[1024] = {};
  size_t offset = loan.lent_from;
  while (offset < loan.end) {
    const size_t pages = min((loan.end - offset) / page_bytes, sizeof entries / sizeof *entries);
    if (!gauges.read_page_map(loan.home_of(offset), pages, entries)) break;
    bool has_worked = true;
    for (size_t page = 0; page < pages; ++page, offset += page_bytes) {
      if (has_worked && offset % kSliceBytes == 0 && offset != loan.lent_from) {
        if (os::clock_ns(CLOCK_MONOTONIC) >= deadline_ns) return offset;
        has_worked = false;
      }
      if (!os::MemoryGauges::is_present(entries[page]) ||
          span_at(*loan.lane, offset / kSliceBytes) == nullptr) {
        continue;
      }
      has_worked = true;
      if (os::MemoryGauges::is_anonymous(entries[page])) {
        __builtin_memcpy(pointer_to(loan.aside_of(offset)), pointer_to(loan.home_of(offset)),
                         page_bytes);
      } else {
        static_cast<void>(*pointer_to<volatile char>(loan.aside_of(offset)));
      }
    }
  }
  return max<size_t>(round_down(offset, kSliceBytes), loan.lent_from);
}

bool move_home(Loan& loan, size_t end) {
  const size_t first = loan.lent_from;
  const size_t bytes = end - first;
  loan.in_doubt_to = end;
  // A move that fails late has unmapped its target.
  const bool is_home =
      !os::failed(os::call(SYS_mremap, loan.aside_of(first), bytes, bytes,
                           kMoveAndLeave | MREMAP_FIXED, loan.home_of(first))) ||
      disk::file().map_shared(loan.home_of(first), bytes, loan.lane->file_offset + first);
  if (is_home) loan.lent_from = end;
  loan.in_doubt_to = 0;
  return is_home;
}

}  // namespace

// Even slices that will not be lent must wait, lest their file ranges be given back under the
// marker.
void begin() {
  for (size_t index = 0; index < arena::lanes_used.get(); ++index) {
    Ledger* ledger = catch_up(arena::lanes[index], os::monotonic_ms());
    if (ledger != nullptr) ledger->lent_slices = ledger->slice_count;
  }
}

bool lend() {
  for (size_t index = 0; index < arena::lanes_used.get(); ++index) {
    const arena::Lane& lane = arena::lanes[index];
    const Ledger* ledger = Ledger::of(lane);
    if (ledger == nullptr || lane.state.get() == arena::Lane::kInherited) continue;
    if (!lend_lane(lane, *ledger)) return false;
  }
  return true;
}

void recover() {
  for (size_t index = 0; index < loan_count.get(); ++index) {
    Loan& loan = all_loans[index];
    if (loan.in_doubt_to > loan.lent_from && is_shared(loan.home_of(loan.lent_from))) {
      loan.lent_from = loan.in_doubt_to;
    }
    loan.in_doubt_to = 0;
  }
}

bool any() {
  for (size_t index = 0; index < loan_count.get(); ++index) {
    if (all_loans[index].lent_from != all_loans[index].end) return true;
  }
  return false;
}

bool give_back(const os::MemoryGauges& gauges) {
  const uint64_t deadline_ns = os::clock_ns(CLOCK_MONOTONIC) + kWorkPerPauseNs;
  for (size_t index = loan_count.get(); index-- > 0;) {
    Loan& loan = all_loans[index];
    if (loan.lent_from == loan.end) continue;
    const size_t end = loan.aside != 0 ? replay(loan, gauges, deadline_ns) : loan.lent_from;
    if (end == loan.lent_from || !move_home(loan, end)) return false;
    if (os::clock_ns(CLOCK_MONOTONIC) >= deadline_ns) break;
  }
  return true;
}

void keep_private() {
  while (loan_count.get() != 0) {
    make_permanent(all_loans[loan_count.get() - 1]);
    close_last_loan();
  }
}

void end() {
  while (loan_count.get() != 0) close_last_loan();
  for (size_t index = 0; index < arena::lanes_used.get(); ++index) {
    if (Ledger* ledger = Ledger::of(arena::lanes[index])) ledger->lent_slices = 0;
  }
}

}  // namespace oakum::runtime::loans
