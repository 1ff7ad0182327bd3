#include "support/stats.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/harness.h"

namespace test {
namespace {

struct Snapshot {
  abi::SnapshotHeader header;
  abi::Totals totals;
  abi::LifetimeClass classes[abi::kLifetimeCount];
};

Survey last_survey;

uint32_t checksum(const uint8_t* bytes, size_t size) {
  uint32_t crc = ~0U;
  for (size_t i = 0; i < size; ++i) {
    crc ^= bytes[i];
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xedb88320);
  }
  return ~crc;
}

// Zero if the slot is unwritten or torn.
Snapshot read_slot(int file, off_t offset) {
  static uint8_t bytes[abi::kSlotBytes];
  Snapshot snapshot{};
  if (!read_snapshot(file, offset, bytes, sizeof bytes)) return {};
  abi::SnapshotHeader& header = snapshot.header;
  memcpy(&header, bytes, sizeof header);
  for (size_t index = 0; index < header.section_count; ++index) {
    abi::Section section{};
    memcpy(&section, bytes + sizeof header + index * sizeof section, sizeof section);
    if (section.kind == abi::SectionKind::kTotals) {
      memcpy(&snapshot.totals, bytes + section.offset, sizeof snapshot.totals);
    } else if (section.kind == abi::SectionKind::kLifetimeClasses) {
      memcpy(snapshot.classes, bytes + section.offset, sizeof snapshot.classes);
    } else if (section.kind == abi::SectionKind::kSiteLifetimes) {
      CHECK(section.record_count <= abi::kMaxSiteLifetimes);
      last_survey.count = section.record_count;
      memcpy(last_survey.sites, bytes + section.offset,
             last_survey.count * sizeof *last_survey.sites);
    }
  }
  return snapshot;
}

Snapshot newest_snapshot(pid_t process) {
  const int file = open_segment(process);
  if (file < 0) return {};
  const Snapshot first = read_slot(file, abi::kFirstSlotOffset);
  const Snapshot second = read_slot(file, abi::kFirstSlotOffset + abi::kSlotBytes);
  close(file);
  return first.header.sequence > second.header.sequence ? first : second;
}

}  // namespace

int open_segment(pid_t process) {
  char name[64];
  snprintf(name, sizeof name, "%d-*%s", process, abi::kSegmentSuffix);
  glob_t matches{};
  const bool found = glob(StatsPath(name).text, 0, nullptr, &matches) == 0;
  const int file = found ? open(matches.gl_pathv[0], O_RDONLY | O_CLOEXEC) : -1;
  globfree(&matches);
  return file;
}

bool read_snapshot(int file, off_t offset, uint8_t* bytes, size_t capacity) {
  abi::SnapshotHeader header{};
  return pread(file, &header, sizeof header, offset) == sizeof header && header.sequence != 0 &&
         header.bytes <= capacity && pread(file, bytes, header.bytes, offset) == header.bytes &&
         checksum(bytes + sizeof header.crc32, header.bytes - sizeof header.crc32) == header.crc32;
}

StatsPath::StatsPath(const char* name) : text() {
  const char* directory = getenv("OAKUM_STATS_DIR");
  CHECK(directory != nullptr);
  snprintf(text, sizeof text, "%s/%s", directory, name);
}

abi::Totals totals(pid_t process) { return newest_snapshot(process).totals; }

abi::Totals next_totals() {
  Snapshot snapshot = newest_snapshot(getpid());
  const uint64_t wanted = snapshot.header.sequence + 2;  // the one between may be half built
  CHECK(eventually([&] {
    snapshot = newest_snapshot(getpid());
    return snapshot.header.sequence >= wanted;
  }));
  return snapshot.totals;
}

abi::LifetimeClass lifetime_class(abi::Lifetime lifetime) {
  return newest_snapshot(getpid()).classes[static_cast<size_t>(lifetime)];
}

const Survey& survey() {
  const int file = open_segment(getpid());
  last_survey.count = 0;
  last_survey.sequence =
      read_slot(file, abi::kFirstSlotOffset + 2 * abi::kSlotBytes).header.sequence;
  if (file >= 0) close(file);
  return last_survey;
}

void replace_control_file(const void* content, size_t bytes) {
  FILE* file = fopen(StatsPath("next").text, "we");
  CHECK(file != nullptr && fwrite(content, 1, bytes, file) == bytes && fclose(file) == 0);
  CHECK(rename(StatsPath("next").text, StatsPath(abi::kControlFileName).text) == 0);
}

}  // namespace test
