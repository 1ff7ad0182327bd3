#include "heap/marks.h"

namespace oakum::heap::marks {
namespace {

constexpr uintptr_t kLeafBytes = page_map::kFanOut * kSliceBytes;
constexpr uintptr_t kAllBytes = page_map::kFanOut * kLeafBytes;

// Calls visit(words, mask), with a word for each mark.
template <typename Visit>
void for_each_word(uintptr_t start, size_t bytes, Visit visit) {
  if (bytes == 0 || start >= kAllBytes) return;
  const uintptr_t end = round_up(start + min(bytes, kAllBytes - start), kSliceBytes);
  for (start = round_down(start, kSliceBytes); start < end;) {
    page_map::Leaf* leaf = page_map::leaf_of(start);
    const size_t step = leaf != nullptr ? kWordBytes : kLeafBytes;
    const uintptr_t next = min(round_down(start, step) + step, end);
    if (leaf != nullptr) {
      const size_t index = page_map::index_of(start);
      visit(leaf->marks[index / 64], ~uint64_t{0} >> (64 - (next - start) / kSliceBytes)
                                                         << index % 64);
    }
    start = next;
  }
}

bool clear_in(std::atomic<uint64_t>* words, Mark mark, uint64_t mask) {
  std::atomic<uint64_t>& word = words[static_cast<size_t>(mark)];
  return (word.load() & mask) != 0 && (word.fetch_and(~mask) & mask) != 0;
}

}  // namespace

bool any(Mark mark, uintptr_t start, size_t bytes) {
  uint64_t found = 0;
  for_each_word(start, bytes, [&](const std::atomic<uint64_t>* words, uint64_t mask) {
    found |= words[static_cast<size_t>(mark)].load() & mask;
  });
  return found != 0;
}

void set(Mark mark, uintptr_t start, size_t bytes) {
  for_each_word(start, bytes, [=](std::atomic<uint64_t>* words, uint64_t mask) {
    std::atomic<uint64_t>& word = words[static_cast<size_t>(mark)];
    if ((word.load() & mask) != mask) word.fetch_or(mask);
  });
}

void clear(Mark mark, uintptr_t start, size_t bytes) {
  for_each_word(start, bytes,
                [=](std::atomic<uint64_t>* words, uint64_t mask) { clear_in(words, mark, mask); });
}

bool end_use(uintptr_t start, size_t bytes) {
  bool was_adopted = false;
  for_each_word(start, bytes, [&](std::atomic<uint64_t>* words, uint64_t mask) {
    clear_in(words, Mark::kLive, mask);
    clear_in(words, Mark::kLeftAlone, mask);
    clear_in(words, Mark::kOutOfRam, mask);
    clear_in(words, Mark::kPassed, mask);
    was_adopted |= clear_in(words, Mark::kAdopted, mask);
  });
  return was_adopted;
}

uintptr_t next_word(uintptr_t from, Mark one, Mark other) {
  for (from = round_up(max<uintptr_t>(from, 1), kWordBytes); from < kAllBytes;) {
    if ((word(one, from) | word(other, from)) != 0) return from;
    constexpr size_t kRunBytes = page_map::kLeavesInRun * kLeafBytes;
    const size_t step = page_map::leaf_of(from) != nullptr               ? kWordBytes
                        : page_map::run_has_leaf[from / kRunBytes].get() ? kLeafBytes
                                                                         : kRunBytes;
    from = round_down(from, step) + step;
  }
  return 0;
}

}  // namespace oakum::heap::marks
