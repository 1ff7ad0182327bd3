// Real objects, used in known ways, and what the usage records then say of them.
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "behaviour/sampled_objects.h"
#include "support/random.h"

using namespace test;

namespace {

struct Shape {
  virtual int sides() const { return 3; }
};

}  // namespace

TEST(unused_and_read_only_objects_are_told_from_written_ones) {
  start_keeper();
  sampled(101);
  peek(sampled(202));
  memset(sampled(303), 0, 303);
  CHECK((await_flags(101, abi::kChunkAccessKnown).flags & kUse) == 0);
  CHECK(!has(await_flags(202, abi::kChunkRead | abi::kChunkWritesKnown), abi::kChunkWritten));
  const UsageChunk written = await_idle(303);
  CHECK((written.flags & kUse) == (abi::kChunkAccessed | abi::kChunkWritten));
  CHECK_THAT(!has(written, abi::kChunkReadsKnown), "a read may have hidden behind the write");
}

TEST_WITH(a_later_read_is_told_from_a_later_write, "OAKUM_MODE=observe") {
  start_keeper();
  uint8_t* read = sampled(1001);
  uint8_t* written = sampled(2002);
  *read = *written = 1;
  await_idle(1001);
  const uint64_t idle_until = await_idle(2002).ended_ns;
  peek(read);
  *opaque(written) = 2;
  const auto is_seen = [=](const UsageChunk& chunk) { return chunk.last_access_ns > idle_until; };
  CHECK(has(await_chunk(1001, is_seen), abi::kChunkRead));
  CHECK(!has(await_chunk(2002, is_seen), abi::kChunkRead));
}

TEST(the_first_and_last_access_enclose_the_true_ones) {
  start_keeper();
  uint8_t* object = sampled(5005);
  const uint64_t born_ms = now_ms();
  await_chunk(5005, [](const UsageChunk& chunk) {
    return has(chunk, abi::kChunkAccessKnown) && chunk.ended_ns > chunk.born_ns + 2 * kSecondNs;
  });
  const uint64_t before_ms = now_ms();
  *opaque(object) = 1;
  const UsageChunk chunk = await_idle(5005);
  CHECK(chunk.first_access_ns > chunk.born_ns);
  CHECK(chunk.last_access_ns - chunk.born_ns + 2'000'000 >= (before_ms - born_ms) * 1'000'000);
  CHECK(chunk.last_access_ns - chunk.first_access_ns <=
        records.summary().time_resolution_ns + kSecondNs);
}

TEST(an_access_just_before_the_free_is_not_missed) {
  start_keeper();
  uint8_t* used = sampled(4004);
  uint8_t* idle = sampled(6006);
  *used = *idle = 1;
  await_idle(4004);
  await_idle(6006);
  peek(used);
  free(used);
  free(idle);
  const UsageChunk chunk = await_last_look(4004);
  CHECK(has(chunk, abi::kChunkTimesKnown) && chunk.last_access_ns == chunk.ended_ns);
  CHECK(has(await_idle(6006), abi::kChunkFreed));
}

TEST(a_large_object_tells_which_pages_were_touched) {
  start_keeper();
  constexpr size_t kBytes = 6 * kMiB + 7;
  uint8_t* object = sampled(kBytes);
  memset(object + kMiB, 1, 512 * kKiB);
  const UsageChunk chunk = await_idle(kBytes);
  CHECK(has(chunk, abi::kChunkRangeKnown));
  CHECK(chunk.touched_start == kMiB && chunk.touched_end == kMiB + 512 * kKiB);
}

TEST(a_large_freed_sampled_object_is_gone_before_the_next_allocation_is_used) {
  start_keeper();
  constexpr size_t kBytes = 24 * kMiB;
  uint8_t* object = sampled(kBytes);
  memset(object, 1, kBytes);
  await_idle(kBytes);
  const uint64_t before = anonymous_bytes();
  free(object);
  static void* const next = malloc(kBytes);
  CHECK(next != nullptr);
  CHECK(eventually([=] { return anonymous_bytes() + kBytes / 2 < before; }));
}

TEST(realloc_keeps_the_bytes_and_records_growth) {
  start_keeper();
  uint8_t* small = sampled(700);
  memset(small, 7, 700);
  const uintptr_t address = address_of(small);
  small = static_cast<uint8_t*>(realloc(small, 690));
  CHECK(address_of(small) == address && malloc_usable_size(small) == 704);
  small = static_cast<uint8_t*>(realloc(small, 50'000));
  CHECK(holds_only(small, 690, 7));
  free(small);
  await_flags(690, abi::kChunkOutgrown | abi::kChunkFreed);

  constexpr size_t kBytes = 17 * kMiB;
  uint8_t* huge = sampled(kBytes);
  memset(huge, 9, kMiB);
  const uint64_t before = anonymous_bytes();
  huge = static_cast<uint8_t*>(realloc(huge, 200 * kMiB));
  CHECK_THAT(anonymous_bytes() < before + 8 * kMiB, "its untouched pages were copied");
  CHECK(holds_only(huge, kMiB, 9));
  huge[200 * kMiB - 1] = 1;
  free(huge);
  await_flags(kBytes, abi::kChunkOutgrown | abi::kChunkFreed);
}

TEST(system_calls_work_on_a_sampled_object_and_count_as_accesses) {
  start_keeper();
  uint8_t* object = sampled(909);
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], "abc", 3) == 3 && read(ends[0], object, 3) == 3);
  CHECK(has(await_idle(909), abi::kChunkWritten));
  CHECK(write(ends[1], object, 3) == 3);
  await_flags(909, abi::kChunkRead);
  CHECK(memcmp(object, "abc", 3) == 0);
}

TEST(a_fork_behind_our_back_shares_no_sampled_object) {
  start_keeper();
  uint8_t* object = sampled(808);
  memset(object, 1, 808);
  await_idle(808);
#ifdef __x86_64__
  long child = SYS_fork;
  asm volatile("syscall" : "+a"(child) : : "rcx", "r11", "memory");
#else
  const long child = fork();
#endif
  if (child == 0) {
    const bool was_intact = holds_only(object, 808, 1);
    memset(opaque(object), 2, 808);
    _exit(was_intact ? 0 : 1);
  }
  CHECK(succeeds(static_cast<pid_t>(child)) && holds_only(opaque(object), 808, 1));
  CHECK(succeeds(start_child([=] { free(object); })));
}

TEST(the_keeper_survives_a_sampled_object_that_is_protected) {
  start_keeper();
  const size_t bytes = 2 * page();
  uint8_t* object = sampled(bytes);
  memset(object, 1, bytes);
  CHECK(mprotect(object, page(), PROT_NONE) == 0);
  CHECK(has(await_idle(bytes), abi::kChunkWritten));
  CHECK(mprotect(object, page(), PROT_READ | PROT_WRITE) == 0 && holds_only(object, bytes, 1));
}

TEST(an_object_whose_pages_the_program_drops_is_not_called_unused) {
  start_keeper();
  const size_t bytes = 3 * page();
  uint8_t* object = sampled(bytes);
  memset(object, 1, bytes);
  CHECK(madvise(object, bytes, MADV_DONTNEED) == 0);
  free(object);
  const UsageChunk chunk = await_last_look(bytes);
  CHECK(has(chunk, abi::kChunkAccessed) || !has(chunk, abi::kChunkAccessKnown));
}

TEST(slips_that_other_objects_forgive_do_not_crash) {
  start_keeper();
  uint8_t* exact = sampled(64 * kKiB);
  CHECK(peek(exact - 1) == 0 && peek(exact + 64 * kKiB) == 0);
  uint8_t* large = sampled(6 * kMiB);
  memset(large, 1, 6 * kMiB);
  opaque (&free)(large);
  CHECK(peek(large) == 1 && peek(large + kMiB) <= 1);
  uint8_t* object = sampled(606);
  CHECK(holds_only(object, 606, 0));
  opaque (&free)(object);
  const uint64_t freed_ns = await_last_look(606).ended_ns;
  await_chunk(606, [=](const UsageChunk&) {
    return records.summary().duration_ns > freed_ns + 11 * kSecondNs;
  });
  peek(object);
}

TEST(freeing_a_sampled_object_twice_aborts) {
  start_keeper();
  static uint8_t* const object = sampled(505);
  const Outcome outcome = run_in_child([] {
    opaque (&free)(object);
    opaque (&free)(object);
  });
  CHECK(WIFSIGNALED(outcome.wait_status) && strstr(outcome.errors, "double free") != nullptr);
}

TEST(only_a_first_word_that_points_into_a_module_is_published) {
  start_keeper();
  const Shape shape;
  memcpy(sampled(404), static_cast<const void*>(&shape), sizeof shape);
  memcpy(sampled(1404), "password", 9);
  const UsageChunk chunk = await_idle(404);
  CHECK(memcmp(&records.site_of(chunk).vtable, static_cast<const void*>(&shape), 8) == 0);
  CHECK(records.site_of(await_idle(1404)).vtable == 0);
}

SCENARIO(churns_on_two_threads) {
  const auto churn = [](void* seed) -> void* {
    Random random(address_of(seed));
    struct {
      uint8_t* object;
      size_t bytes;
      uint8_t value;
    } held[32] = {};
    for (size_t seen = 0, round = 0; seen < 60 || round < 5000; ++round) {
      auto& [object, bytes, value] = held[random.below(32)];
      CHECK(holds_only(object, bytes, value));
      const size_t next = 1 + random.below(size_t{16} << random.below(16));
      if (random.below(2) == 0) {
        object = static_cast<uint8_t*>(realloc(object, next));
        CHECK(holds_only(object, next < bytes ? next : bytes, value));
      } else {
        free(object);
        object = static_cast<uint8_t*>(calloc(1, next));
        CHECK(holds_only(object, next, 0));
      }
      seen += is_sampled_object(object) ? 1 : 0;
      memset(object, value = 1 + random.below(255), bytes = next);
      if (round % 100 != 0) continue;
      sleep_ms(10);
      CHECK(succeeds(start_child([&] {
        for (const auto& each : held) {
          auto* grown = static_cast<uint8_t*>(realloc(each.object, 2 * each.bytes + 1));
          CHECK(holds_only(grown, each.bytes, each.value));
          free(grown);
        }
      })));
    }
    return nullptr;
  };
  static char seeds[2];
  const pthread_t other = start_thread(churn, seeds);
  churn(seeds + 1);
  CHECK(pthread_join(other, nullptr) == 0);
}

// A process that is being profiled gets the most sampled objects.
TEST(threads_that_fork_and_race_the_keeper_lose_no_byte) {
  const Outcome outcome =
      run_scenario("churns_on_two_threads", "OAKUM_USAGE_FILE", StatsPath("profile").text);
  CHECK_THAT(outcome.wait_status == 0, "%s", outcome.errors);
}

TEST_WITH(there_are_no_sampled_objects_when_usage_is_off, "OAKUM_USAGE=false") {
  check_takes_none();
  next_totals();
  CHECK(!records.read_segment());
}

TEST(the_kill_switch_stops_sampled_objects_and_looks_until_it_is_lifted) {
  start_keeper();
  uint8_t* object = sampled(707);
  await_flags(707, abi::kChunkAccessKnown);
  abi::Control control{abi::kControlMagic, abi::kVersion, abi::Mode::kObserve};
  replace_control_file(&control, sizeof control);
  await_chunk(707, [](const UsageChunk& chunk) { return !has(chunk, abi::kChunkAccessKnown); });
  check_takes_none();
  memset(object, 1, 707);
  free(object);
  CHECK(!has(await_last_look(707), abi::kChunkWritten));
  control = {abi::kControlMagic, abi::kVersion, abi::Mode::kUnset};
  replace_control_file(&control, sizeof control);
  sampled(1707);
  await_flags(1707, abi::kChunkAccessKnown);
}

// 16 MiB that is written once and kept, beside a million objects that are freed at once.
SCENARIO(keeps_and_churns) {
  static void* kept[4096];
  for (void*& object : kept) {
    object = memset(malloc(4090), 1, 4090);
    for (int round = 0; round < 256; ++round) free(opaque(malloc(250)));
  }
  CHECK(kept[0] != nullptr);
}

TEST(a_program_that_ends_leaves_a_file_whose_sums_match_its_heap) {
  const StatsPath path("profile");
  const Outcome outcome = run_scenario("keeps_and_churns", "OAKUM_USAGE_FILE", path.text);
  CHECK_THAT(outcome.wait_status == 0 && outcome.errors[0] == 0, "%s", outcome.errors);
  CHECK(records.read_file(path.text));
  CHECK(records.summary().flags == abi::kUsageAtExit);
  const abi::UsageSite& kept = records.site_of(records.newest_of(4090));
  CHECK_THAT(kept.live.bytes > 12 * kMiB && kept.live.bytes < 21 * kMiB, "%g", kept.live.bytes);
  CHECK(kept.judged.chunks > 0 && kept.unused.chunks == 0);
  const abi::UsageSite& churned = records.site_of(records.newest_of(250));
  CHECK_THAT(churned.all.chunks > 7e5 && churned.all.chunks < 14e5, "%g", churned.all.chunks);
  CHECK(churned.unused.chunks == churned.all.chunks && churned.live.chunks == 0);
}

SCENARIO(does_nothing) {}

TEST(the_file_can_be_named_after_the_process) {
  run_scenario("does_nothing", "OAKUM_USAGE_FILE", StatsPath("profile-%p").text);
  CHECK(count_matches(StatsPath("profile-[1-9]*[0-9]").text) == 1);
}

TEST(a_file_that_cannot_be_written_gets_a_warning_and_harms_nothing) {
  Outcome outcome = run_scenario("does_nothing", "OAKUM_USAGE_FILE", StatsPath("no/file").text);
  CHECK(outcome.wait_status == 0 && strstr(outcome.errors, "directory does not exist") != nullptr);
  const StatsPath fifo("fifo");
  CHECK(mkfifo(fifo.text, 0600) == 0);
  outcome = run_scenario("does_nothing", "OAKUM_USAGE_FILE", fifo.text);
  struct stat about {};
  CHECK(strstr(outcome.errors, "no plain file") != nullptr);
  CHECK(stat(fifo.text, &about) == 0 && S_ISFIFO(about.st_mode));
}
