// The whole allocator under ThreadSanitizer, but for the calls that it interposes.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include <atomic>

#include "service/fork.h"
#include "service/service.h"
#include "service/settings.h"
#include "service/thread_state.h"
#include "spill/privatize.h"
#include "support/leak.h"
#include "support/process.h"
#include "support/random.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr size_t kThreads = 4;
constexpr size_t kSteps = 1500;

// Objects pass between threads through these, which orders nothing but the two that meet in one.
std::atomic<void*> mailboxes[4096];

size_t any_size(Random& random) {
  return random.between(8, random.one_in(30) ? 300 * kKiB : size_t{16} << random.below(9));
}

// Its first word holds its size, and the rest of its start the low byte of that.
void* stamp(void* object, size_t bytes) {
  CHECK(object != nullptr);
  memset(object, static_cast<uint8_t>(bytes), bytes < 64 ? bytes : 64);
  return memcpy(object, &bytes, sizeof bytes);
}

void check_stamp(void* object) {
  const size_t bytes = *static_cast<size_t*>(object);
  CHECK(bytes <= malloc_usable_size(object));
  CHECK(is_filled_with(static_cast<size_t*>(object) + 1, (bytes < 64 ? bytes : 64) - 8, bytes));
}

void* trade(void* seed) {
  Random random(address_of(seed));
  for (size_t step = 0; step < kSteps; ++step) {
    size_t bytes = any_size(random);
    void* made = stamp(random.one_in(8) ? memalign(64, bytes) : malloc(bytes), bytes);
    void* taken = mailboxes[random.below(4096)].exchange(made);
    if (taken == nullptr) continue;
    check_stamp(taken);
    if (random.one_in(8)) {
      bytes = any_size(random);
      taken = stamp(opaque(&realloc)(taken, bytes), bytes);
    }
    if (random.one_in(500)) oakum::make_private(taken, sizeof bytes);
    if (!random.one_in(10)) free(taken);  // the rest leak, so that sites keep growing
  }
  return nullptr;
}

// Each crew takes over the heaps of the one before.
void trade_until(bool (*done)(), void (*meanwhile)()) {
  oakum::load_settings();
  oakum::watch_thread_exits();
  oakum::service::enable();
  Random random = Random::seeded();
  size_t crews = 0;
  CHECK(eventually([&] {
    pthread_t crew[kThreads];
    for (pthread_t& thread : crew)
      thread = start_thread(trade, reinterpret_cast<void*>(random.next()));
    meanwhile();
    for (const pthread_t thread : crew) pthread_join(thread, nullptr);
    return ++crews >= 8 && done();
  }));
  const oakum::os::Guard guard(oakum::service::lock);
  oakum::stop_service();
}

bool has_spilled_and_read_back() { return totals().returned_bytes_total != 0; }

}  // namespace

TEST_WITH(the_fast_heap_and_the_sampler_have_no_race, "OAKUM_MODE=observe") {
  trade_until([] { return totals().samples_total > 1000; }, [] { malloc_trim(0); });
}

TEST_WITH(routing_and_spilling_have_no_race, SPILL_AT_ONCE) {
  trade_until(has_spilled_and_read_back, [] { mallinfo2(); });
}

TEST_WITH(shelving_spans_has_no_race, "OAKUM_SPILL_LIMIT=0") {
  trade_until([] { return totals().compaction_saved_bytes != 0; }, [] { sleep_ms(30); });
}

TEST_WITH(preparing_for_a_fork_has_no_race, SPILL_AT_ONCE) {
  trade_until(has_spilled_and_read_back, [] {
    oakum::before_fork();
    oakum::after_fork_in_parent();
  });
}
