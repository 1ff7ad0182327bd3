// The keeper is unknown to libc, so it cannot call into the JVM. In a process that the java
// launcher starts, an ordinary thread waits for the JVM, joins it as a daemon, and watches its
// heap.
#include "runtimes/hotspot.h"

#include <pthread.h>

#include "os/thread.h"
#include "runtimes/hotspot_layout.h"
#include "runtimes/hotspot_sampler.h"

namespace oakum::runtimes {
namespace hotspot {
namespace {

constexpr uint32_t kOldestVersion = 17;
constexpr uint32_t kNewestVersion = 25;
constexpr Millis kPollPeriod = 100;
constexpr char kThreadName[] = "oakum-java";

void sleep_for(Millis time) {
  const timespec span{static_cast<time_t>(time / kSecond),
                      static_cast<long>(time % kSecond * 1'000'000)};
  os::call(SYS_nanosleep, &span, nullptr);
}

// Each collector counts young collections first, and then those of the whole heap: full ones, or
// the pauses of concurrent ones.
struct Collections {
  bool find() {
    for (size_t index = 0; index < std::size(counters); ++index) {
      Text<40> name;
      name << "sun.gc.collector." << index << ".invocations";
      counters[index] = counter_address(name.view());
    }
    return counters[1] != 0 || counters[2] != 0;
  }

  uint64_t count(size_t index) const {
    return counters[index] != 0 ? Memory::at(counters[index]) : 0;
  }
  uint64_t young() const { return count(0); }
  uint64_t whole() const { return count(1) + count(2); }

  uintptr_t counters[3] = {};
};

// A flag that may be set while the JVM runs, and is set for a while. Only its lower half is
// written, since its width differs between versions.
class BorrowedFlag {
 public:
  void set(uintptr_t address, uint32_t value, Millis longest) {
    ends_at_ = os::monotonic_ms() + longest;
    if (address == 0 || is_set()) return;
    flag_ = pointer_to<Published<uint32_t>>(address);
    former_ = flag_->get();
    flag_->set(value_ = value);
  }

  bool is_set() const { return flag_ != nullptr; }

  // A value that the program has set meanwhile stays.
  void review(bool has_served) {
    if (!is_set() || (!has_served && os::monotonic_ms() < ends_at_)) return;
    if (flag_->get() == value_) flag_->set(former_);
    flag_ = nullptr;
  }

 private:
  Published<uint32_t>* flag_ = nullptr;
  uint32_t former_ = 0;
  uint32_t value_ = 0;
  Millis ends_at_ = 0;
};

// Asks for a concurrent collection. ZGC has no other kind. G1 starts one after a quiet time. The
// rest would stop the program, or clear its soft references.
class CollectionRequest {
 public:
  void make() {
    const auto is_set = [](View name) {
      const uintptr_t flag = flag_address(name);
      return flag != 0 && Memory::at<bool>(flag);
    };
    if (is_set("UseZGC")) sampler::force_collection();
    const uintptr_t interval = flag_address("G1PeriodicGCInterval");
    if (interval == 0 || Memory::at(interval) != 0 || !is_set("UseG1GC") ||
        !is_set("G1PeriodicGCInvokesConcurrent")) {
      return;
    }
    // Or the collection would shrink the heap, and a busy program would pay to grow it again.
    free_percent_.set(flag_address("MaxHeapFreeRatio"), 100, kLongestMarking);
    interval_.set(interval, kQuietTime, kLongestWait);
  }

  bool is_open() const { return interval_.is_set(); }

  void review(bool is_answered) {
    interval_.review(is_answered);
    free_percent_.review(is_answered);
  }

  static constexpr Millis kQuietTime = 49;

 private:
  static constexpr Millis kLongestWait = 2 * kSecond;  // G1 looks at the flag once a second
  static constexpr Millis kLongestMarking = 60 * kSecond;

  BorrowedFlag interval_;
  BorrowedFlag free_percent_;
};

class Watcher {
 public:
  abi::RuntimeState join() {
    if (!look_up(total_bytes_, "JVM_TotalMemory") || !look_up(free_bytes_, "JVM_FreeMemory") ||
        !attach(nullptr)) {
      return abi::RuntimeState::kUnknownBuild;
    }
    // The program may count the threads of its own group, which is where one goes by default.
    Object group = call_getter(this_java_thread(), "java/lang/Thread", "getThreadGroup");
    group = call_getter(group, "java/lang/ThreadGroup", "getParent");
    group = try_call(jni_, JniCall::kNewGlobalRef, group);
    vm_->call(VmCall::kDetach);
    if (!attach(group)) return abi::RuntimeState::kUnknownBuild;
    Object type = try_call(jni_, JniCall::kFindClass, "java/lang/Thread");
    Object field = try_call(jni_, JniCall::kGetFieldId, type, "eetop", "J");
    Object thread = try_call(jni_, JniCall::kGetLongField, this_java_thread(), field);
    const bool can_walk = start_walking(address_of(thread));
    if (can_walk && collections_.find()) return abi::RuntimeState::kReading;
    vm_->call(VmCall::kDetach);
    return can_walk ? abi::RuntimeState::kNoCounters : abi::RuntimeState::kUnknownBuild;
  }

  // Once the JVM is ending, a daemon's call into it never returns.
  [[noreturn]] void run() {
    for (;;) {
      sleep_for(request_.is_open() ? CollectionRequest::kQuietTime / 2 : kPollPeriod);
      follow_collections();
      if (watch_.wants_sampler() != watch_.is_sampling()) switch_sampler();
      if (!watch_.is_sampling()) continue;
      watch_.take_census_if_due([&] { sampler::take_census(jni_, watch_); });
      if (watch_.should_collect()) request_.make();
    }
  }

 private:
  bool attach(Object group) {
    struct {
      int32_t version;
      const char* name;
      Object group;
    } arguments{kJniVersion, kThreadName, group};
    int32_t (*list_vms)(Vm**, int32_t, int32_t*) = nullptr;
    int32_t count = 0;
    if (!look_up(list_vms, "JNI_GetCreatedJavaVMs")) return false;
    while (list_vms(&vm_, 1, &count) == 0 && count == 0) sleep_for(kPollPeriod);
    return count != 0 && vm_->call(VmCall::kAttachAsDaemon, &jni_, &arguments) == 0;
  }

  Object this_java_thread() {
    Object type = try_call(jni_, JniCall::kFindClass, "java/lang/Thread");
    Object method =
        try_call(jni_, JniCall::kGetStaticMethodId, type, "currentThread", "()Ljava/lang/Thread;");
    return try_call(jni_, JniCall::kCallStaticObjectMethod, type, method, "");
  }

  Object call_getter(Object object, const char* type, const char* name) {
    Object method = try_call(jni_, JniCall::kGetMethodId, try_call(jni_, JniCall::kFindClass, type),
                             name, "()Ljava/lang/ThreadGroup;");
    return try_call(jni_, JniCall::kCallObjectMethod, object, method, "");
  }

  // A pause is counted as it begins, and a call into the JVM waits for its end.
  void follow_collections() {
    const uint64_t young = collections_.young(), whole = collections_.whole();
    const uint64_t used_bytes = excess(total_bytes_(), free_bytes_());
    request_.review(whole != whole_);
    if (whole != whole_) watch_.note_whole_collection();
    // A concurrent collector frees well after its pauses.
    if (whole != whole_ || young != young_ || used_bytes < used_bytes_) {
      watch_.note_level(used_bytes);
    }
    young_ = young;
    whole_ = whole;
    used_bytes_ = used_bytes;
  }

  void switch_sampler() {
    if (watch_.is_sampling()) {
      sampler::stop(jni_);
      watch_.note_sampler_stopped();
    } else if (sampler::start(vm_)) {
      watch_.note_sampler_started();
    }
  }

  Vm* vm_ = nullptr;
  Jni* jni_ = nullptr;
  uint64_t (*total_bytes_)() = nullptr;
  uint64_t (*free_bytes_)() = nullptr;

  HeapWatch watch_;
  CollectionRequest request_;
  Collections collections_;
  // At the last look.
  uint64_t young_ = 0;
  uint64_t whole_ = 0;
  uint64_t used_bytes_ = UINT64_MAX;
};

// Unlike a look at the loaded modules, dlsym finds nothing in one that is still being relocated.
void* (*find_symbol)(void* module, const char* name);

void* watch_jvm(void*) {
  constexpr int32_t kThreadsOfAStartedJvm = 5;
  constexpr Millis kFirstLook = kEager ? kPollPeriod : kSecond;  // many a run is over by then
  constexpr int kMostLooks = 600;
  os::name_this_thread(kThreadName);
  sleep_for(kFirstLook);
  for (int looks = 0; find_symbol(nullptr, "JNI_GetCreatedJavaVMs") == nullptr; ++looks) {
    if (looks == kMostLooks) return nullptr;
    sleep_for(kPollPeriod);
  }
  const bool has_layout = load_layout();
  // Before 21, a JVM is listed while it is still being made, when joining it would crash.
  while (has_layout && Memory::at<int32_t>(layout.thread_count) < kThreadsOfAStartedJvm) {
    sleep_for(kPollPeriod);
  }
  sleep_for(kPollPeriod);
  const uint32_t version = layout.major_version != kAbsent ? major_version() : 0;
  Watcher watcher;
  abi::RuntimeState state = abi::RuntimeState::kUnknownBuild;
  if (version != 0 && (version < kOldestVersion || version > kNewestVersion)) {
    state = abi::RuntimeState::kUnknownVersion;
  } else if (has_layout) {
    state = watcher.join();
  }
  announce(abi::Runtime::kJava, version, 0, state);
  if (state == abi::RuntimeState::kReading) watcher.run();
  return nullptr;
}

// It starts with every signal blocked, so that none of the program's lands on it.
bool start_thread() {
  decltype(&pthread_attr_init) init = nullptr;
  decltype(&pthread_attr_setstacksize) set_stack_bytes = nullptr;
  decltype(&pthread_create) create = nullptr;
  if (!look_up(init, "pthread_attr_init") ||
      !look_up(set_stack_bytes, "pthread_attr_setstacksize") ||
      !look_up(create, "pthread_create") || !look_up(find_symbol, "dlsym")) {
    return false;
  }
  pthread_attr_t attributes;
  pthread_t thread{};
  const os::BlockedSignals blocked;
  return init(&attributes) == 0 && set_stack_bytes(&attributes, kMiB) == 0 &&
         create(&thread, &attributes, watch_jvm, nullptr) == 0;
}

}  // namespace
}  // namespace hotspot

bool attach_hotspot() {
  if (os::find_definition("JLI_Launch").start == 0) return false;
  announce(abi::Runtime::kJava, 0, 0, abi::RuntimeState::kNone);
  if (!hotspot::start_thread()) {
    announce(abi::Runtime::kJava, 0, 0, abi::RuntimeState::kUnknownBuild);
  }
  return true;
}

}  // namespace oakum::runtimes
