#include "spill/machine_code.h"

namespace oakum::machine_code {
namespace {

// What follows each x86-64 opcode: a ModRM operand (m), an immediate (b, w, z, v), or both (B, Z).
// The rest are prefixes (p, r), escapes (2, c, C, e), test's group (f), and what no compiler emits.
constexpr char kOperands[] =
    "mmmmbzxxmmmmbzx2mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzpxmmmmbzxxmmmmbzpx"
    "rrrrrrrrrrrrrrrr................xxemppppzZbBxxxxbbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmxmxm.xxxxxxx..x.xxxxxxxx....bz......bbbbbbbbvvvvvvvv"
    "BBw.CcBZx.xx.xxxmmmmxxxxmmmmmmmmxxxbxxxxzzxbxxxxpxpp.xffxxxx.xmm";
static_assert(sizeof kOperands == 257);

constexpr unsigned kTwoBytes = 0x100;
constexpr unsigned kSyscall = kTwoBytes | 0x05;
constexpr unsigned kVector = 0x200;

char operands_in_map(unsigned map, uint8_t opcode) {
  if (map != 1) return map == 3 ? 'B' : 'm';
  if (opcode >= 0x80 && opcode <= 0x8f) return 'z';
  if ((opcode >= 0x70 && opcode <= 0x73) || (opcode >= 0xc4 && opcode <= 0xc6) || opcode == 0xa4 ||
      opcode == 0xac || opcode == 0xba || opcode == 0xc2) {
    return 'B';
  }
  const bool stands_alone = (opcode >= 0x05 && opcode <= 0x0b) || opcode == 0x31 ||
                            opcode == 0x77 || opcode == 0xa2 || (opcode >= 0xc8 && opcode <= 0xcf);
  return stands_alone ? '.' : 'm';
}

struct Instruction {
  unsigned opcode;
  bool is_usual;
  bool has_two_registers;  // `rm` is a register, and not memory
  unsigned reg;
  unsigned rm;  // or the register in the opcode
  int32_t immediate;
};

class Decoder {
 public:
  Decoder(const uint8_t* code, size_t from, size_t end) : code_(code), next_(from), end_(end) {}

  size_t position() const { return next_; }

  Instruction take() {
    unsigned rex = 0;
    bool is_short = false;
    uint8_t opcode = take_byte();
    for (; kOperands[opcode] == 'p' || kOperands[opcode] == 'r'; opcode = take_byte()) {
      rex = kOperands[opcode] == 'r' ? opcode : 0;
      is_short |= opcode == 0x66;
    }
    Instruction found{opcode, opcode != 0, false, 0, (opcode & 7) | (rex & 1) << 3, 0};
    char operands = follow_escape(found.opcode);
    found.is_usual &= operands != 'x';
    if (operands == 'm' || operands == 'B' || operands == 'Z' || operands == 'f') {
      take_operand(rex, found);
    }
    if (operands == 'f' && found.reg % 8 < 2) operands = opcode == 0xf6 ? 'b' : 'z';
    size_t bytes = operands == 'b' || operands == 'B' ? 1 : 0;
    if (operands == 'z' || operands == 'Z' || operands == 'v') bytes = is_short ? 2 : 4;
    if (operands == 'w') bytes = 2;
    uint32_t immediate = 0;
    for (size_t index = 0; index < bytes; ++index) immediate |= uint32_t{take_byte()} << 8 * index;
    found.immediate = static_cast<int32_t>(immediate);
    if (operands == 'v' && (rex & 8) != 0) next_ += 4;
    return found;
  }

 private:
  uint8_t take_byte() { return next_++ < end_ ? code_[next_ - 1] : 0; }

  char follow_escape(unsigned& opcode) {
    const char kind = kOperands[opcode];
    unsigned map = 1;
    if (kind == 'C' || kind == 'e') {
      map = take_byte() & 7;
    } else if (kind != '2' && kind != 'c') {
      return kind;
    }
    if (kind != '2') next_ += kind == 'e' ? 2 : 1;
    uint8_t last = take_byte();
    if (kind == '2' && (last == 0x38 || last == 0x3a)) {
      map = last == 0x38 ? 2 : 3;
      last = take_byte();
    }
    opcode = kind == '2' && map == 1 ? kTwoBytes | last : kVector;
    return operands_in_map(map, last);
  }

  void take_operand(unsigned rex, Instruction& found) {
    const uint8_t byte = take_byte();
    const unsigned mode = byte >> 6;
    found.has_two_registers = mode == 3;
    found.reg = (byte >> 3 & 7) | (rex & 4) << 1;
    found.rm = (byte & 7) | (rex & 1) << 3;
    if (mode == 3) return;
    const unsigned base = (byte & 7) == 4 ? take_byte() & 7 : byte & 7;
    if (mode == 1) ++next_;
    if (mode == 2 || (mode == 0 && base == 5)) next_ += 4;
  }

  const uint8_t* code_;
  size_t next_;
  size_t end_;
};

// The constants in the registers, if the instructions ran in the order in which they stand.
class Registers {
 public:
  Registers() {
    for (long& value : values_) value = kAnyCall;
  }

  long call_number() const { return values_[0]; }

  void run(const Instruction& step) {
    const unsigned opcode = step.opcode;
    const bool is_group = opcode == 0xff && step.reg % 8 >= 2 && step.reg % 8 <= 5;
    if (opcode == 0xc3 || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb || is_group) {
      leave_block();
    } else if ((opcode & ~7U) == 0xb8 || (opcode == 0xc7 && step.has_two_registers)) {
      values_[step.rm] = max<long>(step.immediate, kAnyCall);
    } else if ((opcode == 0x31 || opcode == 0x33) && step.has_two_registers &&
               step.reg == step.rm) {
      values_[step.reg] = 0;
    } else if (opcode == 0x89 && step.has_two_registers) {
      values_[step.rm] = values_[step.reg];
    } else if (opcode == 0x8b || opcode == 0x63) {
      values_[step.reg] = step.has_two_registers ? values_[step.rm] : kAnyCall;
    } else if (opcode == 0x8d || (opcode & ~15U) == (kTwoBytes | 0x40) ||
               (opcode & ~9U) == (kTwoBytes | 0xb6)) {
      values_[step.reg] = kAnyCall;  // lea, cmov, movzx and movsx
    } else if (opcode == 0x6a) {
      pushed_ = step.immediate;
    } else if ((opcode & ~7U) == 0x58) {
      // Any other register is being restored on the way out, which leads to no call.
      if (step.rm == 0 || pushed_ != kAnyCall) values_[step.rm] = pushed_;
      pushed_ = kAnyCall;
    } else if (opcode == kSyscall || opcode == 0x05 ||
               (opcode == 0x83 && step.has_two_registers && step.rm == 0 && step.reg != 7)) {
      values_[0] = kAnyCall;
    }
  }

 private:
  // Only loops that wait on a futex keep their number in a register from one block to the next.
  void leave_block() {
    constexpr long kFutex = 202;
    for (long& value : values_) value = value == kFutex ? value : kAnyCall;
  }

  long values_[16] = {};
  long pushed_ = kAnyCall;
};

// Decoding from any byte falls into step within a few instructions.
void visit_if_x86_call(const uint8_t* code, size_t at, Visit visit, void* context) {
  // Data can lie among the code, so a call counts only after what a compiler would put before it.
  constexpr size_t kUsualBeforeConstant = 4;
  constexpr size_t kUsualBeforeVariable = 24;
  constexpr size_t kLongestSinceMove = 12;
  constexpr long kMostNumbers = 1024;
  Decoder decoder(code, excess(at, kLookBackBytes), at + 2);
  Registers registers;
  size_t usual_in_a_row = at < kLookBackBytes ? kUsualBeforeVariable : 0;
  size_t since_move = kLongestSinceMove;
  while (decoder.position() < at) {
    const Instruction step = decoder.take();
    usual_in_a_row = step.is_usual ? usual_in_a_row + 1 : 0;
    since_move = step.opcode == 0x89 || step.opcode == 0x8b ? 0 : since_move + 1;
    registers.run(step);
  }
  const long number = registers.call_number();
  const bool is_code =
      number == kAnyCall ? usual_in_a_row >= kUsualBeforeVariable && since_move < kLongestSinceMove
                         : usual_in_a_row >= kUsualBeforeConstant && number < kMostNumbers;
  if (decoder.position() == at && is_code) visit(context, number);
}

uint32_t word_at(const uint8_t* code, size_t offset) {
  uint32_t word = 0;
  __builtin_memcpy(&word, code + offset, sizeof word);
  return word;
}

long arm64_number_before(const uint8_t* code, size_t at) {
  constexpr size_t kNumberRegister = 8;
  for (size_t back = 4; back <= min<size_t>(at, 128); back += 4) {
    const uint32_t word = word_at(code, at - back);
    if ((word & 0x7fe0'001f) == (0x5280'0000 | kNumberRegister)) return word >> 5 & 0xffff;  // movz
    const bool is_conditional_branch = word >> 24 == 0x54;
    if ((word & 31) == kNumberRegister && !is_conditional_branch) break;
    if ((word & 0x7c00'0000) == 0x1400'0000 || word >> 25 == 0x6b) break;  // a jump or a return
  }
  return kAnyCall;
}

}  // namespace

void for_each_x86_call(const uint8_t* code, size_t from, size_t end, Visit visit, void* context) {
  constexpr uint64_t kOnes = 0x0101'0101'0101'0101;
  for (size_t at = from; at + 2 <= end; ++at) {
    // Eight places at once: a zero byte is where both bytes of the opcode match.
    for (uint64_t first = 0, second = 0; at + 9 <= end; at += 8) {
      __builtin_memcpy(&first, code + at, 8);
      __builtin_memcpy(&second, code + at + 1, 8);
      const uint64_t differs = (first ^ 0x0f * kOnes) | (second ^ 0x05 * kOnes);
      if (((differs - kOnes) & ~differs & 0x80 * kOnes) != 0) break;
    }
    if (at + 2 <= end && code[at] == 0x0f && code[at + 1] == 0x05) {
      visit_if_x86_call(code, at, visit, context);
    }
  }
}

void for_each_arm64_call(const uint8_t* code, size_t from, size_t end, Visit visit, void* context) {
  constexpr uint32_t kSupervisorCall = 0xd400'0001;
  for (size_t at = round_up(from, 4); at + 4 <= end; at += 4) {
    if (word_at(code, at) == kSupervisorCall) visit(context, arm64_number_before(code, at));
  }
}

}  // namespace oakum::machine_code
