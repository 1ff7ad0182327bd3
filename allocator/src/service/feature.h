// service/ runs the keeper thread, and keeps the heap whole across forks. It names no feature: each
// is an entry in the list in entry/features.cc.
#pragma once

#include <new>
#include <span>

#include "service/pressure.h"
#include "sites/site.h"

namespace oakum {

// What the keeper shares with the features.
struct Context {
  os::MemoryGauges gauges;
  Pressure pressure{gauges};
  os::File maps;
  os::File scratch;  // a memory file, through which memory can be read whatever its protection
  size_t max_mappings = 0;
  size_t mapping_count = 0;  // as last counted, with those that were added since
  Millis started_at = 0;

  // As of this round.
  Millis now = 0;
  Millis evict_after = 0;
  View command;
  bool is_new_second = false;
  bool is_switched_on = false;  // the kill switch is not set
  bool tolerates = false;       // nor does the mode or a seccomp filter keep us to watching
  bool may_act = false;         // and memory is short, or the user has asked
  bool swaps_first = false;     // and the cgroup has swap left, so nothing is spilled

  // As of the last round, from adoption.
  bool can_adopt = false;        // so private pages that go cold can leave RAM too
  bool loses_to_faults = false;  // over 2% of its time, and would not be killed otherwise
  // How many more pages that were in use may be evicted now, and how many were since that was set.
  size_t guesses_left = 0;
  size_t guesses_made = 0;
  Millis busy_patience = 0;  // how long pages must stay, for faults to take under 2% of the time

  size_t mapping_budget() const { return max_mappings / 2; }
};

// A site with a smaller claim is not published.
constexpr uint64_t kPublishFromBytes = 64 * kKiB;

struct Figures : abi::Totals {
  abi::LifetimeClass lifetime_classes[abi::kLifetimeCount];
  abi::RuntimeSummary runtime;
  uint64_t spilled_hole_bytes;  // of the fast heap
};

// Any member may be left out. The keeper calls them, in the order of the list, unless noted.
struct Feature {
  os::Lock* lock = nullptr;  // comes after the pools' locks, and before the fast heap's

  // For each new keeper. A forked child's has none of its parent's descriptors.
  void (*start)(Context&) = nullptr;
  void (*review)(Context&) = nullptr;  // about once a second
  // In each round, and whenever the keeper wakes. Each returns how soon it wants the next call.
  Millis (*run)(Context&) = nullptr;
  Millis (*wake)(Context&) = nullptr;
  void (*note_modules)(const sites::ModuleTable&, Context&) = nullptr;

  void (*count_holdings)(Holdings&) = nullptr;
  void (*describe)(const Context&, Figures&) = nullptr;
  // These three need sites::lock. The second adds to a site's claim to be published.
  void (*describe_site)(const sites::Site&, abi::Site&) = nullptr;
  void (*weigh_site)(const sites::Site&, uint64_t& bytes) = nullptr;
  void (*forget_site)(sites::Site&) = nullptr;

  // Ends its threads and processes, for a change of user or for good.
  void (*suspend)() = nullptr;
  void (*resume)(Context&) = nullptr;
  void (*before_losing_privilege)(Context&) = nullptr;
  void (*hand_over)(uint32_t user, uint32_t group) = nullptr;

  // These need every lock. The first two may set `failure` to a literal.
  void (*before_keeper_ends)(const char*& failure) = nullptr;
  void (*before_fork)(const char*& failure) = nullptr;
  void (*after_fork_in_parent)() = nullptr;
  void (*after_fork_in_child)() = nullptr;  // on the child's only thread
  // On one of the program's threads, in a child or after the keeper has ended.
  void (*without_keeper)() = nullptr;
};

extern const std::span<const Feature* const> features;

template <typename... Parameters, typename... Arguments>
void call_features(void (*Feature::*hook)(Parameters...), Arguments&&... arguments) {
  for (const Feature* feature : features) {
    if (feature->*hook != nullptr) (feature->*hook)(arguments...);
  }
}

// Holds an object that each keeper builds anew.
template <typename T>
class PerKeeper {
 public:
  template <typename... Arguments>
  void build(Arguments&&... arguments) {
    built_ = new (storage_) T(arguments...);
  }
  T* operator->() const { return built_; }
  bool is_built() const { return built_ != nullptr; }

 private:
  T* built_ = nullptr;
  alignas(T) char storage_[sizeof(T)] = {};
};

}  // namespace oakum
