#include "stats/remainders.h"

namespace oakum::stats {
namespace {

constexpr uint64_t kLeastBytes = 512 * kKiB;
constexpr uint32_t kLeastSites = 16;

// The line that the agent would blame, if the stack has a runtime's lines.
uint64_t key_of(const sites::Stack& stack) {
  const uint32_t first = stack.lines != 0 ? stack.native_identity() : 0;
  for (uint32_t index = first; index < first + stack.lines; ++index) {
    if (stack.frames[index] >= (abi::kSourceLineBit | abi::kOwnLineBit)) return stack.frames[index];
  }
  return first < stack.size ? stack.frames[first] : 0;
}

uint32_t shared_frames(const sites::Stack& a, const sites::Stack& b) {
  uint32_t shared = 0;
  while (shared < min(a.size, b.size) && a.frames[shared] == b.frames[shared]) ++shared;
  return shared;
}

// The most frames that seven eighths of the bytes have.
uint32_t mostly_shared(const uint64_t (&bytes_by_frames)[abi::kMaxFrames + 1], uint64_t bytes) {
  uint32_t frames = abi::kMaxFrames;
  for (uint64_t sum = bytes_by_frames[frames]; frames > 0 && sum < bytes - bytes / 8;) {
    sum += bytes_by_frames[--frames];
  }
  return frames;
}

}  // namespace

void Remainders::Remainder::add_published(const abi::Site& site) {
  sums.published_bytes += site.live_bytes;
  for (size_t level = 0; level < abi::kHistoryLevels; ++level) {
    for (size_t i = 0; i < abi::kHistoryPoints; ++i) {
      sums.record.history_kib[level][i] += site.history_kib[level][i];
    }
  }
}

void Remainders::Remainder::add_unpublished(sites::Site& site, const abi::Site& figures) {
  using Figure = uint64_t abi::Site::*;
  constexpr Figure kSummed[] = {&abi::Site::live_bytes,
                                &abi::Site::live_objects,
                                &abi::Site::allocated_bytes_total,
                                &abi::Site::allocated_objects_total,
                                &abi::Site::watched_bytes,
                                &abi::Site::stale_bytes,
                                &abi::Site::spilled_bytes,
                                &abi::Site::busy_bytes,
                                &abi::Site::unreachable_bytes,
                                &abi::Site::reachable_stale_bytes,
                                &abi::Site::staleness_unknown_bytes,
                                &abi::Site::reused_bytes};
  for (const Figure figure : kSummed) sums.record.*figure += figures.*figure;
  sums.record.flags |= figures.flags;
  if (sums.newest == nullptr) sums.record.first_seen_uptime_ms = figures.first_seen_uptime_ms;
  sums.variance += site.sampled.live_bytes_variance;
  sums.newest = &site;
  for (size_t i = 0; i < 2; ++i) {
    sums.bytes_by_shared_frames[i][shared_frames(stacks[i], site.stack)] += figures.live_bytes;
  }
  site.sampled.rose_at = history.last_rise;
}

void Remainders::Remainder::finish(size_t levels, Millis now) {
  abi::Site& record = sums.record;
  unpublished_bytes = record.live_bytes;
  history.add(levels, record.live_bytes + sums.published_bytes);
  history.note_height(record.live_bytes, record.live_objects, now);
  for (size_t level = 0; level < abi::kHistoryLevels; ++level) {
    for (size_t i = 0; i < abi::kHistoryPoints; ++i) {
      record.history_kib[level][i] = excess(history.kib[level][i], record.history_kib[level][i]);
    }
  }
  record.id = mix_bits(key);
  record.flags |= abi::kSiteRemainder;
  record.live_bytes_error = static_cast<uint64_t>(__builtin_sqrt(sums.variance));
  record.rising_seconds_total = history.rising_seconds;
  if (sums.newest == nullptr) return;

  const uint32_t kept = mostly_shared(sums.bytes_by_shared_frames[0], record.live_bytes);
  const uint32_t offered = mostly_shared(sums.bytes_by_shared_frames[1], record.live_bytes);
  if (offered > kept || stacks[0].size == 0) stacks[0] = stacks[1];
  stacks[1] = sums.newest->stack;
  record.frame_count =
      min(key >= abi::kSourceLineBit ? abi::kMaxFrames : max(kept, offered), stacks[0].size);
  __builtin_memcpy(record.frames, stacks[0].frames, record.frame_count * sizeof *record.frames);
}

Remainders::Remainder* Remainders::of(const sites::Site& site) {
  const uint64_t key = key_of(site.stack);
  for (Remainder& remainder : all_) {
    if (remainder.key == key && key != 0) return &remainder;
  }
  return nullptr;
}

// Keys that share a place cancel out byte for byte, so one with most of its bytes stays.
void Remainders::nominate(const sites::Site& site, uint64_t bytes) {
  const uint64_t key = key_of(site.stack);
  Nominee& nominee = nominees_[mix_bits(key) % (sizeof nominees_ / sizeof *nominees_)];
  if (nominee.key == key) {
    nominee = {key, nominee.bytes + bytes, nominee.sites + 1};
  } else if (nominee.bytes >= bytes) {
    nominee.bytes -= bytes;
  } else {
    nominee = {key, bytes - nominee.bytes, 1};
  }
}

void Remainders::finish(size_t levels, Millis now, Callback<const abi::Site&> publish) {
  for (Remainder& remainder : all_) {
    if (remainder.key == 0) continue;
    remainder.finish(levels, now);
    if (remainder.sums.record.frame_count != 0) publish(remainder.sums.record);
    remainder.sums = {};
  }
  for (Nominee& nominee : nominees_) {
    Remainder* least = all_;
    for (Remainder& remainder : all_) {
      if (remainder.unpublished_bytes < least->unpublished_bytes) least = &remainder;
    }
    // By half, so that two alike do not take turns.
    if (nominee.sites >= kLeastSites &&
        nominee.bytes >= max(kLeastBytes, 2 * least->unpublished_bytes)) {
      *least = {};
      least->key = nominee.key;
      least->unpublished_bytes = nominee.bytes;
    }
    nominee = {};
  }
}

}  // namespace oakum::stats
