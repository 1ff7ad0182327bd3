#include "exact/format.h"

#include <initializer_list>

#include "exact/access.h"

namespace oakum::exact {
namespace {

constexpr size_t kMostArguments = 128;
constexpr size_t kNoArgument = ~size_t{0};

struct Conversion {
  size_t argument = kNoArgument;
  size_t width_argument = kNoArgument;
  size_t precision_argument = kNoArgument;
  size_t width = 0;
  size_t precision = kNoLimit;
  int longs = 0;  // 1 for l, 2 for ll or L, -1 for h and -2 for hh
  bool allocates = false;
  char letter = '\0';

  bool is_floating() const { return is_one_of("aAeEfFgG", letter); }
  bool is_wide() const { return longs > 0 || letter == 'S' || letter == 'C'; }
  size_t integer_bytes() const { return longs > 0 ? sizeof(long) : sizeof(int) >> -longs; }

  static bool is_one_of(const char* set, char wanted) {
    while (*set != '\0' && *set != wanted) ++set;
    return *set != '\0';
  }
};

class Format {
 public:
  Format(const char* text, bool scanning) : at_(text), scanning_(scanning) {}

  // False at the end, and at a conversion that is not libc's, whose arguments cannot be told.
  bool next(Conversion& conversion) {
    while (*at_ != '\0' && *at_ != '%') ++at_;
    if (!take('%')) return false;
    conversion = {};
    const size_t position = take_position();
    const bool suppressed = scanning_ && take('*');
    while (Conversion::is_one_of("-+ #0'I", *at_)) ++at_;
    take_bound(conversion.width, conversion.width_argument);
    if (take('.')) take_bound(conversion.precision, conversion.precision_argument);
    conversion.allocates = scanning_ && take('m');
    for (; Conversion::is_one_of("hlLqjzZt", *at_); ++at_) {
      const int step = *at_ == 'h' ? -1 : 1 + Conversion::is_one_of("Lq", *at_);
      conversion.longs = clamp(conversion.longs + step, -2, 2);
    }
    if (!Conversion::is_one_of("%mdiouxXbBaAeEfFgGcCsSpn[", *at_)) return false;
    conversion.letter = *at_++;
    if (conversion.letter == '[') skip_set();
    if (!suppressed && conversion.letter != '%' && conversion.letter != 'm') {
      conversion.argument = or_next(position);
    }
    return true;
  }

 private:
  bool take(char wanted) {
    if (*at_ != wanted) return false;
    ++at_;
    return true;
  }

  size_t take_number() {
    size_t number = 0;
    for (; *at_ >= '0' && *at_ <= '9'; ++at_) number = number * 10 + (*at_ - '0');
    return number;
  }

  // As in "%2$s".
  size_t take_position() {
    const char* before = at_;
    const size_t number = take_number();
    if (take('$')) return number - 1;
    at_ = before;
    return kNoArgument;
  }

  void take_bound(size_t& number, size_t& argument) {
    if (take('*')) {
      argument = or_next(take_position());
    } else {
      number = take_number();
    }
  }

  void skip_set() {
    take('^');
    take(']');
    while (*at_ != '\0' && *at_++ != ']') {
    }
  }

  size_t or_next(size_t position) { return position != kNoArgument ? position : next_argument_++; }

  const char* at_;
  bool scanning_;
  size_t next_argument_ = 0;
};

// A format may name its arguments in any order, so all their types are needed before any is taken.
class Arguments {
 public:
  Arguments(Format format, bool all_pointers, va_list list) {
    enum class Type : uint8_t { kWord, kDouble, kLongDouble } types[kMostArguments] = {};
    for (Conversion each; format.next(each);) {
      for (const size_t index : {each.argument, each.width_argument, each.precision_argument}) {
        if (index < kMostArguments) count_ = max(count_, index + 1);
      }
      if (!all_pointers && each.is_floating() && each.argument < kMostArguments) {
        types[each.argument] = each.longs == 2 ? Type::kLongDouble : Type::kDouble;
      }
    }
    va_list rest;
    va_copy(rest, list);
    for (size_t i = 0; i < count_; ++i) {
      words_[i] = types[i] == Type::kWord ? va_arg(rest, uintptr_t) : 0;
      if (types[i] == Type::kDouble) va_arg(rest, double);
      if (types[i] == Type::kLongDouble) va_arg(rest, long double);
    }
    va_end(rest);
  }

  void* pointer(size_t index) const { return index < count_ ? pointer_to(words_[index]) : nullptr; }
  int integer(size_t index) const { return static_cast<int>(address_of(pointer(index))); }

 private:
  size_t count_ = 0;
  uintptr_t words_[kMostArguments];  // NOLINT: only the first count_ are read
};

void record_assignment(const Conversion& conversion, void* target) {
  const size_t unit = conversion.is_wide() ? sizeof(wchar_t) : 1;
  if (conversion.allocates || conversion.letter == 'p') {
    record_write(target, sizeof(void*));
  } else if (Conversion::is_one_of("sS[", conversion.letter)) {
    (conversion.is_wide() ? record_wide_string : record_string)(target, Access::kWrite, kNoLimit);
  } else if (Conversion::is_one_of("cC", conversion.letter)) {
    record_write(target, max<size_t>(conversion.width, 1) * unit);
  } else if (conversion.is_floating()) {
    record_write(target, sizeof(float) << max(conversion.longs, 0));
  } else {
    record_write(target, conversion.integer_bytes());
  }
}

}  // namespace

void record_printed(const char* text, va_list list) {
  if (text == nullptr) return;
  record_string(text, Access::kRead);
  Format format(text, false);
  const Arguments arguments(format, false, list);
  for (Conversion each; format.next(each);) {
    const void* pointer = arguments.pointer(each.argument);
    if (each.letter == 'n') record_write(pointer, each.integer_bytes());
    if (each.letter != 's' && each.letter != 'S') continue;
    if (each.precision_argument != kNoArgument) {
      const int precision = arguments.integer(each.precision_argument);
      each.precision = precision < 0 ? kNoLimit : precision;
    }
    (each.is_wide() ? record_wide_string : record_string)(pointer, Access::kRead, each.precision);
  }
}

void record_scanned(const char* text, va_list list, int assigned) {
  if (text == nullptr) return;
  record_string(text, Access::kRead);
  Format format(text, true);
  const Arguments arguments(format, true, list);
  for (Conversion each; format.next(each);) {
    if (each.argument == kNoArgument) continue;
    if (each.letter != 'n' && assigned-- <= 0) return;
    record_assignment(each, arguments.pointer(each.argument));
  }
}

}  // namespace oakum::exact
