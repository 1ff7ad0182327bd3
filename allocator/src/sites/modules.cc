#include "sites/modules.h"

#include <elf.h>

#include <algorithm>

namespace oakum::sites {
namespace {

// The module can be unloaded at any moment; the kernel then gives an error and not a signal.
bool copy_safely(const os::File& scratch, void* target, uintptr_t source, size_t bytes) {
  return scratch.write_at(pointer_to(source), bytes, 0) && scratch.read_all_at(target, bytes, 0);
}

void read_build_id(const os::File& scratch, uintptr_t notes, size_t bytes, abi::Module& module) {
  uint8_t buffer[512];
  bytes = min(bytes, sizeof buffer);
  if (!copy_safely(scratch, buffer, notes, bytes)) return;
  for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= bytes;) {
    Elf64_Nhdr note;
    __builtin_memcpy(&note, buffer + offset, sizeof note);
    const size_t content = offset + sizeof note + round_up(note.n_namesz, 4);
    offset = content + round_up(note.n_descsz, 4);
    if (offset <= bytes && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
        __builtin_memcmp(buffer + content - 4, "GNU", 4) == 0 &&
        note.n_descsz <= abi::kMaxBuildIdBytes) {
      module.build_id_bytes = note.n_descsz;
      __builtin_memcpy(module.build_id, buffer + content, note.n_descsz);
    }
  }
}

void read_elf(const os::File& scratch, uintptr_t base, ModuleTable::Module& module) {
  constexpr size_t kMaxSegments = 32;
  Elf64_Ehdr file;
  Elf64_Phdr segments[kMaxSegments];
  if (!copy_safely(scratch, &file, base, sizeof file) ||
      __builtin_memcmp(file.e_ident, ELFMAG, SELFMAG) != 0) {
    return;
  }
  const size_t count = min<size_t>(file.e_phnum, kMaxSegments);
  if (!copy_safely(scratch, segments, base + file.e_phoff, count * sizeof *segments)) return;
  uint64_t& bias = module.described.load_bias;
  for (size_t i = count; i-- != 0;) {
    if (segments[i].p_type == PT_LOAD) bias = base - (segments[i].p_vaddr - segments[i].p_offset);
  }
  for (size_t i = 0; i < count; ++i) {
    const uintptr_t address = bias + segments[i].p_vaddr;
    if (segments[i].p_type == PT_GNU_EH_FRAME) module.eh_frame_header = address;
    if (segments[i].p_type == PT_NOTE) {
      read_build_id(scratch, address, segments[i].p_filesz, module.described);
    }
  }
}

}  // namespace

void ModuleTable::load(const os::File& maps, const os::File& scratch) {
  size_ = path_bytes_ = mapping_count_ = digest_ = 0;
  uint64_t file_inode = 0;
  uintptr_t file_base = 0;
  uint64_t previous_offset = 0;
  maps.for_each_line([&](View line) {
    ++mapping_count_;
    const uintptr_t start = line.take_until('-').take_number(16);
    const uintptr_t end = line.take_until(' ').take_number(16);
    const bool executable = line.take_until(' ')[2] == 'x';
    const uint64_t offset = line.take_until(' ').take_number(16);
    line.take_until(' ');
    const uint64_t inode = line.take_number();
    // A small file's first page can be mapped several times over; the first is the base.
    if (inode != 0 && offset == 0 && (inode != file_inode || previous_offset != 0)) {
      file_inode = inode;
      file_base = start;
    }
    if (inode != 0) previous_offset = offset;
    if (!executable || size_ == kCapacity) return;

    Module& module = modules_[size_++] = {};
    module.described.start = start;
    module.described.end = end;
    module.inode = inode;
    module.file_offset = offset;
    const View path = line.trimmed();
    if (inode == 0 || inode != file_inode || path_bytes_ + path.size() > sizeof paths_) return;
    __builtin_memcpy(paths_ + path_bytes_, path.data(), path.size());
    module.described.path = {static_cast<uint32_t>(path_bytes_),
                             static_cast<uint32_t>(path.size())};
    path_bytes_ += path.size();
    read_elf(scratch, file_base, module);
    module.file_id = file_base + mix_bits(inode);
    digest_ = mix_bits(digest_ + module.file_id);
  });
}

const ModuleTable::Module* ModuleTable::find(uintptr_t pc) const {
  const auto is_below = [pc](const Module& module) { return module.described.end <= pc; };
  const Module* module = std::partition_point(modules_, modules_ + size_, is_below);
  return module != modules_ + size_ && module->described.start <= pc ? module : nullptr;
}

}  // namespace oakum::sites
