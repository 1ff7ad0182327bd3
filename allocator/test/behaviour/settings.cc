// Settings as people type them. A bad one costs one warning, and never the program.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

// Runs a program that grows, forks a child that grows too, and prints its settings on one line.
void check_setting(const char* variable, const char* value, const char* effect, bool warns) {
  const Outcome outcome = run_scenario("print_settings", variable, value);
  const char* last_line = outcome.errors;
  if (warns) {
    char opening[64];
    snprintf(opening, sizeof opening, "oakum: %s=", variable);
    CHECK_THAT(strstr(outcome.errors, opening) == outcome.errors, "%s=%s gave no warning: %s",
               variable, value, outcome.errors);
    last_line = strchr(outcome.errors, '\n') + 1;
  }
  CHECK_THAT(outcome.wait_status == 0 && strstr(last_line, "mode=") == last_line &&
                 strstr(last_line, effect) != nullptr,
             "%s=%s should give %s: %s", variable, value, effect, outcome.errors);
}

void check_accepted(const char* variable, const char* value, const char* effect) {
  check_setting(variable, value, effect, false);
}

void check_warns_once(const char* variable, const char* value, const char* effect) {
  check_setting(variable, value, effect, true);
}

const char* default_limit() {
  struct statfs disk {};
  const char* directory = getenv("OAKUM_SPILL_DIR");
  CHECK(directory != nullptr && statfs(directory, &disk) == 0);
  static char text[32];
  const size_t quarter_mib = disk.f_blocks * disk.f_bsize / 4 / kMiB;
  snprintf(text, sizeof text, "limit=%lu;", (quarter_mib < 16384 ? quarter_mib : 16384) * kMiB);
  return text;
}

}  // namespace

SCENARIO(print_settings) {
  grow_heap();
  CHECK(succeeds(start_child(grow_heap)));
  CHECK(eventually([] { return totals().uptime_ms != 0; }));
  const abi::Totals now = next_totals();  // by when the spill file is open
  fprintf(stderr, "mode=%s target=%lu; stale=%lu; limit=%lu;\n",
          now.mode == abi::Mode::kObserve ? "observe" : "tolerate",
          now.target_source == abi::TargetSource::kSetting ? now.memory_target_bytes : 0,
          now.stale_after_ms, now.spill_limit_bytes);
}

TEST(empty_settings_mean_the_defaults) {
  constexpr const char* kVariables[] = {
      "OAKUM_MODE",        "OAKUM_MEMORY_TARGET",    "OAKUM_STALE_AFTER",
      "OAKUM_SPILL_LIMIT", "OAKUM_SPILL_ENCRYPTION", "OAKUM_QUARANTINE"};
  char defaults[96];
  snprintf(defaults, sizeof defaults, "mode=tolerate target=0; stale=120000; %s", default_limit());
  for (const char* variable : kVariables) check_accepted(variable, " ", defaults);
  // With nothing named, no file is opened.
  check_accepted("OAKUM_SPILL_DIR", " ", "mode=tolerate target=0; stale=120000; limit=0;");
}

TEST(case_spaces_quotes_and_line_ends_do_not_matter) {
  check_accepted("OAKUM_MODE", "Observe\r", "mode=observe");
  check_accepted("OAKUM_MODE", "'TOLERATE'", "mode=tolerate");
  check_accepted("OAKUM_MEMORY_TARGET", "\"512Mi\"\r\n", "target=536870912;");
  check_accepted("OAKUM_MEMORY_TARGET", " 512 mb", "target=512000000;");
  check_accepted("OAKUM_SPILL_LIMIT", "1.5GiB", "limit=1610612736;");
  check_accepted("OAKUM_STALE_AFTER", "1m30S\n", "stale=90000;");
  check_accepted("OAKUM_QUARANTINE", "False", "mode=tolerate");
}

TEST(a_bad_size_or_duration_warns_once_and_gets_the_default) {
  check_warns_once("OAKUM_MEMORY_TARGET", "lots", "target=0;");
  check_warns_once("OAKUM_MEMORY_TARGET", "-1Gi", "target=0;");
  check_warns_once("OAKUM_MEMORY_TARGET", "80%", "target=0;");
  check_warns_once("OAKUM_SPILL_LIMIT", "1,5Gi", default_limit());
  check_warns_once("OAKUM_STALE_AFTER", "30", "stale=120000;");
  check_warns_once("OAKUM_STALE_AFTER", "0s", "stale=120000;");
  check_warns_once("OAKUM_STALE_AFTER", "15d", "stale=120000;");
}

TEST(a_target_under_a_mebibyte_applies_with_a_warning) {
  check_warns_once("OAKUM_MEMORY_TARGET", "512", "target=512;");
  check_warns_once("OAKUM_MEMORY_TARGET", "1M", "target=1000000;");
  check_accepted("OAKUM_MEMORY_TARGET", "1Mi", "target=1048576;");
  check_accepted("OAKUM_MEMORY_TARGET", "0", "target=0;");
}

TEST(a_misspelt_mode_warns_once_and_keeps_the_heap_off_the_disk) {
  check_warns_once("OAKUM_MODE", "obsreve", "mode=observe");
}

TEST(an_overlong_value_warns_once) {
  static char value[100'000];
  memset(value, '9', sizeof value - 1);
  check_warns_once("OAKUM_MEMORY_TARGET", value, "target=0;");
  check_warns_once("OAKUM_SPILL_DIR", value, "mode=tolerate");
}
