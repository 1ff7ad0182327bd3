#include "exact/code_map.h"

#include "exact/own_files.h"
#include "sites/eh_frame.h"
#include "sites/modules.h"

namespace oakum::exact::code_map {
namespace {

using sites::ModuleTable;

constexpr size_t kCallBits = 17;
constexpr size_t kCallCapacity = size_t{1} << kCallBits;
constexpr uint64_t kGolden = 0x9e37'79b9'7f4a'7c15;

struct Call {
  sites::Step step;
  bool is_ours;
};

// Never removed. Release and acquire on `pc` publish the call.
struct KnownCall {
  std::atomic<uintptr_t> pc;
  Call call;
};

OAKUM_TABLE KnownCall calls[kCallCapacity] = {};
size_t call_count;

ModuleTable mapped_now;
abi::Module ever_mapped[abi::kMaxModules];
uint32_t ever_mapped_count;
Text<abi::kMaxStringBytes> paths;

OAKUM_THREAD_LOCAL sites::OwnStack own_stack;

// File takes 0 to mean closed, which it may not be in the program's own table.
os::File above_zero(long descriptor) {
  if (descriptor != 0) return os::File(descriptor);
  const os::File moved(os::call(SYS_fcntl, 0, F_DUPFD_CLOEXEC, 1));
  os::call(SYS_close, 0);
  return moved;
}

void remember(const ModuleTable::Module& module) {
  const View path = mapped_now.path_of(module);
  if (path.empty() || ever_mapped_count == abi::kMaxModules) return;
  if (paths.view().size() + path.size() >= abi::kMaxStringBytes) return;
  for (uint32_t i = 0; i < ever_mapped_count; ++i) {
    if (ever_mapped[i].start == module.described.start) return;
  }
  abi::Module& record = ever_mapped[ever_mapped_count++] = module.described;
  record.path.offset = paths.view().size();
  paths << path;
}

void reload() {
  os::File maps =
      above_zero(os::call(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
  os::File scratch = above_zero(os::call(SYS_memfd_create, "oakum", MFD_CLOEXEC));
  if (maps.is_open() && scratch.is_open()) mapped_now.load(maps, scratch);
  maps.close();
  scratch.close();
  for (size_t i = 0; i < mapped_now.size(); ++i) remember(mapped_now[i]);
}

Call describe(uintptr_t pc) {
  if (mapped_now.find(pc - 1) == nullptr) reload();
  const ModuleTable::Module* module = mapped_now.find(pc - 1);
  if (module == nullptr || module->eh_frame_header == 0) return {};
  return {sites::find_step(module->eh_frame_header, pc), is_own_file(mapped_now.path_of(*module))};
}

// The entry for `pc`, or the empty one that ends its search.
OAKUM_INLINE KnownCall& entry_for(uintptr_t pc, uintptr_t& found) {
  for (size_t index = pc * kGolden >> (64 - kCallBits);; index = (index + 1) % kCallCapacity) {
    found = calls[index].pc.load(kAcquire);
    if (OAKUM_LIKELY(found == pc) || found == 0) return calls[index];
  }
}

// With the table full, the answer is only good until this thread's next call.
OAKUM_NOINLINE const Call& learn(uintptr_t pc) {
  static OAKUM_THREAD_LOCAL Call uncached;
  const os::Guard guard(lock);
  uintptr_t found = 0;
  KnownCall& entry = entry_for(pc, found);
  if (found == pc) return entry.call;
  if (call_count == kCallCapacity * 3 / 4) return uncached = describe(pc);
  ++call_count;
  entry.call = describe(pc);
  entry.pc.store(pc, kRelease);
  return entry.call;
}

}  // namespace

void capture(const sites::Frame& caller, Stack& stack) {
  sites::Frame frame = caller;
  sites::StackWalker walker(frame.sp, own_stack);
  uint32_t size = 0;
  uint64_t hash = 0;
  for (;;) {
    uintptr_t found = 0;
    const KnownCall& entry = entry_for(frame.pc, found);
    const Call& call = OAKUM_LIKELY(found != 0) ? entry.call : learn(frame.pc);
    if (OAKUM_LIKELY(!call.is_ours)) {
      stack.frames[size++] = frame.pc;
      hash = (hash + frame.pc) * kGolden;
    }
    if (size == kSiteFrames || !walker.step(frame, call.step)) break;
  }
  stack.size = size;
  stack.hash = mix_bits(hash);
}

void refresh() {
  const os::Guard guard(lock);
  reload();
}

void retire_unloaded() {
  const os::Guard guard(lock);
  for (uint32_t i = 0; i < ever_mapped_count; ++i) {
    const abi::Module& module = ever_mapped[i];
    // This fails, as it should, for a module that is still there.
    os::call(SYS_mmap, module.start, module.end - module.start, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  }
}

Modules modules() {
  const os::Guard guard(lock);
  return {ever_mapped, ever_mapped_count, paths.view()};
}

}  // namespace oakum::exact::code_map
