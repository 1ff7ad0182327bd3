// Threads change random graphs while scans run and reclaim frees, and a model says what may go.
#include "scan/reclaiming.h"
#include "scan/table.h"
#include "support/random.h"

using namespace test;

namespace {

constexpr size_t kSizes[] = {48, 640, 40 * kKiB};
constexpr Leak::Allocate kSites[] = {allocate_at<1>, allocate_at<2>, allocate_at<3>};

// Every change goes through pointers that the program really holds, and the model follows it. The
// model's own addresses are disguised, and number 0 is no object.
class ChangingGraph {
 public:
  explicit ChangingGraph(uint64_t seed) : random_(seed) {}

  void change() {
    if (count_ + 1 == kCapacity) return;
    Place to = pick_place();
    const uint64_t choice = random_.below(8);
    if (choice < 5) {
      const Place inside = {add_node()->edges, nodes_[count_].targets};
      if (!random_.one_in(8)) copy(to, inside);
      *to.pointer = reinterpret_cast<char*>(inside.pointer) + random_.below(nodes_[count_].bytes);
      *to.target = count_;
    } else if (choice < 7) {
      const Place from = pick_place();
      copy(from, to);
      if (choice != 5 && from.pointer != to.pointer) copy({&no_pointer_, &no_target_}, from);
    } else {
      replace_scratch();
    }
  }

  struct Losses {
    uint64_t objects;
    uint64_t bytes;
  };

  // What was lost in the fast heap is never freed, and keeps what it points to.
  template <typename IsWatched>
  Losses find_losses(IsWatched is_watched) {
    for (const uint32_t target : root_targets_) keep(target);
    for (uint32_t number = 1; number <= count_; ++number) {
      if (!is_watched(nodes_[number].disguised)) keep(number);
    }
    Losses losses{};
    for (uint32_t number = 1; number <= count_; ++number) {
      losses.objects += nodes_[number].is_kept ? 0 : 1;
      losses.bytes += nodes_[number].is_kept ? 0 : nodes_[number].bytes;
    }
    return losses;
  }

  // Returns their number. A free of a slot that was reclaimed would abort.
  size_t check_and_free_kept() {
    size_t kept = 0;
    for (uint32_t number = 1; number <= count_; ++number) {
      if (!nodes_[number].is_kept) continue;
      free(object_of(number));
      ++kept;
    }
    return kept;
  }

 private:
  static constexpr size_t kCapacity = 60'000;
  static constexpr size_t kRoots = 512;
  static constexpr size_t kEdges = 2;

  struct Object {
    void* edges[kEdges];
    uint64_t stamp;
  };

  struct Node {
    uintptr_t disguised;
    uint32_t bytes;
    uint32_t targets[kEdges];
    bool is_kept;
  };

  // A root or an edge, and the model's copy of it.
  struct Place {
    void** pointer;
    uint32_t* target;
  };

  static void copy(const Place& from, const Place& to) {
    *static_cast<void* volatile*>(to.pointer) = *static_cast<void* volatile*>(from.pointer);
    *to.target = *from.target;
  }

  Object* object_of(uint32_t number) const {
    auto* object = reveal<Object>(nodes_[number].disguised);
    CHECK_THAT(object->stamp == (nodes_[number].disguised ^ number), "object %u was freed", number);
    return object;
  }

  Object* add_node() {
    const size_t kind = random_.one_in(500) ? 2 : random_.below(2);
    void* memory = kSites[kind](kSizes[kind]);
    auto* object = static_cast<Object*>(memset(memory, 0, kSizes[kind]));
    nodes_[++count_] = {disguise(object), static_cast<uint32_t>(kSizes[kind]), {}, false};
    object->stamp = disguise(object) ^ count_;
    return object;
  }

  // Seldom inside an object, so that spans go stale while pointers to them keep moving.
  Place pick_place() {
    const size_t root = random_.below(kRoots);
    Place place{&roots_[root], &root_targets_[root]};
    uint32_t holder = 0;
    size_t edge = 0;
    for (size_t depth = random_.one_in(400) ? random_.below(20) : 0;
         depth != 0 && *place.target != 0; --depth) {
      holder = *place.target;
      edge = random_.one_in(4) ? 1 : 0;
      place.target = &nodes_[holder].targets[edge];
    }
    if (holder != 0) place.pointer = &object_of(holder)->edges[edge];
    return place;
  }

  // Slots are freed and used again all the while.
  void replace_scratch() {
    const size_t index = random_.below(sizeof scratch_ / sizeof *scratch_);
    const size_t bytes = kSizes[index % 2];
    CHECK(scratch_[index] == nullptr || is_filled_with(scratch_[index], bytes, index + 1));
    free(scratch_[index]);
    scratch_[index] = memset(kSites[index % 2](bytes), static_cast<int>(index + 1), bytes);
  }

  void keep(uint32_t first) {
    size_t depth = 0;
    for (stack_[depth++] = first; depth != 0;) {
      const uint32_t number = stack_[--depth];
      if (number == 0 || nodes_[number].is_kept) continue;
      nodes_[number].is_kept = true;
      for (const uint32_t target : nodes_[number].targets) stack_[depth++] = target;
    }
  }

  Random random_;
  Table<Node> nodes_{kCapacity};
  Table<uint32_t> stack_{kEdges * kCapacity};
  uint32_t count_ = 0;
  void* roots_[kRoots] = {};
  uint32_t root_targets_[kRoots] = {};
  void* scratch_[32] = {};
  void* no_pointer_ = nullptr;
  uint32_t no_target_ = 0;
};

void reclaim_from_changing_graphs() {
  Random random = Random::seeded();
  GrowingSite sites[] = {{kSizes[0], kSites[0]}, {kSizes[1], kSites[1]}, {kSizes[2], kSites[2]}};
  const auto grow = [&] {
    for (GrowingSite& site : sites) site.grow();
  };
  ChangingGraph graphs[] = {ChangingGraph(random.next()), ChangingGraph(random.next())};

  static bool stop;
  // So that the graphs are no larger, and their scans no rarer, on a busy machine.
  static uint64_t quick_changes;
  pthread_t threads[2];
  for (size_t index = 0; index < 2; ++index) {
    const auto change = [](void* graph) -> void* {
      run_apart([graph] {
        for (uint64_t count = 1; !__atomic_load_n(&stop, __ATOMIC_RELAXED); ++count) {
          static_cast<ChangingGraph*>(graph)->change();
          if (count % 20 == 0 || count > __atomic_load_n(&quick_changes, __ATOMIC_RELAXED))
            sleep_ms(10);
        }
      });
      return nullptr;
    };
    threads[index] = start_thread(change, &graphs[index]);
  }
  scan_until(grow, [](const abi::Totals& seen) {
    __atomic_store_n(&quick_changes, 2000 * (seen.scans_total + 1), __ATOMIC_RELAXED);
    return seen.scans_total >= 6 && seen.reclaimed_objects_total >= 1000;
  });
  __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);

  ChangingGraph::Losses lost{};
  run_apart([&] {
    void* watched = sites[0].new_object(0);
    for (ChangingGraph& graph : graphs) {
      const ChangingGraph::Losses losses = graph.find_losses([&](uintptr_t disguised) {
        return labs(static_cast<long>(disguised - disguise(watched))) < 1L << 32;
      });
      lost = {lost.objects + losses.objects, lost.bytes + losses.bytes};
    }
    free(watched);
  });
  const abi::Totals seen = scan_until(grow, [&](const abi::Totals& seen) {
    return seen.reclaimed_bytes_total >= lost.bytes - lost.bytes / 100;
  });
  CHECK(seen.reclaimed_objects_total <= lost.objects && seen.reclaimed_bytes_total <= lost.bytes);
  const size_t kept = graphs[0].check_and_free_kept() + graphs[1].check_and_free_kept();
  fprintf(stderr, "reclaimed %lu of %lu lost bytes, and kept %zu objects\n",
          seen.reclaimed_bytes_total, lost.bytes, kept);
  CHECK(kept >= 100);
  for (const GrowingSite& site : sites) CHECK(site.is_intact());
}

}  // namespace

TEST_WITH(no_reachable_object_is_freed_and_nearly_all_lost_bytes_are, RECLAIM_AT_ONCE) {
  reclaim_from_changing_graphs();
}

TEST_WITH(the_same_holds_under_quarantine, RECLAIM_AT_ONCE " OAKUM_QUARANTINE=true") {
  reclaim_from_changing_graphs();
}
