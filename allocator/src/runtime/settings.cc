#include "runtime/settings.h"

#include <stdlib.h>
#include <sys/auxv.h>

#include "base/quantity.h"
#include "os/report.h"
#include "os/syscall.h"

namespace oakum::runtime {

Settings settings;

namespace {

// Without surrounding space, or the quotes that an env file leaves in. Empty means unset.
View setting(const char* name) {
  const char* raw = getauxval(AT_SECURE) == 0 ? getenv(name) : nullptr;
  const View value = View(raw != nullptr ? raw : "").trimmed();
  const bool quoted = (value[0] == '"' || value[0] == '\'') && value[value.size() - 1] == value[0];
  return quoted ? value.first(value.size() - 1).after(1).trimmed() : value;
}

void reject(const char* name, View advice) {
  Text<400> message;
  os::warn((message << name << "=\"" << setting(name).first(80) << "\" " << advice).view());
}

bool is_one_of(View value, View words) {
  bool found = false;
  while (!words.empty()) found |= value.equals_ignoring_case(words.take_until(' '));
  return found;
}

bool says_no(View value) { return is_one_of(value, "false 0 no off"); }

// Whoever sets it at all most likely wants it off.
bool load_compact() {
  const View value = setting("OAKUM_COMPACT");
  if (value.empty() || is_one_of(value, "true 1 yes on")) return true;
  if (!says_no(value)) reject("OAKUM_COMPACT", "is neither true nor false; using false");
  return false;
}

void load_mode() {
  const View mode = setting("OAKUM_MODE");
  settings.mode = abi::Mode::kTolerate;
  if (mode.equals_ignoring_case("reclaim")) {
    reject("OAKUM_MODE", "is not in this release; using tolerate");
  } else if (!mode.empty() && !mode.equals_ignoring_case("tolerate")) {
    // A misspelt "observe" must not put the heap on disk.
    settings.mode = abi::Mode::kObserve;
    if (!mode.equals_ignoring_case("observe")) {
      reject("OAKUM_MODE", "is neither observe nor tolerate; using observe");
    }
  }
  const View quarantine = setting("OAKUM_QUARANTINE");
  if (!quarantine.empty() && !says_no(quarantine)) {
    reject("OAKUM_QUARANTINE", "is not in this release; freed memory is not quarantined");
  }
}

uint64_t load_size(const char* name, uint64_t fallback) {
  uint64_t bytes = fallback;
  const View value = setting(name);
  if (!value.empty() && !parse_size(value, bytes)) {
    reject(name, "is not a size such as 512Mi; ignoring it");
  }
  return bytes;
}

Millis load_stale_after() {
  constexpr Millis kDefault = kEager ? 20 : 120 * kSecond;
  constexpr Millis kLongest = kSecond * 3600 * 24 * 14;
  Millis duration = kDefault;
  const View value = setting("OAKUM_STALE_AFTER");
  if (value.empty() || (parse_duration(value, duration) && duration != 0 && duration <= kLongest)) {
    return duration;
  }
  reject("OAKUM_STALE_AFTER",
         "is not a duration from 1ms to 14d with a unit, such as 30s; using 2m");
  return kDefault;
}

// Made absolute now, since the program may change directory before we use it.
void load_directory(const char* name, View fallback, Path& path) {
  constexpr size_t kLongest = 480;
  View value = setting(name);
  if (value.size() > kLongest) reject(name, "is longer than 480 bytes; ignoring it");
  if (value.empty() || value.size() > kLongest) value = fallback;
  char current[kLongest] = {};
  if (!value.empty() && value[0] != '/' && os::call(SYS_getcwd, current, sizeof current) > 0) {
    path << current << "/";
  }
  path << value;
}

}  // namespace

void load_settings() {
  load_mode();
  settings.memory_target_bytes = load_size("OAKUM_MEMORY_TARGET", 0);
  settings.spill_limit_bytes = load_size("OAKUM_SPILL_LIMIT", kNoLimit);
  settings.stale_after = load_stale_after();
  settings.compact = load_compact();
  load_directory("OAKUM_SPILL_DIR", "/var/tmp", settings.spill_directory);
  load_directory("OAKUM_STATS_DIR", "", settings.stats_directory);
}

}  // namespace oakum::runtime
