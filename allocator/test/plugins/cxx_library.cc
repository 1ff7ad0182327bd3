// Brings the C++ runtime into a program that started without it.
#include <new>

namespace {

int handler_calls;

void give_up_at_third_call() {
  if (++handler_calls == 3) std::set_new_handler(nullptr);
}

}  // namespace

// How often the new-handler was called before bad_alloc was thrown, or -1.
extern "C" int handler_calls_before_bad_alloc(std::size_t bytes) {
  handler_calls = 0;
  std::set_new_handler(give_up_at_third_call);
  try {
    operator delete(operator new(bytes));
  } catch (const std::bad_alloc&) {
    return handler_calls;
  }
  return -1;
}
