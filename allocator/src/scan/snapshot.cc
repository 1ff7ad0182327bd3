#include "scan/snapshot.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "os/memory.h"
#include "pause/helper_process.h"
#include "pause/pause.h"
#include "pause/permission.h"
#include "service/fork.h"
#include "service/service.h"
#include "spill/loans.h"

namespace oakum {
namespace {

using abi::ScanState;

ScanState state_after(os::pause::Outcome outcome) {
  if (outcome == os::pause::Outcome::kForbidden) return ScanState::kPauseForbidden;
  return outcome == os::pause::Outcome::kUnsafe ? ScanState::kPauseUnsafe : ScanState::kPauseSlow;
}

// Our own switches must stay wiped.
bool is_kept_from_forks(const scan::Mapping& mapping) {
  return (mapping.is_not_forked || mapping.is_wiped) && !mapping.is_device &&
         !mapping.is_droppable && mapping.start != address_of(service::switches.get());
}

uint64_t to_ns(const timeval& time) { return time.tv_sec * 1'000'000'000 + time.tv_usec * 1000; }

}  // namespace

Snapshot::Taken Snapshot::take(MarkerOrders& orders, Millis now) {
  orders_ = &orders;
  orders.roots.clear();
  if (orders.program.process == 0) orders.program = {os::process_id(), os::process_id()};
  kernel_.find_sets(orders.program);

  lock_allocator();
  bool is_parked = false;
  for (size_t index = 0; index < orders.client_count; ++index) {
    if (auto* hook = orders.clients[index]->before_snapshot) is_parked |= hook(now);
  }
  loans::begin();
  Taken taken{ScanState::kPauseForbidden, 0};
  if (!is_parked) {
    const auto pause = os::pause::run([this] { work_in_pause(); }, service::worker_thread.id());
    const bool is_done = pause.outcome == os::pause::Outcome::kDone;
    taken = {is_done ? state_ : state_after(pause.outcome), pause.stood_still_ns};
    hide_unforked();
    loans::recover();
  } else if (os::pause::may_start_process()) {
    const uint64_t began_ns = os::clock_ns(CLOCK_MONOTONIC);
    fork_marker(0);
    taken = {state_, os::clock_ns(CLOCK_MONOTONIC) - began_ns};
  }
  unlock_allocator();
  for (size_t index = 0; index < orders.client_count; ++index) {
    if (auto* hook = orders.clients[index]->after_snapshot) hook();
  }
  return taken;
}

void Snapshot::work_in_pause() {
  // The main thread may have ended, and its descriptors with it.
  if (const int thread = os::pause::first_held_thread(); thread != orders_->program.id) {
    orders_->program.id = thread;
    kernel_.find_sets(orders_->program);
  }
  const auto keep = [this](uint64_t word) { orders_->roots.push_back(word); };
  state_ = ScanState::kRootsHidden;
  // As the tracer's own child, the marker would be left to init, which may be the program.
  if (os::pause::for_each_register(keep)) fork_marker(CLONE_PARENT);
}

// With no signal for its end, the program's own waits pass the marker over.
void Snapshot::fork_marker(long flags) {
  state_ = ScanState::kMemoryPinned;
  if (service::memory_may_be_pinned.get()) return;
  state_ = ScanState::kRootsHidden;
  if (!kernel_.read(orders_->program, orders_->roots)) return;
  size_t missing_bytes = 0;
  if (has_unforked_ && !expose_unforked(missing_bytes)) return;
  state_ = ScanState::kNoSnapshot;
  if (loans::lend()) {
    orders_->mapped_bytes = scan::mapped_bytes() - missing_bytes;
    os::helper_process::marker_exists.set(true);
    const long id =
        os::call(SYS_clone, flags | CLONE_PARENT_SETTID | CLONE_UNTRACED, 0, &marker_, 0, 0);
    if (id == 0) run_marker(*orders_);
    os::helper_process::marker_exists.set(!os::failed(id));
    if (!os::failed(id)) state_ = ScanState::kDone;
  }
  hide_unforked();
}

// No thread of the program runs meanwhile, so it cannot tell. What stays hidden, the marker
// notices.
bool Snapshot::expose_unforked(size_t& missing_bytes) {
  if (!scan::read_mappings(mappings_)) return false;
  for (const scan::Mapping& mapping : mappings_) {
    // A device may be writing to it, and would be left with the snapshot's page.
    if (orders_->is_gentle && is_kept_from_forks(mapping) && mapping.is_not_forked) return false;
  }
  unforked_are_exposed_.set(true);
  has_unforked_ = false;
  for (const scan::Mapping& mapping : mappings_) {
    const size_t bytes = mapping.end - mapping.start;
    if (is_kept_from_forks(mapping)) {
      if (mapping.is_not_forked) os::advise(mapping.start, bytes, MADV_DOFORK);
      if (mapping.is_wiped) os::advise(mapping.start, bytes, MADV_KEEPONFORK);
    } else if (mapping.is_not_forked) {
      missing_bytes += bytes;
    }
    has_unforked_ |= is_kept_from_forks(mapping) || mapping.is_not_forked;
  }
  return true;
}

void Snapshot::hide_unforked() {
  if (!unforked_are_exposed_.get()) return;
  for (const scan::Mapping& mapping : mappings_) {
    if (!is_kept_from_forks(mapping)) continue;
    const size_t bytes = mapping.end - mapping.start;
    if (mapping.is_not_forked) os::advise(mapping.start, bytes, MADV_DONTFORK);
    if (mapping.is_wiped) os::advise(mapping.start, bytes, MADV_WIPEONFORK);
  }
  unforked_are_exposed_.set(false);
}

bool Snapshot::allow_for_unforked() {
  const bool is_news = !has_unforked_;
  has_unforked_ = true;
  return is_news;
}

void Snapshot::kill_marker() const {
  if (has_marker()) os::call(SYS_tgkill, marker_, marker_, SIGKILL);
}

void Snapshot::hurry_marker() const {
  if (has_marker()) os::call(SYS_tgkill, marker_, marker_, scan::Pace::kHurry);
}

// As clock_getcpuclockid() names it.
uint64_t Snapshot::marker_cpu_ns() const { return os::clock_ns(~marker_ * 8 + 2); }

bool Snapshot::collect_marker(bool wait, Exit& exit) {
  exit = {};
  if (!has_marker()) return true;
  rusage usage{};
  const long result = os::call(SYS_wait4, marker_, &exit.wait_status,
                               __WCLONE | (wait ? 0 : WNOHANG | WUNTRACED), &usage);
  if (result == 0) return false;
  if (result > 0 && WIFSTOPPED(exit.wait_status)) {
    kill_marker();
    return false;
  }
  // It is also gone if the program has collected it, with __WALL.
  exit.cpu_ns = to_ns(usage.ru_utime) + to_ns(usage.ru_stime);
  marker_ = 0;
  os::helper_process::marker_exists.set(false);
  return true;
}

}  // namespace oakum
