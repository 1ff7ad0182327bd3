// Random graphs of objects, judged against a model that follows the real pointers.
#include <new>

#include "scan/graph.h"
#include "scan/saved.h"
#include "support/leak.h"
#include "support/process.h"

using namespace test;  // NOLINT(google-build-using-namespace)

namespace {

struct Found {
  uint64_t lost_bytes;
  uint64_t found_bytes;
};

// Dies if a reachable object is not marked.
Found compare(const Graph& graph, const Saved& saved) {
  Found result{};
  for (size_t index = 0; index < graph.size(); ++index) {
    const Graph::Node& node = graph[index];
    if (node.is_freed) continue;
    const Saved::Slot slot = saved.slot_at(node.disguised);
    CHECK_THAT(slot.is_live, "object %zu passed for free", index);
    CHECK_THAT(slot.is_marked || !node.is_reachable, "object %zu is reachable, and passed for lost",
               index);
    result.lost_bytes += node.is_reachable ? 0 : slot.bytes;
    result.found_bytes += slot.is_marked ? 0 : slot.bytes;
  }
  return result;
}

// The marker's own totals are held to the saved snapshot's, which are checked object by object.
void check_scan(const Graph& graph) {
  const abi::Totals totals = scan(abi::kScanAndSave);
  const Saved saved;
  const Found result = compare(graph, saved);
  fprintf(stderr, "found %lu of %lu lost bytes\n", result.found_bytes, result.lost_bytes);
  CHECK(result.lost_bytes > graph.bytes() / 20 && result.lost_bytes < graph.bytes() / 20 * 19);
  CHECK(result.found_bytes >= result.lost_bytes - result.lost_bytes / 100);
  CHECK(totals.unreachable_bytes == saved.unreachable_bytes());
  CHECK(totals.reachable_bytes == saved.reachable_bytes());
  CHECK_THAT(totals.unreachable_bytes - result.found_bytes < 16 * kKiB,
             "%lu bytes that are no objects", totals.unreachable_bytes - result.found_bytes);
}

}  // namespace

TEST_WITH(no_reachable_object_of_a_random_graph_is_lost_and_nearly_all_lost_ones_are_found,
          WATCH_WITH_ROOM) {
  grow_heap();
  Graph graph(Random::seeded(), 40'000);
  for (int round = 0; round < 3; ++round) {
    run_apart([&] { graph.grow_and_cut(round + 1, 3); });
    check_scan(graph);
  }
}

TEST_WITH(a_graph_in_spilled_pages_is_judged_alike, "OAKUM_STALE_AFTER=100ms OAKUM_SCAN=request") {
  Leak routing(64);
  routing.grow_until_watched();
  Graph graph(Random::seeded(), 200'000, Graph::Sizes::kFew);
  run_apart([&] { graph.grow_and_cut(1, 1); });
  CHECK(eventually([&] { return totals().spilled_bytes > graph.bytes() / 2; }));
  check_scan(graph);
}

// Each thread allocates and frees all the time, and keeps passing the only pointer to a chain from
// one object to another.
TEST_WITH(threads_that_move_pointers_and_churn_the_heap_lose_nothing, WATCH_WITH_ROOM) {
  constexpr size_t kCargoBytes = 64 * kKiB;
  static bool stop;
  struct Link {
    Link* next;
    void* cargo;
  };
  const auto juggle = [](void* seed) -> void* {
    Random random(address_of(seed));
    Link* list = nullptr;
    for (size_t length = 0; !__atomic_load_n(&stop, __ATOMIC_RELAXED);) {
      if (length < 64 || (length < 4096 && random.one_in(2))) {
        list = new (malloc(16 << random.below(4)))
            Link{list, length++ < 8 ? malloc(kCargoBytes) : nullptr};
        continue;
      }
      Link* rest = list->next;
      free(list);
      list = static_cast<Link*>(realloc(rest, 16 << random.below(8)));
      --length;
    }
    return list;
  };
  grow_heap();
  pthread_t threads[2];
  for (pthread_t& thread : threads) thread = start_thread(juggle, &thread);
  for (int round = 0; round < 3; ++round) {
    const abi::Totals totals = scan();
    CHECK_THAT(totals.unreachable_bytes < kCargoBytes / 2, "%lu bytes", totals.unreachable_bytes);
  }
  __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}
