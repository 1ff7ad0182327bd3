// The kernel leaves private mappings of files out of a core dump unless they were written to.
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "hazards/hazard.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr size_t kObjectBytes = 256;

// Each object is one byte over and over, never 0, and its neighbours are others.
size_t count_objects_in_core(void (*crash)()) {
  char pattern[8] = {};
  CHECK(read(open("/proc/sys/kernel/core_pattern", O_RDONLY), pattern, sizeof pattern - 1) > 0);
  if (strcmp(pattern, "core\n") != 0) skip("core dumps do not go to ./core here");
  CHECK_CALL(chdir(StatsPath(".").text));
  set_limit(RLIMIT_CORE, 512 * kMiB);
  const pid_t child = start_child(crash);
  CHECK(WCOREDUMP(wait_status_of(child)));
  CHECK(count_matches("core*") == 1);
  char name[32] = "core";
  if (access(name, R_OK) != 0) CHECK(snprintf(name, sizeof name, "core.%d", child) > 0);
  const int file = open(name, O_RDONLY);
  struct stat about {};
  CHECK_CALL(fstat(file, &about));
  const auto* core =
      static_cast<const uint8_t*>(mmap(nullptr, about.st_size, PROT_READ, MAP_PRIVATE, file, 0));
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(core);
  size_t count = 0;
  for (size_t index = 0; index < header->e_phnum; ++index) {
    const Elf64_Phdr& part = reinterpret_cast<const Elf64_Phdr*>(core + header->e_phoff)[index];
    // The library's own view of merged pages is not writable, and not where the objects are.
    for (size_t at = 0; (part.p_flags & PF_W) != 0 && at < part.p_filesz; at += kObjectBytes) {
      const uint8_t* object = core + part.p_offset + at;
      count += *object != 0 && is_filled_with(object, kObjectBytes, *object) ? 1 : 0;
    }
  }
  return count;
}

}  // namespace

TEST_WITH(a_core_dump_after_forks_has_the_whole_heap, SPILL_AT_ONCE) {
  constexpr size_t kBytes = 24 * kMiB;
  const size_t found = count_objects_in_core([] {
    Leak leak(kObjectBytes);
    leak.grow_until_spilled();
    CHECK(leak.size() * kObjectBytes < kBytes);
    while (leak.size() * kObjectBytes < kBytes) {
      leak.grow(256 * kKiB);
      fork_once();
    }
    abort();
  });
  CHECK_THAT(found >= kBytes / kObjectBytes, "only %zu objects", found);
}

TEST_WITH(a_core_dump_has_merged_objects, "OAKUM_STALE_AFTER=200ms OAKUM_SPILL_LIMIT=0") {
#ifndef __x86_64__
  skip("only x86-64 merges pages");
#endif
  constexpr size_t kKept = 20'000;
  const size_t found = count_objects_in_core([] {
    Leak objects(kObjectBytes);
    objects.grow(kKept * 11 * kObjectBytes);
    for (size_t index = 0; index < objects.size(); ++index) {
      if (index % 11 != 0) free(memset(objects[index], 0, kObjectBytes));
    }
    CHECK(eventually([] { return totals().merged_pages_total > kKept / 4; }));
    abort();
  });
  CHECK_THAT(found >= kKept, "only %zu objects", found);
}

TEST_WITH(forks_of_a_process_with_two_leaks_add_no_mappings, SPILL_AT_ONCE) {
  Leak first(1000);
  Leak second(3000);
  first.grow_until_watched();
  second.grow_until_watched();
  const size_t before = mapping_count();
  for (int round = 0; round < 200; ++round) {
    first.grow(100 * kKiB);
    second.grow(100 * kKiB);
    fork_once();
  }
  CHECK_THAT(mapping_count() < before + 100, "from %zu to %zu", before, mapping_count());
}
