#include "sites/line_walk.h"

namespace oakum::sites {

constinit std::atomic<const Walker*> line_walker;

OAKUM_TABLE LineWalk::Recent LineWalk::recent_lines[kRecentLines];

OAKUM_NOINLINE uint64_t LineWalk::learn(const SourceLine& line) const {
  const uint64_t word = source_lines::word_of(line);
  if (is_recording()) source_lines::remember(word, line);
  return word;
}

bool LineWalk::take(uint64_t word) {
  const bool is_first_own = own_end_ == 0 && (word & abi::kOwnLineBit) != 0;
  if (is_first_own && depth_ > kLibraryLines + 1) {
    count_ = kLibraryLines - 1;
    words_[count_++] = abi::kSkippedLines;
    words_[count_++] = previous_;
  }
  previous_ = word;
  if (count_ < kMostLines) words_[count_++] = word;
  if (is_first_own) own_end_ = count_;
  ++depth_;
  if (purpose_ == kInnermost) return false;
  if (own_end_ == 0) return depth_ < kDeepestOwnLine;
  return count_ < own_end_ + (is_recording() ? kShownCallers : kCallers);
}

uint64_t key_of_lines(std::span<const uint64_t> lines) {
  uint64_t key = 0;
  for (const uint64_t word : lines) key = mix_bits(key + word);
  return key | abi::kSourceLineBit;
}

void append_lines(Stack& stack, const LineWalk& walk) {
  stack.size = min<uint32_t>(stack.size, abi::kMaxFrames - LineWalk::kMostLines);
  stack.lines = walk.identity().size();
  stack.identity = stack.size + stack.lines;
  for (const uint64_t word : walk.lines()) stack.frames[stack.size++] = word;
}

bool capture_stack(const Frame& caller, Stack& stack) {
  stack.lines = 0;
  const Walker* walker = line_walker.load(kAcquire);
  if (walker == nullptr) return unwinder::unwind(caller, stack);
  LineWalk walk(LineWalk::kRecord);
  walk.caller_stack = caller.sp;
  walker->walk(walk);
  if (walk.lines().empty()) return unwinder::unwind(caller, stack);

  // On another stack than the interpreter's, as in a native coroutine, the address says nothing.
  const uintptr_t end = walk.interpreter_frame > caller.sp ? walk.interpreter_frame : UINTPTR_MAX;
  if (!unwinder::unwind(caller, stack, {end, walker->interpreter_loop})) return false;
  const auto is_the_runtimes = [walker](uintptr_t pc) {
    const ModuleTable::Module* module = unwinder::modules()->find(pc - 1);
    return walker->interpreter.holds(pc) || module == nullptr || module->inode == 0;  // or compiled
  };
  while (stack.size != 0 && is_the_runtimes(stack.frames[stack.size - 1])) --stack.size;
  append_lines(stack, walk);
  return true;
}

}  // namespace oakum::sites
