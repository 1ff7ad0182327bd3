#include "usage/sample_zone.h"

#include "heap/page_heap.h"
#include "heap/page_map.h"
#include "os/address_space.h"

namespace oakum::sample_zone {
namespace {

// Over the floor. It clears a JVM's compressed heap and the program's break, but not Go's arenas.
constexpr size_t kOffset = 128 * kGiB;
constexpr size_t kBytes = 128 * kGiB;
constexpr size_t kShiftBytes = 32 * kGiB;
// Each power of two has a row of its own, up to those that share the last.
constexpr size_t kCellsInRow = 512;
constexpr size_t kLastRowOffset = 32 * kGiB;
constexpr size_t kLastRowBytes = 64 * kGiB;
// The program cannot map memory while the kernel walks one.
constexpr size_t kLargestCellBytes = 2 * kGiB;
constexpr int kMostRefusals = 8;
constexpr int kMapOnlyIfFree = 0x100000;  // MAP_FIXED_NOREPLACE

// A scan reads any small integer, three bytes early, as a pointer to a multiple of this.
constexpr size_t kMistakenEveryBytes = 16 * kMiB;

uintptr_t base;

long map_at(const Cell& cell, int flags) {
  const size_t bytes = cell.high() - cell.low();
  const long mapped = os::call(SYS_mmap, cell.low(), bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (os::failed(mapped)) return mapped;
  if (static_cast<uintptr_t>(mapped) != cell.low()) {
    os::unmap(mapped, bytes);
    return -EINVAL;
  }
  // As for any other object of its size.
  if (cell.bytes <= heap::page_heap::kMaxRunBytes) os::advise(mapped, bytes, MADV_NOHUGEPAGE);
  return 0;
}

}  // namespace

// With 39-bit addresses, the watched heap has this range.
bool exists() { return os::address_space::room_bytes() >= 4 * (kOffset + kBytes); }

uintptr_t lowest() { return os::address_space::floor() + kOffset; }

bool contains(uintptr_t address) { return address - lowest() < kBytes; }

Cell map(size_t bytes, uintptr_t avoid) {
  if (bytes > kLargestCellBytes) return {};
  if (base == 0) {
    const uint64_t random = mix_bits(mix_bits(address_of(&base)) + os::clock_ns(CLOCK_MONOTONIC));
    base = lowest() + round_down(random % kShiftBytes, 2 * kMiB);
  }
  // With a gap, or the kernel would join neighbours into one mapping.
  const size_t stride = size_t{2} << (63 - __builtin_clzll(bytes + 3 * os::page_bytes() - 1));
  const uintptr_t row = base + min(stride * kCellsInRow, kLastRowOffset);
  const uintptr_t end = row + min(stride * kCellsInRow, kLastRowBytes);
  int refusals = 0;
  // From the top, so that the oldest, which are seldom due, need not be passed.
  for (Cell cell{end - stride, bytes}; cell.start >= row && refusals < kMostRefusals;
       cell.start -= stride) {
    const bool would_seem_held = stride < kMistakenEveryBytes &&
                                 round_up(cell.start, kMistakenEveryBytes) < cell.start + bytes;
    if (cell.start == avoid || would_seem_held || heap::page_map::span_of(cell.start) != nullptr ||
        heap::page_map::tag_of(cell.start) == heap::page_map::kFreed) {
      continue;
    }
    if (!heap::page_map::cover(cell.start, heap::kSliceBytes)) break;
    const long result = map_at(cell, kMapOnlyIfFree);
    if (result == 0) {
      heap::page_map::assign(cell.start, 1, nullptr, heap::page_map::kFreed);
      return cell;
    }
    refusals += result == -EEXIST ? 1 : kMostRefusals;
  }
  return {};
}

bool renew(const Cell& cell) {
  if (map_at(cell, MAP_FIXED) == 0) return true;
  unmap(cell);
  return false;
}

void unmap(const Cell& cell) {
  // First, since another thread may get the address at once.
  heap::page_map::assign(cell.start, 1, nullptr, heap::page_map::kUnmapped);
  os::unmap(cell.low(), cell.high() - cell.low());
}

bool shorten(const Cell& cell, size_t bytes) {
  const uintptr_t high = Cell{cell.start, bytes}.high();
  if (os::call(SYS_munmap, high, cell.high() - high) != 0) return false;
  os::advise(cell.start + bytes, os::page_bytes(), MADV_DONTNEED);
  return true;
}

void trim(const Cell& cell) {
  os::unmap(cell.low(), os::page_bytes());
  os::unmap(cell.start + cell.bytes, os::page_bytes());
}

}  // namespace oakum::sample_zone
