// The settings, and the control file that can overrule them.
#pragma once

#include "abi/segment.h"
#include "os/file.h"

namespace oakum {

constexpr uint64_t kNoLimit = ~uint64_t{0};

// Which scans may be made for proof alone. Reclaim and quarantine make theirs regardless.
enum class ScanSetting : uint8_t { kOff, kOnRequest, kAutomatic };

// How heap contents may reach the disk.
enum class Storage : uint8_t {
  kNone,         // not at all, since the user has named nothing that implies it
  kOverwritten,  // in clear text, which is overwritten before its space is given back
  kEncrypted,    // only through a device from the node's encryptor
  kTrusted,      // as they are, since the disk itself is encrypted
};

struct Settings {
  abi::Mode mode = abi::Mode::kUnset;
  uint64_t memory_target_bytes = 0;  // 0: follow the cgroup
  Millis stale_after = 0;
  bool acts_with_room = false;  // the user asked for that, by a stale time or by reclaim
  uint64_t spill_limit_bytes = 0;
  Storage storage = Storage::kNone;
  bool is_on_kubernetes = false;
  bool compact = false;
  ScanSetting scan = ScanSetting::kOff;
  bool quarantine = false;
  bool usage = false;
  Path usage_file;  // empty: none is written at exit
  Path spill_directory;
  Text<64> wiper;        // the name of its socket, or empty
  Path stats_directory;  // empty: the segment is a memfd
};

// Written once, when the library loads.
extern Settings settings;

// A bad value gets a warning and the default.
void load_settings();

// A file in the stats directory.
inline Path stats_path(View name) {
  Path path;
  return path << settings.stats_directory.view() << "/" << name;
}

// For the keeper. Closed if there is none.
inline os::File open_control_file() {
  if (settings.stats_directory.empty()) return {};
  return os::File::open(stats_path(abi::kControlFileName).c_str(), O_RDONLY | O_NONBLOCK);
}

inline bool read_control(const os::File& file, abi::Control& control) {
  return file.is_open() && file.read_all_at(&control, sizeof control, 0) &&
         control.magic == abi::kControlMagic && control.version >= 1;
}

}  // namespace oakum
