#include "runtime/mark_demand.h"

#include <signal.h>

#include "heap/arena.h"

namespace oakum::runtime {
namespace {

// A keeper that is busy for longer is asked again after the next few frees.
constexpr Millis kLongestUnclaimedPark = 100;

}  // namespace

constinit MarkDemand mark_demand;

void MarkDemand::ask() {
  if (!is_asked_.exchange(true, kAcquireRelease)) heap::arena::keeper_bell.ring();
}

void MarkDemand::wait_for_turn(Millis timeout) {
  const uint32_t seen = begun_.load(kAcquire);
  bell_.wait_until([&] { return begun_.load(kAcquire) != seen || !is_asked(); }, timeout);
}

void MarkDemand::ask_and_wait(Millis timeout) {
  const uint32_t earlier = begun_.load(kAcquire);
  may_park() ? park() : ask();
  bell_.wait_until([&] { return static_cast<int32_t>(ended_.load(kAcquire) - earlier) > 0; },
                   timeout);
}

// Every register that a caller can count on is saved in the frame of stand_still(), which is called
// in a way that leaves the compiler nothing to assume about the others.
void MarkDemand::park() {
  const uint64_t all = ~uint64_t{0};
  uint64_t before = 0;
  os::call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  void (*volatile opaque)(MarkDemand*) = [](MarkDemand* demand) {
    __builtin_unwind_init();
    demand->stand_still();
    asm volatile("" : : : "memory");  // no tail call, which would restore them
  };
  opaque(this);
  os::call(SYS_rt_sigprocmask, SIG_SETMASK, &before, 0, sizeof all);
}

OAKUM_NOINLINE void MarkDemand::stand_still() {
  const uintptr_t frame = address_of(__builtin_frame_address(0));
  uintptr_t expected = kNobody;
  if (!parked_.compare_exchange_strong(expected, frame, kAcquireRelease)) return;
  is_asked_.store(true, kRelease);
  heap::arena::keeper_bell.ring();
  bell_.wait_until([&] { return parked_.load(kAcquire) == kNobody; }, kLongestUnclaimedPark);
  expected = frame;
  if (parked_.compare_exchange_strong(expected, kNobody, kAcquireRelease)) return;
  bell_.wait_until([&] { return parked_.load(kAcquire) != kClaimed; });
}

void MarkDemand::begin_mark() {
  is_asked_.store(false, kRelease);
  fresh_bytes.store(0, kRelaxed);
  begun_.fetch_add(1, kAcquireRelease);
  if (parked_.load(kRelaxed) != kClaimed) bell_.ring();
}

void MarkDemand::end_mark() {
  ended_.store(begun_.load(kRelaxed), kRelease);
  bell_.ring();
}

uintptr_t MarkDemand::claim_parked() {
  uintptr_t frame = parked_.load(kAcquire);
  return frame > kClaimed && parked_.compare_exchange_strong(frame, kClaimed, kAcquireRelease)
             ? frame
             : 0;
}

void MarkDemand::unpark() {
  parked_.store(kNobody, kRelease);
  bell_.ring();
}

void MarkDemand::forget_in_child() {
  fresh_bytes.store(0, kRelaxed);
  has_one_thread.set(true);
  is_marking_snapshot.set(false);
  is_asked_.store(false, kRelaxed);
  parked_.store(kNobody, kRelaxed);
}

}  // namespace oakum::runtime
