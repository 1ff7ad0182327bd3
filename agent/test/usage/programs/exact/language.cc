// C++: every kind of new, exceptions, and the parts of the library that are compiled ahead.
#include <map>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "expect.h"

namespace {

void each_new_gives_a_chunk() {
  char* array = enter(new char[own_size(1000)], own_size(1000));
  array[3] = 1;
  EXPECT(array, 0, 1, 3, 4);
  delete[] array;
  EXPECT(enter(new (std::nothrow) char[own_size(1000)], own_size(1000)), 0, 0, 0, 0);

  struct alignas(512) Aligned {
    char bytes[2560];
  };
  char* aligned = enter(new Aligned, sizeof(Aligned));
  CHECK(reinterpret_cast<uintptr_t>(aligned) % alignof(Aligned) == 0);
  EXPECT(aligned, 0, 0, 0, 0);
}

void a_new_that_fails_runs_the_handler_and_throws() {
  static bool handled;
  const volatile size_t too_much = SIZE_MAX / 4;
  CHECK(operator new(too_much, std::nothrow) == nullptr);
  std::set_new_handler([] {
    handled = true;
    std::set_new_handler(nullptr);
  });
  try {
    sink = reinterpret_cast<uintptr_t>(operator new(too_much));
    CHECK(false);
  } catch (const std::bad_alloc&) {
    CHECK(handled);
  }
}

void an_exception_unwinds_through_hooks_and_wrappers() {
  struct Marks {
    volatile char* chunk;
    ~Marks() { chunk[20] = 1; }
  };
  char* chunk = fresh();
  try {
    [[maybe_unused]] const Marks marks{chunk};
    sink = std::stoi("no number");
    CHECK(false);
  } catch (const std::invalid_argument&) {
    sink = static_cast<unsigned char>(chunk[10]);
  }
  EXPECT(chunk, 1, 1, 10, 21);
}

void containers_are_seen_inside() {
  std::vector<char> vector;
  vector.reserve(own_size(1000));
  vector.assign(100, 'v');
  EXPECT(enter(vector.data(), vector.capacity()), 0, ANY, 0, 100);

  std::string text;
  text.reserve(own_size(1000) - 1);
  text.append(30, 's').append("tail");
  CHECK(text.find('t') == 30);
  EXPECT(enter(text.data(), text.capacity() + 1), ANY, ANY, 0, 35);

  // The library's compiled code links the node, whose value follows four words.
  struct Value {
    Value() {}  // NOLINT: leaves the bytes alone
    char bytes[2999];
  };
  std::map<char, Value> map;
  char* value = map['k'].bytes;
  CHECK(map.count(static_cast<char>('k' + sink * 0)) == 1);
  EXPECT(enter(value - 33, 3032), ANY, ANY, 0, 33);
}

void a_thread_shares_what_it_captures() {
  volatile char* chunk = fresh();
  chunk[0] = 1;
  std::thread([&chunk] { chunk[1] = chunk[0]; }).join();
  EXPECT_SHARED(chunk, 1, 2, 0, 2);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): that would fail the test
  each_new_gives_a_chunk();
  a_new_that_fails_runs_the_handler_and_throws();
  an_exception_unwinds_through_hooks_and_wrappers();
  containers_are_seen_inside();
  a_thread_shares_what_it_captures();
  return 0;
}
