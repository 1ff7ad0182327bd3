#include "adoption/zones.h"

#include "heap/marks.h"
#include "heap/metadata.h"

namespace oakum::adoption::zones {
namespace {

constexpr size_t kBuckets = 512;

OAKUM_TABLE Zone* zone_buckets[kBuckets];
List<Zone> all_zones;
size_t zone_count;

Zone*& bucket_of(uintptr_t address) { return zone_buckets[address / kZoneBytes % kBuckets]; }

}  // namespace

List<Zone>& all() { return all_zones; }
size_t count() { return zone_count; }

Zone* find(uintptr_t address) {
  Zone* zone = bucket_of(address);
  while (zone != nullptr && address - zone->start >= kZoneBytes) zone = zone->next_in_bucket;
  return zone;
}

Zone* find_or_add(uintptr_t address) {
  if (Zone* zone = find(address)) return zone;
  auto* zone = heap::metadata::create<Zone>();
  if (zone == nullptr) return nullptr;
  zone->start = round_down(address, kZoneBytes);
  zone->next_in_bucket = bucket_of(address);
  bucket_of(address) = zone;
  all_zones.push_back(zone);
  ++zone_count;
  return zone;
}

void discover() {
  for (uintptr_t at = 0;
       (at = heap::marks::next_word(at, heap::Mark::kLive, heap::Mark::kAbandoned)) != 0;
       at = round_down(at, kZoneBytes) + kZoneBytes) {
    find_or_add(at);
  }
}

void destroy(Zone* zone) {
  Zone** link = &bucket_of(zone->start);
  while (*link != zone) link = &(*link)->next_in_bucket;
  *link = zone->next_in_bucket;
  all_zones.remove(zone);
  --zone_count;
  heap::metadata::destroy(zone);
}

void destroy_all() {
  while (!all_zones.empty()) destroy(all_zones.front());
}

void forget(Slice& slice) {
  if (slice.place != 0) places::release(slice.place);
  slice = {};
}

}  // namespace oakum::adoption::zones
