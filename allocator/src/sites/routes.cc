#include "sites/routes.h"

#include "heap/metadata.h"
#include "sites/line_walk.h"
#include "sites/shortcut.h"

namespace oakum::sites::routes {

Published<uint32_t> routed_sites[heap::kClassCount];
Published<uint32_t> placed_sites[heap::kClassCount];
OAKUM_TABLE Published<heap::CallerSet> first_callers[heap::kClassCount];

namespace {

constexpr size_t kMaxNodes = 32768;
constexpr size_t kBuckets = 4096;

// An index into the table. The first kClassCount are the roots, so 0 is never a child.
using NodeIndex = uint32_t;

// Nodes are only ever added. Release and acquire on each link publish the node or pool behind it.
struct Node {
  uintptr_t pc;
  Step step;
  NodeIndex parent;
  NodeIndex next_in_bucket;
  std::atomic<NodeIndex> first_child;
  Published<uint32_t> routed_below;
  Published<bool> ends_route;
  Published<bool> common;
  std::atomic<heap::Pool*> watched;
  std::atomic<heap::Pool*> placed;
  std::atomic<const Shortcut*> shortcut;  // null unless a route ends here

  Route route() const { return {watched.load(kAcquire), placed.load(kAcquire), common.get()}; }
};

// Mapped with the first route, since a table this large would slow the loading of every program.
std::atomic<Node*> node_table;
NodeIndex node_count = heap::kClassCount;
OAKUM_TABLE std::atomic<NodeIndex> buckets[kBuckets];

// The last two shortcuts that calls from one place and depth have matched. Only ever hints.
struct Hints {
  std::atomic<const Shortcut*> ways[2];
};
OAKUM_TABLE Hints hints[1024];

// Threads' stacks start at the same offset in a page, so they share their hints.
OAKUM_INLINE Hints& hints_for(heap::SizeClass size_class, const Frame& frame) {
  const uint64_t key = frame.pc + ((frame.sp % 4096 << 8 | size_class) << 24);
  return hints[key * 0x9e37'79b9'7f4a'7c15 >> 54];
}

Node* map_nodes() {
  if (node_table.load(kRelaxed) == nullptr) {
    void* table = heap::metadata::allocate(kMaxNodes * sizeof(Node));
    node_table.store(static_cast<Node*>(table), kRelease);
  }
  return node_table.load(kRelaxed);
}

OAKUM_INLINE size_t bucket_of(NodeIndex parent, uintptr_t pc) {
  return ((pc + (uint64_t{parent} << 24)) * 0x9e37'79b9'7f4a'7c15) >> 52;
}

OAKUM_INLINE NodeIndex find_child(const Node* nodes, NodeIndex parent, uintptr_t pc) {
  NodeIndex child = nodes[parent].first_child.load(kAcquire);
  if (child == 0 || nodes[child].pc == pc) return child;
  child = buckets[bucket_of(parent, pc)].load(kAcquire);
  while (child != 0 && (nodes[child].pc != pc || nodes[child].parent != parent)) {
    child = nodes[child].next_in_bucket;
  }
  return child;
}

NodeIndex add_child(Node* nodes, NodeIndex parent, uintptr_t pc) {
  const NodeIndex child = node_count++;
  std::atomic<NodeIndex>& bucket = buckets[bucket_of(parent, pc)];
  nodes[child].pc = pc;
  nodes[child].step = pc < abi::kSourceLineBit ? *unwinder::known_step(pc) : Step{};
  nodes[child].parent = parent;
  nodes[child].next_in_bucket = bucket.load(kRelaxed);
  bucket.store(child, kRelease);
  if (nodes[parent].first_child.load(kRelaxed) == 0)
    nodes[parent].first_child.store(child, kRelease);
  return child;
}

NodeIndex add_path(Node* nodes, const Site& site, size_t most_nodes) {
  const Stack& stack = site.stack;
  const size_t native = stack.native_identity();
  if (stack.is_managed || node_count + native + 2 > most_nodes) return 0;
  for (size_t i = 0; i < native; ++i) {
    if (unwinder::known_step(stack.frames[i]) == nullptr) return 0;
  }
  NodeIndex node = site.size_class;
  const auto descend = [&](uintptr_t pc) {
    const NodeIndex child = find_child(nodes, node, pc);
    node = child != 0 ? child : add_child(nodes, node, pc);
  };
  if (stack.lines != 0) {
    descend(stack.frames[native]);
    descend(key_of_lines({stack.frames + native, stack.lines}));
  }
  for (size_t i = 0; i < native; ++i) descend(stack.frames[i]);
  if (stack.lines == 0) {
    nodes[node].shortcut.store(Shortcut::create(site.size_class, stack, node), kRelease);
  }
  return node;
}

// These return the node that ends a route, or 0. A Route would be copied through memory, by loads
// that have to wait for every earlier store of the program.
OAKUM_NOINLINE NodeIndex walk_tree(const Node* nodes, NodeIndex index, const Frame& caller,
                                   OwnStack& own_stack, Hints& recent, NodeIndex found = 0) {
  Frame frame = caller.copy();
  StackWalker walker(frame.sp, own_stack);
  // The longest routed stack that this one starts with.
  while (index != 0 && nodes[index].routed_below.get() != 0) {
    const Node& node = nodes[index];
    if (node.ends_route.get()) found = index;
    if (node.ends_route.get() && node.routed_below.get() == 1) {
      const Shortcut* shortcut = node.shortcut.load(kAcquire);
      if (shortcut != nullptr && shortcut != recent.ways[0].load(kRelaxed)) {
        recent.ways[1].store(recent.ways[0].load(kAcquire), kRelease);
        recent.ways[0].store(shortcut, kRelease);
      }
      break;
    }
    if (!walker.step(frame, node.step)) break;
    index = find_child(nodes, index, frame.pc);
  }
  return found;
}

// False if the thread has no source lines. Most calls differ in the innermost, and walk no further.
OAKUM_NOINLINE bool match_lines(const Node* nodes, const Walker& runtime,
                                heap::SizeClass size_class, const Frame& frame, OwnStack& own_stack,
                                NodeIndex& found) {
  LineWalk innermost(LineWalk::kInnermost);
  runtime.walk(innermost);
  if (innermost.lines().empty()) return false;
  NodeIndex index = find_child(nodes, size_class, innermost.lines()[0]);
  if (index == 0 || nodes[index].routed_below.get() == 0) return true;
  LineWalk all(LineWalk::kIdentity);
  runtime.walk(all);
  index = find_child(nodes, index, key_of_lines(all.identity()));
  if (index == 0) return true;
  if (nodes[index].ends_route.get()) found = index;
  found = walk_tree(nodes, find_child(nodes, index, frame.pc), frame, own_stack,
                    hints_for(size_class, frame), found);
  return true;
}

OAKUM_NOINLINE NodeIndex find_end(const Node* nodes, heap::SizeClass size_class, const Frame& frame,
                                  OwnStack& own_stack) {
  if (const Walker* runtime = line_walker.load(kAcquire); OAKUM_UNLIKELY(runtime != nullptr)) {
    NodeIndex found = 0;
    if (match_lines(nodes, *runtime, size_class, frame, own_stack, found)) return found;
  }
  const StackWalker walker(frame.sp, own_stack);
  Hints& recent = hints_for(size_class, frame);
  for (const std::atomic<const Shortcut*>& way : recent.ways) {
    const Shortcut* shortcut = way.load(kAcquire);
    if (shortcut == nullptr || !shortcut->matches(size_class, frame, walker)) continue;
    const Node& node = nodes[shortcut->node()];
    if (node.ends_route.get() && node.routed_below.get() == 1) return shortcut->node();
  }
  const NodeIndex first = find_child(nodes, size_class, frame.pc);
  return first != 0 ? walk_tree(nodes, first, frame, own_stack, recent) : 0;
}

// A site that has only source lines may be called from anywhere.
void add_first_caller(const Site& site) {
  const heap::SizeClass size_class = site.size_class;
  const bool is_alone = routed_sites[size_class].get() + placed_sites[size_class].get() == 0;
  const heap::CallerSet others = is_alone ? heap::CallerSet{} : first_callers[size_class].get();
  first_callers[size_class].set(site.stack.native_identity() != 0
                                    ? others.with(site.stack.frames[0])
                                    : heap::CallerSet::everyone());
}

// `use` is one of the site's three flags. False if it stays as it was.
bool change_use(Site* site, bool& use, bool wanted, size_t most_nodes) {
  Node* nodes = use != wanted ? map_nodes() : nullptr;
  if (nodes == nullptr) return false;
  if (site->route == 0) site->route = add_path(nodes, *site, most_nodes);
  if (site->route == 0) return false;
  use = wanted;
  if (site->routed || site->placed) add_first_caller(*site);
  Node& last = nodes[site->route];
  last.watched.store(site->routed ? site->pool : nullptr, kRelease);
  last.placed.store(site->placed ? site->placed_pool : nullptr, kRelease);
  last.common.set(site->common);
  const bool in_use = site->routed || site->placed || site->common;
  if (last.ends_route.get() == in_use) return true;
  last.ends_route.set(in_use);
  for (NodeIndex node = site->route; node >= heap::kClassCount; node = nodes[node].parent) {
    nodes[node].routed_below.add(in_use ? 1 : ~0U);
  }
  return true;
}

}  // namespace

void set_routed(Site* site, bool routed) {
  if (change_use(site, site->routed, routed, kMaxNodes)) {
    routed_sites[site->size_class].add(routed ? 1 : ~0U);
  }
}

void set_placed(Site* site, bool placed) {
  if (change_use(site, site->placed, placed, kMaxNodes / 2)) {
    placed_sites[site->size_class].add(placed ? 1 : ~0U);
  }
}

void set_common(Site* site, bool common) { change_use(site, site->common, common, kMaxNodes / 2); }

Route match(heap::SizeClass size_class, const Frame& frame, OwnStack& own_stack) {
  const Node* nodes = node_table.load(kAcquire);
  const NodeIndex end = nodes != nullptr ? find_end(nodes, size_class, frame, own_stack) : 0;
  return end != 0 ? nodes[end].route() : Route{};
}

}  // namespace oakum::sites::routes
