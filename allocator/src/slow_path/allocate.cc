#include "slow_path/allocate.h"

#include <utility>

#include "adoption/adopter.h"
#include "heap/heap_registry.h"
#include "heap/large.h"
#include "heap/marks.h"
#include "heap/misuse.h"
#include "heap/page_heap.h"
#include "os/report.h"
#include "placement/placement.h"
#include "quarantine/quarantine.h"
#include "service/service.h"
#include "service/thread_state.h"
#include "sites/routes.h"
#include "sites/site_table.h"
#include "slow_path/sampling.h"
#include "spill/arena.h"
#include "usage/sampled_objects.h"

namespace oakum::slow_path {
namespace {

using heap::SizeClass;
using heap::SpanKind;
using sites::routes::Route;

// A direct read that is in flight when its buffer turns private would be lost, so buffers aligned
// for O_DIRECT stay out of the watched heap.
constexpr size_t kDirectIoAlignment = 512;
// Sampling a slice's worth of growth this often costs less than faulting the slice in.
constexpr uint32_t kDenseSamplesPerSlice = 64;
constexpr uint32_t kMostDenseSamples = 512;
constexpr int32_t kGapWithoutSampling = 1024;
constexpr size_t kWatchedCopyBytes = 4 * kMiB;

bool is_adopted(const heap::Span* span) {
  return heap::marks::any(heap::Mark::kAdopted, span->start, span->bytes());
}

ThreadState* current_thread() {
  return OAKUM_LIKELY(this_thread != &no_thread_state) ? this_thread : attach_thread();
}

bool is_routed(SizeClass size_class) {
  return sites::routes::routed_sites[size_class].get() != 0 &&
         service::switches.get()->routing.get();
}

// Placement stops with sampling, as in a forked child that has no keeper to review it.
bool has_pools(SizeClass size_class) {
  return is_routed(size_class) || (sites::routes::placed_sites[size_class].get() != 0 &&
                                   service::switches.get()->sampling.get());
}

bool is_searching(ClassSampling& state, SizeClass size_class) {
  const uint8_t epoch = placement::search_epoch[size_class].get();
  return OAKUM_UNLIKELY(epoch != 0) && state.interval_bytes != 0 &&
         state.rare_sites.takes_part_in(epoch);
}

// A rare site whose route leads to a full disk would be stranded as if it had none.
bool is_unrouted(const Route& route) {
  return !route.common && route.placed == nullptr &&
         (route.watched == nullptr || !route.watched->growing.get() ||
          arena::backing.is_refusing.get());
}

int32_t draw_gap(ThreadState& thread, SizeClass size_class, size_t slot_bytes) {
  ClassSampling& state = thread.sampling[size_class];
  if (!service::switches.get()->sampling.get()) {
    state.interval_bytes = 0;
    return kGapWithoutSampling;
  }
  const size_t usual = sampled_objects::sample_interval_bytes.get();
  const size_t dense = sites::widen_for_debt(sites::dense_interval_for(service::fast_heap_bytes()),
                                             service::sampling_debt.get());
  // What goes to a pool would not show as growth.
  const bool may_thin = !kEager && usual == sites::kSparseIntervalBytes && !is_routed(size_class);
  state.interval_bytes = state.dense_samples_left != 0 ? min(usual, dense)
                         : may_thin                    ? state.thinning.widen(usual)
                                                       : usual;
  return thread.sampler.draw_gap(slot_bytes, state.interval_bytes);
}

// A large object counts as one slice, unless it is for the pace.
void note_growth(ClassSampling& state, size_t slices, size_t paced_slices) {
  state.thinning.end();
  state.dense_samples_left =
      min<size_t>(state.dense_samples_left + kDenseSamplesPerSlice * slices, kMostDenseSamples);
  service::notice_heap_change();
  sampled_objects::note_heap_growth(slices * heap::kSliceBytes);
  adoption::keep_pace(paced_slices);
  const size_t heap_bytes = service::fast_heap_bytes();
  if (heap_bytes < service::wake_at_heap_bytes.get()) return;
  service::wake_at_heap_bytes.set(heap_bytes + service::kKeeperStrideBytes);
  service::keeper_event.notify();
}

// A buffer that grows is not placed, since it could not grow where it is.
Allocation try_pools(const Route& route, size_t bytes, bool will_grow) {
  void* object = nullptr;
  bool zeroed = false;  // apart, or a wide load of the pair would wait for every earlier store
  if (route.watched != nullptr && service::switches.get()->routing.get()) {
    arena::wait_for_backlog();
    object = route.watched->allocate(bytes, will_grow, zeroed);
  }
  if (object == nullptr && route.placed != nullptr && !will_grow) {
    object = route.placed->allocate(bytes, false, zeroed);
  }
  return {object, zeroed};
}

Allocation try_route(ThreadState& thread, SizeClass size_class, size_t bytes,
                     const sites::Frame& caller, bool will_grow) {
  return try_pools(sites::routes::match(size_class, caller, thread.own_stack), bytes, will_grow);
}

void* object_in(const heap::LargeSpan* span) { return pointer_to(span->start + span->offset); }

void release_for_reuse(heap::Span* span, void* object) {
  auto* slot = static_cast<heap::FreeSlot*>(object);
  switch (span->kind) {
    case SpanKind::kSmall:
      if (this_thread == &no_thread_state) {
        return heap::ThreadHeap::release_without_heap(static_cast<heap::SmallSpan*>(span), slot);
      }
      return this_thread->release(static_cast<heap::SmallSpan*>(span), slot);
    case SpanKind::kLocked:
      sites::forget(address_of(object));
      return heap::locked_heap::release(static_cast<heap::SmallSpan*>(span), slot);
    case SpanKind::kLarge:
    case SpanKind::kHuge:
      if (static_cast<heap::LargeSpan*>(span)->sampled) sites::forget(span->start);
      if (this_thread->large_cache().keep(static_cast<heap::LargeSpan*>(span))) return;
      heap::large::release(static_cast<heap::LargeSpan*>(span));
      return service::notice_heap_change();
    case SpanKind::kWatched:
      auto* watched = static_cast<heap::WatchedSpan*>(span);
      sites::forget_pooled(watched, address_of(object));
      return watched->pool->release(watched, address_of(object));
  }
}

// Puts `object`, from the fast heap, on record; or swaps it for one from its site's pool.
Allocation take_sample(ThreadState& thread, const sites::Request& request, Allocation sample,
                       bool may_route, bool will_grow) {
  const uintptr_t address = address_of(sample.object);
  ClassSampling& state = thread.sampling[request.size_class];
  if (state.dense_samples_left != 0) {
    --state.dense_samples_left;
    if (request.interval_bytes < sites::kSparseIntervalBytes) service::sampling_debt.add(1);
  }
  // One that is aligned too strictly for a pool may be too strictly aligned for a sampled object.
  const auto [route, sampled_object, is_likely_kept, is_fleeting] =
      sampling::record(request, address, may_route);
  is_fleeting ? state.thinning.note_fleeting_sample() : state.thinning.end();
  if (sampled_object != nullptr) {
    release_for_reuse(heap::page_map::span_of(address), sample.object);
    return {sampled_object, true};
  }
  // It would hold an earlier buffer's pages for good, even those that it never writes to.
  if (is_likely_kept && !sample.zeroed) sample.zeroed = drop_pages(sample.object);
  if (!route.has_pool()) return sample;
  const Allocation pooled = try_pools(route, request.bytes, will_grow);
  if (pooled.object == nullptr) {
    sampling::record(request, address, false);
    return sample;
  }
  release_for_reuse(heap::page_map::span_of(address), sample.object);
  sites::record_pooled(request, address_of(pooled.object));
  return pooled;
}

Allocation allocate_small(ThreadState& thread, SizeClass size_class, size_t bytes,
                          const sites::Frame& caller, bool may_route) {
  const size_t slot_bytes = heap::slot_bytes_of(size_class);
  heap::Bin& bin = thread.bin(size_class);
  ClassSampling& state = thread.sampling[size_class];
  int32_t gap = bin.gap() - 1;
  size_t sampled_at = gap < 0 ? state.interval_bytes : 0;  // the interval; 0 for no sample

  const bool searching = is_searching(state, size_class);
  Route route{};
  if (may_route && (searching || (sampled_at == 0 && has_pools(size_class)))) {
    route = sites::routes::match(size_class, caller, thread.own_stack);
  }
  if (searching && (!may_route || !is_unrouted(route))) {
    state.rare_sites.pass();
  } else if (searching) {
    sampled_at = state.rare_sites.draw(thread.sampler, slot_bytes);
  }

  Allocation result{};
  bool grew = false;
  if (sampled_at != 0) {
    result.object = heap::locked_heap::allocate(size_class, grew);
    const sites::Request request{bytes, slot_bytes, size_class, caller, sampled_at, false};
    if (result.object != nullptr) result = take_sample(thread, request, result, may_route, false);
  } else if (route.has_pool()) {
    result = try_pools(route, bytes, false);
  }
  if (result.object == nullptr) result = {thread.allocate(size_class, grew), false};
  if (OAKUM_UNLIKELY(result.object == nullptr)) {
    heap::registry::empty_large_caches();
    result.object = thread.allocate(size_class, grew);
  }
  if (grew) note_growth(state, heap::span_slices_of(size_class), heap::span_slices_of(size_class));
  if (grew || gap < 0) gap = draw_gap(thread, size_class, slot_bytes);

  heap::CallerSet watched{};
  if (searching) {
    watched = heap::CallerSet::everyone();
  } else if (has_pools(size_class)) {
    watched = sites::routes::first_callers[size_class].get();
  }
  bin.set_gap(gap, watched);
  return result;
}

// Large objects have no bin, so each one gets a draw of its own.
bool draw_large(ThreadState& thread, size_t bytes) {
  return draw_gap(thread, heap::kLargeClass, bytes) == 0;
}

// Under the quarantine no object is remapped in place, so a mapping of its own would gain nothing.
// The keeper's start is what shows that seccomp allows the calls.
bool is_worth_remapping(size_t bytes) {
  const service::Switches& switches = *service::switches.get();
  return bytes >= heap::large::kRemapFromBytes && !quarantine::is_on.get() &&
         switches.has_keeper.get() && !switches.out_of_mappings.get() &&
         service::freedom.get() == os::sandbox::Freedom::kFull;
}

// Returns it, or the object that takes its place.
Allocation sample_large(ThreadState& thread, heap::LargeSpan* span, sites::Request request,
                        bool may_route) {
  const Allocation result{pointer_to(span->start), request.fresh};
  ClassSampling& state = thread.sampling[heap::kLargeClass];
  if (request.fresh) note_growth(state, 1, span->slices);
  span->sampled = draw_large(thread, span->slot_bytes);
  request.interval_bytes = state.interval_bytes;
  return span->sampled ? take_sample(thread, request, result, may_route, request.regrown) : result;
}

heap::LargeSpan* create_large(size_t bytes, size_t alignment, bool will_grow, bool& fresh) {
  const bool wants_mapping = will_grow && is_worth_remapping(bytes);
  heap::LargeSpan* span = heap::large::allocate(bytes, alignment, wants_mapping, fresh);
  if (span == nullptr) {
    // Under RLIMIT_AS, what was freed may be all that stands in the way.
    sampled_objects::make_all_room();
    quarantine::mark_now();
    heap::registry::empty_large_caches();
    heap::page_heap::return_idle(true);
    span = heap::large::allocate(bytes, alignment, false, fresh);
  }
  if (span != nullptr) heap::large::trim_cache();
  return span;
}

// A vector or a hash table that outgrows its buffer copies all of it into the next.
void expect_copy(ThreadState& thread, size_t bytes) {
  if (bytes < kWatchedCopyBytes) return;
  const size_t last_bytes = std::exchange(thread.last_huge_bytes, bytes);
  if (bytes >= last_bytes / 5 * 6 && bytes <= last_bytes / 5 * 11) {
    adoption::make_room_for_copy(last_bytes);
  }
}

Allocation allocate_large(ThreadState* thread, size_t bytes, size_t alignment,
                          const sites::Frame& caller, bool will_grow) {
  const bool may_route = alignment < kDirectIoAlignment;
  sampled_objects::note_heap_growth(bytes);
  if (thread != nullptr && !will_grow) expect_copy(*thread, bytes);
  Allocation result{};
  if (thread != nullptr && may_route && has_pools(heap::kLargeClass)) {
    result = try_route(*thread, heap::kLargeClass, bytes, caller, will_grow);
    if (result.object != nullptr && draw_large(*thread, bytes)) {
      const size_t interval = thread->sampling[heap::kLargeClass].interval_bytes;
      sites::record_pooled({bytes, bytes, heap::kLargeClass, caller, interval, will_grow},
                           address_of(result.object));
    }
    if (result.object != nullptr) return result;
  }
  const bool may_be_cached = thread != nullptr && alignment <= heap::kSliceBytes;
  heap::LargeSpan* span = may_be_cached ? thread->large_cache().take(bytes) : nullptr;
  result.zeroed = false;
  if (span == nullptr) span = create_large(bytes, alignment, will_grow, result.zeroed);
  if (span == nullptr) return {};
  const uintptr_t start = span->start;
  result.object = pointer_to(start);
  if (thread != nullptr) {
    result = sample_large(
        *thread, span,
        {bytes, span->slot_bytes, heap::kLargeClass, caller, 0, will_grow, result.zeroed},
        may_route);
  }
  // The quarantine keeps an object's first page, which must then be all of its start.
  if (address_of(result.object) == start && alignment <= heap::large::kOffsetStepBytes &&
      !quarantine::is_on.get()) {
    heap::large::stagger(span, bytes);
    result.object = object_in(span);
  }
  return result;
}

// Null if it has to be copied.
void* move_pages(heap::Span* span, const void* target) {
  if (span->kind != SpanKind::kLarge && span->kind != SpanKind::kHuge) return nullptr;
  auto* from = static_cast<heap::LargeSpan*>(span);
  auto* to = static_cast<heap::LargeSpan*>(heap::page_map::span_of(address_of(target)));
  if (is_adopted(from)) {
    if (!heap::large::may_move_pages(from, to) || !adoption::move_pages(from, to)) return nullptr;
    to->offset = from->offset;
    return object_in(to);
  }
  const bool may_move = quarantine::is_on.get() ? from->kind == SpanKind::kHuge
                                                : from->kind == SpanKind::kLarge &&
                                                      is_worth_remapping(from->slot_bytes);
  return may_move && heap::large::move_pages(from, to) ? object_in(to) : nullptr;
}

// The target has room for `bytes` after the object's offset.
void* move_object(heap::Span* span, void* object, Allocation target, size_t bytes) {
  if (target.object == nullptr) return nullptr;
  void* moved = move_pages(span, target.object);
  if (moved == nullptr)
    moved = __builtin_memcpy(target.object, object, min(bytes, usable_bytes(span)));
  release(span, object);
  return moved;
}

// An object that grows in place is sampled afresh at each new slice, as if it had moved. That is
// one step to the keeper, or it would find the site empty whenever it had kept mremap waiting.
bool resize_and_resample(ThreadState* thread, heap::LargeSpan* span, size_t bytes,
                         const sites::Frame& caller) {
  const os::Guard guard(sites::lock);
  const uintptr_t former_start = span->start;
  if (!heap::large::resize(span, bytes)) return false;
  if (span->sampled) sites::table::remove_sample(former_start);
  span->sampled = thread != nullptr && draw_large(*thread, span->slot_bytes);
  if (!span->sampled) return true;
  const size_t interval = thread->sampling[heap::kLargeClass].interval_bytes;
  sampling::record_locked({bytes, span->slot_bytes, heap::kLargeClass, caller, interval, true},
                          span->start, false);
  return true;
}

// A buffer that is to run out of room had better move while a copy is still cheap.
bool should_move_early(const heap::LargeSpan* span, size_t bytes) {
  return span->kind == SpanKind::kLarge && span->bytes() <= heap::large::kRemapFromBytes &&
         is_worth_remapping(bytes) && bytes <= heap::page_heap::kMaxRunBytes &&
         heap::page_heap::has_more_room_elsewhere(span->start, span->slices,
                                                  heap::slices_for(bytes));
}

// `bytes` are those of the slot.
void* resize_large(heap::LargeSpan* span, size_t bytes, const sites::Frame& caller) {
  if (heap::slices_for(bytes) == span->slices && bytes <= span->bytes()) {
    return heap::large::resize(span, bytes) ? object_in(span) : nullptr;
  }
  // A dangling pointer may hold any address that a shrinking or a moving object would give up.
  if (quarantine::is_on.get() && (bytes <= span->bytes() || span->kind == SpanKind::kHuge)) {
    if (bytes > span->bytes() || bytes < span->bytes() / 2) return nullptr;
    heap::large::resize_within(span, bytes);
    return object_in(span);
  }
  const bool grows = bytes > span->slot_bytes;
  // See allocate_with_room(). A small step may end in the same page.
  if (bytes <= span->bytes() && heap::large_bytes_for(bytes) >= span->slot_bytes) {
    heap::large::resize_within(span, bytes);
    return object_in(span);
  }
  ThreadState* thread = current_thread();
  sampled_objects::note_heap_growth(excess(bytes, span->slot_bytes));
  if (thread != nullptr && grows) thread->sampling[heap::kLargeClass].thinning.end();
  if (thread != nullptr && grows && is_routed(heap::kLargeClass)) {
    const Allocation watched = try_route(*thread, heap::kLargeClass, bytes, caller, true);
    if (watched.object != nullptr) return move_object(span, object_in(span), watched, bytes);
  }
  const size_t grown_slices = excess(heap::slices_for(bytes), span->slices);
  if (grown_slices != 0 && should_move_early(span, bytes)) return nullptr;
  if (!resize_and_resample(thread, span, bytes, caller)) return nullptr;
  heap::large::trim_cache();
  if (thread != nullptr && grows) note_growth(thread->sampling[heap::kLargeClass], 1, grown_slices);
  return object_in(span);
}

// Null if the object has to be copied.
void* resize(heap::Span* span, void* object, size_t bytes, const sites::Frame& caller) {
  if (span->size_class != heap::kLargeClass) {
    return heap::keeps_its_slot(bytes, span->slot_bytes) ? object : nullptr;
  }
  if (bytes <= heap::kMaxSmallBytes) return nullptr;
  if (span->kind != SpanKind::kWatched) {
    return resize_large(static_cast<heap::LargeSpan*>(span), bytes, caller);
  }
  auto* watched = static_cast<heap::WatchedSpan*>(span);
  arena::wait_for_backlog();
  // With routing off, or in a child made behind our back, it must not take more of the file.
  const bool allowed = bytes <= span->slot_bytes || service::switches.get()->routing.get();
  return allowed && watched->pool->resize(watched, bytes) ? object : nullptr;
}

// Each move of a huge buffer leaves its old addresses in quarantine, and each move of an adopted
// one needs the keeper. So they get room to grow.
Allocation allocate_with_room(size_t bytes, const sites::Frame& caller) {
  const size_t roomy = max(bytes, bytes + bytes / 4);
  const Allocation result = allocate(roomy, heap::kMinAlignment, caller, true);
  if (result.object == nullptr) return allocate(bytes, heap::kMinAlignment, caller, true);
  heap::Span* span = heap::page_map::span_of(address_of(result.object));
  if (span->kind == SpanKind::kHuge && !sampled_objects::is_one(span)) {
    heap::large::resize_within(static_cast<heap::LargeSpan*>(span),
                               bytes + heap::large::offset_in(span));
  }
  return result;
}

}  // namespace

Allocation allocate(size_t bytes, size_t alignment, const sites::Frame& caller, bool will_grow) {
  ThreadState* thread = current_thread();
  const SizeClass size_class = heap::class_of(heap::size_in_aligned_class(bytes, alignment));
  if (size_class == heap::kLargeClass) {
    return allocate_large(thread, bytes, alignment, caller, will_grow);
  }
  if (bool grew = false; thread == nullptr) {
    return {heap::locked_heap::allocate(size_class, grew), false};
  }
  return allocate_small(*thread, size_class, bytes, caller, alignment < kDirectIoAlignment);
}

heap::Span* find_span(const void* object) {
  const uintptr_t address = address_of(object);
  heap::Span* span = heap::page_map::span_of(address);
  if (span == nullptr) {
    heap::misuse::check_foreign(address);
  } else if (OAKUM_UNLIKELY(heap::large::is_cached(span))) {
    heap::misuse::report_double_free();
  } else if (span->size_class == heap::kLargeClass
                 ? address != span->start + heap::large::offset_in(span)
                 : address % heap::kMinAlignment != 0) {
    heap::misuse::report_invalid_pointer();
  }
  return span;
}

bool drop_pages(void* object) {
  const heap::Span* span = heap::page_map::span_of(address_of(object));
  return span != nullptr && span->kind == SpanKind::kLarge &&
         os::advise(span->start, span->bytes(), MADV_DONTNEED) && !is_adopted(span);
}

void release(heap::Span* span, void* object) {
  if (OAKUM_UNLIKELY(sampled_objects::is_one(span))) return sampled_objects::release(span);
  if (OAKUM_UNLIKELY(quarantine::is_on.get()) &&
      (quarantine::try_admit(address_of(object)) ||
       quarantine::admit(span, address_of(object) - heap::large::offset_in(span)))) {
    return;
  }
  release_for_reuse(span, object);
}

void* reallocate(heap::Span* span, void* object, size_t bytes, const sites::Frame& caller) {
  // An object that stays large may keep its pages, and so its offset.
  if (bytes > heap::kMaxSmallBytes) bytes = max(bytes, bytes + heap::large::offset_in(span));
  const bool is_sampled_object = sampled_objects::is_one(span);
  if (is_sampled_object && sampled_objects::resize_in_place(span, bytes)) return object;
  const bool may_stay = !is_sampled_object || sampled_objects::prepare_to_move(span, bytes);
  // One that was freed already is copied, and then counts as a double free.
  if (may_stay && !heap::quarantined::holds(span, address_of(object))) {
    if (void* resized = resize(span, object, bytes, caller)) return resized;
  }
  const bool grows = bytes > span->slot_bytes;
  if (grows && bytes > heap::page_heap::kMaxRunBytes &&
      (quarantine::is_on.get() || is_adopted(span))) {
    return move_object(span, object, allocate_with_room(bytes, caller), bytes);
  }
  return move_object(span, object, allocate(bytes, heap::kMinAlignment, caller, grows), bytes);
}

}  // namespace oakum::slow_path
