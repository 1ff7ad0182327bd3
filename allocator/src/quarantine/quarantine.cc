#include "quarantine/quarantine.h"

#include "heap/heap_registry.h"
#include "heap/large.h"
#include "heap/pool.h"
#include "os/report.h"
#include "quarantine/dangling.h"
#include "quarantine/mark_demand.h"
#include "service/service.h"
#include "sites/samples.h"

namespace oakum::quarantine {
namespace {

constexpr int64_t kCreditBytes = 64 * kKiB;

// The keeper has no standard error, so one of the program's threads gives the warning.
std::atomic<const char*> overflow_cause;
std::atomic<bool> has_warned;

std::atomic<uint64_t> trims_paid_at_ns;  // threads that race here ask for one mark between them

void warn_of_overflow() {
  const char* cause = overflow_cause.load(kRelaxed);
  if (cause == nullptr || has_warned.load(kRelaxed) || has_warned.exchange(true, kRelaxed)) return;
  Text<256> message;
  message << "the quarantine is full, so freed memory is now reused unchecked: " << cause;
  os::warn(message.view());
}

// False in a child of vfork or of a raw clone, and in a process that may start no thread.
bool has_keeper() {
  if (!service::is_own_process()) return false;
  if (service::running()) return true;
  const os::Guard guard(service::lock);
  return service::start();
}

void demand_mark(uint64_t bytes) {
  warn_of_overflow();
  const uint64_t fresh = mark_demand.fresh_bytes.fetch_add(bytes, kRelaxed) + bytes;
  const uint64_t batch = mark_demand.batch_bytes.get();
  if ((fresh < batch && !mark_demand.is_full()) || os::locks_entered != 0) return;
  if (!has_keeper()) {
    // Only a child of vfork finds this on, and it shares the quarantine of a parent that has one.
    if (service::switches.get()->sampling.get()) return;
    mark_demand.batch_bytes.set(fresh + service::kStartAfterGrowthBytes);
    if (fresh < policy::quarantine::kLeastBoundBytes) return;
    is_admitting.set(false);
    return note_overflow("no thread could be started to mark it");
  }
  mark_demand.may_park() ? mark_demand.park() : mark_demand.ask();
  if (fresh >= policy::quarantine::throttle_bytes(batch) || mark_demand.is_full()) {
    mark_demand.wait_for_turn(policy::quarantine::throttle_wait(bytes));
  }
}

// Each of these three returns the object's charge, or 0 if another thread has just freed it too.
// Once its bit is set, the span is no longer theirs to touch.
uint64_t admit_watched(heap::WatchedSpan* span, size_t slot, uintptr_t object) {
  const size_t bytes = span->slot_bytes;
  sites::forget_pooled(span, object);
  return span->pool->quarantine(span, slot) ? bytes : 0;
}

uint64_t admit_large(heap::LargeSpan* span, heap::QuarantineBitmap* bitmap) {
  const size_t bytes = span->slot_bytes;
  const bool gave_back =
      bytes >= heap::quarantined::kUntouchedFromBytes && heap::large::give_back_pages(span);
  bitmap->gave_back_pages = gave_back;
  if (span->sampled) dangling::take_over_sample(bitmap, span->start);
  if (!bitmap->admit(0)) return 0;
  heap::large::count_quarantined(bytes);
  return policy::quarantine::charge_for(bytes, gave_back ? bytes : 0);
}

uint64_t admit_small(const heap::Span* span, heap::QuarantineBitmap* bitmap, size_t slot,
                     uintptr_t object) {
  const heap::SizeClass size_class = span->size_class;
  if (span->kind == heap::SpanKind::kLocked) dangling::take_over_sample(bitmap, object);
  if (!bitmap->admit(slot)) return 0;
  heap::ThreadHeap::count_quarantined_without_heap(size_class, 1);
  return heap::slot_bytes_of(size_class);
}

}  // namespace

Published<bool> is_on;
Published<bool> is_admitting;
Counters counters;

void enable() {
  is_on.set(true);
  is_admitting.set(true);
  heap::registry::divert_frees();
}

void forget_in_child() {
  if (!is_on.get()) return;
  counters.double_frees.store(0, kRelaxed);
  counters.unchecked_bytes.store(0, kRelaxed);
  mark_demand.forget_in_child();
}

void note_overflow(const char* cause) { overflow_cause.store(cause, kRelaxed); }

void pass_on_charge(ThreadState& thread) {
  const int64_t spent = kCreditBytes - thread.quarantine_credit;
  thread.quarantine_credit = kCreditBytes;
  demand_mark(spent);
}

bool admit(heap::Span* span, uintptr_t object) {
  const size_t slot = heap::slot_of(span, object);
  if (span->start + slot * span->slot_bytes != object || slot >= max<size_t>(span->capacity, 1)) {
    os::die("free(): invalid pointer");
  }
  if (heap::quarantined::holds(span, object)) {
    counters.double_frees.fetch_add(1, kRelaxed);
    return true;
  }
  if (!is_admitting.get()) {
    counters.unchecked_bytes.fetch_add(span->slot_bytes, kRelaxed);
    demand_mark(span->slot_bytes);
    return false;
  }

  // With no memory for these records the object stays allocated, which is safe.
  heap::QuarantineBitmap* bitmap = heap::quarantined::ensure(span);
  if (bitmap == nullptr) return true;
  uint64_t bytes = 0;
  if (span->kind == heap::SpanKind::kWatched) {
    bytes = admit_watched(static_cast<heap::WatchedSpan*>(span), slot, object);
  } else if (span->size_class == heap::kLargeClass) {
    if (!heap::large::publish_all_slices(static_cast<heap::LargeSpan*>(span))) return true;
    bytes = admit_large(static_cast<heap::LargeSpan*>(span), bitmap);
  } else {
    bytes = admit_small(span, bitmap, slot, object);
  }
  keep_visible(object);
  if (bytes == 0) counters.double_frees.fetch_add(1, kRelaxed);

  ThreadState* thread = this_thread != &no_thread_state ? this_thread : attach_thread();
  if (thread == nullptr) {
    demand_mark(bytes);
  } else {
    charge(*thread, bytes);
  }
  return true;
}

bool mark_now() {
  if (!is_on.get() || os::locks_entered != 0 || !has_keeper()) return false;
  mark_demand.ask_and_wait(kSecond);
  return true;
}

void mark_for_trim() {
  if (!is_on.get()) return;
  uint64_t paid_at_ns = trims_paid_at_ns.load(kRelaxed);
  if (!policy::quarantine::may_mark_for_trim(os::clock_ns(CLOCK_MONOTONIC),
                                             mark_demand.last_mark_ns.get(), paid_at_ns)) {
    return;
  }
  trims_paid_at_ns.store(paid_at_ns, kRelaxed);
  mark_now();
}

}  // namespace oakum::quarantine
