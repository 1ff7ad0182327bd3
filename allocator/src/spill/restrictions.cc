#include "spill/restrictions.h"

#include "service/fork.h"
#include "service/service.h"
#include "spill/inline_calls.h"
#include "spill/privatize.h"

namespace oakum::restrictions {
namespace {

// Too small to hold a block, once that is aligned.
constexpr size_t kLargestWithoutBlockBytes = 512;
constexpr size_t kAnySize = ~size_t{0};

Published<abi::SpillState> forbidding_cause;
// No larger object is shared. Release and acquire order the remapping before the caller's I/O.
std::atomic<size_t> largest_shared_bytes{kAnySize};
// Sequentially consistent: either a new module's hook sees it, or the keeper sees the module.
std::atomic<bool> vetting;
bool has_vetted_files;

// For the keeper, or whoever holds service::lock while there is none.
void withdraw_from_file(size_t largest_bytes) {
  lock_allocator();
  Published<size_t>& largest = arena::backing.largest_object_bytes;
  largest.set(min(largest.get(), largest_bytes));
  const bool is_private = privatize_all();
  unlock_allocator();
  if (is_private) largest_shared_bytes.store(largest.get(), kRelease);
}

void have_withdrawn(size_t largest_bytes) {
  if (!service::may_be_used()) return;
  const os::Guard guard(service::lock);
  const auto task = [](void* bytes) { withdraw_from_file(address_of(bytes)); };
  if (!service::run_on_keeper(task, pointer_to(largest_bytes))) withdraw_from_file(largest_bytes);
}

bool may_share_over(size_t bytes) { return largest_shared_bytes.load(kAcquire) > bytes; }

void note_cause(abi::SpillState cause) {
  forbidding_cause.set(cause);
  service::switches.get()->routing.set(false);
}

// Inherited descriptors have low numbers, and those that were opened since have been seen.
bool has_inherited_direct_file() {
  constexpr uint64_t kLowNumbers = 1024;
  bool found = false;
  const os::ScopedFile folder("/proc/self/fdinfo", O_RDONLY | O_DIRECTORY);
  folder.for_each_entry([&](View name) {
    if (name[0] == '.' || View(name).take_number() >= kLowNumbers) return;
    char buffer[64] = {};
    const View about = os::read_file((Text<40>() << "/proc/self/fdinfo/" << name).c_str(), buffer);
    found |= (about.field("flags:").take_number(8) & O_DIRECT) != 0;
  });
  return found;
}

}  // namespace

void make_all_private() { have_withdrawn(kAnySize); }

void before_direct_io() {
  service::memory_may_be_pinned.set(true);
  if (may_share_over(kLargestWithoutBlockBytes)) have_withdrawn(kLargestWithoutBlockBytes);
}

void forbid_spilling(abi::SpillState cause) {
  if (!may_share_over(0) || !service::is_own_process()) return;
  note_cause(cause);
  have_withdrawn(0);
}

abi::SpillState cause() { return forbidding_cause.get(); }

void begin_vetting() { vetting.store(true); }
bool is_vetting() { return vetting.load(); }

void vet(const sites::ModuleTable& modules, Context& context) {
  if (!is_vetting() || !may_share_over(0)) return;
  inline_calls::Findings found = inline_calls::search(modules, context.scratch);
  found.may_use_direct_io |= !has_vetted_files && has_inherited_direct_file();
  has_vetted_files = true;
  if (found.may_use_direct_io) service::memory_may_be_pinned.set(true);
  if (found.may_tell_mappings_apart) {
    note_cause(abi::SpillState::kInlineCalls);
    withdraw_from_file(0);
  } else if (found.may_use_direct_io && may_share_over(kLargestWithoutBlockBytes)) {
    withdraw_from_file(kLargestWithoutBlockBytes);
  }
}

}  // namespace oakum::restrictions
