#include "base/quantity.h"

namespace oakum {
namespace {

constexpr double kLargestValue = 4e18;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

bool take_decimal(View& text, double& value) {
  const View whole = text.take_while(is_digit);
  View fraction;
  if (text[0] == '.') {
    text = text.after(1);
    fraction = text.take_while(is_digit);
  }
  value = 0;
  double divisor = 1;
  for (size_t i = 0; i < whole.size(); ++i) value = value * 10 + (whole[i] - '0');
  for (size_t i = 0; i < min<size_t>(fraction.size(), 12); ++i) {
    value = value * 10 + (fraction[i] - '0');
    divisor *= 10;
  }
  value /= divisor;
  // YAML tools print a large number as 1e+09.
  const size_t mark = text[1] == '+' ? 2 : 1;
  if ((text[0] | 0x20) == 'e' && is_digit(text[mark])) {
    text = text.after(mark);
    if (is_digit(text[1]) && is_digit(text[2])) return false;
    for (uint64_t exponent = text.take_number(); exponent != 0; --exponent) value *= 10;
  }
  return !whole.empty() || !fraction.empty();
}

// 0 for an unknown unit.
double bytes_per(View unit) {
  if ((unit[unit.size() - 1] | 0x20) == 'b') unit = unit.first(unit.size() - 1);
  if (unit.empty()) return 1;
  const bool binary = unit.after(1).equals_ignoring_case("i");
  if (!binary && unit.size() != 1) return 0;
  double scale = 1;
  for (const char* prefix = "kmgtp"; *prefix != '\0'; ++prefix) {
    scale *= binary ? 1024 : 1000;
    if ((unit[0] | 0x20) == *prefix) return scale;
  }
  return 0;
}

double millis_per(View unit) {
  static constexpr struct {
    char names[32];
    double millis;
  } kUnits[] = {{"ms", 1},
                {"s sec secs second seconds", 1e3},
                {"m min mins minute minutes", 6e4},
                {"h hr hrs hour hours", 3.6e6},
                {"d day days", 8.64e7}};
  for (const auto& known : kUnits) {
    for (View names = known.names; !names.empty();) {
      if (unit.equals_ignoring_case(names.take_until(' '))) return known.millis;
    }
  }
  return 0;
}

bool to_integer(double value, uint64_t& result) {
  if (!(value <= kLargestValue)) return false;
  result = static_cast<uint64_t>(value + 0.25);
  return true;
}

}  // namespace

bool parse_size(View text, uint64_t& bytes) {
  text = text.trimmed();
  double value = 0;
  if (!take_decimal(text, value)) return false;
  const double scale = bytes_per(text.trimmed());
  return scale != 0 && to_integer(value * scale, bytes);
}

bool parse_duration(View text, Millis& duration) {
  double total = 0;
  do {
    text = text.trimmed();
    double value = 0;
    if (!take_decimal(text, value)) return false;
    text = text.trimmed();
    const double scale = millis_per(text.take_while(is_letter));
    if (scale == 0) return false;
    total += value * scale;
  } while (!text.empty());
  return to_integer(total, duration);
}

}  // namespace oakum
