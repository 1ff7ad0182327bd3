#include "runtimes/hotspot_layout.h"

namespace oakum::runtimes::hotspot {

Layout layout;

namespace {

struct FieldEntry {
  const char* type;
  const char* name;
  const char* field_type;
  int32_t is_static;
  uint64_t offset;
  uintptr_t address;
};

struct TypeEntry {
  const char* name;
  const char* base;
  int32_t traits[3];
  uint64_t bytes;
};

class Tables {
 public:
  Tables()
      : fields_(table<FieldEntry>("gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride")),
        types_(table<TypeEntry>("gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride")) {}

  uintptr_t optional(View type, View name) const {
    for (const FieldEntry* entry = fields_; entry != nullptr && entry->type != nullptr; ++entry) {
      if (type == entry->type && name == entry->name) {
        return entry->is_static != 0 ? entry->address : entry->offset;
      }
    }
    return kAbsent;
  }

  // `moved` is what the field is in other versions.
  uintptr_t field(View type, View name, uintptr_t moved = kAbsent) {
    const uintptr_t found = min(optional(type, name), moved);
    is_whole &= found != kAbsent;
    return found;
  }

  uintptr_t size(View type) {
    for (const TypeEntry* entry = types_; entry != nullptr && entry->name != nullptr; ++entry) {
      if (type == entry->name) return entry->bytes;
    }
    is_whole = false;
    return kAbsent;
  }

  bool is_whole = true;

 private:
  template <typename Entry>
  static const Entry* table(const char* name, const char* stride_name) {
    const uintptr_t stride = os::find_definition(stride_name).start;
    const uintptr_t pointer = os::find_definition(name, &layout.image).start;
    const bool is_known = stride != 0 && pointer != 0 && Memory::at(stride) == sizeof(Entry);
    return is_known ? pointer_to<Entry>(Memory::at(pointer)) : nullptr;
  }

  const FieldEntry* fields_;
  const TypeEntry* types_;
};

void load_frames(Tables& t, Layout& l) {
  l.thread_anchor = t.field("JavaThread", "_anchor");
  l.anchor_sp = t.field("JavaFrameAnchor", "_last_Java_sp");
  l.anchor_pc = t.field("JavaFrameAnchor", "_last_Java_pc");
  l.anchor_fp = t.field("JavaFrameAnchor", "_last_Java_fp");
  l.interpreter = t.field("AbstractInterpreter", "_code");
  l.stubs_start = t.field("StubQueue", "_stub_buffer");
  l.stubs_bytes = t.field("StubQueue", "_buffer_limit");
  l.code_heaps = t.field("CodeCache", "_heaps");
  l.array_length = t.field("GrowableArrayBase", "_len");
  l.array_data = t.field("GrowableArray<int>", "_data");
  l.heap_memory = t.field("CodeHeap", "_memory");
  l.heap_segments = t.field("CodeHeap", "_segmap");
  l.heap_segment_bits = t.field("CodeHeap", "_log2_segment_size");
  l.space_low = t.field("VirtualSpace", "_low");
  l.space_high = t.field("VirtualSpace", "_high");
  l.block_bytes = t.size("HeapBlock");
  l.blob_name = t.field("CodeBlob", "_name");
  l.blob_frame_words = t.field("CodeBlob", "_frame_size");
}

void load_compiled_code(Tables& t, Layout& l) {
  l.code_method = t.field("nmethod", "_method", t.optional("CompiledMethod", "_method"));
  l.code_original_pc = t.field("nmethod", "_orig_pc_offset");
  l.code_places = t.field("nmethod", "_scopes_pcs_offset");
  l.place_pc = t.field("PcDesc", "_pc_offset");
  l.place_scope = t.field("PcDesc", "_scope_decode_offset");
  l.place_bytes = t.size("PcDesc");
  l.code_immutable_data = t.optional("nmethod", "_immutable_data");
  l.blob_mutable_data = t.optional("CodeBlob", "_mutable_data");
  if (l.code_immutable_data == kAbsent) {
    l.blob_code = t.field("CodeBlob", "_code_begin");
    l.code_scopes = t.field("CompiledMethod", "_scopes_data_begin");
    l.code_dependencies = t.field("nmethod", "_dependencies_offset");
  } else {
    l.blob_code_offset = t.field("CodeBlob", "_code_offset");
    l.blob_data_offset = t.field("CodeBlob", "_data_offset");
    l.code_scopes_offset = t.field("nmethod", "_scopes_data_offset");
  }
  if (l.blob_mutable_data == kAbsent) {
    l.code_metadata = t.field("nmethod", "_metadata_offset");
  } else {
    l.blob_relocation_bytes = t.field("CodeBlob", "_relocation_size");
  }
}

void load_names(Tables& t, Layout& l) {
  l.method_constants = t.field("Method", "_constMethod");
  l.constants_pool = t.field("ConstMethod", "_constants");
  l.constants_name = t.field("ConstMethod", "_name_index");
  l.constants_code_bytes = t.field("ConstMethod", "_code_size");
  l.constants_flags = t.field("ConstMethod", "_flags", t.optional("ConstMethod", "_flags._flags"));
  l.constants_bytes = t.size("ConstMethod");
  l.pool_class = t.field("ConstantPool", "_pool_holder");
  l.pool_file = t.field("ConstantPool", "_source_file_name_index");
  l.pool_bytes = t.size("ConstantPool");
  l.class_name = t.field("Klass", "_name");
  l.symbol_length = t.field("Symbol", "_length");
  l.symbol_body = t.field("Symbol", "_body");
}

}  // namespace

bool load_layout() {
  Tables t;
  layout.major_version = t.field("Abstract_VM_Version", "_vm_major_version");
  layout.thread_count = t.field("Threads", "_number_of_threads");
  layout.counters = t.field("PerfMemory", "_prologue");
  layout.flags = t.field("JVMFlag", "flags");
  layout.flag_count = t.field("JVMFlag", "numFlags");
  layout.flag_name = t.field("JVMFlag", "_name");
  layout.flag_address = t.field("JVMFlag", "_addr");
  layout.flag_bytes = t.size("JVMFlag");
  load_frames(t, layout);
  load_compiled_code(t, layout);
  load_names(t, layout);
  return t.is_whole;
}

uintptr_t flag_address(View name) {
  for (size_t index = 0; index < Memory::at(layout.flag_count); ++index) {
    const uintptr_t flag = Memory::at(layout.flags) + index * layout.flag_bytes;
    const auto* its_name = pointer_to<char>(Memory::at(flag + layout.flag_name));
    if (its_name != nullptr && name == its_name) return Memory::at(flag + layout.flag_address);
  }
  return 0;
}

// The format is that of hsperfdata files, in which offsets count from the start of each record.
uintptr_t counter_address(View name) {
  constexpr size_t kFirstEntry = 24, kEntryCount = 28, kNextEntry = 0, kName = 4, kValue = 16;
  const auto follow = [](uintptr_t record, size_t field) {
    return record + Memory::at<uint32_t>(record + field);
  };
  const uintptr_t prologue = Memory::at(layout.counters);
  if (prologue == 0) return 0;
  uintptr_t entry = follow(prologue, kFirstEntry);
  for (auto left = Memory::at<uint32_t>(prologue + kEntryCount); left != 0; --left) {
    if (name == pointer_to<char>(follow(entry, kName))) return follow(entry, kValue);
    entry = follow(entry, kNextEntry);
  }
  return 0;
}

}  // namespace oakum::runtimes::hotspot
