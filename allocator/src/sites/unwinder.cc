#include "sites/unwinder.h"

#include <sys/auxv.h>

#include "sites/eh_frame.h"

namespace oakum::sites::unwinder {

Published<bool> wants_modules;

namespace {

constexpr size_t kCacheSize = 4096;
constexpr size_t kUnknownSize = 64;
// Enough to see through wrappers, and few enough that recursion further out does not split one leak
// into many.
constexpr uint32_t kIdentityFrames = 12;
constexpr uint32_t kDeepestLibraryFrames = 24;

struct CachedStep {
  uintptr_t pc;
  Step step;
};

OAKUM_TABLE CachedStep cache[kCacheSize] = {};
ModuleTable* table;
uint32_t table_generation;

// An address that is in no module even in a table loaded after we met it is not code at all.
struct {
  uintptr_t pc;
  uint32_t generation;
} unknown[kUnknownSize];

bool may_be_in_next_table(uintptr_t pc) {
  auto& entry = unknown[mix_bits(pc) % kUnknownSize];
  if (entry.pc != pc) entry = {pc, table_generation};
  // Two, because a table may have been half read at the time.
  return table_generation - entry.generation < 2;
}

// Null for an address in no known module.
const Step* look_up(uintptr_t pc) {
  CachedStep& entry = cache[mix_bits(pc) % kCacheSize];
  if (entry.pc == pc) return &entry.step;
  const ModuleTable::Module* module = table != nullptr ? table->find(pc - 1) : nullptr;
  if (module == nullptr) return nullptr;
  entry = {pc, module->eh_frame_header != 0 ? find_step(module->eh_frame_header, pc) : Step{}};
  return &entry.step;
}

// A deep library must not hide which of the program's own functions called it.
uint32_t identity_of(const Stack& stack) {
  if (stack.size <= kIdentityFrames) return stack.size;
  const ModuleTable::Module* program = table->find(getauxval(AT_ENTRY));
  for (uint32_t index = 0; program != nullptr && index < min(stack.size, kDeepestLibraryFrames);
       ++index) {
    const uintptr_t pc = stack.frames[index];
    if (pc > program->described.start && pc <= program->described.end) {
      return clamp(index + 2, kIdentityFrames, stack.size);
    }
  }
  return kIdentityFrames;
}

bool collect_frames(Frame frame, StackWalker& walker, Stack& stack) {
  walker.begin(frame);
  for (stack.size = 0; stack.size < abi::kMaxFrames;) {
    const Step* step = look_up(frame.pc);
    if (step == nullptr) {
      if (!may_be_in_next_table(frame.pc)) return stack.size != 0;
      wants_modules.set(true);
      return false;
    }
    stack.frames[stack.size++] = frame.pc;
    if (!walker.step(frame, *step)) break;
  }
  return true;
}

}  // namespace

bool unwind(Frame frame, StackWalker& walker, Stack& stack) {
  const bool complete = collect_frames(frame, walker, stack);
  stack.identity = identity_of(stack);
  return complete;
}

Step step_for(uintptr_t pc) {
  const Step* step = look_up(pc);
  return step != nullptr ? *step : Step{};
}

ModuleTable* modules() { return table; }

ModuleTable* install(ModuleTable* loaded) {
  ModuleTable* replaced = table;
  if (replaced != nullptr && !replaced->has_same_files_as(*loaded)) {
    for (CachedStep& entry : cache) {
      if (entry.pc != 0) entry.pc = 0;  // without touching pages that were never used
    }
  }
  table = loaded;
  ++table_generation;
  return replaced;
}

}  // namespace oakum::sites::unwinder
