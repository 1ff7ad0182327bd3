// Fast-heap objects that have a span to themselves: a run of the page heap, or a mapping of their
// own. The page heap is the cache for both.
#pragma once

#include "heap/span.h"

namespace oakum::heap {

// A cache line each, since threads rewrite those that they cache.
struct alignas(64) LargeSpan : Span {
  bool sampled;
  bool is_cacheable;        // its mapping may pass to the page heap
  bool is_vacated;          // its pages have been moved away
  uint16_t sampled_object;  // from 1; see usage/sampled_objects.h
  // From the slot's start to the program's pointer. All bookkeeping goes by the slot's.
  uint16_t offset;
  uint16_t borrowed_slices;   // those of the run whose pages were moved here
  Published<bool> is_cached;  // freed, and in a thread's LargeCache
};

namespace large {

// A smaller object is cheaper to copy than to remap.
constexpr size_t kRemapFromBytes = kMiB;
constexpr size_t kOffsetStepBytes = 64;

// Null when out of memory. `fresh` tells whether the object is all zeroes. One that `wants_mapping`
// gets its own, unless the cache has pages for it.
LargeSpan* allocate(size_t bytes, size_t alignment, bool wants_mapping, bool& fresh);
void release(LargeSpan* span);
// The same, for one that no longer counts as live.
void destroy(LargeSpan* span);

// Starts a new object of `bytes` part-way into its slot, if its last page has room for that. Some
// processors copy slowly between buffers whose offsets in a page are nearly the same.
void stagger(LargeSpan* span, size_t bytes);
// For a span of any kind.
inline size_t offset_in(const Span* span) {
  const bool is_large = span->kind == SpanKind::kLarge || span->kind == SpanKind::kHuge;
  return is_large ? static_cast<const LargeSpan*>(span)->offset : 0;
}
inline bool is_cached(const Span* span) {
  return span->kind == SpanKind::kLarge && static_cast<const LargeSpan*>(span)->is_cached.get();
}

// Resizes the slot without copying, if it can. A huge object may move.
bool resize(LargeSpan* span, size_t bytes);
// Moves an object's pages, and so its offset, into a larger one that has a mapping of its own. Its
// addresses stay mapped. False if it has to be copied after all.
bool move_pages(LargeSpan* from, LargeSpan* to);
bool may_move_pages(const LargeSpan* from, const LargeSpan* to);

// After an object has been made or has grown: gives back cached pages in place of the new ones, if
// the cache is over its limit or would raise the process's peak.
void trim_cache();

// The next are for the quarantine, under which an object never gives up an address while it lives.
// Resizes it within its own slices.
void resize_within(LargeSpan* span, size_t bytes);
// Lets a pointer into any part of it find the span. False when out of memory.
bool publish_all_slices(LargeSpan* span);
// All but the first, where a program that walks a list of blocks after freeing one looks. The rest
// read as zeroes from then on. False for locked memory.
bool give_back_pages(const LargeSpan* span);
void count_quarantined(size_t bytes);
void release_quarantined(LargeSpan* span, bool gave_back_pages);

// The next are for a sampled object: a huge object, of any size, in a mapping that the caller
// keeps. It counts for its slot alone. False when out of memory.
bool enter_sampled(uintptr_t start, size_t slot_bytes, uint16_t sampled_object);
void resize_sampled(LargeSpan* span, size_t slot_bytes);
// Forgets the object, and leaves its mapping.
void disown(LargeSpan* span);
// Makes it an ordinary huge object, which takes the mapping over.
void naturalize(LargeSpan* span);

// Without what threads' caches add; see registry::count_large_bytes().
size_t live_bytes();
size_t huge_bytes();

}  // namespace large

}  // namespace oakum::heap
