// unit/ tests parts of the allocator alone, with no preloading. It may include any layer.
#include "base/quantity.h"

#include <ctype.h>

#include <initializer_list>

#include "support/random.h"

using namespace oakum;
using test::Random;

namespace {

constexpr uint64_t kRefused = 0xdead'dead'dead'dead;

uint64_t parsed(bool (*parse)(View, uint64_t&), View text) {
  uint64_t value = kRefused;
  const bool accepted = parse(text, value);
  CHECK(accepted == (value != kRefused));  // callers keep their default in it
  return value;
}

void check_parse(bool (*parse)(View, uint64_t&), const char* text, uint64_t wanted) {
  const uint64_t value = parsed(parse, text);
  CHECK_THAT(value == wanted, "\"%s\" gave %lu, not %lu", text, value, wanted);
}

struct Unit {
  const char* name;
  uint64_t scale;
};

void check_any_spelling(bool (*parse)(View, uint64_t&), std::initializer_list<Unit> units) {
  Random random = Random::seeded();
  const auto space = [&] { return random.one_in(2) ? "" : random.one_in(2) ? " " : "\t\r\n"; };
  for (int count = 0; count < 20'000; ++count) {
    const Unit unit = units.begin()[random.below(units.size())];
    const uint64_t number = random.below(4096);
    const bool half = unit.scale != 1 && random.one_in(2);
    char text[64];
    snprintf(text, sizeof text, "%s%lu%s%s%s%s", space(), number, half ? ".5" : "", space(),
             unit.name, space());
    for (char* letter = text; *letter != '\0'; ++letter) {
      if (random.one_in(2)) *letter = static_cast<char>(toupper(*letter));
    }
    check_parse(parse, text, number * unit.scale + (half ? unit.scale / 2 : 0));
  }
}

}  // namespace

TEST(a_size_means_the_same_in_any_case_and_spacing) {
  check_any_spelling(parse_size, {{"", 1},
                                  {"b", 1},
                                  {"k", 1000},
                                  {"kib", kKiB},
                                  {"m", 1'000'000},
                                  {"mb", 1'000'000},
                                  {"mi", kMiB},
                                  {"g", 1'000'000'000},
                                  {"gib", kGiB},
                                  {"ti", 1024 * kGiB}});
}

TEST(a_duration_means_the_same_in_any_case_and_spacing) {
  check_any_spelling(parse_duration, {{"ms", 1},
                                      {"s", 1000},
                                      {"seconds", 1000},
                                      {"m", 60'000},
                                      {"min", 60'000},
                                      {"h", 3'600'000},
                                      {"d", 86'400'000}});
}

TEST(exponents_bare_fractions_and_compound_durations_are_understood) {
  check_parse(parse_size, "129e6", 129'000'000);
  check_parse(parse_size, ".5Ki", 512);
  check_parse(parse_size, "0.1G", 100'000'000);
  check_parse(parse_duration, "1h30m", 5'400'000);
  check_parse(parse_duration, "1 min 0.5 s", 60'500);
}

TEST(what_is_no_size_is_refused) {
  for (const char* text : {"", " ", ".", "Mi", "-1", "1,5Gi", "1.2.3", "1 2", "0x10", "5Mii", "5i",
                           "5MiBB", "5X", "50%", "1e", "1e999", "99999Pi", "inf", "nan"}) {
    check_parse(parse_size, text, kRefused);
  }
}

TEST(what_is_no_duration_is_refused) {
  for (const char* text : {"", "30", "s", "-5s", "5x", "1m30", "5s,", "1e30d", "5 months"}) {
    check_parse(parse_duration, text, kRefused);
  }
}

TEST(parsing_never_looks_past_the_end_of_its_text) {
  Random random = Random::seeded();
  constexpr char kAlphabet[] = "0123456789..eEmMiBsh \xff";
  for (int count = 0; count < 200'000; ++count) {
    char text[12];
    for (char& letter : text) letter = kAlphabet[random.below(sizeof kAlphabet)];
    const View start(text, random.below(sizeof text));
    const uint64_t size = parsed(parse_size, start);
    const uint64_t duration = parsed(parse_duration, start);
    text[start.size()] = '\0';
    CHECK(parsed(parse_size, start) == size && parsed(parse_duration, start) == duration);
  }
}
