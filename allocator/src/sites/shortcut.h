// A route whose frames all have fixed sizes, as where on the stack each return address lies. No
// load waits for another, so it is checked several times as fast as the stack can be walked.
#pragma once

#include "heap/metadata.h"
#include "heap/size_classes.h"
#include "sites/unwinder.h"

namespace oakum::sites {

// Never changes, and is never destroyed.
class alignas(64) Shortcut {
 public:
  // Null if a frame's size varies, or the frames are too large. The caller holds sites::lock,
  // and has seen that every step is known.
  static const Shortcut* create(heap::SizeClass size_class, const Stack& stack, uint32_t node) {
    static Shortcut shortcut;  // under the lock; a coroutine's stack may be small
    shortcut.count_ = shortcut.reach_words_ = 0;
    shortcut.first_pc_ = stack.frames[0];
    shortcut.node_ = node;
    shortcut.size_class_ = size_class;
    int64_t frame_start = 0;
    for (size_t index = 1; index < stack.identity; ++index) {
      const Step step = *unwinder::known_step(stack.frames[index - 1]);
      frame_start += step.cfa_offset;
      const int64_t offset = frame_start + step.return_address_offset;
      if (step.base != Step::kStackPointer || offset < 0 || offset % 8 != 0 ||
          offset / 8 >= UINT16_MAX) {
        return nullptr;
      }
      shortcut.callers_[shortcut.count_++] = stack.frames[index] | uint64_t(offset / 8) << 48;
      shortcut.reach_words_ = max<uint16_t>(shortcut.reach_words_, offset / 8 + 1);
    }
    void* memory = heap::metadata::allocate(sizeof shortcut);
    return memory != nullptr ? new (memory) Shortcut(shortcut) : nullptr;
  }

  OAKUM_INLINE bool matches(heap::SizeClass size_class, const Frame& frame,
                            const StackWalker& walker) const {
    if (frame.pc != first_pc_ || size_class != size_class_ ||
        reach_words_ * sizeof(uint64_t) > walker.known_bytes()) {
      return false;
    }
    const auto* words = pointer_to<const uint64_t>(frame.sp);
    // In order, since only the match of one frame shows that the next is there.
    for (size_t index = 0; index < count_; ++index) {
      if (((words[callers_[index] >> 48] ^ callers_[index]) & kWithoutSignature) != 0) return false;
    }
    return true;
  }

  uint32_t node() const { return node_; }

 private:
  uintptr_t first_pc_;
  uint32_t node_;
  uint16_t reach_words_;
  uint8_t size_class_;
  uint8_t count_;
  // A return address, below how many words from the stack pointer it lies.
  uint64_t callers_[abi::kMaxFrames - 1];
};

}  // namespace oakum::sites
