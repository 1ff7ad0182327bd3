// How the threads that fill the quarantine ask the keeper for a mark, and wait for it.
#pragma once

#include "os/lock.h"
#include "quarantine/quarantine_policy.h"

namespace oakum {

class MarkDemand {
 public:
  // The charge of what was freed since the last mark began. It only paces marks.
  std::atomic<uint64_t> fresh_bytes{0};
  // These four are the keeper's to set, once there is one.
  Published<uint64_t> batch_bytes{policy::quarantine::kLeastBatchBytes};
  Published<uint64_t> last_mark_ns;
  Published<bool> has_one_thread{true};
  Published<bool> is_marking_snapshot;

  // For the program's threads.
  void ask();
  bool is_full() const { return is_full_.get(); }
  // Until the keeper has taken the fresh charge, and the quarantine is not full.
  void wait_for_turn(Millis timeout);
  // Until a mark that begins after this call has released what it can.
  void ask_and_wait(Millis timeout);
  // Not while a snapshot is being marked, since the keeper would not come.
  bool may_park() const { return has_one_thread.get() && !is_marking_snapshot.get(); }
  // Asks, and stands still for the mark, so that a program with no other thread needs no pause.
  void park();

  // For the keeper.
  bool is_asked() const { return is_asked_.load(kAcquire) || parking_.load(kAcquire) == kParked; }
  // Takes the fresh charge.
  uint64_t begin_mark();
  void end_mark();
  void set_full(bool is_full) { is_full_.set(is_full); }
  // False if no thread is parked. One that is stays until unpark().
  bool claim_parked();
  void unpark();

  void forget_in_child();

 private:
  enum Parking : uint8_t { kNobody, kParked, kClaimed };

  void stand_still();

  // Release and acquire, on all four, pass the frees to the keeper and its releases back.
  std::atomic<bool> is_asked_{false};
  std::atomic<Parking> parking_{kNobody};
  std::atomic<uint32_t> begun_{0};
  std::atomic<uint32_t> ended_{0};
  Published<bool> is_full_;
  os::Event event_;
};

extern MarkDemand mark_demand;

}  // namespace oakum
