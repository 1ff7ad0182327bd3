// Long-lived objects amid a swinging heap. Spill and compaction are off, so placement acts alone.
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;
using abi::Lifetime;

#define ALONE "OAKUM_SPILL_LIMIT=0 OAKUM_COMPACT=false"

namespace {

constexpr size_t kSliceBytes = 64 * kKiB;
constexpr size_t kHugePageBytes = 2 * kMiB;
constexpr size_t kSwingBytes = 16 * kMiB;

// Deep enough to be one site whoever calls it. Each `kSite` is another.
template <int kSite>
__attribute__((noinline)) uint8_t* zeroed_from(size_t bytes, int depth = 14) {  // NOLINT: recurses
  void* object = depth == 0 ? calloc(1, bytes) : zeroed_from<kSite>(bytes, depth - 1);
  CHECK_THAT(object != nullptr, "site %d is out of memory", kSite);
  return static_cast<uint8_t*>(opaque(object));
}

struct Link {
  Link* next;
};

// Short-lived traffic and a rare site, of one size.
class Heap {
 public:
  explicit Heap(size_t object_bytes) : object_bytes_(object_bytes) {}

  void rise(size_t bytes = kSwingBytes, size_t keep_one_in = 0) {
    for (size_t count = 1; count <= bytes / object_bytes_; ++count) {
      auto* link = reinterpret_cast<Link*>(zeroed_from<1>(object_bytes_));
      link->next = traffic_;
      traffic_ = link;
      if (keep_one_in != 0 && count % keep_one_in == 0) keep();
    }
  }

  void fall() {
    while (Link* link = traffic_) {
      traffic_ = link->next;
      free(link);
    }
  }

  uint8_t* rare() const { return zeroed_from<2>(object_bytes_); }

  uint8_t* keep() {
    CHECK(count_ < kMostKept);
    uint8_t* object = kept_[count_] = rare();
    CHECK(is_filled_with(object, object_bytes_, 0));
    memset(object, byte_for(count_++), object_bytes_);
    return object;
  }

  // A call takes the heap up or down, and now and then it waits for the keeper to see that.
  void swing() {
    if (traffic_ != nullptr) {
      fall();
    } else {
      rise();
    }
    if (++swings_ % 256 < 3) {
      CHECK(eventually(
          [this] { return (totals().live_bytes > kept_bytes() + kSwingBytes / 2) == is_high(); }));
    }
  }

  void swing_until_placed() {
    CHECK(eventually([this] {
      swing();
      for (size_t bytes = 0; swings_ % 4 == 0 && bytes < kSliceBytes; bytes += object_bytes_)
        keep();
      return huge_page_bytes() != 0;
    }));
  }

  static uint64_t huge_page_bytes() {
    uint64_t bytes = 0;
    for (uint32_t number = 0; number < abi::kLifetimeCount; ++number) {
      bytes += lifetime_class(static_cast<Lifetime>(number)).huge_page_bytes;
    }
    return bytes;
  }

  size_t slices_from(size_t first) const {
    size_t slices = 0;
    for (size_t index = first; index < count_; ++index) {
      size_t same = first;
      while (address_of(kept_[same]) / kSliceBytes != address_of(kept_[index]) / kSliceBytes)
        ++same;
      slices += same == index ? 1 : 0;
    }
    return slices;
  }

  bool is_intact() const {
    for (size_t index = 0; index < count_; ++index) {
      if (!is_filled_with(kept_[index], object_bytes_, byte_for(index))) return false;
    }
    return true;
  }

  void free_kept() {
    while (count_ != 0) free(kept_[--count_]);
  }

  size_t count() const { return count_; }
  size_t kept_bytes() const { return count_ * object_bytes_; }

 private:
  static constexpr size_t kMostKept = 80'000;
  static uint8_t byte_for(size_t index) { return index % 255 + 1; }
  bool is_high() const { return traffic_ != nullptr; }

  static inline uint8_t* kept_[kMostKept];
  size_t object_bytes_;
  size_t count_ = 0;
  size_t swings_ = 0;
  Link* traffic_ = nullptr;
};

// For every site of the survey, so that the traffic's is always wrong.
void predict_all(Lifetime lifetime) {
  static struct {
    abi::Control control{abi::kControlMagic, abi::kVersion, abi::Mode::kUnset};
    abi::Prediction records[abi::kMaxSiteLifetimes] = {};
  } file;
  const Survey& now = survey();
  if (now.count == 0) return;
  for (size_t index = 0; index < now.count; ++index) {
    size_t rank = 0;
    for (size_t other = 0; other < now.count; ++other) {
      rank += now.sites[other].id < now.sites[index].id ? 1 : 0;
    }
    file.records[rank] = {now.sites[index].id, lifetime, 0};
  }
  replace_control_file(&file, sizeof file.control + now.count * sizeof *file.records);
}

uint8_t* misused;

void check_aborts(void (*misuse)(), const char* message) {
  const Outcome outcome = run_in_child(misuse);
  CHECK(WIFSIGNALED(outcome.wait_status) && WTERMSIG(outcome.wait_status) == SIGABRT);
  CHECK_THAT(strstr(outcome.errors, message) != nullptr, "it said: %s", outcome.errors);
}

}  // namespace

TEST_WITH(a_rare_site_is_kept_together_from_the_first_flood, ALONE " OAKUM_STALE_AFTER=2m") {
  grow_heap();
  next_totals();
  // Left alone, each would have a span to itself. They come to enough for their site to be routed.
  Heap heap(256);
  heap.rise(256 * kMiB, 1500);
  CHECK_THAT(heap.slices_from(0) < heap.count() / 2, "%zu objects are in %zu spans", heap.count(),
             heap.slices_from(0));
}

TEST_WITH(placed_objects_are_dense_and_their_huge_pages_are_released_whole, ALONE) {
  Heap heap(1024);
  heap.swing_until_placed();
  const size_t first = heap.count();
  heap.rise(kSwingBytes, 64);
  CHECK(heap.slices_from(first) <= 5);
  heap.fall();
  const abi::Totals placed = next_totals();
  CHECK(placed.placed_site_count == 1 && placed.watched_bytes == 0);
  CHECK(placed.live_bytes >= heap.kept_bytes() &&
        placed.live_bytes < heap.kept_bytes() + 128 * kKiB);

  const uint8_t* object = heap.keep();
  CHECK(mapping_has_flag(object, "nh") || access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0);
  CHECK(heap.is_intact());
  heap.free_kept();
  CHECK(eventually([] { return Heap::huge_page_bytes() == 0; }));
  CHECK(totals().huge_pages_released_total != 0);
}

TEST_WITH(a_placed_object_behaves_like_any_other, ALONE) {
  Heap heap(1024);
  heap.swing_until_placed();
  uint8_t* object = heap.rare();
  CHECK(malloc_usable_size(object) == 1024);
  memset(object, 7, 1024);
  CHECK(address_of(realloc(opaque(object), 1000)) == address_of(object));
  auto* moved = static_cast<uint8_t*>(realloc(opaque(object), 5000));
  CHECK(is_filled_with(moved, 1000, 7));
  free(moved);
  CHECK(heap.keep() == object);  // and zeroed again

  misused = heap.keep();
  heap.keep();
  check_aborts([] { free(misused + 16); }, "invalid pointer");
  check_aborts(
      [] {
        free(opaque(misused));
        free(misused);  // NOLINT: on purpose
      },
      "double free");

  CHECK(succeeds(start_child([&] {
    CHECK(heap.is_intact());
    heap.free_kept();
    zeroed_from<3>(2 * kSwingBytes);  // more than it has idle, so that its keeper starts
    CHECK(eventually([] { return totals().huge_pages_released_total != 0; }));
    for (int count = 0; count < 1000; ++count) heap.keep();
    CHECK(heap.is_intact());
  })));
  heap.keep();
  CHECK(heap.is_intact());

  const abi::Control kill_switch{abi::kControlMagic, abi::kVersion, abi::Mode::kObserve};
  replace_control_file(&kill_switch, sizeof kill_switch);
  CHECK(next_totals().placed_site_count == 0 && heap.is_intact());
}

TEST_WITH(a_site_that_is_wrongly_predicted_to_live_long_stops_being_placed, ALONE) {
  Heap heap(1024);
  heap.swing_until_placed();
  heap.free_kept();
  CHECK(eventually([&] {
    predict_all(Lifetime::kImmortal);
    heap.swing();
    for (int count = 0; count < 64; ++count) free(heap.rare());
    CHECK(totals().placed_site_count <= 1);
    return lifetime_class(Lifetime::kImmortal).predicted_bytes != 0 &&
           totals().placed_site_count == 0 && Heap::huge_page_bytes() == 0;
  }));
}

TEST_WITH(a_full_page_of_large_objects_may_be_huge_until_it_has_a_gap, ALONE) {
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
    skip("the kernel has no huge pages");
  constexpr size_t kObjectBytes = 256 * kKiB;
  Heap heap(kObjectBytes);
  size_t rounds = 0;
  CHECK(eventually([&] {
    predict_all(Lifetime::kImmortal);
    heap.swing();
    if (++rounds % 8 == 0) heap.keep();
    return lifetime_class(Lifetime::kImmortal).huge_page_bytes != 0;
  }));
  const auto fill_page = [&heap] {
    uint8_t* first = heap.rare();
    while (address_of(first) % kHugePageBytes != 0) first = heap.rare();
    for (size_t offset = kObjectBytes; offset < kHugePageBytes; offset += kObjectBytes) {
      CHECK(heap.keep() == first + offset);
    }
    return first;
  };
  const uint8_t* partly_untouched = fill_page();
  next_totals();
  CHECK(!mapping_has_flag(partly_untouched, "hg"));

  uint8_t* page = fill_page();
  memset(page, 1, kObjectBytes);
  CHECK(eventually([=] { return mapping_has_flag(page, "hg"); }));
  const uintptr_t gap = address_of(page);
  free(page);
  const auto* rest = reinterpret_cast<uint8_t*>(gap + kObjectBytes);  // NOLINT: only an address
  CHECK(eventually([=] { return mapping_has_flag(rest, "nh"); }));
  CHECK(heap.is_intact());

  // The traffic lives shorter than predicted, and so comes to fill that gap.
  CHECK(eventually([&] {
    uint8_t* brief = zeroed_from<1>(kObjectBytes);
    CHECK(is_filled_with(brief, kObjectBytes, 0));
    const bool fills_gap = address_of(brief) == gap;
    free(brief);
    return fills_gap;
  }));
}
