// A saved snapshot: the heap's objects and the pointers to them, for marking on another machine. It
// holds addresses, and none of the program's data. Depends on nothing.
//
// It is one SavedHeader, then records, each a SavedRecord and its payload. All SavedSpans come
// before any SavedPointers, in rising order of address, and a SavedEnd comes last. A reader skips
// the kinds that it does not know. Integers are little-endian, and every payload is a multiple of 8
// bytes.
//
// An object is reachable if a chain of pointers leads to it from a root. A site's unreachable bytes
// are the slot_bytes of the unreachable objects in its spans plus the weight_bytes of its
// unreachable samples, scaled as SavedSite says. Its reachable but stale bytes are those of its
// spans plus the weight_bytes of its reachable stale samples.
#pragma once

#include <stdint.h>

namespace oakum::abi {

constexpr uint64_t kSavedMagic = 0x4e53'4d55'4b41'4f7f;  // "\x7fOAKUMSN"
constexpr uint32_t kSavedVersion = 1;
constexpr uint32_t kMaxSavedRecordBytes = 65536;

enum class SavedKind : uint32_t {
  kSpan = 1,          // a SavedSpan, then a SavedSlots for every 64 of its slots
  kPointers = 2,      // SavedPointer records, in no order; one may repeat
  kSamples = 3,       // SavedSample records
  kSites = 4,         // SavedSite records
  kEnd = 5,           // one SavedEnd
  kStaleSamples = 6,  // SavedSample records that weigh only what is estimated to be stale
};

struct SavedHeader {
  uint64_t magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t request_id;  // of the ScanRequest
  uint64_t taken_unix_ms;
};

struct SavedRecord {
  SavedKind kind;
  uint32_t bytes;  // of the payload
};

// Slot n starts at start + n * slot_bytes.
struct SavedSpan {
  uint64_t start;
  uint64_t slot_bytes;
  uint64_t site_id;  // 0 in the fast heap, where only samples have a site
  uint32_t slot_count;
  uint32_t busy_kib;  // in a span with one slot, which is stale: the part of it that is not
};

// A bit for each slot, lowest first.
struct SavedSlots {
  uint64_t live;     // it holds an object, which counts in the totals
  uint64_t stale;    // the object is live and stale
  uint64_t retired;  // freed and in quarantine: it does not count, but its pointers do
};

// Both ends are the starts of live or retired slots.
struct SavedPointer {
  uint64_t from;  // 0 for a root
  uint64_t to;
};

// An object of the fast heap that stands for many.
struct SavedSample {
  uint64_t address;
  uint64_t site_id;
  uint64_t weight_bytes;
};

// Bytes of slots times requested_bytes / slot_bytes are the bytes that the program asked for.
struct SavedSite {
  uint64_t id;
  uint64_t requested_bytes;
  uint64_t slot_bytes;
};

struct SavedEnd {
  // What the process's own marker found, by slot size.
  uint64_t reachable_bytes;
  uint64_t unreachable_bytes;
  uint32_t reserved;
  uint32_t crc32;  // IEEE, of all the bytes before this field
};

}  // namespace oakum::abi
