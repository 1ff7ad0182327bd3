#pragma once

#include "os/lock.h"

namespace oakum::heap {

// Lets the keeper into a thread's lists of spans while that thread is outside its slow paths.
//
// It is no plain lock because the owner must be able to enter again from a signal handler, and a
// fork must not wait for it. The keeper only ever tries, and is never inside during a fork.
class HolderGate {
 public:
  class Owner {
   public:
    explicit Owner(HolderGate& gate) : word_(gate.word_) {
      if (OAKUM_UNLIKELY(word_.fetch_add(kOwner, kAcquire) & kKeeper)) wait_for_keeper();
    }
    // No other thread writes the word while the owner is inside.
    ~Owner() { word_.store(word_.load(kRelaxed) - kOwner, kRelease); }
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;

   private:
    OAKUM_NOINLINE void wait_for_keeper() const {
      for (uint32_t seen = 0; ((seen = word_.load(kAcquire)) & kKeeper) != 0;) {
        os::wait_while_equal(word_, seen, os::kForever);
      }
    }

    std::atomic<uint32_t>& word_;
  };

  bool try_enter_as_keeper() {
    uint32_t expected = 0;
    return word_.compare_exchange_strong(expected, kKeeper, kAcquire, kRelaxed);
  }

  void leave_as_keeper() {
    if (word_.fetch_sub(kKeeper, kRelease) != kKeeper) os::wake(word_, 1);
  }

 private:
  static constexpr uint32_t kKeeper = 1, kOwner = 2;

  // Acquire on entry and release on exit pass the lists between the two.
  std::atomic<uint32_t> word_{0};
};

}  // namespace oakum::heap
