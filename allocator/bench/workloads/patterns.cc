// The classic allocation patterns. Each does a fixed amount of work, shared among its threads.
// Usage: patterns NAME THREADS OPERATIONS HEAP_SCALE
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "support/random.h"

namespace {

using test::Random;

struct Job {
  size_t threads;
  size_t operations;
  size_t heap_scale;

  size_t share() const { return operations / threads; }
};

// Written to, as a program would, and hidden from the optimiser.
char* use(void* memory) {
  auto* object = static_cast<char*>(memory);
  if (object == nullptr) std::abort();
  object[0] = 1;
  asm volatile("" ::"r"(object) : "memory");
  return object;
}

[[gnu::always_inline]] inline char* allocate(size_t bytes) { return use(std::malloc(bytes)); }

char* touch_pages(char* object, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += 4096) use(object + offset);
  return object;
}

template <typename Work>
void in_threads(size_t count, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t index = 0; index < count; ++index) threads.emplace_back(work, index);
}

// `make` gets a random number below `sizes`.
template <typename Make>
void replace_at_random(std::vector<char*>& objects, Random& random, size_t count, size_t sizes,
                       Make make) {
  for (; count != 0; --count) {
    const uint64_t bits = random.next();
    char*& object = objects[(bits >> 32) * objects.size() >> 32];
    std::free(object);
    object = make((bits & 0xffff) * sizes >> 16);
  }
}

constexpr auto kSmallObject = [](size_t size) { return allocate(8 + size); };

void free_all(std::vector<char*>& objects) {
  for (char* object : objects) std::free(object);
}

// Each thread replaces its share of `live` objects at random.
template <typename Make>
void churn(const Job& job, size_t live, size_t sizes, Make make) {
  in_threads(job.threads, [&](size_t index) {
    Random random(index + 1);
    std::vector<char*> objects(std::max<size_t>(live * job.heap_scale / job.threads, 1));
    replace_at_random(objects, random, job.share(), sizes, make);
    free_all(objects);
  });
}

void small_churn(const Job& job) { churn(job, 64'000, 248, kSmallObject); }

void aligned_churn(const Job& job) {
  churn(job, 16'000, 8, [](size_t size) { return use(std::aligned_alloc(64, 64 * (1 + size))); });
}

template <size_t kLeastBytes, size_t kMostBytes, size_t kLive>
void buffer_churn(const Job& job) {
  churn(job, kLive, kMostBytes - kLeastBytes,
        [](size_t size) { return touch_pages(allocate(kLeastBytes + size), kLeastBytes + size); });
}

// One object in 4,096 is leaked, by another site of the same size. The first 12 MiB have it routed.
void beside_a_leak(const Job& job) {
  constexpr size_t kBytes = 128;
  Random random(1);
  std::vector<char*> objects(4000);
  const size_t at_once = (12 << 20) / kBytes;
  for (size_t leaked = 0; leaked < at_once + job.operations / 4096; ++leaked) {
    allocate(kBytes);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): that was the leak
    if (leaked < at_once && leaked % 2048 == 0) usleep(5000);
    replace_at_random(objects, random, leaked < at_once ? 0 : 4096, 0,
                      [](size_t) { return allocate(kBytes); });
  }
}

// The kernel copies 16 KiB into a buffer that has a short header, as a server's read() does.
void reads_into_buffers(const Job& job) {
  constexpr size_t kHeaderBytes = 5;
  constexpr ssize_t kBytes = 16 << 10;
  const int file = memfd_create("request", 0);
  if (write(file, std::string(kBytes, 'x').data(), kBytes) != kBytes) std::abort();
  churn(job, 32, 0, [=](size_t) {
    char* buffer = allocate(2 * kBytes + kHeaderBytes + 1);
    if (pread(file, buffer + kHeaderBytes, kBytes, 0) != kBytes) std::abort();
    return buffer;
  });
}

// A table of 128 MiB is loaded, and then read at random.
void large_heap(const Job& job) {
  std::vector<char*> objects(job.heap_scale << 20);
  for (char*& object : objects) object = allocate(120);
  Random random(1);
  for (size_t count = 0; count < job.operations; ++count) {
    use(objects[(random.next() >> 32) * objects.size() >> 32]);
  }
}

// One thread of each pair allocates batches, and the other frees them.
void producer_consumer(const Job& job) {
  using Batch = std::array<char*, 4096>;
  struct Channel {
    std::array<Batch, 8> batches;
    std::atomic<uint32_t> sent;
    std::atomic<uint32_t> received;
  };
  std::vector<Channel> channels((job.threads + 1) / 2);
  const size_t batches = job.operations / channels.size() / Batch().size();
  in_threads(2 * channels.size(), [&](size_t index) {
    Channel& channel = channels[index / 2];
    Random random(index + 1);
    for (uint32_t count = 0; count < batches; ++count) {
      Batch& batch = channel.batches[count % channel.batches.size()];
      if (index % 2 == 0) {
        channel.received.wait(count - static_cast<uint32_t>(channel.batches.size()));
        for (char*& object : batch) object = allocate(16 + random.next() % 128);
        ++channel.sent;
        channel.sent.notify_one();
      } else {
        channel.sent.wait(count);
        for (char* object : batch) std::free(object);
        ++channel.received;
        channel.received.notify_one();
      }
    }
  });
}

// Workers replace objects for a while, then leave them to a new thread, as in Larson's server.
void server_churn(const Job& job) {
  constexpr size_t kGenerations = 40;
  std::vector<std::vector<char*>> sets(job.threads, std::vector<char*>(5000 * job.heap_scale));
  for (size_t generation = 0; generation < kGenerations; ++generation) {
    in_threads(job.threads, [&](size_t index) {
      Random random(generation * job.threads + index + 1);
      replace_at_random(sets[(index + generation) % job.threads], random,
                        job.share() / kGenerations, 1000, kSmallObject);
    });
  }
  for (std::vector<char*>& objects : sets) free_all(objects);
}

// Each thread frees one of a set of neighbours, then writes to what it is given in its place.
void false_sharing(const Job& job) {
  constexpr size_t kWrites = 100;
  std::vector<char*> neighbours(job.threads);
  for (char*& object : neighbours) object = allocate(8);
  in_threads(job.threads, [&](size_t index) {
    std::free(neighbours[index]);
    for (size_t count = job.share(); count != 0; --count) {
      char* object = allocate(8);
      volatile char* bytes = object;
      for (size_t write = 0; write < kWrites; ++write) bytes[write % 8] = static_cast<char>(write);
      std::free(object);
    }
  });
}

// Buffers grow by an eighth at a time to between 1 and 32 MiB, and are filled as they grow.
void large_realloc(const Job& job) {
  in_threads(job.threads, [&](size_t index) {
    Random random(index + 1);
    for (size_t count = job.share(); count != 0; --count) {
      const size_t goal = (1 + random.next() % 32) * job.heap_scale << 20;
      char* buffer = nullptr;
      for (size_t filled = 0, bytes = 4096; filled < goal; filled = bytes, bytes += bytes / 8) {
        auto* grown = static_cast<char*>(std::realloc(buffer, bytes));
        if (grown == nullptr) std::abort();
        buffer = grown;
        std::memset(buffer + filled, 1, bytes - filled);
        asm volatile("" ::"r"(buffer) : "memory");
      }
      std::free(buffer);
    }
  });
}

// For counting instructions. Other objects stay live, or some peers would retire a page each time.
void pair(const Job& job) {
  std::vector<char*> objects(256);
  for (size_t count = 0; count < job.operations; ++count) {
    char*& object = objects[count % objects.size()];
    std::free(object);
    object = allocate(48);
  }
  free_all(objects);
}

// Prints the file of the library that serves malloc.
void provider(const Job&) {
  Dl_info found{};
  if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &found) != 0) std::puts(found.dli_fname);
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)(const Job&)> patterns = {
      {"small-churn", small_churn},
      {"producer-consumer", producer_consumer},
      {"server-churn", server_churn},
      {"false-sharing", false_sharing},
      {"large-realloc", large_realloc},
      {"pair", pair},
      {"aligned-churn", aligned_churn},
      {"medium-buffers", buffer_churn<32 << 10, 512 << 10, 64>},
      {"large-buffers", buffer_churn<1 << 20, 24 << 20, 4>},
      {"beside-a-leak", beside_a_leak},
      {"reads-into-buffers", reads_into_buffers},
      {"large-heap", large_heap},
      {"provider", provider}};
  if (count != 5 || !patterns.contains(arguments[1])) {
    std::fputs("usage: patterns NAME THREADS OPERATIONS HEAP_SCALE\n", stderr);
    return 2;
  }
  const auto number = [&](int index) { return std::strtoul(arguments[index], nullptr, 10); };
  patterns.at(arguments[1])({number(2), number(3), number(4)});
  return 0;
}
