// Sampled objects are on by default, so they have to give way to whatever a program does.
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "behaviour/sampled_objects.h"
#include "hazards/hazard.h"

using namespace test;

namespace {

uint64_t mapped_bytes() { return field_of("/proc/self/status", "VmSize:") * kKiB; }

void kill_at_mincore() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mincore, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{sizeof rules / sizeof *rules, rules};
  CHECK_CALL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK_CALL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

void grow_and_free(uint8_t* object, size_t bytes) {
  memset(object, 1, bytes);
  object = static_cast<uint8_t*>(realloc(object, 100 * bytes));
  CHECK(holds_only(object, bytes, 1));
  free(object);
}

// It shares our processor, so it will seldom get anywhere first.
void slow_keeper_down() {
  glob_t threads{};
  CHECK_CALL(glob("/proc/self/task/*", 0, nullptr, &threads));
  for (size_t index = 0; index < threads.gl_pathc; ++index) {
    const long thread = strtol(strrchr(threads.gl_pathv[index], '/') + 1, nullptr, 10);
    const sched_param none{};
    if (thread != getpid()) CHECK_CALL(sched_setscheduler(thread, SCHED_BATCH, &none));
  }
  globfree(&threads);
}

// The keeper reads objects through this file.
int open_scratch_file() {
  glob_t descriptors{};
  CHECK_CALL(glob("/proc/self/task/*/fd/*", 0, nullptr, &descriptors));
  int file = -1;
  for (size_t index = 0; index < descriptors.gl_pathc && file < 0; ++index) {
    char target[256] = {};
    if (readlink(descriptors.gl_pathv[index], target, sizeof target - 1) > 0 &&
        strstr(target, "oakum-scratch") != nullptr) {
      file = open(descriptors.gl_pathv[index], O_RDONLY | O_CLOEXEC);
    }
  }
  globfree(&descriptors);
  return file;
}

}  // namespace

TEST(a_program_that_installs_a_filter_gets_no_more_sampled_objects) {
  start_keeper();
  uint8_t* small = sampled(700);
  uint8_t* large = sampled(6 * kMiB);
  const auto confine_and_free = [=] {
    kill_at_mincore();
    grow_and_free(small, 700);
    free(memset(large, 1, 6 * kMiB));
  };
  CHECK(succeeds(start_child(confine_and_free)));
  confine_and_free();
  check_takes_none();
}

SCENARIO(uses_sampled_objects) {
  start_keeper();
  peek(sampled(202));
  memset(sampled(kMiB + 1) + 64 * kKiB, 1, 64 * kKiB);
  grow_and_free(sampled(700), 700);
  free(sampled(6 * kMiB));
  CHECK(!has(await_flags(202, abi::kChunkRead | abi::kChunkWritesKnown), abi::kChunkWritten));
  const UsageChunk chunk = await_idle(kMiB + 1);
  CHECK(chunk.touched_start == 64 * kKiB && chunk.touched_end == 128 * kKiB);
  await_flags(700, abi::kChunkOutgrown);
}

TEST_WITH(sampled_objects_work_under_an_inherited_filter_that_kills_at_mincore,
          "OAKUM_MODE=observe") {
  kill_at_mincore();
  check_ends_silently(run_scenario("uses_sampled_objects"));
}

TEST_WITH(a_freed_sampled_object_makes_room_under_an_address_space_limit, "OAKUM_MODE=observe") {
  start_keeper();
  constexpr size_t kBytes = 256 * kMiB;
  uint8_t* object = sampled(kBytes);
  *object = 1;
  await_idle(kBytes);
  slow_keeper_down();
  set_limit(RLIMIT_AS, mapped_bytes() + kBytes / 2);
  free(object);
  static void* const next = malloc(kBytes);
  CHECK(next != nullptr);
  next_totals();
  next_totals();
  check_takes_none();
}

TEST(a_sampled_object_that_shrinks_gives_its_addresses_back) {
  start_keeper();
  constexpr size_t kBytes = 256 * kMiB;
  uint8_t* object = sampled(kBytes);
  memset(object, 1, 2 * kMiB);
  const uint64_t before = mapped_bytes();
  object = static_cast<uint8_t*>(realloc(object, kMiB));
  CHECK(is_sampled_object(object) && mapped_bytes() < before - kBytes / 2);
  CHECK(await_idle(kMiB).touched_end == kMiB);
  object = static_cast<uint8_t*>(realloc(object, 20 * kMiB));
  CHECK(holds_only(object, kMiB, 1));
  free(memset(object, 2, 20 * kMiB));
}

TEST(a_program_that_is_short_of_mappings_gets_no_sampled_objects) {
  const size_t allowed = field_of("/proc/sys/vm/max_map_count", "");
  const size_t pages = allowed / 4 * 3;
  auto* start = static_cast<uint8_t*>(
      mmap(nullptr, pages * page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (size_t index = 1; index < pages; index += 2) {
    CHECK_CALL(mprotect(start + index * page(), page(), PROT_READ));
  }
  check_takes_none();
}

// As a JVM has. Every look would have the kernel walk it.
TEST(looks_stop_beside_a_large_heap_at_low_addresses) {
  start_keeper();
  uint8_t* object = sampled(606);
  await_flags(606, abi::kChunkAccessKnown);
  constexpr size_t kBytes = 320 * kMiB;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* heap = mmap(reinterpret_cast<void*>(8192 * kMiB), kBytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  CHECK(heap != MAP_FAILED && madvise(heap, kBytes, MADV_NOHUGEPAGE) == 0);
  memset(heap, 1, kBytes);
  await_chunk(606, [](const UsageChunk& chunk) { return !has(chunk, abi::kChunkAccessKnown); });
  check_takes_none();
  free(object);
}

TEST(a_locked_sampled_object_is_never_read) {
  start_keeper();
  uint8_t* object = sampled(303);
  CHECK_CALL(mlock(object, 303));
  const Case* vtable_lookalike = &case_a_locked_sampled_object_is_never_read;
  memcpy(object, static_cast<const void*>(&vtable_lookalike), sizeof(void*));
  const UsageChunk chunk = await_chunk(
      303, [](const UsageChunk& seen) { return seen.ended_ns > seen.born_ns + 2 * kSecondNs; });
  CHECK(records.site_of(chunk).vtable == 0);
}

TEST(no_copy_of_a_sampled_object_is_kept) {
  start_keeper();
  const int scratch = open_scratch_file();
  sleep_ms(500);
  memcpy(sampled(4004) + 3000, "a secret", 9);
  // Asking whether it was looked at would allocate, and another sampled object's bytes would cover
  // it.
  sleep_ms(2000);
  CHECK(eventually([=] {
    char content[4096] = {};
    return pread(scratch, content, sizeof content, 0) >= 0 &&
           memmem(content, sizeof content, "a secret", 8) == nullptr;
  }));
}

TEST(sampled_objects_outlive_mlockall_and_no_more_are_taken) {
  start_keeper();
  uint8_t* object = sampled(505);
  memset(object, 1, 505);
  if (mlockall(MCL_CURRENT) != 0) skip("locking a large heap needs CAP_IPC_LOCK");
  check_takes_none();
  await_chunk(505, [](const UsageChunk& chunk) { return !has(chunk, abi::kChunkAccessKnown); });
  CHECK(mapping_has_flag(object, " lo") && holds_only(object, 505, 1));
  free(object);
}
