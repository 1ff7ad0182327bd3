// What goes on around merges: other processes' writes, and calls that must not meet a pause.
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <vector>

#include "compaction/sparse_heap.h"

using namespace test;

namespace {

using Write = void (*)(pid_t target, const std::vector<iovec>& places, uint64_t* values);

// A child counts upwards in an object of nearly every span, and reads each count back.
void check_no_write_is_lost(Write write, bool merges_meanwhile) {
  skip_without_pauses();
  const pid_t target = getpid();
  const Gate ready;
  const Gate begun;
  std::vector<iovec> places(512);
  auto* shared = static_cast<iovec*>(
      mmap(nullptr, 64 * kKiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t writer = start_child([&] {
    ready.await();
    std::copy_n(shared, places.size(), places.begin());
    std::vector<uint64_t> values(places.size());
    const iovec local{values.data(), values.size() * sizeof(uint64_t)};
    for (uint64_t round = 1;; ++round) {
      std::fill(values.begin(), values.end(), round);
      write(target, places, values.data());
      CHECK(process_vm_readv(target, &local, 1, places.data(), places.size(), 0) > 0);
      CHECK_THAT(std::ranges::count(values, round) == std::ssize(values), "a write was lost");
      if (round == 1) begun.open();
    }
  });
  SparseHeap heap(256, 32 * kMiB);
  for (size_t index = 0; index < places.size(); ++index) {
    shared[index] = {heap.take(index * 250), sizeof(uint64_t)};
  }
  ready.open();
  begun.await();
  heap.thin_out();
  if (merges_meanwhile) {
    AWAIT(now.compacted_bytes >= heap.live_bytes() / 2);
  } else {
    CHECK(AWAIT(now.compaction_state == abi::CompactionState::kMemoryPinned).merged_pages_total ==
          0);
  }
  kill(writer, SIGKILL);
  CHECK(WIFSIGNALED(wait_status_of(writer)));
  heap.check_all();
}

void write_to_file(int file, const std::vector<iovec>& places, const uint64_t* values) {
  for (const iovec& place : places) {
    CHECK(pwrite(file, values++, place.iov_len, address_of(place.iov_base)) > 0);
  }
}

const char* memory_file_of(pid_t process) {
  static char path[32];
  snprintf(path, sizeof path, "/proc/%d/mem", process);
  return path;
}

// The thread stays in its call until `release`.
void check_pauses_wait_for(void* (*call)(void*), void (*release)()) {
  skip_without_pauses();
  const pthread_t thread = start_thread(call);
  sleep_ms(100);
  SparseHeap heap(256);
  heap.thin_out();
  CHECK(AWAIT(now.compaction_state == abi::CompactionState::kPauseUnsafe).pauses_total == 0);
  release();
  CHECK(pthread_join(thread, nullptr) == 0);
  AWAIT(now.merged_pages_total != 0);
}

}  // namespace

TEST_WITH(no_write_by_process_vm_writev_is_lost, COMPACT_AT_ONCE) {
  check_no_write_is_lost(
      [](pid_t target, const std::vector<iovec>& places, uint64_t* values) {
        const iovec local{values, places.size() * sizeof *values};
        CHECK(process_vm_writev(target, &local, 1, places.data(), places.size(), 0) > 0);
      },
      true);
}

TEST_WITH(no_write_by_the_plain_system_call_is_lost, COMPACT_AT_ONCE) {
  check_no_write_is_lost(
      [](pid_t target, const std::vector<iovec>& places, uint64_t* values) {
        const iovec local{values, places.size() * sizeof *values};
        CHECK(syscall(SYS_process_vm_writev, target, &local, 1, places.data(), places.size(), 0) >
              0);
      },
      true);
}

TEST_WITH(nothing_is_merged_while_the_memory_file_is_open_for_writing, COMPACT_AT_ONCE) {
  check_no_write_is_lost(
      [](pid_t target, const std::vector<iovec>& places, uint64_t* values) {
        static const int file = open(memory_file_of(target), O_RDWR);
        write_to_file(file, places, values);
      },
      false);
}

TEST_WITH(nor_while_it_is_open_as_a_stream, COMPACT_AT_ONCE) {
  check_no_write_is_lost(
      [](pid_t target, const std::vector<iovec>& places, uint64_t* values) {
        static FILE* const stream = fopen(memory_file_of(target), "r+");
        write_to_file(fileno(stream), places, values);
      },
      false);
}

TEST_WITH(a_wait_for_children_of_every_kind_never_finds_the_tracer, COMPACT_AT_ONCE) {
  static const Gate finished;
  static const pid_t child = start_child([] { finished.await(); });
  check_pauses_wait_for(
      [](void*) -> void* {
        CHECK(waitpid(-1, nullptr, __WALL) == child);
        return nullptr;
      },
      [] { finished.open(); });
}
