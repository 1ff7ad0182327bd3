#include "runtimes/node.h"

#include <fcntl.h>

#include "runtimes/heap_watch.h"
#include "runtimes/v8_frames.h"
#include "sites/sampler.h"
#include "sites/site_table.h"

namespace oakum::runtimes {

namespace node {
namespace {

constexpr uint32_t kOldestV8 = 11;  // Node 20
constexpr uint32_t kNewestV8 = 14;  // Node 26

// What follows mirrors v8-profiler.h and its kin. A method takes its object first.
template <typename T>
struct Vector {
  const T* begin() const { return first; }
  const T* end() const { return past_last; }

  const T* first;
  const T* past_last;
  const T* past_capacity;
};

struct ProfileNode {
  const uintptr_t* name;
  const uintptr_t* script_name;
  int script_id;
  int start_position;
  int line;
  int column;
  uint32_t id;
  Vector<const ProfileNode*> children;
  Vector<char> allocations;
};

struct ProfileSample {
  uint32_t node_id;
  size_t bytes;
  unsigned objects;  // that it stands for
  uint64_t number;
  // From Node 26, a flag follows.
};

struct Profile {
  struct Methods {
    const ProfileNode* (*root)(Profile*);
    const Vector<char>* (*samples)(Profile*);
    void (*destroy)(Profile*);
    void (*destroy_and_free)(Profile*);
  } const* methods;
};

struct HeapStatistics {
  size_t totals[4];
  size_t used_bytes;
  size_t rest[32];  // with room for later versions
};

using Isolate = uintptr_t;
using CollectionCallback = void(Isolate, int type, int flags, void*);
constexpr int kScavenge = 1;
constexpr int kMinorMarkSweep = 2;
constexpr int kMarkSweepCompact = 4;
constexpr int kModeratePressure = 1;  // starts an incremental collection, and does not wait for it

struct Api {
  Isolate (*current_isolate)();
  void (*request_interrupt)(Isolate, void (*)(Isolate, void*), void*);
  void (*after_collections)(Isolate, CollectionCallback*, void*, int types);
  void (*get_statistics)(Isolate, HeapStatistics*);
  void (*notify_of_pressure)(Isolate, int level);
  void* (*profiler)(Isolate);
  bool (*start_sampler)(void*, uint64_t interval_bytes, int depth, int flags);
  void (*stop_sampler)(void*);
  Profile* (*get_profile)(void*);
} api;

constexpr char kGetProfileName[] = "_ZN2v812HeapProfiler20GetAllocationProfileEv";

bool load_api() {
  return look_up(api.current_isolate, "_ZN2v87Isolate13TryGetCurrentEv") &&
         look_up(api.request_interrupt, "_ZN2v87Isolate16RequestInterruptEPFvPS0_PvES2_") &&
         look_up(
             api.after_collections,
             "_ZN2v87Isolate21AddGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_"
             "S2_") &&
         look_up(api.get_statistics, "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE") &&
         look_up(api.notify_of_pressure,
                 "_ZN2v87Isolate26MemoryPressureNotificationENS_19MemoryPressureLevelE") &&
         look_up(api.profiler, "_ZN2v87Isolate15GetHeapProfilerEv") &&
         look_up(api.start_sampler,
                 "_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE") &&
         look_up(api.stop_sampler, "_ZN2v812HeapProfiler24StopSamplingHeapProfilerEv") &&
         look_up(api.get_profile, kGetProfileName);
}

constexpr int kSampledFrames = 24;

// All of this belongs to the main thread.
Published<Isolate> main_isolate;
HeapWatch watch;
Millis interrupt_at;
bool awaits_interrupt;
size_t sample_record_bytes;

// Of the last collections. Their callback may run where little else is safe, so it only notes them.
struct {
  uint64_t level_bytes;
  bool was_whole;
} collected;

void note_collection(Isolate isolate, int type, int, void*) {
  HeapStatistics statistics{};
  api.get_statistics(isolate, &statistics);
  collected = {statistics.used_bytes, collected.was_whole || type == kMarkSweepCompact};
}

// Gives each node of a profile that has samples its site.
class NodeSites {
 public:
  NodeSites(const ProfileNode& root, size_t samples)
      : size_(2 * samples + 1),
        entries_(static_cast<Entry*>(heap::metadata::allocate(size_ * sizeof(Entry)))) {
    if (entries_ != nullptr) visit(root, nullptr, 0);
  }
  ~NodeSites() {
    if (entries_ != nullptr) heap::metadata::release(entries_, size_ * sizeof(Entry));
  }

  sites::Site* of(uint32_t id) const { return entries_ != nullptr ? entry_of(id).site : nullptr; }

 private:
  struct Entry {
    uint32_t id;
    sites::Site* site;
  };
  struct Call {
    const ProfileNode& node;
    const Call* caller;
  };

  Entry& entry_of(uint32_t id) const {
    size_t index = mix_bits(id) % size_;
    while (entries_[index].site != nullptr && entries_[index].id != id) index = (index + 1) % size_;
    return entries_[index];
  }

  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  void visit(const ProfileNode& node, const Call* caller, int depth) {
    const Call call{node, caller};
    if (node.allocations.begin() != node.allocations.end() && ++used_ < size_) {
      entry_of(node.id) = {node.id, site_of(call)};
    }
    if (depth > kSampledFrames) return;
    for (const ProfileNode* child : node.children) visit(*child, &call, depth + 1);
  }

  static sites::Site* site_of(const Call& innermost) {
    Memory memory(v8::image());
    const os::Guard guard(sites::lock);
    LineWalk walk(LineWalk::kRecord);
    for (const Call* call = &innermost; call != nullptr; call = call->caller) {
      const ProfileNode& node = call->node;
      const auto describe = [&](SourceLine& line) {
        line = v8::line_of(v8::text_of(memory, *node.name), v8::text_of(memory, *node.script_name),
                           node.line);
        return line.file.size != 0;
      };
      // V8 never gives a script's id to another.
      const uint64_t place = static_cast<uint64_t>(node.script_id) << 32 | node.start_position;
      if (node.script_id != 0 && !walk.add(mix_bits(~place), describe)) break;
    }
    return managed_site_of(walk);
  }

  size_t size_;
  size_t used_ = 0;
  Entry* entries_;
};

void take_census(Profile& profile) {
  const Vector<char>& records = *profile.methods->samples(&profile);
  const size_t count = (records.end() - records.begin()) / sample_record_bytes;
  const auto sample_at = [&](size_t index) {
    return Memory::at<ProfileSample>(address_of(records.begin()) + index * sample_record_bytes);
  };
  uint64_t newest = 0;
  for (size_t index = 0; index < count; ++index) newest = max(newest, sample_at(index).number);
  watch.begin_census(newest);
  const NodeSites node_sites(*profile.methods->root(&profile), count);
  {
    const os::Guard guard(sites::lock);
    for (size_t index = 0; index < count; ++index) {
      const ProfileSample sample = sample_at(index);
      // V8's own count is rounded, which is up to a third off for large objects.
      const double objects = 1 / sites::hit_probability(sample.bytes, kHeapSampleBytes);
      if (const sites::Site* site = node_sites.of(sample.node_id)) {
        watch.count(*site, sample.number, objects * static_cast<double>(sample.bytes), objects);
      }
    }
  }
  watch.finish_census(kHeapSampleBytes);
}

// V8 calls this between two steps of a script, with a handle scope, as it does the inspector.
void on_interrupt(Isolate isolate, void*) {
  awaits_interrupt = false;
  v8::start_walking(isolate);
  void* profiler = api.profiler(isolate);
  if (!watch.is_sampling()) {
    // It fails while the program has a sampler of its own.
    if (watch.wants_sampler() && api.start_sampler(profiler, kHeapSampleBytes, kSampledFrames, 0)) {
      watch.note_sampler_started();
    }
    return;
  }
  if (!watch.wants_sampler()) {
    // An addon may have taken it for its own, and would crash on finding no profile.
    if (!os::any_module_imports(kGetProfileName)) api.stop_sampler(profiler);
    watch.note_sampler_stopped();
    return;
  }
  watch.take_census_if_due([=] {
    if (Profile* profile = api.get_profile(profiler)) {
      take_census(*profile);
      profile->methods->destroy_and_free(profile);
    } else {
      watch.note_sampler_stopped();  // by the program
    }
  });
  if (watch.should_collect()) api.notify_of_pressure(isolate, kModeratePressure);
}

void after_wait() {
  const Isolate isolate = api.current_isolate();
  const bool is_new = isolate != v8::this_isolate;
  v8::this_isolate = isolate;
  if (isolate == 0) return;
  if (is_new && main_isolate.get() == 0 && os::call(SYS_gettid) == os::process_id()) {
    main_isolate.set(isolate);
    api.after_collections(isolate, note_collection, nullptr,
                          kScavenge | kMinorMarkSweep | kMarkSweepCompact);
  }
  if (isolate != main_isolate.get()) return;
  if (collected.level_bytes != 0) {
    if (collected.was_whole) watch.note_whole_collection();
    watch.note_level(collected.level_bytes);
    collected = {};
  }
  const bool can_walk = sites::line_walker.load(kRelaxed) != nullptr;
  if (awaits_interrupt || (can_walk && !watch.is_sampling() && !watch.wants_sampler())) return;
  if (const Millis now = os::monotonic_ms(); now >= interrupt_at) {
    interrupt_at = now + kSecond / 2;
    awaits_interrupt = true;
    api.request_interrupt(isolate, on_interrupt, nullptr);
  }
}

// V8 aborts if it finds a sampler's handles in a heap that it is to save.
bool saves_its_heap() {
  const long file = os::call(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  if (os::failed(file)) return false;
  char words[1024];
  const Name text(View(words, max(os::call(SYS_read, file, words, sizeof words), 0L)));
  os::call(SYS_close, file);
  return text.contains("--build-snapshot") || text.contains("-sea-config") ||
         text.contains("--build-sea");
}

abi::RuntimeState attach() {
  const char* (*version_text)() = nullptr;
  if (!look_up(version_text, "_ZN2v82V810GetVersionEv")) return abi::RuntimeState::kUnknownBuild;
  View version = version_text();
  const uint64_t major = version.take_until('.').take_number();
  if (major < kOldestV8 || major > kNewestV8) return abi::RuntimeState::kUnknownVersion;
  if (!load_api() || !v8::load_layout()) return abi::RuntimeState::kUnknownBuild;
  sample_record_bytes = sizeof(ProfileSample) + (major == 14 && version.take_number() > 1 ? 8 : 0);
  if (!saves_its_heap()) after_event_wait.set(after_wait);
  return abi::RuntimeState::kReading;
}

}  // namespace
}  // namespace node

bool attach_node() {
  if (os::find_definition("_ZN4node5StartEiPPc").start == 0) return false;
  announce(abi::Runtime::kJavascript, 0, 0, node::attach());
  return true;
}

}  // namespace oakum::runtimes
