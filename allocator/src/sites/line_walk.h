// The source lines of one call, as its runtime walks them: which are kept, and which make a site.
//
// A site is told by its lines out to the program's innermost own one and two callers, so that two
// uses of one library or helper are two sites. A long way through libraries keeps only its ends.
#pragma once

#include <span>

#include "sites/source_lines.h"
#include "sites/unwinder.h"

namespace oakum::sites {

class LineWalk {
 public:
  static constexpr size_t kMostLines = 18;

  // Only kRecord copies names, and only it needs sites::lock.
  enum Purpose : uint8_t { kInnermost, kIdentity, kRecord };
  explicit LineWalk(Purpose purpose) : purpose_(purpose) {}

  // Takes the next frame outwards, and returns whether it wants more. `fingerprint` differs for any
  // other line. Only for a new one is `describe(SourceLine&)` called, which fails to skip the
  // frame.
  template <typename Describe>
  OAKUM_INLINE bool add(uint64_t fingerprint, Describe describe) {
    uint64_t word = recall(fingerprint);
    if (OAKUM_UNLIKELY(word == 0)) {
      SourceLine line;
      if (!describe(line)) return true;
      keep(fingerprint, word = learn(line));
    }
    return take(word);
  }
  bool add(const SourceLine& line) { return take(learn(line)); }

  // The two halves of add(), for a line that was added before. The word is 0 for any other.
  OAKUM_INLINE uint64_t recall(uint64_t fingerprint) const {
    const Recent& recent = recent_lines[fingerprint % kRecentLines];
    const uint64_t word = recent.word.get();
    const bool is_known = (recent.check.get() ^ word) == fingerprint &&
                          (!is_recording() || source_lines::find(word) != nullptr);
    return is_known ? word : 0;
  }
  bool take(uint64_t word);
  // Gives the line that was just added another fingerprint.
  void alias(uint64_t fingerprint) const { keep(fingerprint, previous_); }

  // A fingerprint may then cost more, to tell code that took the place of freed code.
  bool is_recording() const { return purpose_ == kRecord; }

  std::span<const uint64_t> lines() const { return {words_, count_}; }
  std::span<const uint64_t> identity() const {
    return {words_, min<size_t>(count_, own_end_ != 0 ? own_end_ + kCallers : kLibraryLines)};
  }

  // When recording: the stack pointer of whoever called malloc.
  uintptr_t caller_stack = 0;
  // Set by the walker, if it knows: an address in the native frame that runs the innermost line.
  uintptr_t interpreter_frame = 0;

 private:
  static constexpr size_t kLibraryLines = 6;
  static constexpr size_t kCallers = 2;
  static constexpr size_t kShownCallers = 8;
  static constexpr size_t kDeepestOwnLine = 48;
  static constexpr size_t kRecentLines = 8192;

  // Any thread may write one. A torn pair fails its check, so it needs no ordering.
  struct Recent {
    Published<uint64_t> word;
    Published<uint64_t> check;
  };
  static Recent recent_lines[kRecentLines];

  static void keep(uint64_t fingerprint, uint64_t word) {
    Recent& recent = recent_lines[fingerprint % kRecentLines];
    recent.word.set(word);
    recent.check.set(word ^ fingerprint);
  }
  uint64_t learn(const SourceLine& line) const;

  Purpose purpose_;
  uint8_t count_ = 0;
  uint8_t depth_ = 0;
  uint8_t own_end_ = 0;  // the count, up to and with the own line
  uint64_t previous_ = 0;
  uint64_t words_[kMostLines];
};

// One runtime's way to the lines of the calling thread.
struct Walker {
  // Runs inside malloc, on any thread. It must not allocate, lock, run the program's code or fault.
  void (*walk)(LineWalk&);
  // Native frames here are left out, unless they were called from elsewhere.
  CodeRange interpreter;
  // Unwinding stops here, or else at LineWalk::interpreter_frame.
  CodeRange interpreter_loop;
};

// Null in a program that has no runtime. Release and acquire publish what it points to.
extern std::atomic<const Walker*> line_walker;

// Stands for all of a site's lines in the route tree.
uint64_t key_of_lines(std::span<const uint64_t> lines);

void append_lines(Stack& stack, const LineWalk& walk);

// Native frames, and then source lines if the thread has any. As unwinder::unwind() otherwise.
bool capture_stack(const Frame& caller, Stack& stack);

}  // namespace oakum::sites
