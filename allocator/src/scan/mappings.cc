#include "scan/mappings.h"

#include "os/file.h"
#include "os/mapped_path.h"
#include "os/memory.h"

namespace oakum::scan {
namespace {

Mapping parse_heading(View line) {
  Mapping mapping{};
  mapping.start = line.take_until('-').take_number(16);
  mapping.end = line.take_until(' ').take_number(16);
  mapping.is_readable = line[0] == 'r';
  for (int field = 0; field < 3; ++field) line.take_until(' ');
  const bool has_file = line.take_number() != 0;
  const View path = line.trimmed();
  mapping.is_on_disk = has_file && !os::is_memory_file(path);
  mapping.is_device = os::is_device(path);
  return mapping;
}

void parse_flags(View flags, Mapping& mapping) {
  while (!flags.empty()) {
    const View flag = flags.take_until(' ');
    mapping.is_shared |= flag == "sh";
    mapping.is_device |= flag == "io" || flag == "pf";
    mapping.is_droppable |= flag == "dp";
    mapping.is_not_forked |= flag == "dc";
    mapping.is_wiped |= flag == "wf";
  }
}

void parse_field(View key, View value, Mapping& mapping) {
  if (key == "VmFlags") return parse_flags(value, mapping);
  if (value.take_number() == 0) return;
  mapping.has_swapped |= key == "Swap";
  mapping.was_written |= key == "Anonymous" || key == "Swap" || key.ends_with("_Hugetlb");
  mapping.has_key |= key == "ProtectionKey";
  mapping.is_readable &= !mapping.has_key;
}

}  // namespace

// The list must not move while it is read, or the file would skip or repeat lines.
bool read_mappings(Mappings& mappings) {
  for (size_t room = max<size_t>(2 * mappings.size(), 2048); mappings.resize(room); room *= 8) {
    size_t count = 0;
    Mapping current{};
    bool is_whole = false;
    const os::ScopedFile file("/proc/thread-self/smaps", O_RDONLY);
    const bool was_read = file.for_each_line([&](View line) {
      if (line[0] < 'A' || line[0] > 'Z') {
        current = parse_heading(line);
        is_whole = false;
        return;
      }
      const View key = line.take_until(':');
      parse_field(key, line, current);
      is_whole = key == "VmFlags";
      if (is_whole && count++ < room) mappings[count - 1] = current;
    });
    if (!was_read || !is_whole) return false;
    if (count <= room) return mappings.resize(count);
  }
  return false;
}

size_t mapped_bytes() {
  char buffer[128] = {};
  return os::read_file("/proc/thread-self/statm", buffer).take_number() * os::page_bytes();
}

}  // namespace oakum::scan
