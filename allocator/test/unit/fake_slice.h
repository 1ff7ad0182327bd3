#pragma once

#include "spill/ageing_policy.h"

namespace test {

// One slice's pages as the kernel would keep them, and a clock, for the ageing policy to act on.
class FakeSlice {
 public:
  using Action = oakum::policy::Action;
  using Pages = uint16_t;  // a bit for each

  static constexpr Pages kAll = 0xffff;
  static constexpr oakum::Millis kStaleAfter = 120 * oakum::kSecond;

  explicit FakeSlice(oakum::policy::Instant now) {
    conditions.now = age.since = now;
    conditions.stale_after = conditions.evict_after = kStaleAfter;
    conditions.may_fault = conditions.may_remap = conditions.may_evict = true;
    facts.pages = count(kAll);
  }

  void wait(oakum::Millis duration) {
    conditions.now += duration;
    untouched_for += duration;
  }

  void read(Pages pages) {
    minor_faults += count(pages & resident_ & ~mapped_);
    major_faults += count(pages & ~resident_);
    mapped_ |= pages;
    resident_ |= pages;
    untouched_for = 0;
  }

  void write(Pages pages) {
    read(pages);
    if (facts.is_private) anonymous_ |= pages;
  }

  void fork() {
    if (facts.is_private) return;
    remap_private();
    oakum::policy::note_remapped(age, conditions.now);
  }

  // The disk thread finishes an eviction between two visits.
  Action visit() {
    if (evicting_) resident_ = mapped_ = paging_out_ ? anonymous_ : mapped_;
    facts.eviction_done = true;
    facts.resident_pages = count(resident_);
    facts.anonymous_pages = facts.blind ? 0 : count(anonymous_);
    const bool probed = age.phase == oakum::policy::Phase::kProbed;
    facts.touched = !facts.blind && (mapped_ & (probed ? kProbePage : kAll)) != 0;
    const Action action = oakum::policy::advance(age, facts, conditions);
    carry_out(action);
    return action;
  }

  oakum::Millis revisit_after() const {
    return oakum::policy::revisit_after(age, facts, conditions);
  }
  bool is_in_ram() const { return resident_ != 0; }

  oakum::policy::Age age{};
  oakum::policy::SliceFacts facts{};
  oakum::policy::Conditions conditions{};
  oakum::Millis untouched_for = 0;
  uint64_t minor_faults = 0;
  uint64_t major_faults = 0;

 private:
  static constexpr Pages kProbePage = 1;

  static uint32_t count(Pages pages) { return __builtin_popcount(pages); }

  void remap_private() {
    facts.is_private = true;
    mapped_ = 0;
  }

  void carry_out(Action action) {
    paging_out_ = action == Action::kPageOut;
    evicting_ = paging_out_ || action == Action::kEvict;
    if (action == Action::kUnmapOnePage) mapped_ &= ~kProbePage;
    if (action == Action::kUnmap) mapped_ = 0;
    if (action == Action::kMakePrivate) remap_private();
    if (action == Action::kDetach) mapped_ = resident_ = anonymous_ = kAll;
  }

  Pages mapped_ = kAll;
  Pages resident_ = kAll;
  Pages anonymous_ = 0;
  bool evicting_ = false;
  bool paging_out_ = false;
};

}  // namespace test
