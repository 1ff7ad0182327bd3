#include "service/settings.h"

#include <stdlib.h>
#include <sys/auxv.h>

#include "base/quantity.h"
#include "os/report.h"
#include "os/syscall.h"

namespace oakum {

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

bool says_yes(View value) { return is_one_of(value, "true 1 yes on"); }
bool says_no(View value) { return is_one_of(value, "false 0 no off"); }

// Each switch is safest off.
bool load_switch(const char* name, bool when_unset) {
  const View value = setting(name);
  if (value.empty()) return when_unset;
  if (!says_yes(value) && !says_no(value)) reject(name, "is neither true nor false; using false");
  return says_yes(value);
}

abi::Mode load_mode() {
  const View mode = setting("OAKUM_MODE");
  if (mode.empty() || mode.equals_ignoring_case("tolerate")) return abi::Mode::kTolerate;
  if (mode.equals_ignoring_case("reclaim")) return abi::Mode::kReclaim;
  // A misspelt "observe" must not put the heap on disk.
  if (!mode.equals_ignoring_case("observe")) {
    reject("OAKUM_MODE", "is not observe, tolerate or reclaim; using observe");
  }
  return abi::Mode::kObserve;
}

// OAKUM_COMPACT=false promises that there is no pause, unless something else asks for one.
ScanSetting load_scan() {
  const View value = setting("OAKUM_SCAN");
  if (value.empty()) return settings.compact ? ScanSetting::kAutomatic : ScanSetting::kOff;
  if (value.equals_ignoring_case("auto") || says_yes(value)) return ScanSetting::kAutomatic;
  if (value.equals_ignoring_case("request")) return ScanSetting::kOnRequest;
  if (!says_no(value)) reject("OAKUM_SCAN", "is not auto, request or off; using off");
  return ScanSetting::kOff;
}

uint64_t load_size(const char* name, uint64_t fallback) {
  uint64_t bytes = fallback;
  const View value = setting(name);
  if (!value.empty() && !parse_size(value, bytes)) {
    reject(name, "is not a size such as 512Mi; ignoring it");
  }
  return bytes;
}

uint64_t load_memory_target() {
  constexpr uint64_t kLeastLikely = kEager ? 0 : kMiB;
  const uint64_t bytes = load_size("OAKUM_MEMORY_TARGET", 0);
  if (bytes != 0 && bytes < kLeastLikely) {
    reject("OAKUM_MEMORY_TARGET", "is under 1Mi; using it, but is a unit missing?");
  }
  return bytes;
}

// 0 if it is not set.
Millis load_stale_after() {
  constexpr Millis kLongest = kSecond * 3600 * 24 * 14;
  Millis duration = 0;
  const View value = setting("OAKUM_STALE_AFTER");
  if (value.empty() || (parse_duration(value, duration) && duration != 0 && duration <= kLongest)) {
    return duration;
  }
  reject("OAKUM_STALE_AFTER",
         "is not a duration from 1ms to 14d with a unit, such as 30s; using 2m");
  return 0;
}

Storage load_storage(bool implies_disk) {
  const View value = setting("OAKUM_SPILL_ENCRYPTION");
  if (value.empty() && settings.is_on_kubernetes) return Storage::kEncrypted;
  if (value.empty()) return implies_disk ? Storage::kOverwritten : Storage::kNone;
  if (says_no(value)) return Storage::kTrusted;
  if (!value.equals_ignoring_case("required")) {
    reject("OAKUM_SPILL_ENCRYPTION", "is neither required nor off; using required");
  }
  return Storage::kEncrypted;
}

// Made absolute now, since the program may change directory before we use it.
void load_path(const char* name, View fallback, Path& path) {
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
  settings.mode = load_mode();
  settings.memory_target_bytes = load_memory_target();
  settings.spill_limit_bytes = load_size("OAKUM_SPILL_LIMIT", kNoLimit);
  const Millis stale_after = load_stale_after();
  settings.stale_after = stale_after != 0 ? stale_after : kEager ? 20 : 120 * kSecond;
  settings.acts_with_room = kEager || stale_after != 0 || settings.mode == abi::Mode::kReclaim;
  settings.is_on_kubernetes = !setting("KUBERNETES_SERVICE_HOST").empty();  // the kubelet sets it
  settings.storage = load_storage(kEager || stale_after != 0 || settings.memory_target_bytes != 0 ||
                                  !setting("OAKUM_SPILL_DIR").empty());
  settings.wiper << setting(abi::kWiperVariable);
  settings.compact = load_switch("OAKUM_COMPACT", true);
  settings.scan = load_scan();
  settings.quarantine = load_switch("OAKUM_QUARANTINE", false);
  settings.usage = load_switch("OAKUM_USAGE", true);
  load_path("OAKUM_USAGE_FILE", "", settings.usage_file);
  load_path("OAKUM_SPILL_DIR", "/var/tmp", settings.spill_directory);
  load_path("OAKUM_STATS_DIR", "", settings.stats_directory);
}

}  // namespace oakum
