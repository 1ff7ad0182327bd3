// A copy of one of the program's seccomp filters, which can be asked about a call without making
// it.
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/basics.h"

namespace oakum::os {

#if defined(__x86_64__)
constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
#else
constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;
#endif

// Classic BPF, as seccomp runs it. The kernel may not have checked these instructions yet, so
// whatever it would reject ends in the answer that kills.
class SeccompMachine {
 public:
  explicit SeccompMachine(const seccomp_data& call) : call_(call) {}

  uint32_t run(const sock_filter* instructions, size_t count) {
    for (size_t next = 0; next < count; ++next) {
      const sock_filter& step = instructions[next];
      if (step.code == (BPF_RET | BPF_K)) return step.k;
      if (step.code == (BPF_RET | BPF_A)) return a_;
      if (BPF_CLASS(step.code) == BPF_JMP) {
        next += jump(step);
      } else if (!(BPF_CLASS(step.code) == BPF_ALU ? calculate(step) : move(step))) {
        break;
      }
    }
    return SECCOMP_RET_KILL_THREAD;
  }

 private:
  uint32_t operand(const sock_filter& step) const {
    return BPF_SRC(step.code) == BPF_X ? x_ : step.k;
  }

  size_t jump(const sock_filter& step) const {
    const uint32_t value = operand(step);
    switch (BPF_OP(step.code)) {
      case BPF_JA:
        return step.k;
      case BPF_JEQ:
        return a_ == value ? step.jt : step.jf;
      case BPF_JGT:
        return a_ > value ? step.jt : step.jf;
      case BPF_JGE:
        return a_ >= value ? step.jt : step.jf;
      case BPF_JSET:
        return (a_ & value) != 0 ? step.jt : step.jf;
      default:
        return BPF_MAXINSNS;
    }
  }

  bool calculate(const sock_filter& step) {
    const uint32_t value = operand(step);
    switch (BPF_OP(step.code)) {
      case BPF_ADD:
        a_ += value;
        return true;
      case BPF_SUB:
        a_ -= value;
        return true;
      case BPF_MUL:
        a_ *= value;
        return true;
      case BPF_DIV:
        a_ /= max(value, 1U);
        return value != 0;
      case BPF_AND:
        a_ &= value;
        return true;
      case BPF_OR:
        a_ |= value;
        return true;
      case BPF_XOR:
        a_ ^= value;
        return true;
      case BPF_LSH:
        a_ <<= value % 32;
        return true;
      case BPF_RSH:
        a_ >>= value % 32;
        return true;
      case BPF_NEG:
        a_ = -a_;
        return true;
      default:
        return false;
    }
  }

  bool move(const sock_filter& step) {
    uint32_t& cell = memory_[step.k % BPF_MEMWORDS];
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        if (step.k > sizeof call_ - sizeof a_) return false;
        __builtin_memcpy(&a_, reinterpret_cast<const char*>(&call_) + step.k, sizeof a_);
        return true;
      case BPF_LD | BPF_W | BPF_LEN:
        a_ = sizeof call_;
        return true;
      case BPF_LDX | BPF_W | BPF_LEN:
        x_ = sizeof call_;
        return true;
      case BPF_LD | BPF_IMM:
        a_ = step.k;
        return true;
      case BPF_LDX | BPF_IMM:
        x_ = step.k;
        return true;
      case BPF_LD | BPF_MEM:
        a_ = cell;
        return true;
      case BPF_LDX | BPF_MEM:
        x_ = cell;
        return true;
      case BPF_ST:
        cell = a_;
        return true;
      case BPF_STX:
        cell = x_;
        return true;
      case BPF_MISC | BPF_TAX:
        x_ = a_;
        return true;
      case BPF_MISC | BPF_TXA:
        a_ = x_;
        return true;
      default:
        return false;
    }
  }

  const seccomp_data& call_;
  uint32_t a_ = 0;
  uint32_t x_ = 0;
  uint32_t memory_[BPF_MEMWORDS] = {};
};

struct SystemCallRequest {
  long number;
  long arguments[6];
};

struct SeccompFilter {
  enum class Binds : uint8_t {
    kNobody,       // the kernel refused it
    kItsThreads,   // only threads that installed a filter, since it lets them start no other
    kEveryThread,  // for all we know
  };

  // Any other answer is a fault of ours, or shows the call to a handler, tracer or supervisor.
  bool allows(const SystemCallRequest& request) const {
    // A filter may tell modules apart by address, so it gets one in ours.
    seccomp_data call{static_cast<int>(request.number),
                      kAuditArchitecture,
                      reinterpret_cast<uintptr_t>(&mix_bits),
                      {}};
    for (size_t index = 0; index < 6; ++index) call.args[index] = request.arguments[index];
    const uint32_t action = SeccompMachine(call).run(instructions, count) & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
  }

  const sock_filter* instructions;
  size_t count;
  SeccompFilter* older;
  std::atomic<Binds> binds;  // sequentially consistent, like the gate that reads it
};

}  // namespace oakum::os
