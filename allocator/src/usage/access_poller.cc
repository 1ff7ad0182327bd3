#include "usage/access_poller.h"

#include "heap/marks.h"
#include "heap/metadata.h"
#include "os/memory.h"
#include "service/settings.h"
#include "sites/sampler.h"
#include "sites/site_table.h"

namespace oakum {
namespace {

using policy::sampled_objects::kMillisecondNs;
using policy::sampled_objects::kSecondNs;
using policy::sampled_objects::kShortestLookNs;

constexpr size_t kLargestDigestedBytes = 64 * kKiB;
constexpr size_t kMostPassedBytes = 256 * kMiB;
constexpr uint64_t kVacantForNs = 10 * kSecondNs;
constexpr uint64_t kEarnEveryNs = kSecondNs / 4;
// A tool that ends sooner would only pay for looks that nobody reads.
constexpr uint64_t kFirstLookAfterNs = 200 * kMillisecondNs;
// Smaller changes of a site would crowd its timeline.
constexpr uint64_t kLeastFollowedBytes = 64 * kKiB;

uint64_t next_look_at(const SampledObject& sampled) {
  const policy::Sightings& sightings = sampled.sightings;
  // The wait leaves the bytes there for a program that reads what it has just freed.
  if (sampled.state == SampledObject::kFreed) {
    const bool is_bulky = sampled.cell.bytes >= policy::sampled_objects::kBulkyBytes;
    return sampled.ended_ns + (is_bulky ? 0 : kShortestLookNs);
  }
  if (sightings.is_closed()) return ~uint64_t{0};
  const uint64_t last = max(sightings.looked_ns(), sampled.born_ns);
  return last + policy::sampled_objects::look_interval_ns(
                    last - sampled.born_ns, sightings.written_bytes() / os::page_bytes());
}

// A vtable lies in its module's data, which follows the code. Any other word is the program's own
// business, and must not be published.
bool may_be_vtable(uint64_t word) {
  const sites::ModuleTable* modules = sites::unwinder::modules();
  for (size_t index = 0; word % 8 == 0 && modules != nullptr && index < modules->size(); ++index) {
    const abi::Module& code = (*modules)[index].described;
    if (code.path.bytes != 0 && word >= code.start &&
        word < code.end + (code.end - code.start) + 256 * kKiB) {
      return true;
    }
  }
  return false;
}

}  // namespace

// The program may be unable to map memory meanwhile. There is no look after that, so it is for
// good.
bool AccessPoller::must_pass_too_much() const { return bits_.passed_bytes() > kMostPassedBytes; }

// Emulators and sandboxes make these figures up.
bool AccessPoller::kernel_tells_accesses() {
  const Cell cell = sample_zone::map(heap::kSliceBytes, 0);
  if (cell.start == 0) return false;
  const auto accessed_bytes = [&] {
    bits_.rewind(sample_zone::lowest());
    return bits_.read(cell.low(), cell.high(), 0).accessed_bytes;
  };
  bool tells = false;
  // A try fails if this thread moves to another processor half-way.
  for (int attempt = 0; attempt < 4 && !tells && !must_pass_too_much(); ++attempt) {
    os::advise(cell.start, cell.bytes, MADV_DONTNEED);
    *pointer_to<volatile char>(cell.start) = 1;
    if (!os::AccessBits::clear(cell.start, cell.bytes) || accessed_bytes() != 0) continue;
    if (must_pass_too_much()) break;
    *pointer_to<volatile char>(cell.start) = 2;
    tells = accessed_bytes() != 0;
  }
  sample_zone::unmap(cell);
  return tells;
}

void AccessPoller::start(const os::File& scratch) {
  // The quarantine's marks read every object, which would pass for the program's accesses.
  if (!settings.usage || settings.quarantine) return;
  const bool was_running = sampled_objects::table != nullptr;
  if (!was_running && (!sample_zone::exists() || os::mappings_are_rationed())) return;
  scratch_ = scratch;
  if (!bits_.open()) return;
  const os::Guard guard(sites::lock);
  if (!was_running && kernel_tells_accesses() && usage_log::begin()) {
    sampled_objects::table = heap::metadata::create<sampled_objects::Table>();
  }
  works_ = sampled_objects::table != nullptr;
  if (!works_) return;
  earned_at_ns_ = usage_log::now_ns();
  process_cpu_ns_ = os::clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  if (!settings.usage_file.empty())
    sampled_objects::sample_interval_bytes.set(sites::kDensestIntervalBytes);
  if (!was_running && settings.usage_file.empty())
    first_look_ns_ = earned_at_ns_ + kFirstLookAfterNs;
  if (!was_running) return;
  // A forked child starts with all of its bits clear.
  for (SampledObject& sampled : sampled_objects::table->all)
    sampled.sightings.assume_access(earned_at_ns_);
}

void AccessPoller::review(bool allowed) const {
  sampled_objects::is_allowed.set(works_ && allowed && !must_pass_too_much() &&
                                  !os::mappings_are_rationed());
  if (sampled_objects::table == nullptr) return;
  const bool stands_down = !sampled_objects::is_watching();
  if (stands_down) stand_down();
  sampled_objects::unmap_vacant(excess(usage_log::now_ns(), kVacantForNs), stands_down);
}

void AccessPoller::stand_down() {
  for (SampledObject& sampled : sampled_objects::table->all) {
    {
      const os::Guard guard(sites::lock);
      if (sampled.state == SampledObject::kLive) sampled.sightings.go_blind();
      if (sampled.state != SampledObject::kFreed) continue;
      sampled.state = SampledObject::kClosing;
    }
    sampled_objects::close(sampled, false);
  }
}

void AccessPoller::look_at_all() {
  if (!sampled_objects::is_watching()) return;
  const uint64_t now = usage_log::now_ns();
  plan(now, true);
  look(now, true);
}

void AccessPoller::earn(uint64_t now_ns) {
  const uint64_t cpu_ns = os::clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  const uint64_t elapsed_ns = now_ns - earned_at_ns_;
  const uint64_t used_ns = policy::sampled_objects::chargeable_ns(
      excess(cpu_ns, process_cpu_ns_), elapsed_ns, !settings.usage_file.empty());
  cores_ = static_cast<double>(used_ns) / static_cast<double>(elapsed_ns);
  earned_at_ns_ = now_ns;
  process_cpu_ns_ = cpu_ns;
  const os::Guard guard(sites::lock);
  policy::sampled_objects::Budget& budget = sampled_objects::table->budget;
  budget.sampling.earn(used_ns);
  budget.taking.earn(used_ns);
  budget.pages.earn(used_ns);
  budget.looking.earn(used_ns);
  sampled_objects::sample_more_if_affordable();
  usage_log::follow_sites(kLeastFollowedBytes);
}

Millis AccessPoller::take_turn() {
  if (!works_) return os::kForever;
  constexpr int64_t kWakingNs = 20'000;
  sampled_objects::Table& table = *sampled_objects::table;
  const uint64_t now = usage_log::now_ns();
  const bool is_urgent = sampled_objects::holds_much_freed();
  if (now < first_look_ns_ && !is_urgent) return (first_look_ns_ - now) / kMillisecondNs + 1;
  // The keeper's other work may bring it here much more often.
  const uint64_t due = max(table.next_look_ns.get(), earned_at_ns_ + kShortestLookNs);
  if (now < min(due, earned_at_ns_ + kEarnEveryNs) && !is_urgent)
    return (due - now) / kMillisecondNs + 1;
  const uint64_t began_cpu_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  if (now >= earned_at_ns_ + kShortestLookNs) earn(now);
  if (!sampled_objects::is_watching()) return kSecond;
  // Only the keeper writes this allowance. Memory that is waiting may overdraw it a little.
  const bool can_afford = table.budget.looking.shortfall_ns() <= (is_urgent ? kSecondNs / 2 : 0);
  uint64_t next = can_afford ? plan(now, false) : now;
  if (can_afford && visit_count_ != 0) {
    look(now, false);
    next = plan(now, false);
  }
  if (is_urgent && !can_afford) sampled_objects::make_room();
  const uint64_t cost_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;

  const os::Guard guard(sites::lock);
  table.budget.looking.spent_ns += static_cast<int64_t>(cost_ns) + kWakingNs;
  const auto wait_ns = static_cast<double>(table.budget.looking.shortfall_ns()) / cores_;
  next = max(next, now + max(static_cast<uint64_t>(wait_ns), kShortestLookNs));
  table.next_look_ns.set(next);
  return (next - now) / kMillisecondNs + 1;
}

uint64_t AccessPoller::plan(uint64_t now_ns, bool all) {
  uint64_t next = ~uint64_t{0};
  visit_count_ = 0;
  const os::Guard guard(sites::lock);
  for (SampledObject& sampled : sampled_objects::table->all) {
    if (sampled.state != SampledObject::kLive && sampled.state != SampledObject::kFreed) continue;
    const uint64_t due = next_look_at(sampled);
    next = min(next, due);
    size_t place = visit_count_++;
    for (; place != 0 && visits_[place - 1].cell.start > sampled.cell.start; --place) {
      visits_[place] = visits_[place - 1];
    }
    visits_[place] = {&sampled, sampled.cell, sampled.born_ns, all || due <= now_ns};
  }
  while (visit_count_ != 0 && !visits_[visit_count_ - 1].is_due) --visit_count_;
  return next;
}

void AccessPoller::look(uint64_t began_ns, bool all) {
  bits_.rewind(sample_zone::lowest());
  for (size_t index = 0; index < visit_count_ && sampled_objects::is_watching(); ++index) {
    const Visit& visit = visits_[index];
    // A small one has cost nearly all that it will, once the kernel has passed it.
    if (!visit.is_due && visit.cell.bytes > heap::kSliceBytes) continue;
    const size_t more = visit_count_ - index - 1;
    look_at(visit, bits_.read(visit.cell.low(), visit.cell.high(), more), began_ns, all);
    if (must_pass_too_much()) sampled_objects::is_allowed.set(false);
  }
}

// The program may free the sampled object meanwhile, but none of these calls minds a bad address.
void AccessPoller::look_at(const Visit& visit, const os::MappingUse& use, uint64_t began_ns,
                           bool all) {
  SampledObject& sampled = *visit.sampled;
  const auto is_still_there = [&] {
    return sampled.born_ns == visit.born_ns && sampled.cell.bytes == visit.cell.bytes &&
           (sampled.state == SampledObject::kLive || sampled.state == SampledObject::kFreed);
  };
  SampledObject before{};
  {
    const os::Guard guard(sites::lock);
    if (!is_still_there()) return;
    before = sampled;
    sampled_objects::table->in_hand = visit.cell.start;
  }
  const bool is_last = before.state == SampledObject::kFreed && before.ended_ns < began_ns &&
                       (all || next_look_at(before) <= began_ns);
  const size_t whole_bytes = round_up(max<size_t>(before.bytes, 1), os::page_bytes());
  os::TouchedPages touched{whole_bytes, 0, whole_bytes};
  bool is_sound = !use.is_doubtful && !before.sightings.is_closed() &&
                  !heap::marks::any(heap::Mark::kAdopted, visit.cell.start, visit.cell.bytes);
  if (is_sound && use.own_bytes != whole_bytes) {
    is_sound = bits_.find_touched_pages(visit.cell.start, whole_bytes, touched);
  }
  policy::Sight sight{.began_ns = began_ns,
                      .ended_ns = began_ns,
                      .written_bytes = use.own_bytes,
                      .accessed_bytes = use.accessed_bytes,
                      .touched_bytes = touched.bytes,
                      .touched_start = touched.start,
                      .touched_end = touched.end,
                      .digest = 0,
                      .is_last = is_last,
                      .is_at_exit = all};
  uint64_t first_word = 0;
  if (is_sound && use.accessed_bytes != 0) {
    // Reading sets bits too, so it comes first, and only where they can be cleared again.
    if (before.sightings.wants_digest() && !use.is_shared && use.own_bytes == touched.bytes &&
        touched.bytes == touched.end - touched.start && touched.bytes <= kLargestDigestedBytes) {
      sight.digest = digest_of(visit.cell.start + touched.start, touched.bytes, first_word);
    }
    const size_t bytes = visit.cell.high() - visit.cell.low();
    if (!is_last) is_sound = os::AccessBits::clear(visit.cell.low(), bytes);
  }
  if (use.accessed_bytes != 0 || touched.bytes != use.own_bytes)
    sight.ended_ns = usage_log::now_ns();
  {
    const os::Guard guard(sites::lock);
    sampled_objects::table->in_hand = 0;
    sampled_objects::table->budget.looking.spent_ns +=
        static_cast<int64_t>(use.accessed_bytes / os::page_bytes()) *
        policy::sampled_objects::kSetBitNs;
    if (!is_still_there()) return;
    if (!is_sound && !before.sightings.is_closed()) sampled.sightings.go_blind();
    sampled.sightings.note(sight);
    uint64_t& vtable = sampled.entry->sums.vtable;
    if (vtable == 0 && touched.start == 0 && sampled.state == SampledObject::kLive &&
        first_word != 0 && may_be_vtable(first_word)) {
      vtable = first_word;
    }
    if (is_sound) {
      const uint64_t gap_ns = excess(is_last ? before.ended_ns : began_ns,
                                     max(before.sightings.looked_ns(), before.born_ns));
      usage_log::current->widest_gap_ns = max(usage_log::current->widest_gap_ns, gap_ns);
    }
    if (!is_last) return;
    sampled.state = SampledObject::kClosing;
  }
  sampled_objects::close(sampled, true);
}

// 0 if the program has made part of it unreadable.
uint64_t AccessPoller::digest_of(uintptr_t start, size_t bytes, uint64_t& first_word) const {
  uint64_t words[os::kSmallestPageBytes / sizeof(uint64_t)] = {};
  uint64_t digest = 0;
  bool is_whole = true;
  for (size_t offset = 0; offset < bytes && is_whole; offset += sizeof words) {
    is_whole = scratch_.write_at(pointer_to(start + offset), sizeof words, 0) &&
               scratch_.read_all_at(words, sizeof words, 0);
    if (offset == 0) first_word = words[0];
    for (const uint64_t word : words) {
      digest = ((digest << 23 | digest >> 41) ^ word) * 0x9e37'79b9'7f4a'7c15;
    }
  }
  // A secret that the program wipes must not live on here.
  __builtin_memset(words, 0, sizeof words);
  scratch_.write_at(words, sizeof words, 0);
  return is_whole ? mix_bits(digest) | 1 : 0;
}

}  // namespace oakum
