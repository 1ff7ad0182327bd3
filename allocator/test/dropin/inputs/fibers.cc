// Boost.Context fibers on stacks of many sizes and kinds, which come and go on two threads.
#include <boost/context/fiber.hpp>
#include <boost/context/fixedsize_stack.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <functional>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace context = boost::context;

namespace {

struct Work {
  std::vector<std::string> kept;
  std::vector<context::fiber> waiting;
  size_t sum = 0;
};

void keep_below(Work& work, size_t frames) {  // NOLINT(misc-no-recursion)
  volatile char line[4000] = {};
  if (frames == 0) {
    for (int count = 0; count < 40; ++count) work.kept.emplace_back(200, 'a' + count % 26);
  } else {
    keep_below(work, frames - 1);
  }
  work.sum += line[frames] + 1;
}

template <typename Stack>
context::fiber start(Work& work, size_t kib) {
  const auto body = [&work, kib](context::fiber&& back) {
    keep_below(work, kib / 8);
    back = std::move(back).resume();
    keep_below(work, kib / 16);
    return std::move(back);
  };
  return context::fiber(std::allocator_arg, Stack(kib * 1024), body).resume();
}

// Most end at once, so that the next stack takes the place of a longer or a shorter one.
void run_fibers(Work& work) {
  for (size_t index = 0; index < 1500; ++index) {
    const size_t kib = 32 << index * 7 % 4;
    context::fiber fiber = index % 3 == 0 ? start<context::fixedsize_stack>(work, kib)
                                          : start<context::protected_fixedsize_stack>(work, kib);
    if (index % 10 == 0) {
      work.waiting.push_back(std::move(fiber));
    } else if (index % 2 == 0) {
      std::move(fiber).resume();
    }
  }
}

size_t finish(Work& work) {
  for (context::fiber& fiber : work.waiting) std::move(fiber).resume();
  run_fibers(work);
  work.waiting.clear();
  for (const std::string& text : work.kept) work.sum += std::hash<std::string>()(text);
  return work.sum;
}

}  // namespace

int main() {
  Work first;
  Work second;
  std::thread helper(run_fibers, std::ref(first));
  run_fibers(second);
  helper.join();
  std::cout << "filled " << first.kept.size() + second.kept.size() << std::endl;
  std::cin.get();
  // The other thread's fibers go on in this one.
  std::cout << "used " << finish(first) << ' ' << finish(second) << std::endl;
  std::cin.get();
}
