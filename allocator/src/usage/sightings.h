// What a series of looks at one object proves. An access is only known to lie between two looks,
// and every doubt is settled in favour of its being in use, so waste is understated.
#pragma once

#include "abi/usage.h"
#include "base/basics.h"

namespace oakum::policy {

struct Sight {
  uint64_t began_ns;
  uint64_t ended_ns;      // when the accessed bits had been cleared again
  size_t written_bytes;   // whole pages, like the rest
  size_t accessed_bytes;  // of those, since the look before
  size_t touched_bytes;   // written, or only read
  size_t touched_start;
  size_t touched_end;
  uint64_t digest;  // of the written pages; 0 if they were not read
  bool is_last;     // after the free; at any other, pages may be written between two figures
  bool is_at_exit;
};

// Zeroed memory is an object that was never looked at.
class Sightings {
 public:
  void note(const Sight& sight) {
    if (is_closed()) return;
    const bool grew = sight.written_bytes != written_bytes_;
    // Pages that were only read have no bit to go by, so they may be in use at any time.
    in_use_ = sight.accessed_bytes != 0 || grew || sight.touched_bytes > sight.written_bytes;
    if (in_use_) {
      seen_ |= abi::kChunkAccessed;
      last_access_ns_ = sight.ended_ns;
      // Filling new pages, as a vector does between two steps, is no use of what was there.
      const bool only_filled =
          grew && sight.accessed_bytes <= 2 * excess(sight.written_bytes, written_bytes_);
      used_after_ns_ = only_filled ? 0 : looked_ns_;
    } else if (seen_ == 0) {
      first_access_ns_ = sight.began_ns;
    }
    if (sight.written_bytes != 0) seen_ |= abi::kChunkWritten;
    const bool has_read_pages =
        (sight.is_last ? sight.touched_bytes : touched_bytes_) > sight.written_bytes;
    // A bit that the kernel would not clear stays set, so only one more than before is an access.
    const bool unchanged = sight.digest != 0 && sight.digest == digest_;
    if (has_read_pages || (unchanged && !grew && sight.accessed_bytes > accessed_bytes_)) {
      seen_ |= abi::kChunkRead;
    }
    if (sight.digest != 0) ++digests_;
    is_filling_ = grew && !sight.is_last && !sight.is_at_exit;
    if (in_use_) digest_ = sight.digest;
    written_bytes_ = sight.written_bytes;
    accessed_bytes_ = sight.accessed_bytes;
    touched_bytes_ = sight.touched_bytes;
    widen(sight.touched_start, sight.touched_end);
    if (looked_ns_ == 0) {
      first_look_ns_ = sight.began_ns;
      cleared_ns_ = sight.ended_ns;
    }
    looked_ns_ = sight.began_ns;
  }

  // In place of a last look. One that was in use is taken to have been so to the end, all of it.
  void note_unseen_end() {
    if (is_closed()) return;
    ended_unseen_ = true;
    is_blind_ = !in_use_;
  }

  // Before realloc copies it. That reads all of it, which says nothing of how much was used.
  void note_copy() {
    if (is_closed()) return;
    seen_ |= abi::kChunkAccessed | abi::kChunkRead;
    in_use_ = ended_unseen_ = true;
  }

  // For when accesses may have gone unnoted. What was seen so far still holds.
  void go_blind() { is_blind_ = true; }
  void assume_access(uint64_t now_ns) {
    if (seen_ != 0) last_access_ns_ = now_ns;
  }

  // A digest can only ever prove a read, and an object that keeps changing never will.
  bool wants_digest() const { return (seen_ & abi::kChunkRead) == 0 && digests_ < kMostDigests; }
  // No look can add anything.
  bool is_closed() const { return is_blind_ || ended_unseen_; }
  bool is_quiet() const { return looked_ns_ != 0 && !in_use_; }
  size_t written_bytes() const { return written_bytes_; }
  uint64_t looked_ns() const { return looked_ns_; }
  uint64_t used_after_ns() const { return used_after_ns_; }
  // Both end at the last look, and are equal for an object that was left alone after its first.
  uint64_t watched_for_ns() const { return is_closed() ? 0 : excess(looked_ns_, cleared_ns_); }
  uint64_t untouched_for_ns() const {
    return excess(looked_ns_, max(last_access_ns_, cleared_ns_));
  }

  // `chunk` comes with its size and times. A read can hide behind any write, so "never read" is
  // not claimed.
  void describe(abi::UsageChunk& chunk) const {
    chunk.flags |= seen_;
    if (is_blind_ || looked_ns_ == 0) return;
    chunk.flags |= abi::kChunkAccessKnown;
    if (!ended_unseen_) {
      const bool is_whole = touched_start_ == 0 && touched_end_ >= chunk.bytes;
      if (!is_filling_ || is_whole) chunk.flags |= abi::kChunkRangeKnown;
      chunk.touched_end = min<uint64_t>(touched_end_, chunk.bytes);
      chunk.touched_start = min<uint64_t>(touched_start_, chunk.touched_end);
      if (seen_ != abi::kChunkAccessed) chunk.flags |= abi::kChunkWritesKnown;
    }
    if (seen_ == 0 || first_look_ns_ >= chunk.ended_ns) return;
    chunk.flags |= abi::kChunkTimesKnown;
    chunk.first_access_ns = clamp(first_access_ns_, chunk.born_ns, chunk.ended_ns);
    // One that was in use at the latest look may be so still.
    chunk.last_access_ns =
        in_use_ ? chunk.ended_ns : clamp(last_access_ns_, chunk.first_access_ns, chunk.ended_ns);
  }

 private:
  static constexpr uint8_t kMostDigests = 16;

  void widen(size_t start, size_t end) {
    if (end == 0) return;
    touched_start_ = touched_end_ == 0 ? start : min(touched_start_, start);
    touched_end_ = max(touched_end_, end);
  }

  uint64_t first_look_ns_;
  uint64_t cleared_ns_;  // the end of that look
  uint64_t looked_ns_;
  uint64_t first_access_ns_;  // no earlier than this
  uint64_t last_access_ns_;   // no later than this
  uint64_t used_after_ns_;    // and no earlier than this; 0 if it was only being filled
  uint64_t digest_;
  size_t written_bytes_;
  size_t accessed_bytes_;
  size_t touched_bytes_;
  size_t touched_start_;
  size_t touched_end_;
  uint32_t seen_;
  uint8_t digests_;
  bool in_use_;      // at the last look
  bool is_filling_;  // likewise, so its range may have widened since
  bool ended_unseen_;
  bool is_blind_;
};

}  // namespace oakum::policy
