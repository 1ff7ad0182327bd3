// The life of one slice of the watched heap.
//
//   mapped -> probed -> unmapped -> evicting -> spilled      while it stays untouched
//   any of those -> mapped                                   on a touch, which adds heat
//   mapped -> private -> detached                            once it has stayed hot
#pragma once

#include "base/basics.h"

namespace oakum::policy {

// Milliseconds that wrap after 49 days; only differences mean anything.
using Instant = uint32_t;

enum class Phase : uint8_t {
  kMapped,
  kProbed,    // one page is unmapped, which shows a hot slice for the price of one fault
  kUnmapped,  // all are, so no touch since `since` can have gone unseen
  kEvicting,
  kSpilled,
  kDetached,  // copied to anonymous memory, where only adoption reaches it
};

struct Age {
  Instant since;
  Instant hot_since;
  Instant evicted_at;
  Phase phase;
  uint8_t heat;         // touches seen since it was last stale
  uint8_t evictions;    // attempts since it was last touched
  uint8_t returns : 4;  // times that it came back from the disk
  bool stale : 1;
  bool was_spilled : 1;
  bool rewarmed : 1;
  bool cannot_detach : 1;
};

struct SliceFacts {
  uint32_t pages;
  uint32_t resident_pages;
  uint32_t anonymous_pages;
  bool touched;  // a page that we unmapped is back
  bool blind;    // there is no pagemap, so touches only show as pages that eviction leaves behind
  bool filled;   // an object was allocated in its span
  bool is_private;     // in part, at least
  bool partly_shared;  // a fork split it
  bool was_passed;     // by a reader that goes through spilled memory in order
  bool site_is_growing;
  bool site_is_busy;  // some of its pages have come back, or stay in use
  bool eviction_done;
  bool must_stay_shared;  // or its leaks could never be seen stale, and so never be reclaimed
};

struct Conditions {
  Instant now;
  Millis stale_after;
  Millis evict_after;
  Millis busy_patience;  // the least for a busy site, while faults take too much of the time
  bool may_fault;
  bool may_remap;
  bool may_evict;
  // The program is busy faulting spilled pages in, and can afford to keep them.
  bool refaulting;
  bool can_adopt;  // what is detached can still leave RAM, page by page

  bool under_pressure() const { return evict_after < stale_after; }
};

enum class Action : uint8_t {
  kNone,
  kUnmapOnePage,
  kUnmap,
  kEvict,    // what is unmapped
  kPageOut,  // mapped or not: private pages cannot be unmapped without risk to a racing write
  kMakePrivate,
  kDetach,
};

// Moves the slice on, assuming that the action will be carried out.
Action advance(Age& age, const SliceFacts& facts, const Conditions& conditions);

// A fork made the slice private, which unmapped all of it.
void note_remapped(Age& age, Instant now);
// It was read back untouched, so evicting it again is a guess. It is as stale as it was.
void note_recalled(Age& age, Instant now);

// When advance() could next have something to do, with no pressure; 0 for never.
Millis revisit_after(const Age& age, const SliceFacts& facts, const Conditions& conditions);

// Whether evicting it bets that pages which were in use have gone cold.
bool is_guess(const Age& age, const SliceFacts& facts);

// Whether more pressure would make advance() act sooner.
bool heeds_pressure(const Age& age);

}  // namespace oakum::policy
