// Builds lists at many sites, loses every other one, and prints a line. It then leaks 0.5 MB/s
// until its input ends, or for ten minutes.
// Usage: lose_lists MEBIBYTES
#include <poll.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr unsigned kSites = 256;

struct Node {
  Node* next;
  char text[120];
};

Node* kept[kSites];

// Each bit of `path` chooses one of two calls, so each path is a stack of its own.
[[gnu::noinline]] Node* add_by(unsigned path, Node* next) {  // NOLINT(misc-no-recursion)
  Node* node = nullptr;
  if (path == 1) {
    node = new Node{next, {}};
  } else if (path % 2 == 0) {
    node = add_by(path / 2, next);
    node->text[0] = 'e';
  } else {
    node = add_by(path / 2, next);
    node->text[1] = 'o';
  }
  return node;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const size_t nodes = (std::strtoul(arguments[1], nullptr, 10) << 20) / sizeof(Node);
  for (size_t index = 0; index < nodes; ++index) {
    kept[index % kSites] = add_by(kSites + index % kSites, kept[index % kSites]);
  }
  for (unsigned site = 0; site < kSites; site += 2) kept[site] = nullptr;
  std::puts("ready");
  std::fflush(stdout);
  pollfd input{0, POLLIN, 0};
  for (int step = 0; step < 6000 && poll(&input, 1, 100) == 0; ++step) {
    for (int node = 0; node < 400; ++node) kept[0] = add_by(1, kept[0]);
  }
  return kept[1] != nullptr ? 0 : 1;
}
