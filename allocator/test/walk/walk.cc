// walk/ makes seeded random calls to the whole allocation API, and checks them against a model. It
// depends on support/, and runs under the checked library.
#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"
#include "walk/walker.h"

using namespace test;

namespace {

using Phase = void (*)(Walker&);

// Threads that each run a phase once and end, leaving their objects behind.
class Crew {
 public:
  Crew(Walker& leader, size_t size, Phase phase) : size_(size) {
    for (Member* member = members_; member != members_ + size; ++member) {
      member->phase = phase;
      member->seed = leader.draw_seed();
      member->thread = start_thread(work, member);
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    for (size_t index = 0; index < size_; ++index) pthread_join(members_[index].thread, nullptr);
  }

 private:
  struct Member {
    pthread_t thread;
    Phase phase;
    uint64_t seed;
  };

  static void* work(void* argument) {
    const auto* member = static_cast<const Member*>(argument);
    Walker walker(member->seed);
    member->phase(walker);
    return nullptr;
  }

  Member members_[4] = {};
  size_t size_;
};

void run(Walker& leader, size_t other_threads, Phase phase) {
  const Crew crew(leader, other_threads, phase);
  phase(leader);
}

void churn(Walker& walker) { walker.churn(2000); }

void grow(Walker& walker) {
  walker.hoard(256 * kKiB);
  walker.churn(100);
  walker.disturb_hoard(4);
}

void disturb(Walker& walker) {
  walker.disturb_hoard(1000);
  walker.hoard(256 * kKiB);
}

void grow_until_spilled(Walker& walker, size_t other_threads) {
  const uint64_t before = totals().evicted_bytes_total;
  size_t rounds = 0;
  const bool spilled = eventually([&] {
    // The bound keeps a slow disk from turning into a large heap.
    if (++rounds <= 80 / (other_threads + 1) || rounds % 25 == 0) run(walker, other_threads, grow);
    return totals().evicted_bytes_total >= before + 2 * kMiB && Walker::refilled_a_hole();
  });
  CHECK_THAT(spilled, "%lu bytes are watched and %lu were evicted; holes were %srefilled",
             totals().watched_bytes, totals().evicted_bytes_total - before,
             Walker::refilled_a_hole() ? "" : "never ");
}

// Only a few objects, because finding a slice hot takes faults, and those are rationed.
void use_until_rewarmed(Walker& walker, size_t other_threads) {
  const bool rewarmed = eventually([&] {
    run(walker, other_threads, [](Walker& each) { each.use_hoard(50); });
    return totals().rewarmed_bytes_total != 0;
  });
  CHECK_THAT(rewarmed, "nothing was rewarmed, after faults that cost %lu ms",
             totals().fault_cost_ns_total / 1'000'000);
}

void walk_through_every_state(size_t other_threads) {
  Walker walker(Random::seeded().next());
  run(walker, other_threads, churn);
  grow_until_spilled(walker, other_threads);
  use_until_rewarmed(walker, other_threads);
  Walker::check_everything();
  CHECK(eventually([] { return totals().returned_bytes_total != 0; }));
  run(walker, other_threads, disturb);
  grow_until_spilled(walker, other_threads);
  Walker::free_everything();
  CHECK(eventually([] { return totals().watched_bytes < kMiB; }));
  grow_until_spilled(walker, other_threads);
  Walker::free_everything();
}

// Each side changes its objects in its own way and spills again while the other still checks.
void walk_through_forks(Walker& walker, size_t other_threads, int generations) {
  grow_until_spilled(walker, other_threads);
  pid_t children[2] = {};
  for (int index = 0; index < generations; ++index) {
    const uint64_t seed = walker.draw_seed();
    const Crew busy_during_the_fork(walker, other_threads, disturb);
    children[index] = start_child([=] {
      Walker child(seed);
      run(child, other_threads, disturb);
      grow_heap();
      walk_through_forks(child, other_threads, index);
    });
    disturb(walker);
  }
  if (generations != 0) grow_until_spilled(walker, other_threads);
  Walker::free_everything();
  for (int index = 0; index < generations; ++index) CHECK(succeeds(children[index]));
}

void walk_the_fast_heap(size_t other_threads) {
  Walker walker(Random::seeded().next());
  for (size_t round = 0; round < 60 / (other_threads + 1); ++round) {
    run(walker, other_threads, churn);
    Walker::check_everything();
    if (round % 8 == 7) Walker::free_everything();
  }
}

}  // namespace

TEST(one_thread_keeps_to_the_model) { walk_the_fast_heap(0); }

TEST(threads_that_come_and_go_keep_to_the_model) { walk_the_fast_heap(4); }

TEST_WITH(one_thread_keeps_to_the_model_while_spilling_and_rewarming, SPILL_AT_ONCE) {
  walk_through_every_state(0);
}

TEST_WITH(threads_keep_to_the_model_while_spilling_and_rewarming, SPILL_AT_ONCE) {
  walk_through_every_state(3);
}

TEST_WITH(both_sides_of_each_fork_keep_their_own_view, SPILL_AT_ONCE) {
  Walker walker(Random::seeded().next());
  walk_through_forks(walker, 0, 2);
}

TEST_WITH(both_sides_keep_their_own_view_when_threads_are_busy_at_the_fork, SPILL_AT_ONCE) {
  Walker walker(Random::seeded().next());
  walk_through_forks(walker, 3, 2);
}
