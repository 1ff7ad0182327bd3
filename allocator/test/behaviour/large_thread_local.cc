// The service threads are not libc's, so they have to make their own room for thread-local data.
#include <string.h>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

namespace {

thread_local uint8_t scratch[3 * kMiB];

void* leak_beside_thread_local_data(void*) {
  memset(scratch, 7, sizeof scratch);
  Leak leak(1000);
  leak.grow_until_spilled();
  CHECK(leak.is_intact() && is_filled_with(scratch, sizeof scratch, 7));
  return nullptr;
}

}  // namespace

TEST_WITH(a_program_with_large_thread_local_data_spills, SPILL_AT_ONCE) {
  pthread_join(start_thread(leak_beside_thread_local_data), nullptr);
}
