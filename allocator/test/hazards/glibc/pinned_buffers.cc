// The kernel pins the pages of direct and registered buffers, and goes on using those very pages.
#include <fcntl.h>
#include <liburing.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>

#include "hazards/hazard.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr size_t kBytes = kMiB;
constexpr uint8_t kOnDisk = 0xff;  // which no leak is filled with at first

int open_data(int flags) {
  static uint8_t data[kBytes];
  const StatsPath path("data");
  const int writing = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  CHECK(write(writing, memset(data, kOnDisk, kBytes), kBytes) == kBytes && fsync(writing) == 0);
  const int file = open(path.text, O_RDONLY | O_CLOEXEC | flags);
  CHECK(file >= 0);
  return file;
}

// A fork makes all watched memory private, so each read needs a new buffer.
void check_direct_reads_survive_forks(Leak& buffers, int file) {
  static std::atomic<bool> reading;
  static std::atomic<uint8_t*> buffer;
  static int descriptor = file;
  for (int round = 0; round < 40; ++round) {
    buffers.grow(1);
    buffer = static_cast<uint8_t*>(memset(aligned_by_hand(buffers.newest()), 0, kBytes));
    reading = false;
    const pthread_t reader = start_thread([](void*) -> void* {
      reading = true;
      CHECK(pread(descriptor, buffer, kBytes, 0) == kBytes);
      return nullptr;
    });
    while (!reading) sched_yield();
    fork_once();
    pthread_join(reader, nullptr);
    CHECK_THAT(is_filled_with(buffer, kBytes, kOnDisk), "read %d was lost", round);
  }
}

class Ring {
 public:
  Ring() {
    if (io_uring_queue_init(4, &ring_, 0) != 0) skip("io_uring is not allowed here");
  }

  io_uring* get() { return &ring_; }
  io_uring_sqe* next() { return io_uring_get_sqe(&ring_); }
  void submit() { CHECK(io_uring_submit(&ring_) == 1); }

  int result() {
    io_uring_cqe* completion = nullptr;
    CHECK(io_uring_wait_cqe(&ring_, &completion) == 0);
    const int result = completion->res;
    io_uring_cqe_seen(&ring_, completion);
    return result;
  }

 private:
  io_uring ring_{};
};

void check_registered_buffer_works(uint8_t* buffer, int (*enrol)(io_uring*, const iovec*)) {
  Ring ring;
  const iovec range{buffer, kBytes};
  const int enrolled = enrol(ring.get(), &range);
  CHECK_THAT(enrolled == 0, "registering gave %d", enrolled);
  Leak(1000).grow_until_spilled();
  fork_once();
  memset(buffer, 0, kBytes);
  io_uring_prep_read_fixed(ring.next(), open_data(0), buffer, kBytes, 0, 0);
  ring.submit();
  CHECK(ring.result() == kBytes && is_filled_with(buffer, kBytes, kOnDisk));
}

int register_with_liburing(io_uring* ring, const iovec* range) {
  return io_uring_register_buffers(ring, range, 1);
}

}  // namespace

TEST_WITH(direct_reads_into_buffers_from_memalign_survive_forks, SPILL_AT_ONCE) {
  Leak(1000).grow_until_watched();
  Leak buffers(kBytes + kPagesBytes, [](size_t bytes) { return memalign(4096, bytes); });
  check_direct_reads_survive_forks(buffers, open_data(O_DIRECT));
}

TEST_WITH(direct_reads_into_buffers_aligned_by_hand_survive_forks, SPILL_AT_ONCE) {
  const int file = open_data(O_DIRECT);
  grow_heap();
  next_totals();
  Leak buffers(kBytes + kPagesBytes);
  check_direct_reads_survive_forks(buffers, file);
}

TEST_WITH(a_watched_buffer_turns_private_before_direct_io_can_reach_it, SPILL_AT_ONCE) {
  const int file = open_data(0);
  const uint8_t* buffer = watched_pages();
  CHECK_CALL(fcntl(file, F_SETFL, O_DIRECT));
  CHECK(backing_of(buffer) != Backing::kSharedSpillFile);
}

TEST_WITH(small_objects_still_spill_in_a_program_that_uses_direct_io, SPILL_AT_ONCE) {
  open_data(O_DIRECT);
  Leak leak(200);
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}

TEST_WITH(a_read_that_waits_in_io_uring_outlasts_spilling_and_a_fork, SPILL_AT_ONCE) {
  Ring ring;
  int ends[2];
  CHECK_CALL(pipe(ends));
  uint8_t* buffer = watched_object(1000);
  io_uring_prep_read(ring.next(), ends[0], buffer, 1000, 0);
  ring.submit();
  Leak(1000).grow_until_spilled();
  fork_once();
  CHECK(write(ends[1], "late", 4) == 4);
  CHECK(ring.result() == 4 && memcmp(buffer, "late", 4) == 0);
}

TEST_WITH(a_buffer_from_memalign_can_be_registered, SPILL_AT_ONCE) {
  check_registered_buffer_works(static_cast<uint8_t*>(memalign(4096, kBytes)),
                                register_with_liburing);
}

TEST_WITH(a_watched_buffer_can_be_registered_through_liburing, SPILL_AT_ONCE) {
  check_registered_buffer_works(watched_object(kBytes), register_with_liburing);
}

TEST_WITH(a_watched_buffer_can_be_registered_by_a_plain_system_call, SPILL_AT_ONCE) {
  check_registered_buffer_works(
      watched_object(kBytes), [](io_uring* ring, const iovec* range) -> int {
        return syscall(SYS_io_uring_register, ring->ring_fd, IORING_REGISTER_BUFFERS, range, 1);
      });
}

TEST_WITH(a_second_thread_that_turns_to_direct_io_waits_for_the_first, SPILL_AT_ONCE) {
  static std::atomic<int> arrived;
  static uint8_t* buffer;
  static int file;
  for (int round = 0; round < 8; ++round) {
    CHECK(succeeds(start_child([] {
      file = open_data(0);
      buffer = watched_pages();
      const auto turn_direct = [](void*) -> void* {
        for (++arrived; arrived < 2;) sched_yield();
        CHECK_CALL(fcntl(file, F_SETFL, O_DIRECT));
        // Only a shared mapping can be duplicated.
        CHECK(mremap(buffer, 0, kPagesBytes, MREMAP_MAYMOVE) == MAP_FAILED);
        return nullptr;
      };
      const pthread_t other = start_thread(turn_direct);
      turn_direct(nullptr);
      pthread_join(other, nullptr);
    })));
  }
}
