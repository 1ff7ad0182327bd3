// Gains 2 MB a second for 20 seconds, in the way that its argument names, and then prints "ready".
// It ends after five minutes at the latest.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kTicksPerSecond = 20;
constexpr int kRowsPerTick = 100;

struct Row {
  char text[1000];
};

std::vector<Row> rows;
std::vector<char*> held;

// Each way leads to one allocation through a stack of its own.
template <int kDepth, int kTurn>
__attribute__((noipa)) char* Descend(unsigned way) {
  char* volatile row = nullptr;
  if constexpr (kDepth == 0) {
    row = static_cast<char*>(std::memset(std::malloc(sizeof(Row)), 1, sizeof(Row)));  // stacks
  } else if (way % 2 == 0) {
    row = Descend<kDepth - 1, 0>(way / 2);
  } else {
    row = Descend < kDepth - 1, kDepth == 1 ? 0 : 1 > (way / 2);
  }
  return row;
}

}  // namespace

int main(int, char** arguments) {
  const std::string shape = arguments[1];
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run is to be alike.
  std::vector<char> ballast(8 << 20, 1);  // so that there are stats from the start
  const auto start = std::chrono::steady_clock::now();
  for (int tick = 0; tick < 300 * kTicksPerSecond; tick++) {
    std::this_thread::sleep_until(start + tick * std::chrono::milliseconds(1000 / kTicksPerSecond));
    if (tick == 20 * kTicksPerSecond) {
      std::puts("ready");
      std::fflush(stdout);
    }
    for (int i = 0; i < kRowsPerTick && tick < 20 * kTicksPerSecond; i++) {
      if (shape == "vector") {
        rows.push_back({});  // vector
      } else {
        held.push_back(Descend<11, 0>(shape == "stacks" ? random() : 0));
      }
    }
    for (size_t i = tick % 10; shape == "cache" && i < held.size(); i += 10) held[i][0]++;
  }
}
