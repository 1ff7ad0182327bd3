// Heaps that end up fragmented. Each makes the file "loaded" when its work is done, stays until
// someone removes that file, and then checks every byte that it still holds.
// Usage: fragment swings PEAK_BYTES SWINGS
//        fragment sparse HEAP_BYTES OBJECT_BYTES TOUCHES_PER_SECOND
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

#include "support/random.h"

namespace {

using test::Random;

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "fragment: %s\n", otherwise);
  std::_Exit(1);
}

// Its first word is the owner's. The rest follows from that word and from the object's address, so
// no two objects hold the same bytes.
using Object = std::span<uint64_t>;

uint64_t expected(Object object, size_t word) {
  return (reinterpret_cast<uintptr_t>(&object[word]) ^ (object[0] << 20)) * 0x9e37'79b9'7f4a'7c15;
}

void fill(Object object, uint64_t first_word) {
  object[0] = first_word;
  for (size_t word = 1; word < object.size(); ++word) object[word] = expected(object, word);
}

void check(Object object) {
  uint64_t wrong_bits = 0;
  for (size_t word = 1; word < object.size(); ++word) {
    wrong_bits |= object[word] ^ expected(object, word);
  }
  require(wrong_bits == 0, "an object's bytes changed");
}

// Inlined, so that each caller is an allocation site of its own.
[[gnu::always_inline]] inline uint64_t* allocate(size_t words, uint64_t first_word) {
  auto* object = static_cast<uint64_t*>(std::malloc(words * sizeof(uint64_t)));
  require(object != nullptr, "out of memory");
  fill({object, words}, first_word);
  return object;
}

template <typename Tick>
void stay_until_measured(std::chrono::nanoseconds period, Tick tick) {
  require(close(creat("loaded", 0600)) == 0, "cannot write to the working directory");
  for (auto next = std::chrono::steady_clock::now(); access("loaded", F_OK) == 0;) {
    tick();
    std::this_thread::sleep_until(next += period);
  }
}

// Linked through the objects themselves, so that the heap holds nothing else.
class Stack {
 public:
  static constexpr size_t kWords = 8;
  static constexpr size_t kObjectBytes = kWords * sizeof(uint64_t);

  size_t size() const { return size_; }

  [[gnu::always_inline]] void push() {
    top_ = allocate(kWords, reinterpret_cast<uintptr_t>(top_));
    ++size_;
  }

  void shrink_to(size_t size) {
    for (; size_ > size; --size_) {
      check({top_, kWords});
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      std::free(std::exchange(top_, reinterpret_cast<uint64_t*>(*top_)));
    }
  }

 private:
  uint64_t* top_ = nullptr;
  size_t size_ = 0;
};

[[gnu::noinline]] void add_short_lived(Stack& stack) { stack.push(); }
// Not merged with its twin, which would make the two one site.
[[gnu::noinline]] void add_long_lived(Stack& stack) {
  stack.push();
  asm volatile("nop");
}

// Llama's microbenchmark (Maas et al., ASPLOS 2020).
void swings(size_t peak_bytes, size_t count) {
  constexpr size_t kTroughBytes = 1'000'000;
  constexpr size_t kLongLivedOneIn = 10'000;
  Stack short_lived;
  Stack long_lived;
  for (size_t allocations = 0; count != 0; --count) {
    while (short_lived.size() < peak_bytes / Stack::kObjectBytes) {
      if (++allocations % kLongLivedOneIn == 0) {
        add_long_lived(long_lived);
      } else {
        add_short_lived(short_lived);
      }
    }
    short_lived.shrink_to(count == 1 ? 0 : kTroughBytes / Stack::kObjectBytes);
  }
  stay_until_measured(std::chrono::milliseconds(100), [] {});
  long_lived.shrink_to(0);
}

// One site fills the heap, and a random nine in ten of its objects are freed in random order.
void sparse(size_t heap_bytes, size_t object_bytes, size_t touches_per_second) {
  const size_t words = object_bytes / sizeof(uint64_t);
  require(words >= 2 && heap_bytes / 10 >= object_bytes && touches_per_second != 0,
          "objects need 16 bytes, the heap ten objects, and touches a rate");
  const size_t count = heap_bytes / object_bytes;
  // The index is kept out of the allocator's hands, so that it costs the same under each.
  void* mapping = mmap(nullptr, count * sizeof(uint64_t*), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapping != MAP_FAILED, "out of memory");
  std::span objects(static_cast<uint64_t**>(mapping), count);
  for (uint64_t*& object : objects) object = allocate(words, 0);

  Random random(1);
  while (objects.size() > count / 10) {
    std::free(std::exchange(objects[random.below(objects.size())], objects.back()));
    objects = objects.first(objects.size() - 1);
  }
  require(mremap(mapping, count * sizeof(uint64_t*), objects.size_bytes(), 0) == mapping,
          "cannot shrink the index");

  // An object's first word counts the writes to it, so that a lost one shows in the sum.
  uint64_t writes = 0;
  stay_until_measured(std::chrono::nanoseconds(1'000'000'000 / touches_per_second), [&] {
    const Object object(objects[random.below(objects.size())], words);
    check(object);
    if (random.one_in(2)) {
      fill(object, object[0] + 1);
      ++writes;
    }
  });
  for (uint64_t* object : objects) {
    check({object, words});
    writes -= *object;
  }
  require(writes == 0, "a write was lost");
}

}  // namespace

int main(int count, char** arguments) {
  const auto number = [&](int index) { return std::strtoull(arguments[index], nullptr, 10); };
  if (count == 4 && std::string_view(arguments[1]) == "swings") {
    swings(number(2), number(3));
  } else {
    require(count == 5 && std::string_view(arguments[1]) == "sparse", "unknown workload");
    sparse(number(2), number(3), number(4));
  }
}
