#include "sites/unwinder.h"

#include <sys/auxv.h>

#include "sites/eh_frame.h"
#include "sites/recent_steps.h"
#include "sites/step_table.h"

namespace oakum::sites::unwinder {

Published<bool> wants_modules;

namespace {

constexpr size_t kUnknownSize = 64;
// Enough to see through wrappers, and few enough that recursion further out does not split one leak
// into many.
constexpr uint32_t kIdentityFrames = 12;
constexpr uint32_t kDeepestLibraryFrames = 24;

constinit StepTable steps;
ModuleTable* table;
uint32_t table_generation;
OAKUM_TABLE RecentSteps recent_steps;
// The main program's code, which never moves.
Published<uintptr_t> program_start;
Published<uintptr_t> program_end;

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

// Where a stack ends for want of tables. Generated code would fill the step table for ever.
constexpr Step kNoStep{};

const ModuleTable::Module* module_of(const ModuleTable* modules, uintptr_t pc) {
  return modules != nullptr ? modules->find(pc - 1) : nullptr;
}

// False for an address in no known module. A module that has a call in progress stays loaded.
bool learn_step(uintptr_t pc, Step& step) {
  if (const Step* known = known_step(pc)) {
    step = *known;
    return true;
  }
  const ModuleTable::Module* module = module_of(table, pc);
  if (module == nullptr) return false;
  step = find_step(module->eh_frame_header, pc);
  steps.add(pc, step);
  return true;
}

enum class Lookup : uint8_t { kFound, kNoCode, kNotIndexed };

Lookup look_up(uintptr_t pc, Step& step) {
  if (!learn_step(pc, step))
    return may_be_in_next_table(pc) ? Lookup::kNotIndexed : Lookup::kNoCode;
  // Generated code may give way to a module that has tables.
  if (steps.find(pc) != nullptr) recent_steps.add(pc, step);
  return Lookup::kFound;
}

OAKUM_NOINLINE Lookup look_up_under(os::Lock* lock, uintptr_t pc, Step& step) {
  if (lock == nullptr) return look_up(pc, step);
  const os::Guard guard(*lock);
  return look_up(pc, step);
}

// A deep library must not hide which of the program's own functions called it.
uint32_t identity_of(const Stack& stack) {
  if (stack.size <= kIdentityFrames) return stack.size;
  const CodeRange program{program_start.get(), program_end.get()};
  for (uint32_t index = 0; index < min(stack.size, kDeepestLibraryFrames); ++index) {
    if (program.holds(stack.frames[index])) return clamp(index + 2, kIdentityFrames, stack.size);
  }
  return kIdentityFrames;
}

bool collect_frames(Frame frame, Stack& stack, const Bound& bound, os::Lock* lock) {
  StackWalker walker(frame.sp);
  for (stack.size = 0; stack.size < abi::kMaxFrames;) {
    if (frame.sp > bound.stack_address || bound.code.holds(frame.pc)) break;
    Step step{};
    const Lookup lookup =
        recent_steps.find(frame.pc, step) ? Lookup::kFound : look_up_under(lock, frame.pc, step);
    if (lookup == Lookup::kNoCode) return stack.size != 0;
    if (lookup == Lookup::kNotIndexed) {
      wants_modules.set(true);
      return false;
    }
    stack.frames[stack.size++] = frame.pc;
    if (!walker.step(frame, step)) break;
  }
  return true;
}

}  // namespace

// Not inlined, so that its large frame is gone before the caller goes deeper.
OAKUM_NOINLINE bool unwind(Frame frame, Stack& stack, const Bound& bound, os::Lock* lock) {
  const bool complete = collect_frames(frame, stack, bound, lock);
  stack.identity = identity_of(stack);
  return complete;
}

const Step* known_step(uintptr_t pc) {
  if (const Step* step = steps.find(pc)) return step;
  const ModuleTable::Module* module = module_of(table, pc);
  return module != nullptr && module->eh_frame_header == 0 ? &kNoStep : nullptr;
}

ModuleTable* modules() { return table; }

ModuleTable* install(ModuleTable* loaded) {
  ModuleTable* replaced = table;
  if (replaced != nullptr && !replaced->has_same_files_as(*loaded)) {
    recent_steps.forget_all();
    steps.keep_only([=](uintptr_t pc) {
      const ModuleTable::Module* before = module_of(replaced, pc);
      const ModuleTable::Module* now = module_of(loaded, pc);
      return before != nullptr && now != nullptr && before->file_id == now->file_id;
    });
  }
  if (const ModuleTable::Module* program = loaded->find(getauxval(AT_ENTRY))) {
    program_start.set(program->described.start);
    program_end.set(program->described.end);
  }
  table = loaded;
  ++table_generation;
  return replaced;
}

}  // namespace oakum::sites::unwinder
