// Allocates 16 MB a second in one of several patterns, named by its argument. It prints "ready"
// once a cache has filled, and ends after 40 seconds at the latest.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

namespace shop {

constexpr int kObjectBytes = 4096;
constexpr int kObjectsPerTick = 40;
constexpr int kTicksPerSecond = 100;

__attribute__((always_inline)) inline char* NewOrder() {
  return new char[kObjectBytes];  // the leaking line
}

__attribute__((noipa)) char* Remember(int fill) {
  char* order = NewOrder();
  std::memset(order, fill, kObjectBytes);
  return order;
}

}  // namespace shop

int main(int, char** arguments) {
  using namespace shop;
  const std::string pattern = arguments[1];
  std::vector<char*> held;
  held.reserve(size_t{40} * kTicksPerSecond * kObjectsPerTick);
  const auto start = std::chrono::steady_clock::now();
  for (int tick = 0; tick < 40 * kTicksPerSecond; tick++) {
    std::this_thread::sleep_until(start + tick * std::chrono::milliseconds(1000 / kTicksPerSecond));
    if (pattern == "cache" && tick >= 6 * kTicksPerSecond) {
      if (tick == 6 * kTicksPerSecond) {
        std::puts("ready");
        std::fflush(stdout);
      }
      for (size_t i = tick % 10; i < held.size(); i += 10) held[i][0]++;
      continue;
    }
    if (pattern == "sawtooth" && tick % 250 == 0) {
      for (char* order : held) delete[] order;
      held.clear();
    }
    for (int i = 0; i < kObjectsPerTick; i++) held.push_back(Remember(tick));
  }
}
