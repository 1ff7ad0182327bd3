// A random graph of heap objects, and a model of which can be reached.
#pragma once

#include <malloc.h>
#include <string.h>

#include "scan/table.h"
#include "support/random.h"
#include "support/scans.h"

namespace test {

class Graph {
 public:
  enum class Sizes : uint8_t { kAll, kFew };

  static constexpr size_t kEdges = 2;
  static constexpr uint32_t kNone = ~0U;

  // No two neighbouring fields make an address.
  struct Node {
    uintptr_t disguised;
    size_t bytes;
    size_t targets[kEdges];
    size_t offsets[kEdges];
    bool is_freed;
    bool is_reachable;
  };

  Graph(Random random, size_t capacity, Sizes sizes = Sizes::kAll)
      : random_(random), capacity_(capacity), sizes_(sizes), nodes_(capacity), roots_(kRoots) {}

  // Grows to a part of its capacity, is wired anew, and has some objects freed with their pointers
  // still in them.
  void grow_and_cut(size_t parts, size_t of) {
    for (; count_ < capacity_ * parts / of; ++count_) add_node(nodes_[count_]);
    CHECK(count_ != 0);
    for (size_t index = 0; index < count_; ++index) {
      if (!nodes_[index].is_freed) wire(nodes_[index], index);
    }
    for (size_t root = 0; root < kRoots; ++root) {
      root_targets_[root] = pick(count_);
      roots_[root] = pointer_into(root_targets_[root]);
    }
    for (size_t index = 0; index < count_; ++index) {
      Node& node = nodes_[index];
      if (node.is_freed || !random_.one_in(10)) continue;
      free(reveal(node.disguised));
      node.is_freed = true;
      bytes_ -= node.bytes;
    }
    find_reachable();
  }

  size_t size() const { return count_; }
  size_t bytes() const { return bytes_; }
  const Node& operator[](size_t index) const { return nodes_[index]; }

 private:
  static constexpr size_t kRoots = 256;

  size_t draw_size() {
    if (sizes_ == Sizes::kFew) return 256;
    if (random_.one_in(2000)) return random_.between(32 * kKiB, 256 * kKiB);
    return random_.between(16, random_.one_in(20) ? 4 * kKiB : 200);
  }

  void add_node(Node& node) {
    node.bytes = draw_size();
    void* object = malloc(node.bytes);
    CHECK(object != nullptr);
    memset(object, 0, malloc_usable_size(object));
    node.disguised = disguise(object);
    bytes_ += node.bytes;
    // One in each half, and now and then not aligned.
    for (size_t edge = 0; edge < kEdges; ++edge) {
      const size_t half = node.bytes / kEdges / 8 * 8;
      const size_t offset = edge * half + random_.below(half - 7);
      node.offsets[edge] = random_.one_in(8) ? offset : offset / 8 * 8;
    }
  }

  // Mostly a near neighbour, which makes chains, cycles and islands.
  size_t pick(size_t near) {
    const size_t index = near == count_ || random_.one_in(8)
                             ? random_.below(count_)
                             : (near + count_ - 32 + random_.below(64)) % count_;
    return nodes_[index].is_freed ? kNone : index;
  }

  uintptr_t pointer_into(size_t index) {
    if (index == kNone) return 0;
    const Node& node = nodes_[index];
    return address_of(reveal(node.disguised)) + (random_.one_in(2) ? 0 : random_.below(node.bytes));
  }

  void wire(Node& node, size_t index) {
    for (size_t edge = 0; edge < kEdges; ++edge) {
      node.targets[edge] = random_.one_in(12) ? kNone : pick(index);
      uintptr_t word = pointer_into(node.targets[edge]);
      if (node.offsets[edge] % 8 == 0 && random_.one_in(8)) word |= random_.next() << 48;
      memcpy(reveal<char>(node.disguised) + node.offsets[edge], &word, sizeof word);
    }
  }

  void find_reachable() {
    const Table<size_t> stack(count_);
    size_t depth = 0;
    const auto reach = [&](size_t index) {
      if (index == kNone || nodes_[index].is_freed || nodes_[index].is_reachable) return;
      nodes_[index].is_reachable = true;
      stack[depth++] = index;
    };
    for (size_t index = 0; index < count_; ++index) nodes_[index].is_reachable = false;
    for (const size_t target : root_targets_) reach(target);
    while (depth != 0) {
      for (const size_t target : nodes_[stack[--depth]].targets) reach(target);
    }
  }

  Random random_;
  size_t capacity_;
  Sizes sizes_;
  Table<Node> nodes_;
  Table<uintptr_t> roots_;
  size_t root_targets_[kRoots] = {};
  size_t count_ = 0;
  size_t bytes_ = 0;
};

}  // namespace test
