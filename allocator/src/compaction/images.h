// Images: ranges of a file that hold the live objects of many sparse spans, laid over one another.
// Spans map them privately, so an image is never written once it is in use, and no range of a file
// is used twice. All of this is for the keeper.
#pragma once

#include "compaction/merging_policy.h"
#include "spill/disk.h"

namespace oakum {

struct Image {
  Image* next;
  uint64_t serial;
  uint64_t file_offset;
  // A mapping of our own. In memory it is filled in, so that every page counts in the process's
  // figures; on disk it only serves mincore.
  uintptr_t view;
  uintptr_t draft;    // what the disk thread writes out; 0 in memory, and once merging has ended
  uint16_t* readers;  // for each page, the merged pages that have live objects in it
  uint32_t pages;
  uint32_t users;         // spans that map it, and the batch that is building it
  uint32_t held_pages;    // with a reader, or still in RAM
  uint32_t cached_pages;  // in RAM
  Millis evicted_at;      // or finished; kForever until then
  disk::Ticket ticket;
  uint8_t evictions;
  Published<bool>
      written;  // it holds disk space; the disk thread says so before the ticket is done
  bool on_disk;
  bool inherited;  // from an earlier keeper, whose descriptor we do not have
  bool has_job;
  bool changed;

  // Reading this neither waits for the disk nor keeps a page of it in RAM.
  uintptr_t contents() const { return draft != 0 ? draft : view; }
};

namespace images {

// For a new keeper, such as a forked child's.
void disown_all();

// Zeroed, with one user; or null. Fill in its contents(), then call store().
Image* create(size_t pages, bool may_use_disk);
void store(Image& image);
// Call it until it is no longer kWaiting. What the disk refuses goes to memory.
enum class Readiness : uint8_t { kWaiting, kReady, kFailed };
Readiness poll(Image& image);
// Maps part of it privately, wherever the kernel likes. 0 on failure.
uintptr_t map(const Image& image, size_t first_page, size_t pages);
// Ends the use that create() began.
void finish(Image& image, Millis now);

void drop_reader(Image& image, size_t page);
void drop_user(Image& image);

// Gives back what nobody reads, and evicts what has lain on disk for `evict_after`. With `recount`,
// asks the kernel about every image and not only those that changed.
void tidy(Millis now, Millis evict_after, bool recount);

struct Usage {
  uint64_t held_bytes;
  uint64_t memory_bytes;  // of our memory file
  uint64_t cache_bytes;   // of our file on disk, in RAM
  uint64_t evicted_bytes;
  bool any_in_memory;
};
Usage usage();

}  // namespace images

}  // namespace oakum
