#include "entry/executable_memory.h"

#include "heap/page_map.h"
#include "os/memory.h"
#include "pause/pause.h"
#include "service/service.h"
#include "spill/page_traits.h"

namespace oakum::entry {
namespace {

constexpr int kPauseAttempts = 8;

struct Copy {
  uintptr_t start;
  size_t bytes;
  int protection;
  uintptr_t draft;
  volatile bool is_in_place;
};

void put_in_place(void* context) {
  Copy& copy = *static_cast<Copy*>(context);
  __builtin_memcpy(pointer_to(copy.draft), pointer_to(copy.start), copy.bytes);
  copy.is_in_place = os::call(SYS_mprotect, copy.draft, copy.bytes, copy.protection) == 0 &&
                     !os::failed(os::call(SYS_mremap, copy.draft, copy.bytes, copy.bytes,
                                          MREMAP_MAYMOVE | MREMAP_FIXED, copy.start));
}

void put_in_place_in_pause(void* context) {
  using os::pause::Outcome;
  for (int attempt = 0; attempt < kPauseAttempts; ++attempt) {
    const Outcome outcome =
        os::pause::run(put_in_place, context, service::worker_thread.id()).outcome;
    if (outcome != Outcome::kUnsafe && outcome != Outcome::kSlow) return;
  }
}

bool replace_with_copy(uintptr_t start, size_t bytes, int protection) {
  if (os::call(SYS_mprotect, start, bytes, protection) != -EACCES) return false;
  Copy copy{start, bytes, protection, os::map_anonymous(bytes), false};
  if (copy.draft == 0) return false;
  // A policy may forbid this for any memory, and the call must then change nothing.
  if (os::call(SYS_mprotect, copy.draft, bytes, protection) == 0 &&
      os::call(SYS_mprotect, copy.draft, bytes, PROT_READ | PROT_WRITE) == 0 &&
      os::call(SYS_mprotect, start, bytes, PROT_READ | (protection & PROT_WRITE)) == 0) {
    if ((protection & PROT_WRITE) == 0) {
      put_in_place(&copy);
    } else if (service::may_be_used()) {
      // Other threads may go on writing there.
      const os::Guard guard(service::lock);
      service::run_on_keeper(put_in_place_in_pause, &copy);
    }
  }
  if (!copy.is_in_place) os::unmap(copy.draft, bytes);
  return copy.is_in_place;
}

}  // namespace

void allow_execution(uintptr_t start, size_t bytes, int protection) {
  const heap::Span* span = heap::page_map::span_of(start);
  if (page_traits::are_kept_for(start, bytes)) {
    page_traits::replace_with(replace_with_copy, start, bytes, protection);
  } else if (span != nullptr && span->slot_bytes < os::page_bytes()) {
    replace_with_copy(start, round_up(bytes, os::page_bytes()), protection);  // it may be merged
  }
}

}  // namespace oakum::entry
