// rb_profile_frames() would be shorter. But it reads a thread-local variable through the loader,
// which may call malloc, and it trusts frames that are half made.
#include "runtimes/ruby.h"

#include <sys/mman.h>

#include <optional>

#include "runtimes/garbage.h"
#include "runtimes/memory.h"
#include "runtimes/runtime.h"
#include "service/service.h"
#include "sites/site_table.h"

namespace oakum::runtimes {
namespace ruby {
namespace {

// What differs between versions, on 64-bit machines.
struct Layout {
  uint8_t major, minor;
  uint8_t frame_bytes;       // rb_control_frame_t
  uint8_t instruction_info;  // in rb_iseq_constant_body
  uint8_t thread_context;    // in rb_thread_t
};
constexpr Layout kLayouts[] = {
    {3, 1, 64, 120, 40}, {3, 2, 64, 112, 48}, {3, 3, 56, 112, 48},
    {3, 4, 56, 112, 48}, {4, 0, 56, 112, 48},
};

// The starts of Ruby's structures, as far as they are read.
struct ExecutionContext {
  uintptr_t stack;
  size_t stack_words;
  uintptr_t frame;  // frames grow down from the end of the stack
  uintptr_t tag;    // on the native stack, in the innermost call that catches exceptions
  uintptr_t unused[2];
  uintptr_t thread;

  uintptr_t end() const { return stack + stack_words * sizeof(uintptr_t); }
};
struct ControlFrame {
  uintptr_t next_instruction;  // 0 for a method that is written in C
  uintptr_t stack_pointer;
  uintptr_t code;  // an rb_iseq_t
};
struct Object {
  uintptr_t flags;
  uintptr_t its_class;
  uintptr_t fields[3];
};
struct CodeBody {
  uint32_t type;
  uint32_t instruction_words;
  uintptr_t instructions;
  uintptr_t unused[6];
  uintptr_t path;  // a string, or an array of that and the real path
  uintptr_t base_label;
  uintptr_t label;
};
struct InstructionInfo {
  uintptr_t entries;  // of 12 bytes, each starting with a line
  uintptr_t positions;
  uint32_t count;
  uintptr_t ranks;
};

enum Type : uintptr_t { kString = 0x05, kArray = 0x07, kInternal = 0x1a };
constexpr uintptr_t kTypeMask = 0x1f;
constexpr uintptr_t kPlacementFlag = 1 << 13;  // an array that is embedded, or a string that is not
constexpr size_t kMostFramesVisited = 256;

// Set once, before the walker is published.
struct {
  Layout layout;
  os::Image image;
  size_t (*collection_count)();  // a few loads, which need the interpreter to be alive
} cruby;

// From the thread pointer to the variable with the running context; 0 until it is found.
Published<uintptr_t> context_variable;

// The stack pointer at Ruby's last call of mmap, until the next sample. Only ever a hint.
Published<uintptr_t> mapping_stack;

// Those under way. It rises only under sites::lock, so whoever holds that and finds none can trust
// the kernel's word that an object is readable. Release and acquire put that word after the call.
std::atomic<uint32_t> protections;

// Ruby maps a page for its objects, and then allocates a record of it from the same function. The
// line that runs then has merely filled the last page, and may keep nothing.
bool is_page_record(uintptr_t caller_stack) {
  constexpr uintptr_t kSmallFrameBytes = 128;
  const bool is_near = caller_stack - mapping_stack.get() <= kSmallFrameBytes;
  mapping_stack.set(0);
  return is_near;
}

bool read_object(Memory& memory, uintptr_t value, Type type, Object& object) {
  return value % 8 == 0 && memory.copy(value, object) && (object.flags & kTypeMask) == type;
}

bool read_context(Memory& memory, uintptr_t variable, ExecutionContext& context) {
  const uintptr_t address = Memory::at(address_of(__builtin_thread_pointer()) + variable);
  return memory.copy(address, context) && context.stack != 0 && context.frame > context.stack &&
         context.frame <= context.end() &&
         memory.read(context.thread + cruby.layout.thread_context) == address;
}

// From 3.3 the variable has no symbol. It is the one that holds a context which its thread points
// back to. False on a thread that is not Ruby's.
bool find_context(Memory& memory, ExecutionContext& context) {
  if (context_variable.get() != 0) return read_context(memory, context_variable.get(), context);
  const auto [first, bytes] = cruby.image.thread_locals();
  for (size_t offset = 0; offset + sizeof(uintptr_t) <= bytes; offset += sizeof(uintptr_t)) {
    if (!read_context(memory, first + offset, context)) continue;
    context_variable.set(first + offset);
    return true;
  }
  return false;
}

Name name_at(Memory& memory, uintptr_t value) {
  Object string{};
  if (!read_object(memory, value, kString, string)) return {};
  uintptr_t text = string.fields[1];
  size_t bytes = string.fields[0];
  if ((string.flags & kPlacementFlag) == 0) {
    const bool has_length_in_flags = cruby.layout.major == 3 && cruby.layout.minor == 1;
    text = value + offsetof(Object, fields) + (has_length_in_flags ? 0 : sizeof bytes);
    if (has_length_in_flags) bytes = string.flags >> 14 & 31;
  }
  return memory.holds(text, bytes) ? View(pointer_to<char>(text), bytes) : View();
}

Name path_at(Memory& memory, uintptr_t value) {
  Object pair{};
  if (!read_object(memory, value, kArray, pair)) return name_at(memory, value);
  const uintptr_t items =
      (pair.flags & kPlacementFlag) != 0 ? value + offsetof(Object, fields) : pair.fields[2];
  const Name real_path = name_at(memory, memory.read(items + sizeof(uintptr_t)));
  return real_path.size != 0 ? real_path : name_at(memory, memory.read(items));
}

// How many entries begin at or before an instruction. The first 54 answers are stored, nine to a
// word. Then each block has a count, a count for each of its words but the first, and 512 bits.
size_t rank_of(Memory& memory, uintptr_t ranks, size_t position) {
  constexpr size_t kStored = 54;
  struct Block {
    uint32_t rank;
    uint64_t word_ranks;
    uint64_t bits[8];
  };
  if (position < kStored) return memory.read(ranks + position / 9 * 8) >> position % 9 * 7 & 0x7f;
  position -= kStored;
  const uintptr_t address = ranks + kStored / 9 * 8 + position / 512 * sizeof(Block);
  if (address % 8 != 0 || !memory.holds(address, sizeof(Block))) return 0;
  const Block& block = *pointer_to<const Block>(address);
  const size_t word = position % 512 / 64;
  return block.rank + (word != 0 ? block.word_ranks >> (word - 1) * 9 & 0x1ff : 0) +
         __builtin_popcountll(block.bits[word] << (63 - position % 64));
}

uint32_t line_of(Memory& memory, uintptr_t body, size_t position) {
  constexpr size_t kEntryBytes = 12;
  InstructionInfo info{};
  if (!memory.copy(body + cruby.layout.instruction_info, info)) return 0;
  const size_t entry = info.count > 1 ? rank_of(memory, info.ranks, position) - 1 : 0;
  return entry < info.count ? max(memory.read<int32_t>(info.entries + entry * kEntryBytes), 0) : 0;
}

// The standard library, gems, the scripts that they install, and code that was made on the fly.
bool is_installed(Name file) {
  file = file.last(sites::source_lines::kMostFileUnits);
  return file.size == 0 || file[0] == '<' || file[0] == '(' || file.contains("/gems/") ||
         file.contains("/lib/ruby/") || (file.contains("/bin/") && !file.ends_with(".rb"));
}

// One frame. Objects lie outside our heap, where a read costs a system call, so it reads lazily.
class Position {
 public:
  Position(Memory& memory, const ControlFrame& frame) : memory_(memory), frame_(frame) {}

  // Freed code may be followed by other code at the same addresses, with other names.
  uint64_t fingerprint(bool with_names) const {
    const uint64_t sum = mix_bits(frame_.next_instruction + (frame_.code << 20));
    CodeBody body{};
    if (!with_names || read_body(body) == 0) return sum;
    return mix_bits(sum + body.path + (body.label << 20) +
                    (uint64_t{body.instruction_words} << 48));
  }

  OAKUM_NOINLINE bool describe(SourceLine& line) const {
    CodeBody body{};
    const uintptr_t address = read_body(body);
    if (address == 0) return false;
    line.function = name_at(memory_, body.label);
    line.file = path_at(memory_, body.path);
    line.line = line_of(memory_, address, excess(words_run(body), 1));
    // What a constructor allocates is part of the object, so it goes to the line that makes it.
    line.is_own = !is_installed(line.file) && !line.function.ends_with("initialize");
    if (line.function.ends_with("require") || line.function.has_at(0, "<top (required)>")) {
      line.site_flags = abi::kSiteLoadsCode;
    }
    line.runtime = abi::Runtime::kRuby;
    return line.function.size != 0;
  }

 private:
  size_t words_run(const CodeBody& body) const {
    return (frame_.next_instruction - body.instructions) / sizeof(uintptr_t);
  }

  // Returns its address, or 0.
  uintptr_t read_body(CodeBody& body) const {
    Object code{};
    const bool is_whole = read_object(memory_, frame_.code, kInternal, code) &&
                          memory_.copy(code.fields[0], body) &&
                          words_run(body) <= body.instruction_words;
    return is_whole ? code.fields[0] : 0;
  }

  Memory& memory_;
  ControlFrame frame_;
};

// Only this thread changes its frames, so they stand still with or without the global lock.
void walk_frames(LineWalk& walk) {
  Memory memory(cruby.image);
  ExecutionContext context{};
  if (protections.load(kAcquire) != 0 || !find_context(memory, context)) return;
  walk.interpreter_frame = context.tag;
  if (walk.is_recording() && is_page_record(walk.caller_stack)) {
    walk.add({.function = View("(records of Ruby's heap pages)"),
              .file = {},
              .site_flags = abi::kSiteBookkeeping,
              .runtime = abi::Runtime::kRuby});
    return;
  }
  const size_t step = cruby.layout.frame_bytes;
  // The outermost frame is a dummy.
  const uintptr_t end = min(context.end() - step, context.frame + kMostFramesVisited * step);
  ControlFrame frame{};
  std::optional<os::Guard> guard;  // a walk that does not record reads objects only for a new line
  for (uintptr_t at = context.frame; at < end && memory.copy(at, frame); at += step) {
    if (frame.next_instruction == 0 || frame.code == 0) continue;
    const Position position(memory, frame);
    const auto describe = [&](SourceLine& line) {
      if (!walk.is_recording() && !guard.has_value()) guard.emplace(sites::lock);
      return protections.load(kAcquire) == 0 && position.describe(line);
    };
    if (!walk.add(position.fingerprint(walk.is_recording()), describe)) break;
  }
  if (walk.is_recording() && !walk.lines().empty())
    garbage::note_collections(cruby.collection_count());
}

abi::RuntimeState attach(uint32_t major, uint32_t minor) {
  for (const Layout& layout : kLayouts) {
    if (layout.major == major && layout.minor == minor) cruby.layout = layout;
  }
  if (cruby.layout.major == 0) return abi::RuntimeState::kUnknownVersion;
  cruby.collection_count = function_named<size_t()>("rb_gc_count", &cruby.image);
  if (cruby.collection_count == nullptr || cruby.image.thread_locals().bytes == 0) {
    return abi::RuntimeState::kUnknownBuild;
  }
  static sites::Walker walker;
  walker = {walk_frames, {cruby.image.start(), cruby.image.end()}, {}};
  sites::line_walker.store(&walker, kRelease);
  return abi::RuntimeState::kReading;
}

}  // namespace
}  // namespace ruby

void note_mapping_for_ruby(uintptr_t caller, uintptr_t caller_stack) {
  if (ruby::cruby.image.holds(caller, caller)) ruby::mapping_stack.set(caller_stack);
}

RubyProtection::RubyProtection(uintptr_t caller, int protection)
    : is_counted_(protection == PROT_NONE && ruby::cruby.image.holds(caller, caller) &&
                  service::may_be_used()) {
  if (!is_counted_) return;
  const os::Guard guard(sites::lock);
  ruby::protections.fetch_add(1, kRelaxed);
}

RubyProtection::~RubyProtection() {
  if (is_counted_) ruby::protections.fetch_sub(1, kRelease);
}

bool attach_ruby() {
  const auto* version = pointer_to<const uint32_t>(os::find_definition("ruby_api_version").start);
  if (version == nullptr) return false;
  announce(abi::Runtime::kRuby, version[0], version[1], ruby::attach(version[0], version[1]));
  return true;
}

}  // namespace oakum::runtimes
