#include "quarantine/mark_demand.h"

#include "service/service.h"

namespace oakum {
namespace {

// A keeper that is busy for longer is asked again after the next few frees.
constexpr Millis kLongestUnclaimedPark = 100;

}  // namespace

constinit MarkDemand mark_demand;

void MarkDemand::ask() {
  if (!is_asked_.exchange(true, kAcquireRelease)) service::keeper_event.notify();
}

void MarkDemand::wait_for_turn(Millis timeout) {
  const uint32_t seen = begun_.load(kAcquire);
  event_.wait_until([&] { return !is_full() && (begun_.load(kAcquire) != seen || !is_asked()); },
                    timeout);
}

void MarkDemand::ask_and_wait(Millis timeout) {
  const uint32_t earlier = begun_.load(kAcquire);
  may_park() ? park() : ask();
  event_.wait_until([&] { return static_cast<int32_t>(ended_.load(kAcquire) - earlier) > 0; },
                    timeout);
}

// Every register that a caller can count on is saved on the stack, by a function that is called in
// a way that leaves the compiler nothing to assume about the others.
void MarkDemand::park() {
  const os::BlockedSignals blocked;
  void (*volatile opaque)(MarkDemand*) = [](MarkDemand* demand) {
    __builtin_unwind_init();
    demand->stand_still();
    asm volatile("" : : : "memory");  // no tail call, which would restore them
  };
  opaque(this);
}

OAKUM_NOINLINE void MarkDemand::stand_still() {
  Parking expected = kNobody;
  if (!parking_.compare_exchange_strong(expected, kParked, kAcquireRelease)) return ask();
  service::keeper_event.notify();
  event_.wait_until([&] { return parking_.load(kAcquire) == kNobody; }, kLongestUnclaimedPark);
  expected = kParked;
  if (parking_.compare_exchange_strong(expected, kNobody, kAcquireRelease)) return ask();
  event_.wait_until([&] { return parking_.load(kAcquire) != kClaimed; });
}

uint64_t MarkDemand::begin_mark() {
  const uint64_t taken = fresh_bytes.exchange(0, kRelaxed);
  is_asked_.store(false, kRelease);
  begun_.fetch_add(1, kAcquireRelease);
  if (parking_.load(kRelaxed) != kClaimed) event_.notify();
  return taken;
}

void MarkDemand::end_mark() {
  ended_.store(begun_.load(kRelaxed), kRelease);
  event_.notify();
}

bool MarkDemand::claim_parked() {
  Parking expected = kParked;
  return parking_.compare_exchange_strong(expected, kClaimed, kAcquireRelease);
}

void MarkDemand::unpark() {
  parking_.store(kNobody, kRelease);
  event_.notify();
}

void MarkDemand::forget_in_child() {
  fresh_bytes.store(0, kRelaxed);
  has_one_thread.set(true);
  is_marking_snapshot.set(false);
  is_full_.set(false);
  is_asked_.store(false, kRelaxed);
  parking_.store(kNobody, kRelaxed);
}

}  // namespace oakum
