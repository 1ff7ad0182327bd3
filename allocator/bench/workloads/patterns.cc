// The classic allocation patterns. Each does a fixed amount of work, shared among its threads.
// Usage: patterns NAME THREADS OPERATIONS HEAP_SCALE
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
char* allocate(size_t bytes) {
  auto* object = static_cast<char*>(std::malloc(bytes));
  if (object == nullptr) std::abort();
  object[0] = 1;
  asm volatile("" ::"r"(object) : "memory");
  return object;
}

template <typename Work>
void in_threads(size_t count, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t index = 0; index < count; ++index) threads.emplace_back(work, index);
}

void replace_at_random(std::vector<char*>& objects, Random& random, size_t count, size_t sizes) {
  for (; count != 0; --count) {
    const uint64_t bits = random.next();
    char*& object = objects[(bits >> 32) * objects.size() >> 32];
    std::free(object);
    object = allocate(8 + ((bits & 0xffff) * sizes >> 16));
  }
}

void free_all(std::vector<char*>& objects) {
  for (char* object : objects) std::free(object);
}

// Each thread replaces small objects of its own at random.
void small_churn(const Job& job) {
  in_threads(job.threads, [&](size_t index) {
    Random random(index + 1);
    std::vector<char*> objects(64'000 * job.heap_scale / job.threads);
    replace_at_random(objects, random, job.share(), 248);
    free_all(objects);
  });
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
                        job.share() / kGenerations, 1000);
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

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)(const Job&)> patterns = {
      {"small-churn", small_churn},     {"producer-consumer", producer_consumer},
      {"server-churn", server_churn},   {"false-sharing", false_sharing},
      {"large-realloc", large_realloc}, {"pair", pair}};
  if (count != 5 || !patterns.contains(arguments[1])) {
    std::fputs("usage: patterns NAME THREADS OPERATIONS HEAP_SCALE\n", stderr);
    return 2;
  }
  const auto number = [&](int index) { return std::strtoul(arguments[index], nullptr, 10); };
  patterns.at(arguments[1])({number(2), number(3), number(4)});
  return 0;
}
