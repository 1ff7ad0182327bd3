#include "sites/routes.h"

namespace oakum::sites::routes {

Published<uint32_t> routed_sites[heap::kClassCount];

namespace {

constexpr size_t kMaxNodes = 32768;
constexpr size_t kBuckets = 4096;

// An index into `nodes`. The first kClassCount are the roots, so 0 is never a child.
using NodeIndex = uint32_t;

// Nodes are only ever added. Release and acquire on each link publish the node or pool behind it.
struct Node {
  uintptr_t pc;
  Step step;
  NodeIndex parent;
  NodeIndex next_in_bucket;
  std::atomic<NodeIndex> first_child;
  Published<uint32_t> routed_below;
  std::atomic<heap::Pool*> pool;
};

Node nodes[kMaxNodes];
NodeIndex node_count = heap::kClassCount;
std::atomic<NodeIndex> buckets[kBuckets];

OAKUM_INLINE size_t bucket_of(NodeIndex parent, uintptr_t pc) {
  return ((pc + (uint64_t{parent} << 24)) * 0x9e37'79b9'7f4a'7c15) >> 52;
}

OAKUM_INLINE NodeIndex find_child(NodeIndex parent, uintptr_t pc) {
  NodeIndex child = nodes[parent].first_child.load(kAcquire);
  if (child == 0 || nodes[child].pc == pc) return child;
  child = buckets[bucket_of(parent, pc)].load(kAcquire);
  while (child != 0 && (nodes[child].pc != pc || nodes[child].parent != parent)) {
    child = nodes[child].next_in_bucket;
  }
  return child;
}

NodeIndex add_child(NodeIndex parent, uintptr_t pc) {
  const NodeIndex child = node_count++;
  std::atomic<NodeIndex>& bucket = buckets[bucket_of(parent, pc)];
  nodes[child].pc = pc;
  nodes[child].step = unwinder::step_for(pc);
  nodes[child].parent = parent;
  nodes[child].next_in_bucket = bucket.load(kRelaxed);
  bucket.store(child, kRelease);
  if (nodes[parent].first_child.load(kRelaxed) == 0)
    nodes[parent].first_child.store(child, kRelease);
  return child;
}

NodeIndex add_path(const Site& site) {
  if (node_count + kIdentityFrames > kMaxNodes) return 0;
  NodeIndex node = site.size_class;
  for (size_t i = 0; i < min<size_t>(site.stack.size, kIdentityFrames); ++i) {
    const NodeIndex child = find_child(node, site.stack.frames[i]);
    node = child != 0 ? child : add_child(node, site.stack.frames[i]);
  }
  return node;
}

}  // namespace

void set_routed(Site* site, bool routed) {
  if (site->routed == routed) return;
  if (site->route == 0) site->route = add_path(*site);
  if (site->route == 0) return;
  site->routed = routed;
  nodes[site->route].pool.store(routed ? site->pool : nullptr, kRelease);
  const uint32_t change = routed ? 1 : ~0U;
  for (NodeIndex node = site->route; node >= heap::kClassCount; node = nodes[node].parent) {
    nodes[node].routed_below.add(change);
  }
  routed_sites[site->size_class].add(change);
}

heap::Pool* match(heap::SizeClass size_class, Frame frame, StackWalker& walker) {
  NodeIndex index = find_child(size_class, frame.pc);
  if (index == 0) return nullptr;
  walker.begin(frame);
  for (size_t depth = 1; index != 0 && nodes[index].routed_below.get() != 0; ++depth) {
    const Node& node = nodes[index];
    if (depth == kIdentityFrames || !walker.step(frame, node.step)) return node.pool.load(kAcquire);
    index = find_child(index, frame.pc);
    // A stack that ends in something other than code has no node for it.
    if (index == 0) return node.pool.load(kAcquire);
  }
  return nullptr;
}

}  // namespace oakum::sites::routes
