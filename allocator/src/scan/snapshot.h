#pragma once

#include "scan/kernel_roots.h"
#include "scan/marker_process.h"

namespace oakum {

// Forks the marker inside a pause, and sees it off. It belongs to the keeper.
class Snapshot {
 public:
  struct Taken {
    abi::ScanState state;  // kDone if the marker runs
    uint64_t stood_still_ns;
  };

  // Whatever the result, the marker must be collected and the loans ended.
  Taken take(MarkerOrders& orders, Millis now);

  // The marker found that the program keeps memory from forks. False if that was already allowed
  // for.
  bool allow_for_unforked();

  bool has_marker() const { return marker_ != 0; }
  void kill_marker() const;
  void hurry_marker() const;
  uint64_t marker_cpu_ns() const;

  struct Exit {
    int wait_status;
    uint64_t cpu_ns;
  };
  // False while it lives. One that has been stopped is killed.
  bool collect_marker(bool wait, Exit& exit);

 private:
  void work_in_pause();
  void fork_marker(long flags);
  bool expose_unforked(size_t& missing_bytes);
  void hide_unforked();

  MarkerOrders* orders_ = nullptr;
  abi::ScanState state_ = abi::ScanState::kNotYet;
  int marker_ = 0;  // written by the kernel, so that it is known even if the tracer is killed
  scan::KernelRoots kernel_;
  bool has_unforked_ = false;
  scan::Mappings mappings_;
  Published<bool> unforked_are_exposed_;
};

}  // namespace oakum
