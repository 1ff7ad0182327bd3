#include "os/address_space.h"

#include <sys/auxv.h>

namespace oakum::os::address_space {
namespace {

// A program that is linked at a fixed address lies below this, and so below all of ours.
constexpr size_t kFloorStepBytes = 4 * kGiB;
constexpr size_t kLeastRoomBytes = 16384 * kGiB;

bool is_surveyed;
Published<uintptr_t> found_floor;

}  // namespace

void expect_low_heap() { is_surveyed = true; }

void survey(const File& maps) {
  if (is_surveyed) return;
  is_surveyed = true;
  char buffer[32] = {};
  const uintptr_t lowest = maps.read(buffer).take_number(16);
  if (excess(getauxval(AT_PHDR), lowest) < kMiB &&
      excess(getauxval(AT_RANDOM), lowest) >= kLeastRoomBytes) {
    found_floor.set(round_down(lowest, kFloorStepBytes));
  }
}

uintptr_t floor() { return found_floor.get(); }

size_t room_bytes() { return getauxval(AT_RANDOM) - floor(); }

}  // namespace oakum::os::address_space
