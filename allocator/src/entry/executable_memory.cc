#include "entry/executable_memory.h"

#include "heap/page_map.h"
#include "os/memory.h"
#include "pause/pause.h"
#include "service/service.h"
#include "service/settings.h"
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
  bool is_in_doubt;  // the draft may have moved, and its address be someone else's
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
    static_cast<Copy*>(context)->is_in_doubt = outcome == Outcome::kCutShort;
    if (outcome != Outcome::kUnsafe && outcome != Outcome::kSlow) return;
  }
}

bool replace_with_copy(uintptr_t start, size_t bytes, int protection) {
  if (os::call(SYS_mprotect, start, bytes, protection) != -EACCES) return false;
  Copy copy{start, bytes, protection, os::map_anonymous(bytes), false, false};
  if (copy.draft == 0) return false;
  // A policy may forbid this for any memory, and the call must then change nothing.
  if (os::call(SYS_mprotect, copy.draft, bytes, protection) == 0 &&
      os::call(SYS_mprotect, copy.draft, bytes, PROT_READ | PROT_WRITE) == 0 &&
      os::call(SYS_mprotect, start, bytes, PROT_READ | (protection & PROT_WRITE)) == 0) {
    if ((protection & PROT_WRITE) == 0) {
      put_in_place(&copy);
    } else if (settings.compact && service::may_be_used()) {
      // Other threads may go on writing there.
      const os::Guard guard(service::lock);
      service::run_on_keeper(put_in_place_in_pause, &copy);
    }
  }
  if (!copy.is_in_place && !copy.is_in_doubt) os::unmap(copy.draft, bytes);
  return copy.is_in_place;
}

}  // namespace

void allow_execution(uintptr_t start, size_t bytes, int protection, bool has_traits) {
  const heap::Span* span = heap::page_map::span_of(start);
  if (has_traits) {
    page_traits::replace_with(replace_with_copy, start, bytes, protection);
  } else if (span != nullptr && span->slot_bytes < os::page_bytes() &&
             !page_traits::are_kept_for(start, bytes)) {
    // It may be merged. One by one, since code may be running in a page that needs no copy.
    const uintptr_t end = start + min(bytes, span->end() - start);
    for (uintptr_t page = start; page < end; page += os::page_bytes()) {
      replace_with_copy(page, os::page_bytes(), protection);
    }
  }
}

}  // namespace oakum::entry
