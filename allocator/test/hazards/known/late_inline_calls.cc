// Code that comes after the heap is in the spill file, and files that came before the library.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "hazards/hazard.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

TEST_WITH(a_module_that_forks_inline_as_it_loads_finds_the_heap_private, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_watched();
  char address[32];
  CHECK(snprintf(address, sizeof address, "%lu", address_of(leak.newest())) > 0);
  CHECK_CALL(setenv("OBJECT", address, 1));
  CHECK_THAT(dlopen("inline_fork.so", RTLD_NOW) != nullptr, "%s", dlerror());
  CHECK_THAT(leak.is_intact(), "the child's write reached the parent");
  leak.grow(8 * kMiB);
  CHECK(backing_of(leak.newest()) == Backing::kOther);
  CHECK(next_totals().spill_state == abi::SpillState::kInlineCalls);
}

SCENARIO(leak_small_and_large_objects) {
  Leak large(2000);
  Leak small(200);
  grow_heap();
  CHECK(eventually([&] {
    large.grow(256 * kKiB);
    small.grow(256 * kKiB);
    CHECK(backing_of(large.newest()) == Backing::kOther);
    return small.size() > 40'000 && backing_of(small.newest()) == Backing::kSharedSpillFile;
  }));
}

TEST_WITH(an_inherited_file_for_direct_io_keeps_possible_buffers_anonymous, SPILL_AT_ONCE) {
  CHECK(open(StatsPath("data").text, O_RDWR | O_CREAT | O_DIRECT, 0600) >= 0);
  const Outcome outcome = run_scenario("leak_small_and_large_objects");
  CHECK_THAT(outcome.wait_status == 0, "%s", outcome.errors);
}

TEST_WITH(a_file_for_direct_io_that_comes_over_a_socket_does_so_too, SPILL_AT_ONCE) {
  Leak leak(2000);
  leak.grow_until_watched();
  int ends[2];
  CHECK_CALL(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{};
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  CHECK(succeeds(start_child([&] {
    const int file = open(StatsPath("data").text, O_RDWR | O_CREAT | O_DIRECT, 0600);
    cmsghdr* part = CMSG_FIRSTHDR(&message);
    part->cmsg_len = CMSG_LEN(sizeof file);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(part), &file, sizeof file);
    CHECK(file >= 0 && sendmsg(ends[0], &message, 0) == 0);
  })));
  leak.grow_until_watched();
  CHECK(recvmsg(ends[1], &message, 0) == 0);
  CHECK(backing_of(leak.newest()) != Backing::kSharedSpillFile);
  leak.grow(8 * kMiB);
  CHECK(backing_of(leak.newest()) == Backing::kOther && leak.is_intact());
}
