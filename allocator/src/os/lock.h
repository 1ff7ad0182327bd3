// for_each_lock() in service/fork.cc has the order in which locks are taken.
#pragma once

#include <limits.h>
#include <linux/futex.h>

#include "os/clock.h"

namespace oakum::os {

constexpr Millis kForever = ~Millis{0};

// May return early.
inline void wait_while_equal(const std::atomic<uint32_t>& word, uint32_t value, Millis timeout) {
  // Some thread's filter may keep it from waking us.
  if (!filters_allow({SYS_futex, {0, FUTEX_WAKE_PRIVATE, 1}}, true))
    timeout = min<Millis>(timeout, 1);
  const timespec time{static_cast<time_t>(timeout / 1000),
                      static_cast<long>(timeout % 1000 * 1'000'000)};
  call(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, timeout == kForever ? nullptr : &time);
}

inline void wake(const std::atomic<uint32_t>& word, int waiters) {
  call(SYS_futex, &word, FUTEX_WAKE_PRIVATE, waiters);
}

// How many of the program's locks this thread holds or waits for. A signal handler that forks finds
// it above zero when it has interrupted the allocator. The service threads have a dummy.
extern OAKUM_THREAD_LOCAL uint32_t locks_entered;

// Has no owner, so one thread may take it and another, or a forked child, release it.
class Lock {
 public:
  void lock() {
    uint32_t expected = kFree;
    if (OAKUM_UNLIKELY(!state_.compare_exchange_strong(expected, kHeld, kAcquire))) contend();
  }

  void unlock() {
    if (OAKUM_UNLIKELY(state_.exchange(kFree, kRelease) == kContended)) wake(state_, 1);
  }

 private:
  static constexpr uint32_t kFree = 0, kHeld = 1, kContended = 2;

  OAKUM_NOINLINE void contend() {
    for (int spin = 0; spin < 400; ++spin) {
      uint32_t expected = kFree;
      if (state_.load(kRelaxed) == kFree && state_.compare_exchange_weak(expected, kHeld, kAcquire))
        return;
    }
    while (state_.exchange(kContended, kAcquire) != kFree) {
      // Not for ever: the holder may be installing a filter that forbids it to wake us.
      wait_while_equal(state_, kContended, 100);
    }
  }

  std::atomic<uint32_t> state_{kFree};
};

class Guard {
 public:
  explicit Guard(Lock& lock) : lock_(lock) {
    ++locks_entered;
    lock_.lock();
  }
  ~Guard() {
    lock_.unlock();
    --locks_entered;
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

 private:
  Lock& lock_;
};

// Read ticket(), check the condition, then wait(ticket): a notify() in between is not lost.
class Event {
 public:
  uint32_t ticket() const { return count_.load(kAcquire); }
  void wait(uint32_t ticket, Millis timeout) const { wait_while_equal(count_, ticket, timeout); }
  void notify() {
    count_.fetch_add(1, kRelease);
    wake(count_, INT_MAX);
  }

  // False if the time ran out first.
  template <typename Condition>
  bool wait_until(Condition holds, Millis timeout = kForever) const {
    const Millis start = monotonic_ms();
    for (;;) {
      const uint32_t seen = ticket();
      if (holds()) return true;
      const Millis waited = monotonic_ms() - start;
      const bool has_clock = start != 0;  // a filter may forbid it
      if (waited >= timeout || (!has_clock && timeout != kForever)) return false;
      wait(seen, min(timeout - waited, kSecond));
    }
  }

 private:
  // Release and acquire carry whatever was written before notify().
  std::atomic<uint32_t> count_{0};
};

}  // namespace oakum::os
