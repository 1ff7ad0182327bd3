// Walks a Java thread's frames by reading them. The thread is outside Java code, so it has left an
// anchor at its last frame, and the code of its frames cannot be unloaded.
#include "runtimes/hotspot_layout.h"
#include "runtimes/runtime.h"

namespace oakum::runtimes::hotspot {
namespace {

// In an interpreted frame, in words from its frame pointer.
constexpr intptr_t kCallerStackSlot = -1;
constexpr intptr_t kMethodSlot = -3;
#ifdef __aarch64__
constexpr intptr_t kBytecodeSlot = -9;
#else
constexpr intptr_t kBytecodeSlot = -8;
#endif
constexpr intptr_t kWord = sizeof(uintptr_t);
constexpr uint32_t kNoBytecode = UINT32_MAX;

// Nothing tells a library's class from the program's but its package.
constexpr View kLibraryPackages =
    "java/ javax/ jdk/ sun/ com/sun/ kotlin/ kotlinx/ scala/ groovy/ clojure/ jakarta/ reactor/ "
    "akka/ okhttp3/ okio/ ch/qos/ io/netty/ io/grpc/ io/micrometer/ io/micronaut/ io/quarkus/ "
    "io/vertx/ io/undertow/ io/lettuce/ io/opentelemetry/ io/prometheus/ com/google/ "
    "com/fasterxml/ com/zaxxer/ com/mysql/ com/mongodb/ com/github/benmanes/ org/apache/ "
    "org/springframework/ org/eclipse/ org/hibernate/ org/jboss/ org/glassfish/ org/slf4j/ "
    "org/postgresql/ org/h2/ org/json/ org/rocksdb/";

struct {
  void* (*get_specific)(unsigned key);  // takes no lock, and allocates nothing
  unsigned key;
  uintptr_t java_thread_methods;  // tells a JavaThread from a collector's or a compiler's thread
} threads;

// HotSpot's UNSIGNED5 numbers. From 20 on, they have no zero byte.
class Numbers {
 public:
  Numbers(Memory& memory, uintptr_t start) : memory_(memory), next_(start) {}

  uint32_t byte() { return memory_.read<uint8_t>(next_++); }

  uint32_t number() {
    const uint32_t excluded = major_version() >= 20 ? 1 : 0;
    uint32_t sum = 0;
    for (int shift = 0; shift <= 24; shift += 6) {
      const uint32_t digit = byte();
      sum += excess(digit, excluded) << shift;
      if (digit < 192) break;
    }
    return sum;
  }

  uint32_t signed_number() {
    const uint32_t folded = number();
    return folded >> 1 ^ -(folded & 1);
  }

 private:
  Memory& memory_;
  uintptr_t next_;
};

class FrameWalk {
 public:
  explicit FrameWalk(LineWalk& walk) : walk_(walk) {}

  void walk_from(uintptr_t anchor) {
    constexpr size_t kMostFrames = 256;
    sp_ = memory_.read(anchor + layout.anchor_sp);
    if (sp_ == 0) return;
    walk_.interpreter_frame = sp_ - kWord;
    fp_ = memory_.read(anchor + layout.anchor_fp);
    pc_ = memory_.read(anchor + layout.anchor_pc);
    if (pc_ == 0) pc_ = memory_.read(sp_ - kWord);
    const uintptr_t stubs = Memory::at(layout.interpreter);
    const uintptr_t interpreter = memory_.read(stubs + layout.stubs_start);
    const uintptr_t interpreter_bytes = number_at(stubs + layout.stubs_bytes);
    for (size_t count = 0; count < kMostFrames; ++count) {
      pc_ &= sites::kWithoutSignature;
      if (!(pc_ - interpreter < interpreter_bytes ? step_interpreted() : step_compiled())) return;
    }
  }

 private:
  uint32_t number_at(uintptr_t address) { return memory_.read<uint32_t>(address); }

  // Each step adds the frame's lines, and returns whether to go on with its caller.
  bool step_interpreted() {
    const uintptr_t method = memory_.read(fp_ + kMethodSlot * kWord);
    const uintptr_t code = memory_.read(method + layout.method_constants) + layout.constants_bytes;
    const uintptr_t bytecode = memory_.read(fp_ + kBytecodeSlot * kWord) - code;
    if (!add(method, min<uintptr_t>(bytecode, kNoBytecode))) return false;
    return return_to(memory_.read(fp_ + kCallerStackSlot * kWord), fp_);
  }

  bool step_compiled() {
    const uintptr_t blob = blob_holding(pc_);
    const auto words = blob != 0 ? memory_.read<int32_t>(blob + layout.blob_frame_words) : 0;
    if (words <= 0) return false;  // a call from C++, or the end of what a virtual thread has here
    const auto name = memory_.read<uint32_t>(memory_.read(blob + layout.blob_name));
    constexpr uint32_t kNmet = 0x7465'6d6e;  // as in "nmethod"
    constexpr uint32_t kNati = 0x6974'616e;  // as in "native nmethod"
    if (name == kNati && !add(memory_.read(blob + layout.code_method), kNoBytecode)) return false;
    if (name == kNmet && !add_scopes(blob)) return false;
    const uintptr_t caller_sp = sp_ + words * kWord;
    return return_to(caller_sp, caller_sp - 2 * kWord);
  }

  bool return_to(uintptr_t caller_sp, uintptr_t link) {
    if (caller_sp <= sp_) return false;
    sp_ = caller_sp;
    fp_ = memory_.read(link);
    pc_ = memory_.read(link + kWord);
    return true;
  }

  // A byte for each segment of a code heap says how far back to look for the start of its block.
  uintptr_t blob_holding(uintptr_t pc) {
    constexpr uint32_t kMostHeaps = 4;
    constexpr uint8_t kFree = 0xff;
    const uintptr_t heaps = Memory::at(layout.code_heaps);
    for (size_t i = 0; i < min(number_at(heaps + layout.array_length), kMostHeaps); ++i) {
      const uintptr_t heap = memory_.read(memory_.read(heaps + layout.array_data) + i * kWord);
      const uintptr_t low = memory_.read(heap + layout.heap_memory + layout.space_low);
      if (pc < low || pc >= memory_.read(heap + layout.heap_memory + layout.space_high)) continue;
      const uintptr_t map = memory_.read(heap + layout.heap_segments + layout.space_low);
      const uint32_t bits = number_at(heap + layout.heap_segment_bits) % 32;
      for (size_t segment = (pc - low) >> bits;;) {
        const auto back = memory_.read<uint8_t>(map + segment);
        if (back == 0) return low + (segment << bits) + layout.block_bytes;
        if (back == kFree || back > segment) return 0;
        segment -= back;
      }
    }
    return 0;
  }

  struct DebugInfo {
    uintptr_t code, places, places_end, scopes, metadata;
  };

  DebugInfo debug_info_of(uintptr_t blob) {
    const uint32_t places = number_at(blob + layout.code_places);
    if (layout.code_immutable_data == kAbsent) {
      return {memory_.read(blob + layout.blob_code), blob + places,
              blob + number_at(blob + layout.code_dependencies),
              memory_.read(blob + layout.code_scopes),
              blob + number_at(blob + layout.code_metadata)};
    }
    const uintptr_t data = memory_.read(blob + layout.code_immutable_data);
    const uintptr_t scopes = data + number_at(blob + layout.code_scopes_offset);
    const uintptr_t metadata = layout.blob_mutable_data != kAbsent
                                   ? memory_.read(blob + layout.blob_mutable_data) +
                                         number_at(blob + layout.blob_relocation_bytes)
                                   : blob + number_at(blob + layout.blob_data_offset) +
                                         memory_.read<uint16_t>(blob + layout.code_metadata);
    return {blob + number_at(blob + layout.blob_code_offset), data + places, scopes, scopes,
            metadata};
  }

  // Where the call that returns to `pc` is described, or 0.
  uint32_t scope_of(const DebugInfo& info, uintptr_t pc) {
    if (!memory_.holds(info.places, info.places_end - info.places)) return 0;
    const auto wanted = static_cast<intptr_t>(pc - info.code);
    for (size_t low = 0, high = (info.places_end - info.places) / layout.place_bytes; low < high;) {
      const size_t middle = (low + high) / 2;
      const uintptr_t place = info.places + middle * layout.place_bytes;
      const auto offset = Memory::at<int32_t>(place + layout.place_pc);
      if (offset == wanted) return Memory::at<uint32_t>(place + layout.place_scope);
      (offset < wanted ? low : high) = offset < wanted ? middle + 1 : middle;
    }
    return 0;
  }

  // One for each method that was inlined. A scope comes after that of its caller.
  bool add_scopes(uintptr_t blob) {
    const DebugInfo info = debug_info_of(blob);
    uint32_t scope = scope_of(info, pc_);
    // A frame that awaits deoptimisation returns to a handler, and keeps its own address.
    if (scope == 0) {
      scope = scope_of(info, memory_.read(sp_ + number_at(blob + layout.code_original_pc)));
    }
    if (scope == 0) return add(memory_.read(blob + layout.code_method), kNoBytecode);
    while (scope != 0) {
      Numbers numbers(memory_, info.scopes + scope);
      const uint32_t caller = numbers.number();
      const uintptr_t method = memory_.read(info.metadata + (numbers.number() - 1UL) * kWord);
      if (!add(method, excess(numbers.number(), 1U))) return false;
      scope = caller < scope ? caller : 0;
    }
    return true;
  }

  // The method of a class that was unloaded leaves its address to another.
  bool add(uintptr_t method, uint32_t bytecode) {
    const uintptr_t constants = memory_.read(method + layout.method_constants);
    uint64_t fingerprint = mix_bits(mix_bits(constants) + bytecode);
    if (walk_.is_recording()) fingerprint = mix_bits(fingerprint + class_name_of(constants));
    return walk_.add(fingerprint,
                     [&](SourceLine& line) { return describe(constants, bytecode, line); });
  }

  uintptr_t class_name_of(uintptr_t constants) {
    const uintptr_t pool = memory_.read(constants + layout.constants_pool);
    return memory_.read(memory_.read(pool + layout.pool_class) + layout.class_name);
  }

  View text_of(uintptr_t symbol) {
    const auto bytes = memory_.read<uint16_t>(symbol + layout.symbol_length);
    const uintptr_t body = symbol + layout.symbol_body;
    return memory_.holds(body, bytes) ? View(pointer_to<char>(body), bytes) : View();
  }

  bool describe(uintptr_t constants, uint32_t bytecode, SourceLine& line) {
    const uintptr_t pool = memory_.read(constants + layout.constants_pool);
    const auto pooled = [&](uintptr_t index_at) {
      const auto index = memory_.read<uint16_t>(index_at);
      return index != 0 ? text_of(memory_.read(pool + layout.pool_bytes + index * kWord)) : View();
    };
    const View owner = text_of(class_name_of(constants));
    const View method = pooled(constants + layout.constants_name);
    // Java's own stack traces hide the classes that are made for lambdas and method handles.
    if (owner.empty() || method.empty() || Name(owner).contains("+0x")) return false;
    size_t size = 0;
    for (const View part : {owner, View("."), method}) {
      for (size_t i = 0; i < part.size() && size < sizeof function_; ++i) {
        function_[size++] = part[i] == '/' ? '.' : part[i];
      }
    }
    // A constructor's objects are one leak, at the line that makes them.
    bool is_own = method != "<init>";
    for (View rest = kLibraryPackages; is_own && !rest.empty();) {
      is_own = !owner.starts_with(rest.take_until(' '));
    }
    line = {View(function_, size), pooled(pool + layout.pool_file), line_of(constants, bytecode),
            is_own};
    if (owner == "java/lang/ClassLoader") line.site_flags = abi::kSiteLoadsCode;
    line.runtime = abi::Runtime::kJava;
    return true;
  }

  // The table follows the bytecodes, and has the steps from each line's start to the next.
  uint32_t line_of(uintptr_t constants, uint32_t bytecode) {
    constexpr uint8_t kHasLines = 1;
    constexpr uint32_t kLongStep = 0xff;
    const auto code_bytes = memory_.read<uint16_t>(constants + layout.constants_code_bytes);
    if (bytecode >= code_bytes ||
        (memory_.read<uint8_t>(constants + layout.constants_flags) & kHasLines) == 0) {
      return 0;
    }
    Numbers table(memory_, constants + layout.constants_bytes + code_bytes);
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    for (uint32_t step = 0, count = 0; count <= UINT16_MAX && (step = table.byte()) != 0; ++count) {
      start += step == kLongStep ? table.signed_number() : step >> 3;
      line += step == kLongStep ? table.signed_number() : step & 7;
      if (start > bytecode || start < best_start) continue;
      best_start = start;
      best_line = line;
    }
    return best_line;
  }

  LineWalk& walk_;
  Memory memory_{layout.image};
  uintptr_t sp_ = 0;
  uintptr_t fp_ = 0;
  uintptr_t pc_ = 0;
  char function_[sites::source_lines::kMostFunctionUnits];
};

void walk_frames(LineWalk& walk) {
  const uintptr_t thread = address_of(threads.get_specific(threads.key));
  if (Memory(layout.image).read(thread) != threads.java_thread_methods) return;
  FrameWalk(walk).walk_from(thread + layout.thread_anchor);
}

}  // namespace

// HotSpot keeps each thread under a pthread key, for its signal handlers.
bool start_walking(uintptr_t thread) {
  constexpr unsigned kKeysOfAnyLibc = 128;
  if (thread == 0 || !look_up(threads.get_specific, "pthread_getspecific")) return false;
  while (address_of(threads.get_specific(threads.key)) != thread) {
    if (++threads.key == kKeysOfAnyLibc) return false;
  }
  threads.java_thread_methods = Memory::at(thread);
  static sites::Walker walker;
  walker = {walk_frames, {layout.image.start(), layout.image.end()}, {}};
  sites::line_walker.store(&walker, kRelease);
  return true;
}

}  // namespace oakum::runtimes::hotspot
