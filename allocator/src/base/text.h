#pragma once

#include "base/basics.h"

namespace oakum {

// Characters owned by someone else.
class View {
 public:
  constexpr View() = default;
  constexpr View(const char* data, size_t size) : data_(data), size_(size) {}
  // NOLINTNEXTLINE(google-explicit-constructor): literals should pass as views.
  constexpr View(const char* text) : data_(text), size_(__builtin_strlen(text)) {}

  const char* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  char operator[](size_t index) const { return index < size_ ? data_[index] : '\0'; }

  View first(size_t count) const { return {data_, min(count, size_)}; }
  View after(size_t count) const { return {data_ + min(count, size_), excess(size_, count)}; }
  bool operator==(View other) const {
    return size_ == other.size_ && __builtin_memcmp(data_, other.data_, size_) == 0;
  }
  bool starts_with(View prefix) const { return first(prefix.size_) == prefix; }
  bool ends_with(View suffix) const { return after(excess(size_, suffix.size_)) == suffix; }

  bool equals_ignoring_case(View lower_case) const {
    for (size_t i = 0; i < size_; ++i) {
      const char c = data_[i];
      if ((c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c) != lower_case[i]) return false;
    }
    return size_ == lower_case.size_;
  }

  View trimmed() const {
    View rest = *this;
    while (is_space(rest[0])) rest = rest.after(1);
    while (is_space(rest[rest.size_ - 1])) --rest.size_;
    return rest;
  }

  template <typename Predicate>
  View take_while(Predicate matches) {
    size_t count = 0;
    while (count < size_ && matches(data_[count])) ++count;
    const View taken = first(count);
    *this = after(count);
    return taken;
  }

  // Removes and returns what comes before `separator`, and removes the separator too.
  View take_until(char separator) {
    const View taken = take_while([separator](char c) { return c != separator; });
    *this = after(1);
    return taken;
  }

  // Removes and returns the number after any leading space; 0 if there is none.
  uint64_t take_number(unsigned base = 10) {
    take_while(is_space);
    uint64_t value = 0;
    for (; digit_value((*this)[0]) < base; *this = after(1)) {
      value = value * base + digit_value(data_[0]);
    }
    return value;
  }

  // The rest of the first line that starts with `key`; empty if there is none.
  View field(View key) const {
    for (View rest = *this; !rest.empty();) {
      const View line = rest.take_until('\n');
      if (line.starts_with(key)) return line.after(key.size_);
    }
    return {};
  }

  static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

 private:
  static unsigned digit_value(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
  }

  const char* data_ = "";
  size_t size_ = 0;
};

// A terminated string that drops whatever does not fit.
template <size_t Capacity>
class Text {
 public:
  Text& operator<<(View text) {
    const size_t count = min(text.size(), Capacity - 1 - size_);
    __builtin_memcpy(data_ + size_, text.data(), count);
    size_ += count;
    data_[size_] = '\0';
    return *this;
  }

  Text& operator<<(uint64_t number) {
    char digits[20];
    size_t start = sizeof digits;
    do {
      digits[--start] = static_cast<char>('0' + number % 10);
      number /= 10;
    } while (number != 0);
    return *this << View(digits + start, sizeof digits - start);
  }

  const char* c_str() const { return data_; }
  View view() const { return {data_, size_}; }
  bool empty() const { return size_ == 0; }

 private:
  size_t size_ = 0;
  char data_[Capacity] = {};
};

using Path = Text<1024>;

}  // namespace oakum
