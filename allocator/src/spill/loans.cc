#include "spill/loans.h"

#include <algorithm>

#include "os/own_memory.h"
#include "spill/disk.h"
#include "spill/slice_table.h"

namespace oakum::loans {
namespace {

using heap::kSliceBytes;

constexpr size_t kMaxLoans = 1024;  // each takes a mapping
constexpr uint64_t kWorkPerPauseNs = 1'000'000;
constexpr uint64_t kWorkToPrepareNs = 4'000'000;
constexpr int kMoveAndLeave = MREMAP_MAYMOVE | os::kRemapAndLeave;

// Offsets are bytes from the range's start.
struct Loan {
  const arena::SpillRange* range;
  size_t first;
  size_t end;
  uintptr_t aside;  // where the shared mapping of `first` waits
  // Volatile, since whoever writes them may be killed at any instruction.
  volatile size_t lent_from;
  volatile size_t in_doubt_to;  // from `lent_from`, a system call may or may not have switched it
  size_t prepared_to;

  uintptr_t home_of(size_t offset) const { return range->start + offset; }
  uintptr_t aside_of(size_t offset) const { return aside + (offset - first); }
};

OAKUM_TABLE Loan all_loans[kMaxLoans] = {};
Published<size_t> loan_count;

size_t end_of_slice(size_t offset) { return round_down(offset, kSliceBytes) + kSliceBytes; }

bool is_kept(const Loan& loan, size_t offset) {
  return is_wholly_private(*loan.range, SliceTable::of(*loan.range)->slices[offset / kSliceBytes]);
}

void keep_slice(const Loan& loan, size_t offset, Millis now) {
  SliceTable::of(*loan.range)
      ->note_private(offset / kSliceBytes, kSliceBytes / os::page_bytes(), now);
}

void make_permanent(const Loan& loan) {
  const Millis now = os::monotonic_ms();
  for (size_t offset = loan.lent_from; offset < loan.end; offset = end_of_slice(offset)) {
    keep_slice(loan, offset, now);
    heap::WatchedSpan* span = span_at(*loan.range, offset / kSliceBytes);
    if (span != nullptr) span->shared_from = span->capacity;
  }
}

void close_last_loan() {
  const Loan& loan = all_loans[loan_count.get() - 1];
  if (loan.aside != 0) os::own_memory::unmap(loan.aside, loan.end - loan.first);
  loan_count.subtract(1);
}

// Lends as much of a run's start as lies in one mapping, which the program's hints may have split.
// Returns where that ends, or `first` if it stays shared. What cannot be moved aside stays private
// for good.
size_t lend_some(const arena::SpillRange& range, size_t first, size_t end) {
  Loan& loan = all_loans[loan_count.get()];
  new (&loan) Loan{&range, first, end, 0, first, end, 0};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  loan_count.add(1);
  while (loan_count.get() < kMaxLoans) {
    const size_t bytes = end - first;
    const long moved = os::call(SYS_mremap, loan.home_of(first), bytes, bytes, kMoveAndLeave, 0);
    if (!os::failed(moved)) os::own_memory::adopt(loan.aside = moved, bytes);
    if (moved != -EFAULT || end == end_of_slice(first)) break;
    end = end_of_slice(first + (end - end_of_slice(first)) / 2);
    loan.end = end;
    loan.in_doubt_to = end;
  }
  const bool is_private = disk::file().remap_private_at_once(loan.home_of(first), end - first,
                                                             range.file_offset + first);
  if (!is_private) loan.lent_from = end;
  loan.in_doubt_to = 0;
  if (loan.aside == 0) {
    make_permanent(loan);
    close_last_loan();
  }
  return is_private ? end : first;
}

bool lend_run(const arena::SpillRange& range, size_t first, size_t end) {
  while (first != end) {
    const size_t reached = lend_some(range, first, end);
    if (reached == first) return false;
    first = reached;
  }
  return true;
}

size_t private_bytes_of(const SliceTable& table, size_t index) {
  if (table.groups[index / kGroupSlices].retired) return kSliceBytes;
  return table.slices[index].private_pages.get() * os::page_bytes();
}

bool lend_range(const arena::SpillRange& range, const SliceTable& table) {
  for (size_t index = 0; index < table.lent_slices;) {
    const size_t first = index * kSliceBytes + private_bytes_of(table, index);
    if (first == ++index * kSliceBytes) continue;
    bool has_span = span_at(range, index - 1) != nullptr;
    for (; index < table.lent_slices && private_bytes_of(table, index) == 0; ++index) {
      has_span = has_span || span_at(range, index) != nullptr;
    }
    if (has_span && !lend_run(range, first, index * kSliceBytes)) return false;
  }
  return true;
}

// Only a shared mapping can be duplicated.
bool is_shared(uintptr_t address) {
  const long copy = os::call(SYS_mremap, address, 0, os::page_bytes(), MREMAP_MAYMOVE);
  if (!os::failed(copy)) os::unmap(copy, os::page_bytes());
  return copy != -EINVAL;
}

// The lent pages of one slice, as pagemap describes them.
struct Piece {
  uintptr_t home;
  uintptr_t aside;
  size_t pages;
  const uint64_t* entries;

  bool was_touched(size_t page) const { return os::MemoryGauges::is_present(entries[page]); }
  bool was_written(size_t page) const { return os::MemoryGauges::is_anonymous(entries[page]); }
  bool was_touched() const {
    return std::any_of(entries, entries + pages, os::MemoryGauges::is_present);
  }
};

// Visits the pieces that the program has touched, until `visit` fails or a slice is to stay
// private. Returns how far it came.
size_t for_each_touched(const Loan& loan, size_t end, const os::MemoryGauges& gauges,
                        uint64_t deadline_ns, bool (*visit)(const Piece&)) {
  constexpr size_t kPagesAtOnce = 1024;
  const size_t page_bytes = os::page_bytes();
  uint64_t entries[kPagesAtOnce] = {};
  size_t offset = loan.lent_from;
  while (offset < end) {
    const size_t read_from = offset;
    const size_t read_to = min(round_down(offset, kSliceBytes) + kPagesAtOnce * page_bytes, end);
    if (!gauges.read_page_map(loan.home_of(offset), (read_to - offset) / page_bytes, entries))
      break;
    while (offset < read_to) {
      const Piece piece{loan.home_of(offset), loan.aside_of(offset),
                        (end_of_slice(offset) - offset) / page_bytes,
                        entries + (offset - read_from) / page_bytes};
      const bool is_due =
          piece.was_touched() && span_at(*loan.range, offset / kSliceBytes) != nullptr;
      if (is_kept(loan, offset) || (is_due && !visit(piece))) return offset;
      offset = end_of_slice(offset);
      if ((is_due || offset == read_to) && os::clock_ns(CLOCK_MONOTONIC) >= deadline_ns) {
        return offset;
      }
    }
  }
  return offset;
}

// A first write to the file may have to read the page, start a transaction, or wait for write-back.
bool make_writable(const Piece& piece) {
  for (size_t first = 0; first < piece.pages; ++first) {
    size_t end = first;
    while (end < piece.pages && piece.was_written(end)) ++end;
    if (end != first && !os::advise(piece.aside + first * os::page_bytes(),
                                    (end - first) * os::page_bytes(), os::kAdvisePopulateWrite)) {
      return false;
    }
    first = end;
  }
  return true;
}

// Does to the shared mapping what the program did to the private one, unless that needs the disk.
// A page that it has only just touched is not refused, or a steady writer could not be overtaken.
bool replay(const Piece& piece) {
  const size_t page_bytes = os::page_bytes();
  uint8_t resident[kSliceBytes / os::kSmallestPageBytes] = {};
  if (os::call(SYS_mincore, piece.aside, piece.pages * page_bytes, resident) != 0) return false;
  for (size_t page = 0; page < piece.pages; ++page) {
    const uintptr_t aside = piece.aside + page * page_bytes;
    const bool is_resident = (resident[page] & 1) != 0;
    if (piece.was_written(page)) {
      if (!is_resident) return false;
      __builtin_memcpy(pointer_to(aside), pointer_to(piece.home + page * page_bytes), page_bytes);
    } else if (piece.was_touched(page) && is_resident) {
      static_cast<void>(*pointer_to<volatile char>(aside));
    }
  }
  return true;
}

bool move_home(Loan& loan, size_t end) {
  const size_t first = loan.lent_from;
  const size_t bytes = end - first;
  loan.in_doubt_to = end;
  // A move that fails late has unmapped its target.
  const bool is_home =
      !os::failed(os::call(SYS_mremap, loan.aside_of(first), bytes, bytes,
                           kMoveAndLeave | MREMAP_FIXED, loan.home_of(first))) ||
      disk::file().map_shared(loan.home_of(first), bytes, loan.range->file_offset + first);
  if (is_home) loan.lent_from = end;
  loan.in_doubt_to = 0;
  return is_home;
}

}  // namespace

// Even slices that will not be lent must wait, lest their file ranges be given back under the
// marker.
void begin() {
  for (size_t index = 0; index < arena::ranges_used.get(); ++index) {
    SliceTable* table = catch_up(arena::ranges[index], os::monotonic_ms());
    if (table != nullptr) table->lent_slices = table->slice_count;
  }
}

bool lend() {
  for (const arena::SpillRange& range : arena::used_ranges()) {
    const SliceTable* table = SliceTable::of(range);
    if (table == nullptr || range.state.get() == arena::SpillRange::kInherited) continue;
    if (!lend_range(range, *table)) return false;
  }
  return true;
}

void recover() {
  for (size_t index = 0; index < loan_count.get(); ++index) {
    Loan& loan = all_loans[index];
    if (loan.in_doubt_to > loan.lent_from && is_shared(loan.home_of(loan.lent_from))) {
      loan.lent_from = min<size_t>(loan.end, loan.in_doubt_to);
    }
    loan.in_doubt_to = 0;
  }
}

size_t lent_bytes() {
  size_t bytes = 0;
  for (size_t index = 0; index < loan_count.get(); ++index) {
    bytes += all_loans[index].end - all_loans[index].lent_from;
  }
  return bytes;
}

bool prepare(const os::MemoryGauges& gauges) {
  const uint64_t deadline_ns = os::clock_ns(CLOCK_MONOTONIC) + kWorkToPrepareNs;
  bool has_time = true;
  for (size_t index = loan_count.get(); index-- > 0;) {
    Loan& loan = all_loans[index];
    while (loan.lent_from != loan.end && is_kept(loan, loan.lent_from)) {
      loan.lent_from = end_of_slice(loan.lent_from);
    }
    loan.prepared_to = loan.lent_from;
    if (loan.lent_from == loan.end || !has_time) continue;
    if (loan.aside == 0) return false;
    loan.prepared_to = for_each_touched(loan, loan.end, gauges, deadline_ns, make_writable);
    if (loan.prepared_to == loan.lent_from) return false;
    has_time = os::clock_ns(CLOCK_MONOTONIC) < deadline_ns;
  }
  return true;
}

bool give_back(const os::MemoryGauges& gauges) {
  const uint64_t deadline_ns = os::clock_ns(CLOCK_MONOTONIC) + kWorkPerPauseNs;
  for (size_t index = loan_count.get(); index-- > 0;) {
    Loan& loan = all_loans[index];
    const size_t end = for_each_touched(loan, loan.prepared_to, gauges, deadline_ns, replay);
    if (end == loan.lent_from) continue;
    if (!move_home(loan, end)) return false;
    if (os::clock_ns(CLOCK_MONOTONIC) >= deadline_ns) break;
  }
  return true;
}

void keep_private(const arena::SpillRange& range, size_t first_slice, size_t end_slice) {
  const Millis now = os::monotonic_ms();
  for (size_t index = 0; index < loan_count.get(); ++index) {
    const Loan& loan = all_loans[index];
    if (loan.range != &range) continue;
    for (size_t offset = max<size_t>(first_slice * kSliceBytes, loan.lent_from);
         offset < min(end_slice * kSliceBytes, loan.end); offset = end_of_slice(offset)) {
      keep_slice(loan, offset, now);
    }
  }
}

void keep_private() {
  while (loan_count.get() != 0) {
    make_permanent(all_loans[loan_count.get() - 1]);
    close_last_loan();
  }
}

void end() {
  while (loan_count.get() != 0) close_last_loan();
  for (size_t index = 0; index < arena::ranges_used.get(); ++index) {
    if (SliceTable* table = SliceTable::of(arena::ranges[index])) table->lent_slices = 0;
  }
}

}  // namespace oakum::loans
