#include "heap/ward.h"

#include "base/list.h"
#include "heap/metadata.h"

namespace oakum::heap::ward {

os::Lock lock;

namespace {

List<Ward> all_wards;

size_t record_bytes(size_t words) { return sizeof(Ward) + 4 * words * sizeof(uint64_t); }

}  // namespace

Ward* ensure(Span* span) {
  if (Ward* ward = of(span)) return ward;
  const os::Guard guard(lock);
  if (Ward* ward = of(span)) return ward;
  const size_t words = round_up(max<size_t>(span->capacity, 1), 64) / 64;
  auto* ward = static_cast<Ward*>(metadata::allocate(record_bytes(words)));
  if (ward == nullptr) return nullptr;
  ward->span = span;
  ward->words = words;
  all_wards.push_back(ward);
  __atomic_store_n(&span->ward, ward, __ATOMIC_RELEASE);
  return ward;
}

void drop(Span* span) {
  Ward* ward = of(span);
  if (OAKUM_LIKELY(ward == nullptr)) return;
  const os::Guard guard(lock);
  __atomic_store_n(&span->ward, nullptr, __ATOMIC_RELEASE);
  all_wards.remove(ward);
  metadata::release(ward, record_bytes(ward->words));
}

Ward* first() { return all_wards.front(); }

}  // namespace oakum::heap::ward
