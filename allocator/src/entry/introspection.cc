// glibc's calls for asking about the heap, answered for ours.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>

#include "entry/exports.h"
#include "heap/heap_registry.h"
#include "heap/large.h"
#include "heap/page_heap.h"
#include "quarantine/quarantine.h"
#include "service/thread_state.h"
#include "sites/site_table.h"

#pragma weak stderr

namespace oakum::entry {
namespace {

constinit Next<struct mallinfo2()> next_mallinfo2("mallinfo2");
constinit Next<int(const char*, FILE*)> next_fputs("fputs");
constinit Next<int(int, int*)> set_cancel_state("pthread_setcancelstate");

template <typename Action>
int without_cancellation(Action action) {
  int state = PTHREAD_CANCEL_ENABLE;
  set_cancel_state.get()(PTHREAD_CANCEL_DISABLE, &state);
  const int result = action();
  set_cancel_state.get()(state, &state);
  return result;
}

struct mallinfo2 describe_heap() {
  if (standing_aside.get() && next_mallinfo2.get() != nullptr) return next_mallinfo2.get()();
  struct mallinfo2 info {};
  info.hblkhd = heap::large::huge_bytes();
  info.keepcost = heap::page_heap::idle_bytes();
  info.arena = heap::page_heap::used_bytes() + info.keepcost;
  info.uordblks = excess(heap::registry::count_large_bytes(), info.hblkhd);
  for (heap::SizeClass size_class = 1; size_class < heap::kClassCount; ++size_class) {
    const heap::SlotCounts slots = heap::registry::count_slots(size_class);
    info.uordblks += (slots.taken - slots.cached) * heap::slot_bytes_of(size_class);
  }
  for (heap::Pool* pool : sites::table::pools()) {
    info.arena += pool->tally.carved_bytes.get();
    info.uordblks += pool->tally.live_bytes.get();
  }
  info.fordblks = excess(info.arena, info.uordblks);
  return info;
}

}  // namespace

OAKUM_FORWARD(int, malloc_trim, size_t pad) {
  if (standing_aside.get() && next_malloc_trim.get() != nullptr) return next_malloc_trim.get()(pad);
  const size_t before = heap::page_heap::returned_bytes_total();
  quarantine::mark_for_trim();
  heap::registry::share_returned_spans();
  heap::page_heap::return_idle(true);
  return heap::page_heap::returned_bytes_total() != before ? 1 : 0;
}

// In glibc's words, with the whole heap as its one arena. Peaks are not kept, so not shown.
OAKUM_FORWARD(void, malloc_stats) {
  if (standing_aside.get() && next_malloc_stats.get() != nullptr) return next_malloc_stats.get()();
  const struct mallinfo2 info = describe_heap();
  Text<512> text;
  const auto add_line = [&](View label, uint64_t number) {
    Text<24> digits;
    digits << number;
    text << label << " = " << View("          ").after(digits.view().size()) << digits.view()
         << "\n";
  };
  text << "Arena 0:\n";
  add_line("system bytes    ", info.arena);
  add_line("in use bytes    ", info.uordblks);
  text << "Total (incl. mmap):\n";
  add_line("system bytes    ", info.arena + info.hblkhd);
  add_line("in use bytes    ", info.uordblks + info.hblkhd);
  without_cancellation([&] { return next_fputs.get()(text.c_str(), stderr); });
}

// No option changes our heap, but libc knows which are valid. Its first call sets up its own heap,
// which is a cancellation point that a program has normally passed before it starts a thread.
OAKUM_FORWARD(int, mallopt, int option, int value) {
  if (next_mallopt.get() == nullptr) return 0;
  return without_cancellation([=] { return next_mallopt.get()(option, value); });
}

}  // namespace oakum::entry

extern "C" {

OAKUM_EXPORT struct mallinfo2 mallinfo2() noexcept { return oakum::entry::describe_heap(); }

OAKUM_EXPORT struct mallinfo mallinfo() noexcept {
  const struct mallinfo2 wide = oakum::entry::describe_heap();
  struct mallinfo narrow {};
  narrow.arena = static_cast<int>(wide.arena);
  narrow.hblkhd = static_cast<int>(wide.hblkhd);
  narrow.uordblks = static_cast<int>(wide.uordblks);
  narrow.fordblks = static_cast<int>(wide.fordblks);
  narrow.keepcost = static_cast<int>(wide.keepcost);
  return narrow;
}

#ifdef OAKUM_CHECKED
// For tests: asserts the invariants of this thread's heap, the page heap and every pool.
OAKUM_EXPORT void oakum_check_heap() {
  using namespace oakum;  // NOLINT(google-build-using-namespace)
  this_thread->check_invariants();
  heap::page_heap::check_invariants();
  for (heap::Pool* pool : sites::table::pools()) pool->check_invariants();
}
#endif

}  // extern "C"
