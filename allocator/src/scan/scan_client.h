// How a part of the allocator takes part in reachability scans. See docs/architecture.md.
#pragma once

#include "scan/marker.h"
#include "scan/verdict.h"
#include "service/feature.h"

namespace oakum {

enum class ScanNeed : uint8_t {
  kNone,
  kJoin,    // takes part if there is a scan anyway
  kWanted,  // as soon as there is headroom; the client keeps its own CPU budget
  // The same, at full priority, and heeding the cgroup's limit but not the memory target. If only
  // such clients ask, the scan is quick: it proves nothing, and looks at aligned words alone.
  kUrgent,
};

struct ScanHistory {
  Millis last_ended_at;   // of any attempt; 0 before the first
  uint64_t last_cost_ns;  // CPU time of the last completed scan, or an estimate before the first
};

// Any but `need` may be null.
struct ScanClient {
  // On the keeper, whenever it wakes: before and after the chance to start a scan.
  void (*before_chance)(const Context& context) = nullptr;
  void (*after_chance)() = nullptr;

  // On the keeper, whenever it wakes and a scan could start. A thread that has changed the answer
  // notifies service::keeper_event. After a failure, scans back off by themselves.
  ScanNeed (*need)(Millis now, const ScanHistory& history);

  // On the keeper, with every lock of the allocator held, just before the snapshot. Returns true if
  // it knows that none of the program's threads can run until after_snapshot(), and that their
  // registers are on their stacks. No pause is then made.
  bool (*before_snapshot)(Millis now);
  // On the keeper, once the locks are free again, whether or not there is a snapshot.
  void (*after_snapshot)();

  // In the marker, after the mark. All memory is as it was at the snapshot, and what is changed
  // stays there. Every lock is held for ever, so it must not take one, and it allocates by
  // scan::Array.
  void (*judge)(scan::Marker& marker, scan::VerdictWriter& verdict);

  // On the keeper with no lock held, for each record that `judge` sent, in order, and only if the
  // whole verdict is intact. Other work comes in between, forks too.
  void (*receive)(const scan::Record& record);
  // Ends every scan that it took part in. With any state but kDone, it may still have had some
  // records.
  void (*finish)(abi::ScanState state, Millis now);

  // Its `judge` marks more, so it comes after all the others. It joins no quick scan.
  bool changes_marks;
};

// On the keeper, from its start. A new keeper, such as a forked child's, has no clients.
void enlist_for_scans(const ScanClient& client);

}  // namespace oakum
