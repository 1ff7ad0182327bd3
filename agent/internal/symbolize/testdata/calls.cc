// Prints a return address that lies in an inlined call, and the line of each call on the way to it.
#include <cstdio>

namespace shop {

volatile int sink;

__attribute__((noinline)) void Report(int inner_line, int outer_line) {
  std::printf("%p %d %d\n", __builtin_return_address(0), inner_line, outer_line);
}

struct Cart {
  __attribute__((always_inline)) static void Add(int outer_line) {
    Report(__LINE__, outer_line);
    sink = 1;
  }
};

__attribute__((noipa)) static void Checkout(long count) {
  Cart::Add(__LINE__);
  sink = static_cast<int>(count);
}

}  // namespace shop

int main() { shop::Checkout(2); }
