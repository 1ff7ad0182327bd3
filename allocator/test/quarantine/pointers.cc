// Wherever a dangling pointer is, and however it moves, its address is not handed out again.
#include <sys/epoll.h>

#include <atomic>
#include <initializer_list>

#include "quarantine/victims.h"
#include "support/random.h"

using namespace test;

namespace {

constexpr size_t kPlacesBytes = Victims::kCount * sizeof(void*);

uint8_t* in_data[Victims::kCount];
thread_local uint8_t* in_thread[Victims::kCount];

uint8_t** as_places(void* memory) { return static_cast<uint8_t**>(memory); }

void check_held_by_epoll() {
  const int set = epoll_create1(0);
  Victims victims(300, [set](size_t) {
    int ends[2] = {};
    epoll_event event{EPOLLIN, {allocate(300)}};
    CHECK(pipe(ends) == 0 && epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
    release(event.data.ptr);
    return Hidden(event.data.ptr, 300);
  });
  victims.check_stay_unused();
  close(set);
  victims.check_get_reused();
}

// Each is three freed objects away from a pointer that the program has. Together they are too few
// for their links to be cut.
void check_held_through_freed_objects() {
  check_held_until_cleared(Victims(400,
                                   [](size_t index) {
                                     uint8_t* target = allocate(400);
                                     const Hidden victim(target, 400);
                                     for (const size_t bytes : {64, 600, 200}) {
                                       uint8_t* holder = allocate(bytes);
                                       as_places(holder)[bytes / sizeof(void*) - 1] = target;
                                       release(target);
                                       target = holder;
                                     }
                                     in_data[index] = target;
                                     release(target);
                                     return victim;
                                   }),
                           in_data);
}

void check_every_place() {
  uint8_t* on_stack[Victims::kCount] = {};
  check_holds(in_data, 200);
  check_holds(in_thread, 500);
  check_holds(on_stack, 700);
  check_holds(as_places(map_private(kPlacesBytes)), 900);
  check_holds(as_places(allocate(kPlacesBytes)), 1500);
  check_holds(as_places(allocate(3 * kMiB) + 2 * kMiB), 3000);
  check_held_by_epoll();
  check_held_through_freed_objects();
  check_always_protected();
}

// The only pointer to each victim is passed round three kinds of memory, in both directions.
void check_moving_pointers(int marks) {
  static std::atomic<bool> should_stop;
  static uint8_t** places[4];
  static Leak watched(1024);
  watched.grow_until_watched();
  places[0] = in_data;
  places[1] = as_places(allocate(kPlacesBytes));
  places[2] = as_places(watched.newest());
  places[3] = as_places(map_private(kPlacesBytes));
  for (uint8_t** place : places) memset(static_cast<void*>(place), 0, kPlacesBytes);
  Victims victims = dangle_from(in_data, 600);
  const pthread_t mover = start_thread([](void*) -> void* {
    Random random = Random::seeded();
    for (size_t from = 0, to = 0; !should_stop; from = to, usleep(random.below(300))) {
      to = (from + random.between(1, 3)) % 4;
      for (size_t index = 0; index < Victims::kCount; ++index) {
        places[to][index] = opaque(places[from][index]);
        opaque(places[from])[index] = nullptr;
      }
    }
    return nullptr;
  });
  scrub_stack();
  for (int mark = 0; mark < marks; ++mark) malloc_trim(0);
  victims.check_stay_unused();
  should_stop = true;
  pthread_join(mover, nullptr);
  for (uint8_t** place : places) memset(static_cast<void*>(place), 0, kPlacesBytes);
  victims.check_get_reused();
  check_always_protected();
}

// Threads free each other's objects, and keep a dangling pointer to the last few.
void* mix_at_random(void* seed) {
  struct Dangling {
    uint8_t* last_byte;
    size_t bytes;
  };
  static std::atomic<uint8_t*> exchange[64];
  Random random(*static_cast<uint64_t*>(seed));
  Dangling recent[128] = {};
  for (int step = 0; step < 30'000; ++step) {
    const size_t bytes = random.between(16, size_t{32} << random.below(random.one_in(50) ? 15 : 7));
    uint8_t* object = random.one_in(4) ? resize(allocate(bytes / 2), bytes) : allocate(bytes);
    for (const Dangling& old : recent) {
      CHECK(old.last_byte < object || old.last_byte - old.bytes + 1 >= object + bytes);
    }
    memcpy(object, &bytes, sizeof bytes);
    object = exchange[random.below(64)].exchange(object);
    if (object == nullptr) continue;
    size_t old_bytes = 0;
    memcpy(&old_bytes, object, sizeof old_bytes);
    if (random.one_in(64)) recent[random.below(128)] = {object + old_bytes - 1, old_bytes};
    release(object);
  }
  return nullptr;
}

void check_random_threads() {
  Random random = Random::seeded();
  uint64_t seeds[] = {random.next(), random.next(), random.next()};
  const pthread_t threads[] = {start_thread(mix_at_random, seeds),
                               start_thread(mix_at_random, seeds + 1)};
  mix_at_random(seeds + 2);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  CHECK(next_totals().dangling_bytes != 0 && totals().double_frees_total == 0);
}

}  // namespace

QUARANTINE_TEST(a_pointer_anywhere_holds_its_object_with_one_thread) { check_every_place(); }

TEST_WITH(a_pointer_anywhere_holds_its_object_in_observe_mode, QUARANTINE " OAKUM_MODE=observe") {
  start_idle_thread();
  check_every_place();
}

TEST_WITH(a_pointer_anywhere_holds_its_object_in_reclaim_mode, QUARANTINE " OAKUM_MODE=reclaim") {
  start_idle_thread();
  check_every_place();
}

QUARANTINE_TEST(a_pointer_anywhere_holds_its_object_in_a_snapshot) {
  force_snapshots();
  check_every_place();
}

QUARANTINE_TEST(pointers_that_move_during_a_sweep_hold_their_objects) {
  start_idle_thread();
  check_moving_pointers(100);
}

QUARANTINE_TEST(pointers_that_move_while_a_snapshot_is_marked_hold_their_objects) {
  start_idle_thread();
  force_snapshots();
  check_moving_pointers(16);
}

QUARANTINE_TEST(threads_that_free_at_random_never_get_a_dangled_at_address) {
  start_idle_thread();
  check_random_threads();
}

QUARANTINE_TEST(threads_that_free_at_random_never_get_a_dangled_at_address_from_a_snapshot) {
  start_idle_thread();
  force_snapshots();
  check_random_threads();
}

#if defined(__x86_64__)
// The assembly takes the only pointer out of memory, and spins until it is told to stop.
QUARANTINE_TEST(a_pointer_in_another_threads_register_holds_its_object) {
  static volatile int should_stop;
  Victims victims = dangle_from(in_data, 800);
  const pthread_t holder = start_thread([](void*) -> void* {
    asm volatile(
        ".irp n,0,1,2,3,4,5,6,7\n movdqu 16*\\n(%0), %%xmm\\n\n.endr\n"
        "xor %%eax, %%eax\n mov $16, %%ecx\n mov %0, %%rdi\n rep stosq\n"
        "1: pause\n cmpl $0, %1\n je 1b\n"
        ".irp n,0,1,2,3,4,5,6,7\n pxor %%xmm\\n, %%xmm\\n\n.endr"
        :
        : "r"(in_data), "m"(should_stop)
        : "rax", "rcx", "rdi", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
          "memory");
    return nullptr;
  });
  CHECK(eventually([] { return opaque(in_data)[Victims::kCount - 1] == nullptr; }));
  victims.check_stay_unused();
  should_stop = 1;
  pthread_join(holder, nullptr);
  victims.check_get_reused();
}
#endif

TEST_WITH(a_pointer_in_a_spilled_page_holds_its_object, QUARANTINE " " SPILL_AT_ONCE) {
  Leak leak(1024);
  leak.grow_until_watched();
  uint8_t** places = as_places(leak.newest());
  Victims victims = dangle_from(places, 600);
  leak.grow(2 * kMiB);
  CHECK(eventually([=] {
    uint8_t resident = 0;
    void* page = reinterpret_cast<uint8_t*>(places) - address_of(places) % getpagesize();
    return mincore(page, 1, &resident) == 0 && resident == 0;
  }));
  check_held_until_cleared(victims, places);
}

TEST_WITH(sweeps_do_not_keep_a_leak_from_going_stale, QUARANTINE " OAKUM_STALE_AFTER=1s") {
  Leak leak(1024);
  leak.grow_until_watched();
  uint8_t** places = as_places(leak.newest());
  Victims victims = dangle_from(places, 600);
  leak.grow(256 * kKiB);
  CHECK(eventually([&] {
    victims.check_stay_unused();
    return totals().stale_bytes >= kMiB;
  }));
  check_held_until_cleared(victims, places);
}
