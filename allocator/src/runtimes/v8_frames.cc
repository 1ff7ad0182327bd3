#include "runtimes/v8_frames.h"

namespace oakum::runtimes::v8 {

OAKUM_THREAD_LOCAL uintptr_t this_isolate;

namespace {

// The same from V8 11 to 14. A pointer to an object has its lowest bit set, and an integer is in
// the upper half of its word.
constexpr intptr_t kFrameContext = -8;  // or, in a frame that is no script's, twice its type
constexpr intptr_t kFrameFunction = -16;
constexpr uintptr_t kEntryFrame = 1;
constexpr uintptr_t kConstructEntryFrame = 2;
constexpr uintptr_t kExitFrame = 3;
constexpr size_t kMapInstanceType = 12;
constexpr size_t kScriptSource = 8;
constexpr size_t kScriptName = 16;
constexpr size_t kStringLength = 12;
constexpr size_t kStringBody = 16;  // its characters, or the string that has them
constexpr size_t kExternalStringData = 24;
constexpr size_t kScopeLocalCount = 24;
constexpr size_t kScopeVariablePart = 32;
constexpr uint32_t kMostInlineLocalNames = 74;
constexpr uint32_t kFirstNonStringType = 128;
constexpr uint32_t kNoType = UINT32_MAX;
// In a string's type.
enum : uint8_t { kSequential = 0, kCons = 1, kExternal = 2, kThin = 5, kShapeMask = 7 };
enum : uint8_t { kOneByte = 8, kUncached = 16 };

struct Layout {
  os::Image image;
  int32_t function_shared;
  int32_t shared_scope;
  int32_t shared_script;
  int32_t scope_type;
  int32_t script_type;
  int32_t shared_type;
  size_t exit_frame;  // in an isolate: where the last call out of a script left its frame
} layout;

bool is_object(uintptr_t value) { return value % 4 == 1; }

uintptr_t field(Memory& memory, uintptr_t object, size_t offset) {
  return is_object(object) ? memory.read(object - 1 + offset) : 0;
}

uint32_t type_of(Memory& memory, uintptr_t object) {
  const uintptr_t map = field(memory, object, 0);
  return is_object(map) && memory.holds(map - 1 + kMapInstanceType, 2)
             ? Memory::at<uint16_t>(map - 1 + kMapInstanceType)
             : kNoType;
}

bool has_type(Memory& memory, uintptr_t object, int32_t type) {
  return type_of(memory, object) == static_cast<uint32_t>(type);
}

uint32_t length_of(Memory& memory, uintptr_t string) {
  return memory.read<uint32_t>(string - 1 + kStringLength);
}

uintptr_t second_part(Memory& memory, uintptr_t cons) {
  return field(memory, cons, kStringBody + 8);
}

// The name that a function was assigned to comes in parts, such as "Readable", "." and "push".
class JoinedText {
 public:
  Name of(Memory& memory, uintptr_t string) {
    size_ = 0;
    parts_left_ = kMostParts;
    append(memory, string);
    return {units_, size_, Name::kUtf16};
  }

 private:
  static constexpr int kMostParts = 32;

  // NOLINTNEXTLINE(misc-no-recursion): the parts are bounded.
  void append(Memory& memory, uintptr_t string) {
    const uint32_t type = type_of(memory, string);
    if (--parts_left_ < 0 || type >= kFirstNonStringType) return;
    if ((type & kShapeMask) == kCons) {
      append(memory, field(memory, string, kStringBody));
      append(memory, second_part(memory, string));
      return;
    }
    const Name part = text_of(memory, string).first(std::size(units_) - size_);
    for (size_t index = 0; index < part.size; ++index) units_[size_++] = part[index];
  }

  size_t size_;
  int parts_left_;
  uint16_t units_[sites::source_lines::kMostFunctionUnits];
};

// A bundle's source may have megabytes, so each answer is kept. A torn entry has a wrong check.
uint32_t line_at(Memory& memory, uintptr_t script, uint32_t position) {
  constexpr size_t kKnownLines = 1024;
  constexpr uint64_t kLineMask = 0xff'ffff;
  OAKUM_TABLE static Published<uint64_t> known_lines[kKnownLines];
  const uintptr_t source = field(memory, script, kScriptSource);
  const uint64_t key = mix_bits(mix_bits(source + position) + field(memory, source, 8));
  Published<uint64_t>& known = known_lines[key % kKnownLines];
  if (const uint64_t entry = known.get(); (entry ^ key) <= kLineMask) return entry & kLineMask;
  const Name text = text_of(memory, source);
  uint64_t line = position <= text.size ? 1 : 0;
  for (size_t index = 0; line != 0 && index < position; ++index) line += text[index] == '\n';
  known.set((key & ~kLineMask) | (line & kLineMask));
  return line;
}

// A function that has run has a ScopeInfo. After its locals' names and flags come its name, a slot,
// and the name that it was assigned to. Its position is after all that, or from V8 13 before.
bool describe(Memory& memory, uintptr_t shared, JoinedText& joined, SourceLine& line) {
  const uintptr_t scope = field(memory, shared, layout.shared_scope);
  const uintptr_t script = field(memory, shared, layout.shared_script);
  if (!has_type(memory, shared, layout.shared_type) ||
      !has_type(memory, scope, layout.scope_type) ||
      !has_type(memory, script, layout.script_type)) {
    return false;
  }
  const size_t locals = field(memory, scope, kScopeLocalCount) >> 32;
  const uintptr_t end = field(memory, scope, kScopeVariablePart + 8);
  const bool has_position_first = !is_object(field(memory, scope, kScopeVariablePart)) &&
                                  !is_object(end) && static_cast<intptr_t>(end) > 0;
  const size_t slots =
      (has_position_first ? 2 : 0) + locals + (locals <= kMostInlineLocalNames ? locals : 1);
  const size_t name_at = kScopeVariablePart + 8 * slots;
  Name name = text_of(memory, field(memory, scope, name_at));
  const uintptr_t assigned_to = field(memory, scope, name_at + 16);
  if (name.size == 0) name = joined.of(memory, assigned_to);
  const size_t position_at =
      has_position_first ? kScopeVariablePart : name_at + (is_object(assigned_to) ? 24 : 16);
  line = line_of(name, text_of(memory, field(memory, script, kScriptName)),
                 line_at(memory, script, field(memory, scope, position_at) >> 32));
  return line.file.size != 0;
}

void walk_frames(LineWalk& walk) {
  constexpr size_t kMostFrames = 256;
  if (this_isolate == 0) return;
  Memory memory(layout.image);
  uintptr_t frame = memory.read(this_isolate + layout.exit_frame);
  walk.interpreter_frame = frame;
  JoinedText joined;
  for (size_t count = 0; frame != 0 && count < kMostFrames; ++count) {
    const uintptr_t context = memory.read(frame + kFrameContext);
    if (context == 2 * kEntryFrame || context == 2 * kConstructEntryFrame) return;
    if (is_object(context)) {
      const uintptr_t shared =
          field(memory, memory.read(frame + kFrameFunction), layout.function_shared);
      const uintptr_t scope = walk.is_recording() ? field(memory, shared, layout.shared_scope) : 0;
      const auto describe_it = [&](SourceLine& line) {
        return describe(memory, shared, joined, line);
      };
      if (!walk.add(mix_bits(mix_bits(shared) + scope), describe_it)) return;
    }
    const uintptr_t caller = memory.read(frame);
    frame = caller > frame ? caller : 0;
  }
}

// Symbols are named after C++ types, which change more often than the offsets do.
bool load(int32_t& value, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    Text<96> symbol;
    symbol << "v8dbg_" << name;
    if (const uintptr_t address = os::find_definition(symbol.c_str(), &layout.image).start) {
      value = Memory::at<int32_t>(address);
      return true;
    }
  }
  return false;
}

}  // namespace

bool load_layout() {
  int32_t tagged_bytes = 0;
  return load(tagged_bytes, {"TaggedSize"}) && tagged_bytes == sizeof(uintptr_t) &&
         load(layout.function_shared, {"class_JSFunction__shared__SharedFunctionInfo"}) &&
         load(layout.shared_scope,
              {"class_SharedFunctionInfo__name_or_scope_info__Object",
               "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
               "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"}) &&
         load(layout.shared_script, {"class_SharedFunctionInfo__script_or_debug_info__HeapObject",
                                     "class_SharedFunctionInfo__script__HeapObject",
                                     "class_SharedFunctionInfo__script__Tagged_HeapObject_"}) &&
         load(layout.scope_type, {"type_ScopeInfo__SCOPE_INFO_TYPE"}) &&
         load(layout.script_type, {"type_Script__SCRIPT_TYPE"}) &&
         load(layout.shared_type, {"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"});
}

const os::Image& image() { return layout.image; }

// No symbol gives the offset. In ThreadLocalTop, the function that was called comes one or two
// words after the exit frame.
bool start_walking(uintptr_t isolate) {
  constexpr size_t kSearchedBytes = 1024;
  if (layout.exit_frame != 0) return true;
  Memory memory(layout.image);
  const uintptr_t here = address_of(__builtin_frame_address(0));
  for (size_t offset = 8; offset < kSearchedBytes; offset += 8) {
    const uintptr_t frame = memory.read(isolate + offset);
    const auto is_function = [&](size_t after) {
      const uintptr_t word = memory.read(isolate + offset + after);
      return layout.image.holds(word, word + 1);
    };
    if (frame - here > kMiB || (!is_function(8) && !is_function(16)) ||
        memory.read(frame + kFrameContext) != 2 * kExitFrame) {
      continue;
    }
    layout.exit_frame = offset;
    static sites::Walker walker;
    walker = {walk_frames, {layout.image.start(), layout.image.end()}, {}};
    sites::line_walker.store(&walker, kRelease);
    return true;
  }
  return false;
}

Name text_of(Memory& memory, uintptr_t string) {
  for (int hops = 0; hops < 3; ++hops) {
    const uint32_t type = type_of(memory, string);
    if (type >= kFirstNonStringType) break;
    const uint32_t shape = type & kShapeMask;
    if (shape == kThin || (shape == kCons && length_of(memory, second_part(memory, string)) == 0)) {
      string = field(memory, string, kStringBody);
      continue;
    }
    if (shape != kSequential && (shape != kExternal || (type & kUncached) != 0)) break;
    const uintptr_t data =
        shape == kExternal ? field(memory, string, kExternalStringData) : string - 1 + kStringBody;
    const Name text(pointer_to(data), length_of(memory, string),
                    (type & kOneByte) != 0 ? Name::kLatin1 : Name::kUtf16);
    return memory.holds(data, text.size * text.unit_bytes()) ? text : Name();
  }
  return {};
}

SourceLine line_of(Name function, Name file, uint32_t line) {
  constexpr View kScheme = "file://";
  if (file.has_at(0, kScheme)) file = file.last(file.size - kScheme.size());
  const bool is_library = file.has_at(0, "node:") || file.contains("/node_modules/") ||
                          file.has_at(0, "/usr/share/nodejs/");
  SourceLine source{function.size != 0 ? function : Name("(anonymous)"), file, line, !is_library};
  if (file.has_at(0, "node:internal/modules/")) source.site_flags = abi::kSiteLoadsCode;
  source.runtime = abi::Runtime::kJavascript;
  return source;
}

}  // namespace oakum::runtimes::v8
