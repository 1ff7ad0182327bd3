#include "runtimes/python.h"

#include <stdlib.h>

#include "os/file.h"
#include "runtimes/memory.h"
#include "runtimes/python_line_tables.h"
#include "runtimes/runtime.h"
#include "service/service.h"

namespace oakum::runtimes {
namespace python {
namespace {

// Offsets in one minor version's structures, on 64-bit machines. 0 for a field that it lacks.
struct Layout {
  // PyThreadState. With a _PyCFrame, `frame` is an offset in that.
  uint8_t cframe, frame;
  // PyFrameObject up to 3.10, and then _PyInterpreterFrame.
  uint8_t previous, code, instruction, owner;
  // PyCodeObject. The name is the qualified one where there is one.
  uint8_t first_line, file, name, line_table, first_traceable, instructions;
  // The sizes of PyASCIIObject and PyCompactUnicodeObject.
  uint8_t ascii_text, other_text;
  uint32_t (*line_of)(LineTable, uint32_t first_line, size_t offset);
};

constexpr uint32_t kOldestMinor = 9;
constexpr Layout kLayouts[] = {
    {0, 24, 24, 32, 104, 0, 40, 104, 112, 120, 0, 0, 48, 72, line_in_lnotab},         // 3.9
    {0, 24, 24, 32, 96, 0, 40, 104, 112, 120, 0, 0, 48, 72, line_in_ranges},          // 3.10
    {56, 8, 48, 32, 56, 69, 72, 112, 128, 136, 168, 184, 48, 72, line_in_locations},  // 3.11
    {56, 0, 8, 0, 56, 70, 68, 112, 128, 136, 176, 192, 40, 56, line_in_locations},    // 3.12
    {0, 72, 8, 0, 56, 70, 68, 112, 128, 136, 184, 200, 40, 56, line_in_locations},    // 3.13
    {0, 72, 8, 0, 56, 74, 68, 112, 128, 136, 192, 208, 40, 56, line_in_locations},    // 3.14
};

// The same in every version.
constexpr size_t kTypeOffset = 8, kSizeOffset = 16, kStringStateOffset = 32, kBytesOffset = 32;
constexpr size_t kFrameBytes = 112, kCodeBytes = 208;  // that are read
constexpr uint8_t kOwnedByInterpreter = 3;  // and above: a frame that only marks a call from C
constexpr size_t kMostFramesVisited = 256;  // a damaged chain may be a circle

// Set once, before the walker is published.
struct {
  Layout layout;
  uint32_t minor;
  os::Image image;
  uintptr_t code_type, string_type, bytes_type;
  // Each is a few loads, and the first a call of pthread_getspecific. Neither needs the GIL.
  uintptr_t (*this_thread_state)();
  int (*is_finalizing)();
} cpython;

bool is_object_of(Memory& memory, uintptr_t object, size_t bytes, uintptr_t type) {
  return memory.holds(object, bytes) && Memory::at(object + kTypeOffset) == type;
}

// Empty unless it is a plain str, with its text behind it. A subclass's lies elsewhere.
Name name_at(Memory& memory, uintptr_t string) {
  constexpr uint8_t kCompact = 1 << 5, kAscii = 1 << 6;
  if (!is_object_of(memory, string, cpython.layout.ascii_text, cpython.string_type)) return {};
  const auto state = Memory::at<uint8_t>(string + kStringStateOffset);
  const size_t unit_bytes = state >> 2 & 7;
  const uintptr_t text =
      string + ((state & kAscii) != 0 ? cpython.layout.ascii_text : cpython.layout.other_text);
  const Name name(pointer_to(text), Memory::at<uint32_t>(string + kSizeOffset),
                  unit_bytes == 1   ? Name::kLatin1
                  : unit_bytes == 2 ? Name::kUtf16
                                    : Name::kUtf32);
  const bool is_whole =
      (state & kCompact) != 0 && memory.holds(text, name.size * name.unit_bytes());
  return is_whole ? name : Name{};
}

LineTable line_table_at(Memory& memory, uintptr_t bytes) {
  if (!is_object_of(memory, bytes, kBytesOffset, cpython.bytes_type)) return {};
  const size_t size = Memory::at(bytes + kSizeOffset);
  if (!memory.holds(bytes + kBytesOffset, size)) return {};
  return {pointer_to<const uint8_t>(bytes + kBytesOffset), size};
}

// The standard library, packages, the scripts that they install, and code that was made on the fly.
bool is_installed(Name file) {
  file = file.last(sites::source_lines::kMostFileUnits);
  return file.size == 0 || file[0] == '<' || file.contains("-packages/") ||
         file.contains("/lib/python3.") || file.contains("/lib64/python3.") ||
         (file.contains("/bin/") && !file.ends_with(".py"));
}

// What a constructor allocates is part of the object, so it goes to the line that makes the object.
bool is_constructor(const Name& function) {
  return function.ends_with("__init__") || function.ends_with("__new__") ||
         function.ends_with("__post_init__");
}

// A short str or bytes is read back into its object's header, which spares a loop. That stops short
// of the reference count.
template <size_t kBytes>
uint64_t digest_of_end(Name text) {
  const uintptr_t end = address_of(text.data) + text.size * text.unit_bytes();
  uint64_t sum = text.size;
  for (size_t back = kBytes; text.size != 0 && back != 0; back -= sizeof sum) {
    sum += mix_bits(Memory::at(end - back) + kBytes * back);
  }
  return sum;
}

// One frame, whose code object can be read.
struct Position {
  uintptr_t field(size_t offset_in_code) const { return Memory::at(code + offset_in_code); }
  uint32_t first_line() const { return Memory::at<uint32_t>(code + cpython.layout.first_line); }

  // Freed code may be followed by other code at the same addresses, which only its contents tell.
  uint64_t fingerprint(Memory& memory, bool with_contents) const {
    const Layout& layout = cpython.layout;
    uint64_t sum = (code + (offset << 44)) * 0x9e37'79b9'7f4a'7c15 + first_line();
    sum = sum * 0xbf58'476d'1ce4'e5b9 + field(layout.name) + (field(layout.line_table) << 20);
    if (with_contents) {
      const LineTable table = line_table_at(memory, field(layout.line_table));
      sum += digest_of_end<16>(name_at(memory, field(layout.name))) +
             digest_of_end<24>(name_at(memory, field(layout.file))) +
             digest_of_end<8>({table.data(), table.size(), Name::kLatin1});
    }
    return mix_bits(sum);
  }

  OAKUM_NOINLINE bool describe(Memory& memory, SourceLine& line) const {
    const Layout& layout = cpython.layout;
    const LineTable table = line_table_at(memory, field(layout.line_table));
    line.function = name_at(memory, field(layout.name));
    line.file = name_at(memory, field(layout.file));
    line.line = table.data() != nullptr ? layout.line_of(table, first_line(), offset) : 0;
    line.is_own = !is_installed(line.file) && !is_constructor(line.function);
    if (line.file.has_at(0, "<frozen importlib._bootstrap")) line.site_flags = abi::kSiteLoadsCode;
    line.runtime = abi::Runtime::kPython;
    return line.function.size != 0;
  }

  uintptr_t code;
  size_t offset;  // of the instruction, in bytes
};

// False for a frame that has not begun: what it allocates, such as a generator, is its caller's.
bool find_position(Memory& memory, uintptr_t frame, Position& position) {
  const Layout& layout = cpython.layout;
  // 3.14 keeps a tag in the low bits.
  position.code = round_down(Memory::at(frame + layout.code), 8);
  if (!is_object_of(memory, position.code, kCodeBytes, cpython.code_type)) return false;
  if (layout.instructions == 0) {
    const int64_t last = Memory::at<int32_t>(frame + layout.instruction);
    position.offset = cpython.minor == 9 ? last : 2 * last;
    return last >= 0;
  }
  position.offset = Memory::at(frame + layout.instruction) - position.code - layout.instructions;
  return position.offset / 2 < position.field(kSizeOffset) &&
         position.offset / 2 >= Memory::at<uint32_t>(position.code + layout.first_traceable);
}

// The functions of a library stay, so their addresses tell them, and their contents need no look.
bool add_position(LineWalk& walk, Memory& memory, const Position& position) {
  bool stays = false;
  const auto describe = [&](SourceLine& line) {
    const bool is_described = position.describe(memory, line);
    stays = is_described && is_installed(line.file) && line.file.has_at(0, "/") &&
            !line.function.has_at(0, "<module>");
    return is_described;
  };
  const uint64_t addresses = position.fingerprint(memory, false);
  if (!walk.is_recording()) return walk.add(addresses, describe);
  const uint64_t staying = addresses + position.field(cpython.layout.file);
  if (const uint64_t word = walk.recall(staying)) return walk.take(word);
  const bool wants_more = walk.add(position.fingerprint(memory, true), describe);
  if (stays) walk.alias(staying);
  return wants_more;
}

// Only this thread changes its frames, so they stand still with or without the GIL. The exception
// is the end of the interpreter, which frees the frames of every thread.
void walk_frames(LineWalk& walk) {
  const Layout& layout = cpython.layout;
  uintptr_t holder = cpython.is_finalizing() == 0 ? cpython.this_thread_state() : 0;
  if (holder == 0) return;
  Memory memory(cpython.image);
  if (layout.cframe != 0) walk.interpreter_frame = holder = memory.read(holder + layout.cframe);
  uintptr_t frame = memory.read(holder + layout.frame);
  for (size_t left = kMostFramesVisited; left != 0 && memory.holds(frame, kFrameBytes); --left) {
    Position position{};
    if (layout.owner != 0 && Memory::at<uint8_t>(frame + layout.owner) >= kOwnedByInterpreter) {
      if (walk.interpreter_frame == 0) walk.interpreter_frame = frame;
    } else if (find_position(memory, frame, position) && !add_position(walk, memory, position)) {
      return;
    }
    frame = Memory::at(frame + layout.previous);
  }
}

// PyObjectArenaAllocator. It serves pymalloc's arenas and, from 3.11, the chunks that hold frames.
struct ArenaAllocator {
  void* context;
  void* (*allocate)(void* context, size_t bytes);
  void (*release)(void* context, void* arena, size_t bytes);
};
ArenaAllocator mapping_allocator;
constexpr size_t kSmallestArenaBytes = 256 * kKiB;

// Frames that lie in our heap can be read without asking the kernel.
void keep_frames_in_heap() {
  auto* get = function_named<void(ArenaAllocator*)>("PyObject_GetArenaAllocator");
  auto* set = function_named<void(ArenaAllocator*)>("PyObject_SetArenaAllocator");
  if (get == nullptr || set == nullptr) return;
  get(&mapping_allocator);
  ArenaAllocator ours{mapping_allocator.context,
                      [](void* context, size_t bytes) {
                        return bytes < kSmallestArenaBytes
                                   ? calloc(1, bytes)
                                   : mapping_allocator.allocate(context, bytes);
                      },
                      [](void* context, void* arena, size_t bytes) {
                        return bytes < kSmallestArenaBytes
                                   ? free(arena)
                                   : mapping_allocator.release(context, arena, bytes);
                      }};
  set(&ours);
}

// What PYTHONMALLOC=malloc does, without the variable. Python applies the user's own choice, from
// that variable or -X dev, later than this and so over it.
void serve_small_objects() {
  struct Allocator {  // PyMemAllocatorEx
    void* context;
    void* functions[4];
  };
  enum Domain : int { kRaw, kMemory, kObjects };
  auto* get = function_named<void(Domain, Allocator*)>("PyMem_GetAllocator");
  auto* set = function_named<void(Domain, Allocator*)>("PyMem_SetAllocator");
  if (get == nullptr || set == nullptr) return;
  // Up to 3.11, another library's constructor can make objects with no interpreter.
  auto* count_blocks = function_named<long()>("_Py_GetAllocatedBlocks");
  if (count_blocks != nullptr && count_blocks() != 0) return;
  for (const Domain domain : {kRaw, kMemory, kObjects}) {
    Allocator present{};
    get(domain, &present);
    const uintptr_t function = address_of(present.functions[0]);
    // A debug build's checks, or that constructor's own allocator.
    if (present.context != nullptr || !cpython.image.holds(function, function)) return;
  }
  Allocator raw{};
  get(kRaw, &raw);
  set(kMemory, &raw);
  set(kObjects, &raw);
}

abi::RuntimeState attach(uint32_t major, uint32_t minor) {
  const os::Definition loop = os::find_definition("_PyEval_EvalFrameDefault", &cpython.image);
  cpython.minor = minor;
  if (major != 3 || minor - kOldestMinor >= std::size(kLayouts)) {
    return abi::RuntimeState::kUnknownVersion;
  }
  // Its objects must come from its own allocator, and have other headers.
  if (os::find_definition("_Py_DecRefShared").start != 0) return abi::RuntimeState::kFreeThreaded;
  cpython.layout = kLayouts[minor - kOldestMinor];
  cpython.code_type = os::find_definition("PyCode_Type").start;
  cpython.string_type = os::find_definition("PyUnicode_Type").start;
  cpython.bytes_type = os::find_definition("PyBytes_Type").start;
  cpython.this_thread_state = function_named<uintptr_t()>("PyGILState_GetThisThreadState");
  cpython.is_finalizing =
      function_named<int()>(minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
  auto* is_initialized = function_named<int()>("Py_IsInitialized");
  if (loop.start == 0 || cpython.code_type == 0 || cpython.this_thread_state == nullptr ||
      cpython.is_finalizing == nullptr || is_initialized == nullptr) {
    return abi::RuntimeState::kUnknownBuild;
  }
  // Another library's constructor may have started it, and what it has must be freed as it came.
  if (is_initialized() == 0) {
    serve_small_objects();
    keep_frames_in_heap();
  }
  // The loader may bind their own calls lazily, which is better done now than inside malloc.
  cpython.is_finalizing();
  cpython.this_thread_state();
  static sites::Walker walker;
  walker = {walk_frames, {cpython.image.start(), cpython.image.end()}, {loop.start, loop.end}};
  sites::line_walker.store(&walker, kRelease);
  return abi::RuntimeState::kReading;
}

}  // namespace
}  // namespace python

bool hides_threads_from_python(const char* path, uintptr_t caller) {
  if (python::cpython.minor < 12 || !python::cpython.image.holds(caller, caller) ||
      path == nullptr || View(path) != "/proc/self/stat" || !service::running()) {
    return false;
  }
  char status[4096] = {};
  return os::read_file("/proc/self/status", status).field("Threads:").take_number() ==
         1 + service::thread_count();
}

bool attach_python() {
  auto* version_text = function_named<const char*()>("Py_GetVersion");
  // A program that loads Python for itself may give Python's names to pointers, or to stubs.
  const os::Definition type = os::find_definition("PyCode_Type");
  if (version_text == nullptr || type.end - type.start <= sizeof(void*)) return false;
  View version = version_text();
  const uint32_t major = version.take_until('.').take_number();
  const uint32_t minor = version.take_number();
  announce(abi::Runtime::kPython, major, minor, python::attach(major, minor));
  return true;
}

}  // namespace oakum::runtimes
