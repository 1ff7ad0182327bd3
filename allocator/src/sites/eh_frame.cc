#include "sites/eh_frame.h"

#include "sites/table_reader.h"

namespace oakum::sites {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFramePointerRegister = 6;
constexpr uint64_t kStackPointerRegister = 7;
#else
constexpr uint64_t kFramePointerRegister = 29;
constexpr uint64_t kStackPointerRegister = 31;
#endif

constexpr size_t kLargestEntryBytes = kMiB;

// What a common information entry says about the functions that share it.
struct Common {
  uint64_t code_factor;
  int64_t data_factor;
  uint64_t return_register;
  uint8_t address_encoding;
  bool has_augmentation;
  uintptr_t program;
  uintptr_t end;
};

// Returns where the entry ends.
uintptr_t read_length(TableReader& reader) {
  const uint64_t length = reader.fixed(4);
  if (length == 0 || length > kLargestEntryBytes) reader.fail();
  return reader.position + length;
}

Common read_common(TableReader& reader) {
  Common common{};
  common.end = read_length(reader);
  if (reader.fixed(4) != 0) reader.fail();
  const uint8_t version = reader.byte();
  uint8_t letters[8] = {};
  for (size_t i = 0; (letters[i] = reader.byte()) != 0; ++i) {
    if (i == sizeof letters - 2) reader.fail();
  }
  common.code_factor = reader.unsigned_leb();
  common.data_factor = reader.signed_leb();
  common.return_register = version == 1 ? reader.byte() : reader.unsigned_leb();
  common.has_augmentation = letters[0] == 'z';
  const uint64_t augmentation_bytes = common.has_augmentation ? reader.unsigned_leb() : 0;
  common.program = reader.position + augmentation_bytes;
  for (const uint8_t letter : letters) {
    if (letter == 'R') common.address_encoding = reader.byte();
    if (letter == 'P') reader.encoded(reader.byte());
    if (letter == 'L') reader.byte();
    if (letter == 'S') reader.fail();  // a signal frame
  }
  return common;
}

// Runs call frame instructions, tracking only what a Step holds.
class Interpreter {
 public:
  Interpreter(TableReader& reader, const Common& common) : reader_(reader), common_(common) {}

  Step run(uintptr_t program, uintptr_t end, uintptr_t function_start, uintptr_t target) {
    execute(common_.program, common_.end, ~uintptr_t{0});
    initial_ = row_;
    location_ = function_start;
    execute(program, end, target);
    return reader_.ok() && row_.return_address_offset != 0 ? row_ : Step{};
  }

 private:
  enum Operation : uint8_t {
    kNop = 0x00,
    kAdvance1 = 0x02,
    kAdvance2,
    kAdvance4,
    kOffsetExtended,
    kRestoreExtended,
    kUndefined,
    kSameValue,
    kRegister,
    kRememberState,
    kRestoreState,
    kDefineCfa,
    kDefineCfaRegister,
    kDefineCfaOffset,
    kDefineCfaExpression,
    kExpression,
    kOffsetExtendedSigned,
    kDefineCfaSigned,
    kDefineCfaOffsetSigned,
    kValueExpression = 0x16,
    kToggleSigning = 0x2d,
    kArgumentsSize = 0x2e,
    kAdvance = 0x40,  // these three keep an operand in their low six bits
    kOffset = 0x80,
    kRestore = 0xc0,
  };

  void execute(uintptr_t program, uintptr_t end, uintptr_t target) {
    for (reader_.position = program;
         reader_.ok() && reader_.position < end && location_ <= target;) {
      const uint8_t code = reader_.byte();
      apply(code >= kAdvance ? code & 0xc0 : code, code & 0x3f);
    }
  }

  void apply(uint8_t operation, uint64_t operand) {
    switch (operation) {
      case kAdvance1:
      case kAdvance2:
      case kAdvance4:
        operand = reader_.fixed(size_t{1} << (operation - kAdvance1));
        [[fallthrough]];
      case kAdvance:
        location_ += operand * common_.code_factor;
        return;
      case kOffsetExtended:
        operand = reader_.unsigned_leb();
        [[fallthrough]];
      case kOffset:
        return save(operand, static_cast<int64_t>(reader_.unsigned_leb()) * common_.data_factor);
      case kOffsetExtendedSigned:
        operand = reader_.unsigned_leb();
        return save(operand, reader_.signed_leb() * common_.data_factor);
      case kRestoreExtended:
        operand = reader_.unsigned_leb();
        [[fallthrough]];
      case kRestore:
        return save(operand, operand == kFramePointerRegister ? initial_.frame_pointer_offset
                                                              : initial_.return_address_offset);
      case kUndefined:
      case kSameValue:
        return save(reader_.unsigned_leb(), 0);
      case kRegister:
        save(reader_.unsigned_leb(), 0);
        [[fallthrough]];
      case kArgumentsSize:
        reader_.unsigned_leb();
        return;
      case kExpression:
      case kValueExpression:
        save(reader_.unsigned_leb(), 0);
        return skip_block();
      case kRememberState:
        if (depth_ == kMaxDepth) return reader_.fail();
        remembered_[depth_++] = row_;
        return;
      case kRestoreState:
        if (depth_ == 0) return reader_.fail();
        row_ = remembered_[--depth_];
        return;
      case kNop:
      case kToggleSigning:
        return;
      default:
        return define_cfa(operation);
    }
  }

  void define_cfa(uint8_t operation) {
    if (operation == kDefineCfa || operation == kDefineCfaSigned ||
        operation == kDefineCfaRegister) {
      const uint64_t number = reader_.unsigned_leb();
      row_.base = Step::kOutermost;
      if (number == kStackPointerRegister) row_.base = Step::kStackPointer;
      if (number == kFramePointerRegister) row_.base = Step::kFramePointer;
    }
    if (operation == kDefineCfa || operation == kDefineCfaOffset) {
      row_.cfa_offset = static_cast<int32_t>(reader_.unsigned_leb());
    } else if (operation == kDefineCfaSigned || operation == kDefineCfaOffsetSigned) {
      row_.cfa_offset = static_cast<int32_t>(reader_.signed_leb() * common_.data_factor);
    } else if (operation == kDefineCfaExpression) {
      row_.base = Step::kOutermost;
      skip_block();
    } else if (operation != kDefineCfaRegister) {
      reader_.fail();
    }
  }

  void save(uint64_t number, int64_t offset) {
    if (number == common_.return_register)
      row_.return_address_offset = static_cast<int32_t>(offset);
    if (number == kFramePointerRegister) row_.frame_pointer_offset = static_cast<int32_t>(offset);
  }

  void skip_block() {
    const uint64_t bytes = reader_.unsigned_leb();
    reader_.position += min<uint64_t>(bytes, kLargestEntryBytes);
  }

  static constexpr size_t kMaxDepth = 4;

  TableReader& reader_;
  const Common& common_;
  uintptr_t location_ = 0;
  Step row_{};
  Step initial_{};
  Step remembered_[kMaxDepth] = {};
  size_t depth_ = 0;
};

// Leaves the reader at the entry of the last function that starts at or before `target`.
void seek_function(TableReader& reader, uintptr_t target) {
  constexpr uint8_t kPairsOfOffsets = 0x3b;
  const uintptr_t header = reader.position;
  const uint8_t version = reader.byte();
  const uint8_t pointer_encoding = reader.byte();
  const uint8_t count_encoding = reader.byte();
  if (reader.byte() != kPairsOfOffsets || version != 1) reader.fail();
  reader.encoded(pointer_encoding);
  size_t high = static_cast<uint32_t>(reader.encoded(count_encoding));
  if (high == 0) reader.fail();
  const uintptr_t table = reader.position;
  size_t low = 0;
  while (high - low > 1) {
    const size_t middle = (low + high) / 2;
    reader.position = table + 8 * middle;
    (header + reader.signed32() <= target ? low : high) = middle;
  }
  reader.position = table + 8 * low + 4;
  reader.position = header + reader.signed32();
}

}  // namespace

Step find_step(uintptr_t eh_frame_header, uintptr_t pc) {
  const uintptr_t target = pc - 1;  // the call may be its function's last instruction
  TableReader reader(eh_frame_header);
  seek_function(reader, target);
  const uintptr_t end = read_length(reader);
  const uintptr_t link = reader.position;
  reader.position = link - reader.fixed(4);
  const Common common = read_common(reader);

  reader.position = link + 4;
  const uintptr_t start = reader.encoded(common.address_encoding);
  if (target - start >= reader.encoded(common.address_encoding & 0x0f)) return {};
  const uint64_t augmentation_bytes = common.has_augmentation ? reader.unsigned_leb() : 0;
  return Interpreter(reader, common).run(reader.position + augmentation_bytes, end, start, target);
}

}  // namespace oakum::sites
