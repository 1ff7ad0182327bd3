// Seccomp filters for tests, built rule by rule.
#pragma once

#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/harness.h"

namespace test {

// musl's headers do not include the kernel's.
constexpr uint32_t kAllowCall = 0x7fff'0000;
constexpr uint32_t kKillProcess = 0x8000'0000;
constexpr uint32_t kKillThread = 0;
constexpr uint32_t kTrapCall = 0x3'0000;
constexpr uint32_t kReturnError = 0x5'0000;
constexpr long kForAllThreads = 1;

class Filter {
 public:
  explicit Filter(uint32_t otherwise) : otherwise_(otherwise) {}

  template <size_t Count>
  Filter& answer(const long (&numbers)[Count], uint32_t action) {
    for (const long number : numbers) {
      add({kLoad, 0, 0, 0}).add({kSkipUnlessEqual, 0, 1, static_cast<uint32_t>(number)});
      add({kReturn, 0, 0, action});
    }
    return *this;
  }

  // If the argument's lower half, masked, has that value.
  Filter& answer_if(long number, uint32_t argument, uint32_t mask, uint32_t value,
                    uint32_t action) {
    add({kLoad, 0, 0, 0}).add({kSkipUnlessEqual, 0, 4, static_cast<uint32_t>(number)});
    add({kLoad, 0, 0, 16 + 8 * argument}).add({kAnd, 0, 0, mask});
    return add({kSkipUnlessEqual, 0, 1, value}).add({kReturn, 0, 0, action});
  }

  const void* program() {
    rules_[count_] = {kReturn, 0, 0, otherwise_};
    program_ = {static_cast<uint16_t>(count_ + 1), rules_};
    return &program_;
  }

  static void allow_filters() { CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0); }
  void install_by_prctl() { CHECK(prctl(PR_SET_SECCOMP, 2, program()) == 0); }
  void install(long flags = 0) { CHECK(syscall(SYS_seccomp, 1, flags, program()) == 0); }

 private:
  static constexpr uint16_t kLoad = 0x20, kSkipUnlessEqual = 0x15, kAnd = 0x54, kReturn = 0x06;

  struct Rule {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t value;
  };

  Filter& add(const Rule& rule) {
    rules_[count_++] = rule;
    return *this;
  }

  uint32_t otherwise_;
  size_t count_ = 0;
  Rule rules_[256] = {};
  struct {
    uint16_t count;
    const Rule* rules;
  } program_{};
};

}  // namespace test
