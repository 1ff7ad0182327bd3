#include "support/harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

namespace test {
namespace {

constexpr int kSkipped = 77;

const Case* first_case;

}  // namespace

Case::Case(const char* name, const char* settings, void (*body)()) noexcept
    : name(name), settings(settings), body(body), next(first_case) {
  first_case = this;
}

void fail(const char* file, int line, const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s:%d: in process %d: %s\n", file, line, getpid(), message);
  _exit(1);
}

void skip(const char* reason) {
  fprintf(stderr, "%s\n", reason);
  _exit(kSkipped);
}

uint64_t now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

void sleep_ms(uint64_t duration) {
  timespec left{static_cast<time_t>(duration / 1000),
                static_cast<long>(duration % 1000 * 1'000'000)};
  while (nanosleep(&left, &left) != 0) {
  }
}

}  // namespace test

int main(int count, char** arguments) {
  const char* wanted = count == 2 ? arguments[1] : "";
  const bool listing = strcmp(wanted, "--list") == 0;
  for (const test::Case* each = test::first_case; each != nullptr; each = each->next) {
    if (listing && each->settings != nullptr) printf("%s %s\n", each->name, each->settings);
    if (strcmp(each->name, wanted) == 0) {
      each->body();
      return 0;
    }
  }
  if (listing) return 0;
  fprintf(stderr, "usage: %s --list | TEST\n", arguments[0]);
  return 2;
}
