// What is known of each site's use of its memory: the sums over its finished sampled objects, and
// how much it held when. Guarded by sites::lock.
#pragma once

#include <span>

#include "abi/usage_fold.h"
#include "sites/site.h"

namespace oakum::usage_log {

constexpr size_t kMostSites = 256;
constexpr uint32_t kMostIntervals = 1024;
constexpr size_t kExamplesPerSite = 2;

// One stack. Its sites differ in size class, and are not forgotten meanwhile.
struct Entry {
  sites::Site* sites;
  uint32_t index;
  uint32_t taken;  // sampled objects
  uint32_t freed;
  uint32_t held;      // live, or awaiting their last look
  uint64_t taken_ns;  // the last of them
  // The slot bytes that its samples stand for: all of them, and those since the last sampled
  // object.
  uint64_t sampled_bytes;
  uint64_t unrepresented_bytes;
  double pooled_byte_ns;
  // As far as the intervals have been told.
  uint64_t logged_allocated_bytes;
  uint64_t logged_live_bytes;
  float importance;
  abi::UsageSite sums;
  abi::UsageChunk examples[kExamplesPerSite];  // the latest to finish
};

struct Link {
  sites::Site* next;  // of the same entry
  Entry* entry;
};
extern sites::Extension<Link> links;
inline sites::Site* next(const sites::Site* site) { return links.of(site).next; }

struct Log {
  std::span<Entry* const> all() const { return {entries, count}; }

  uint64_t began_ns;
  uint64_t began_unix_ms;
  uint64_t followed_ns;
  uint64_t widest_gap_ns;  // between two looks at one sampled object
  uint64_t dropped_chunks;
  size_t linked_sites;
  size_t count;
  uint64_t keys[kMostSites];
  Entry* entries[kMostSites];
  abi::UsageIntervals intervals;
  alignas(8) char interval_memory[abi::UsageIntervals::memory_bytes(kMostIntervals)];
};

// Null until begin() has succeeded.
extern Log* current;

bool begin();
// Since then. It needs no lock.
uint64_t now_ns();

// The site joins the entry for its stack, if there is one.
Entry* find(sites::Site& site);
// In a full log it replaces an entry that has held less. Null if there is none.
// `new_bytes` are those of a sample that the site does not count yet.
Entry* enter(sites::Site& site, uint64_t new_bytes);

// How many innermost frames all of its samples had in common.
uint32_t frame_count_of(const Entry& entry);

// Sites' bytes are in the intervals already, from all of their samples.
abi::UsageInterval interval_of(const abi::UsageChunk& chunk);
void add(Entry& entry, const abi::UsageChunk& chunk);

// Notes how the sites have grown and shrunk. Changes under `least_bytes` wait for more.
void follow_sites(uint64_t least_bytes);

// A few sampled objects tell how a site uses its objects, but all of its samples tell better how
// much it has. So this scales the sums of the former to the totals of the latter.
void scale_to_site(const Entry& entry, abi::UsageSite& sums);

}  // namespace oakum::usage_log
