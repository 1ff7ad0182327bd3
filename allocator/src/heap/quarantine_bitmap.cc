#include "heap/quarantine_bitmap.h"

#include "base/list.h"
#include "heap/metadata.h"

namespace oakum::heap::quarantined {

os::Lock lock;

namespace {

List<QuarantineBitmap> all_bitmaps;

size_t record_bytes(size_t words) {
  return sizeof(QuarantineBitmap) + 4 * words * sizeof(uint64_t);
}

}  // namespace

QuarantineBitmap* ensure(Span* span) {
  if (QuarantineBitmap* bitmap = of(span)) return bitmap;
  const os::Guard guard(lock);
  if (QuarantineBitmap* bitmap = of(span)) return bitmap;
  const size_t words = round_up(max<size_t>(span->capacity, 1), 64) / 64;
  auto* bitmap = static_cast<QuarantineBitmap*>(metadata::allocate(record_bytes(words)));
  if (bitmap == nullptr) return nullptr;
  bitmap->span = span;
  bitmap->words = words;
  all_bitmaps.push_back(bitmap);
  __atomic_store_n(&span->quarantine_bitmap, bitmap, __ATOMIC_RELEASE);
  return bitmap;
}

void drop(Span* span) {
  QuarantineBitmap* bitmap = of(span);
  if (OAKUM_LIKELY(bitmap == nullptr)) return;
  const os::Guard guard(lock);
  __atomic_store_n(&span->quarantine_bitmap, nullptr, __ATOMIC_RELEASE);
  all_bitmaps.remove(bitmap);
  metadata::release(bitmap, record_bytes(bitmap->words));
}

QuarantineBitmap* first() { return all_bitmaps.front(); }

}  // namespace oakum::heap::quarantined
