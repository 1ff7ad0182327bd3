// Every way of giving memory up goes through the quarantine.
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <initializer_list>

#include "quarantine/victims.h"

using namespace test;

namespace {

constexpr size_t kHugeBytes = 17 * kMiB;

uint8_t* places[Victims::kCount];

// `give_up` gets an object, and ends the use of at least its last half.
template <typename GiveUp>
void check_holds_after(size_t bytes, GiveUp give_up) {
  const auto make = [&](size_t index) {
    uint8_t* object = allocate(bytes);
    places[index] = object + bytes - 1;
    give_up(object);
    return Hidden(object + bytes / 2, bytes / 2);
  };
  check_held_until_cleared(Victims(bytes, make), places);
}

void check_holds_after_shrinking() {
  check_holds_after(kMiB, [](uint8_t* object) { release(resize(object, 600 * kKiB)); });
}

uint8_t* watched_object(size_t bytes) {
  Leak leak(bytes);
  leak.grow_until_watched();
  return leak.newest();
}

uint64_t most_dangling_at_a_site() {
  static uint8_t bytes[abi::kSlotBytes];
  uint64_t most = 0;
  const int file = open_segment(getpid());
  abi::SnapshotHeader header{};
  if (read_snapshot(file, abi::kFirstSlotOffset, bytes, sizeof bytes)) {
    memcpy(&header, bytes, sizeof header);
  }
  close(file);
  for (size_t index = 0; index < header.section_count; ++index) {
    abi::Section section{};
    memcpy(&section, bytes + sizeof header + index * sizeof section, sizeof section);
    for (size_t at = 0; section.kind == abi::SectionKind::kSites && at < section.record_count;
         ++at) {
      abi::Site site{};
      memcpy(&site, bytes + section.offset + at * section.record_bytes, sizeof site);
      most = site.dangling_bytes > most ? site.dangling_bytes : most;
    }
  }
  return most;
}

}  // namespace

UNROUTED_TEST(objects_of_every_size_are_held) {
  for (const size_t bytes : {size_t{16}, 5 * kKiB, 32 * kKiB, 100 * kKiB, kMiB, kHugeBytes}) {
    check_holds(places, bytes);
  }
}

UNROUTED_TEST(what_realloc_moves_away_from_is_held) {
  for (const size_t bytes : {size_t{200}, 100 * kKiB, kHugeBytes}) {
    check_holds_after(bytes, [=](uint8_t* object) { release(resize(object, bytes + kHugeBytes)); });
  }
}

UNROUTED_TEST(what_realloc_cuts_off_is_held) {
  for (const size_t bytes : {size_t{2000}, kMiB, kHugeBytes}) {
    check_holds_after(bytes, [=](uint8_t* object) { release(resize(object, 100 + bytes / 16)); });
  }
}

UNROUTED_TEST(what_realloc_cuts_off_in_place_is_held) { check_holds_after_shrinking(); }

UNROUTED_TEST(what_realloc_cuts_off_in_place_is_held_in_a_snapshot) {
  force_snapshots();
  check_holds_after_shrinking();
}

QUARANTINE_TEST(a_growing_huge_buffer_keeps_its_bytes_and_seldom_moves) {
  uint8_t* buffer = allocate(kHugeBytes);
  int moves = 0;
  for (size_t bytes = kHugeBytes; bytes < 3 * kHugeBytes; bytes += 64 * kKiB) {
    buffer[bytes - 1] = bytes / (64 * kKiB);
    uint8_t* grown = resize(buffer, bytes + 64 * kKiB);
    moves += grown != buffer ? 1 : 0;
    buffer = grown;
  }
  for (size_t bytes = kHugeBytes; bytes < 3 * kHugeBytes; bytes += 64 * kKiB) {
    CHECK(buffer[bytes - 1] == static_cast<uint8_t>(bytes / (64 * kKiB)));
  }
  CHECK_THAT(moves <= 8, "it moved %d times", moves);
  CHECK(anonymous_bytes() < kHugeBytes);  // so it was never copied
}

QUARANTINE_TEST(what_an_exiting_thread_frees_is_held) {
  static pthread_key_t key;
  CHECK(pthread_key_create(&key, release) == 0);
  // The thread's stack is ours, so that it can be wiped.
  void* stack = map_private(256 * kKiB);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, 256 * kKiB);
  check_holds_after(300, [&](uint8_t* object) {
    const auto body = [](void* object) -> void* {
      release(allocate(300));
      pthread_setspecific(key, object);
      return nullptr;
    };
    pthread_t thread{};
    CHECK(pthread_create(&thread, &attributes, body, object) == 0);
    pthread_join(thread, nullptr);
    memset(stack, 0, 256 * kKiB);
  });
}

QUARANTINE_TEST(a_forked_child_keeps_its_parents_quarantine_and_marks_its_own) {
  churn(4 * kMiB);
  const Victims victims = dangle_from(places, 500);
  const pid_t child = start_child([&] {
    check_held_until_cleared(victims, places);
    check_holds(places, 900);
    check_always_protected();
  });
  check_held_until_cleared(victims, places);
  CHECK(succeeds(child));
}

QUARANTINE_TEST(a_watched_object_is_held_and_no_longer_counts_as_live) {
  Leak leak(1024);
  leak.grow_until_watched();
  for (size_t index = 0; index < leak.size(); ++index) release(leak[index]);
  const uint64_t bytes = leak.size() * 1024;
  Leak more(1024);
  more.grow(kMiB);
  CHECK(eventually([&] {
    malloc_trim(0);
    return totals().dangling_bytes >= bytes;
  }));
  CHECK(leak.is_intact());
  const abi::Totals seen = next_totals();
  CHECK_THAT(seen.watched_bytes <= kMiB && seen.live_bytes < 18 * kMiB, "%lu bytes are live",
             seen.live_bytes);
  CHECK(seen.quarantined_bytes >= bytes && seen.fragmentation_bytes < bytes / 2);
}

// One loop, since another call would be another site.
QUARANTINE_TEST(a_watched_site_gets_its_objects_back_only_once_their_pointers_have_gone) {
  constexpr size_t kHeldFor = 4096;
  grow_heap();
  Hidden freed[Victims::kCount];
  size_t watched = 0;
  for (size_t count = 0; watched < 16 * kHeldFor; ++count) {
    CHECK_THAT(count < 300'000, "the site was not routed");
    uint8_t* object = allocate(1024);
    if (watched == 0 && (count % 1024 != 0 || backing_of(object) != Backing::kSharedSpillFile)) {
      if (count % 1024 == 0) sleep_ms(20);
      continue;
    }
    for (const Hidden& range : freed) {
      if (!range.overlaps(object, 1024)) continue;
      CHECK(watched > kHeldFor);
      return;
    }
    if (watched < Victims::kCount) {
      freed[watched] = Hidden(object, 1024);
      release(places[watched] = object);
    }
    if (++watched == kHeldFor) memset(static_cast<void*>(opaque(+places)), 0, sizeof places);
    if (watched % 1024 == 0) malloc_trim(0);
  }
  CHECK_THAT(false, "they stay in quarantine");
}

QUARANTINE_TEST(a_large_free_gives_its_pages_back_at_once_and_can_still_be_used) {
  for (const size_t bytes : {8 * kMiB, kHugeBytes}) {
    auto* object = static_cast<uint8_t*>(memset(allocate(bytes), 7, bytes));
    const uint64_t before = anonymous_bytes();
    release(object);
    CHECK(anonymous_bytes() < before - bytes / 4 * 3);
    CHECK(object[100] == 7 && object[bytes - 1] == 0);
    object[bytes - 1] = 1;
  }
}

QUARANTINE_TEST(whole_blocks_of_small_objects_go_back_to_the_kernel) {
  constexpr size_t kCount = 100'000;
  auto** objects = static_cast<uint8_t**>(map_private(kCount * sizeof(void*)));
  for (size_t index = 0; index < kCount; ++index) objects[index] = allocate(64);
  const uint64_t before = anonymous_bytes();
  for (size_t index = 0; index < kCount; ++index) release(objects[index]);
  munmap(static_cast<void*>(objects), kCount * sizeof(void*));
  CHECK(eventually([=] {
    malloc_trim(0);
    return anonymous_bytes() + kCount * 64 / 4 * 3 < before;
  }));
}

QUARANTINE_TEST(calloc_gives_zeroes_where_a_dangling_pointer_wrote) {
  for (int round = 0; round < 50; ++round) {
    auto* object = static_cast<uint8_t*>(opaque(&calloc)(1, kMiB));
    CHECK(is_filled_with(object, kMiB, 0));
    release(object);
    object[0] = object[kMiB / 2] = 1;
    if (round % 5 == 0) malloc_trim(0);
  }
}

QUARANTINE_TEST(a_double_free_is_counted_and_harmless) {
  uint8_t* objects[] = {watched_object(48), watched_object(100 * kKiB), allocate(48),
                        allocate(100 * kKiB), allocate(kHugeBytes)};
  for (uint8_t* object : objects) {
    *object = 9;
    release(object);
    release(object);
    malloc_trim(0);
    uint8_t* copy = resize(object, 64);
    CHECK(copy != object && *copy == 9);
  }
  CHECK(allocate(48) != allocate(48));
  CHECK(next_totals().double_frees_total == 10);
}

QUARANTINE_TEST(the_site_of_what_dangling_pointers_hold_is_published) {
  grow_heap();
  static uint8_t* freed[8192];
  for (uint8_t*& object : freed) release(object = allocate(2048));
  opaque(+freed);
  CHECK(eventually([] {
    malloc_trim(0);
    return totals().dangling_bytes >= 16 * kMiB && most_dangling_at_a_site() >= 4 * kMiB;
  }));
  memset(static_cast<void*>(opaque(+freed)), 0, sizeof freed);
  CHECK(eventually([] {
    malloc_trim(0);
    return totals().quarantined_bytes < kMiB && most_dangling_at_a_site() < 2 * kMiB;
  }));
}

QUARANTINE_TEST(freeing_the_inside_of_an_object_aborts) {
  const Outcome outcome = run_in_child([] {
    release(allocate(64));
    release(allocate(64) + 16);
  });
  CHECK(WIFSIGNALED(outcome.wait_status) && WTERMSIG(outcome.wait_status) == SIGABRT);
  CHECK(strstr(outcome.errors, "invalid pointer") != nullptr);
}

QUARANTINE_TEST(the_quarantine_gives_way_to_a_limit_on_addresses) {
  churn(4 * kMiB);
  const rlim_t most = field_of("/proc/self/status", "VmSize:") * kKiB + 200 * kMiB;
  const rlimit limit{most, most};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  for (int round = 0; round < 40; ++round) {
    CHECK(eventually([] {
      void* object = opaque(&malloc)(kHugeBytes);
      release(object);
      return object != nullptr;
    }));
  }
}
