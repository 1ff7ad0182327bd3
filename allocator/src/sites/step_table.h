// The step of every return address that a sample has passed through. It forgets none while its
// module stays, so a route is built without reading tables that a dlclose could take away.
#pragma once

#include "os/own_memory.h"
#include "sites/stack_walk.h"

namespace oakum::sites {

class StepTable {
 public:
  const Step* find(uintptr_t pc) const {
    const Entry* entry = capacity_ != 0 ? &entry_for(pc) : nullptr;
    return entry != nullptr && entry->pc != 0 ? &entry->step : nullptr;
  }

  // Does nothing when out of memory.
  void add(uintptr_t pc, const Step& step) {
    if (size_ >= capacity_ / 4 * 3) {
      if (!rebuild(max(2 * capacity_, kFirstCapacity), [](uintptr_t) { return true; })) return;
    }
    insert({pc, step});
  }

  template <typename Keep>
  void keep_only(Keep keep) {
    if (size_ == 0 || rebuild(capacity_, keep)) return;
    __builtin_memset(static_cast<void*>(entries_), 0, capacity_ * sizeof(Entry));
    size_ = 0;
  }

 private:
  struct Entry {
    uintptr_t pc;  // 0 if unused
    Step step;
  };

  static constexpr size_t kFirstCapacity = 512;

  Entry& entry_for(uintptr_t pc) const {
    for (size_t index = mix_bits(pc);; ++index) {
      Entry& entry = entries_[index & (capacity_ - 1)];
      if (entry.pc == pc || entry.pc == 0) return entry;
    }
  }

  void insert(const Entry& entry) {
    entry_for(entry.pc) = entry;
    ++size_;
  }

  template <typename Keep>
  bool rebuild(size_t capacity, Keep keep) {
    const uintptr_t memory = os::own_memory::map(capacity * sizeof(Entry));
    if (memory == 0) return false;
    const StepTable old = *this;
    entries_ = pointer_to<Entry>(memory);
    capacity_ = capacity;
    size_ = 0;
    if (old.capacity_ == 0) return true;
    for (size_t index = 0; index < old.capacity_; ++index) {
      const Entry& entry = old.entries_[index];
      if (entry.pc != 0 && keep(entry.pc)) insert(entry);
    }
    os::own_memory::unmap(address_of(old.entries_), old.capacity_ * sizeof(Entry));
    return true;
  }

  Entry* entries_ = nullptr;
  size_t capacity_ = 0;  // a power of two
  size_t size_ = 0;
};

}  // namespace oakum::sites
