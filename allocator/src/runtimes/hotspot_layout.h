// Where HotSpot keeps things, from the tables that it exports for its serviceability agent.
#pragma once

#include "runtimes/memory.h"

namespace oakum::runtimes::hotspot {

constexpr uintptr_t kAbsent = UINTPTR_MAX;

// The offset of a field, the address of a static one, or the size of a type.
struct Layout {
  os::Image image;
  uintptr_t major_version, thread_count, counters;
  uintptr_t flags, flag_count, flag_name, flag_address, flag_bytes;

  uintptr_t thread_anchor, anchor_sp, anchor_pc, anchor_fp;
  uintptr_t interpreter, stubs_start, stubs_bytes;
  uintptr_t code_heaps, array_length, array_data;
  uintptr_t heap_memory, heap_segments, heap_segment_bits, space_low, space_high, block_bytes;
  uintptr_t blob_name, blob_frame_words;
  uintptr_t code_method, code_original_pc, code_places, place_pc, place_scope, place_bytes;
  // Until 22.
  uintptr_t blob_code, code_scopes, code_dependencies;
  // From 23.
  uintptr_t blob_code_offset, code_immutable_data, code_scopes_offset, blob_data_offset;
  // Until 24, and from 25.
  uintptr_t code_metadata, blob_mutable_data, blob_relocation_bytes;

  uintptr_t method_constants, constants_pool, constants_name, constants_code_bytes;
  uintptr_t constants_flags, constants_bytes;
  uintptr_t pool_class, pool_file, pool_bytes, class_name, symbol_length, symbol_body;
};
extern Layout layout;

// Once libjvm has been loaded. False if it lacks what every known version has.
bool load_layout();

inline uint32_t major_version() { return Memory::at<uint32_t>(layout.major_version); }

// The address of a -XX flag's value, or 0.
uintptr_t flag_address(View name);
// That of a counter which jstat shows, or 0. It stays mapped until the process ends.
uintptr_t counter_address(View name);

// `thread` is the caller's JavaThread. Until this has succeeded, no thread has lines.
bool start_walking(uintptr_t thread);

}  // namespace oakum::runtimes::hotspot
