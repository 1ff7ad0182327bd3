#include "exact/imports.h"

#include "exact/detours.h"
#include "exact/import_rules.h"
#include "exact/own_files.h"
#include "os/memory.h"
#include "os/symbols.h"

namespace oakum::exact::imports {
namespace {

struct Range {
  uintptr_t start = 0;
  uintptr_t end = 0;
  bool holds(uintptr_t address) const { return address >= start && address < end; }
};

// Added to under the loader's lock. Release and acquire on the count publish them.
constexpr size_t kMostHooked = 4096;
Range hooked[kMostHooked];
std::atomic<size_t> hooked_count;
uint64_t loads_seen;

// From the first segment with that type and those flags to the end of the last.
Range segments(const dl_phdr_info& module, uint32_t type, uint32_t flags = 0) {
  Range range;
  for (size_t i = 0; i < module.dlpi_phnum; ++i) {
    const Elf64_Phdr& header = module.dlpi_phdr[i];
    if (header.p_type != type || (header.p_flags & flags) != flags) continue;
    if (range.end == 0) range.start = module.dlpi_addr + header.p_vaddr;
    range.end = module.dlpi_addr + header.p_vaddr + header.p_memsz;
  }
  return range;
}

Range code_of(const dl_phdr_info& module) { return segments(module, PT_LOAD, PF_X); }

// Visits the name and the slot of each relocation in the table that two dynamic tags describe.
template <typename Visit>
void for_each_import(const dl_phdr_info& module, int table_tag, int size_tag, Visit visit) {
  uintptr_t values[DT_JMPREL + 1] = {};
  for (const auto* entry = pointer_to<const Elf64_Dyn>(segments(module, PT_DYNAMIC).start);
       entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag >= 0 && entry->d_tag <= DT_JMPREL) values[entry->d_tag] = entry->d_un.d_val;
  }
  // glibc relocates these in place, except where they are read-only.
  const auto address = [&](int tag) {
    return values[tag] + (values[tag] < module.dlpi_addr ? module.dlpi_addr : 0);
  };
  const auto* relocations = pointer_to<const Elf64_Rela>(address(table_tag));
  const auto* symbols = pointer_to<const Elf64_Sym>(address(DT_SYMTAB));
  for (size_t i = 0; i < values[size_tag] / sizeof *relocations; ++i) {
    const size_t symbol = ELF64_R_SYM(relocations[i].r_info);
    if (symbol == 0) continue;
    visit(View(pointer_to<const char>(address(DT_STRTAB) + symbols[symbol].st_name)),
          pointer_to<uintptr_t>(module.dlpi_addr + relocations[i].r_offset));
  }
}

bool calls_hooks(const dl_phdr_info& module) {
  bool found = false;
  const auto look = [&found](View name, uintptr_t*) { found = found || name == "__tsan_init"; };
  for_each_import(module, DT_JMPREL, DT_PLTRELSZ, look);
  if (!found) for_each_import(module, DT_RELA, DT_RELASZ, look);
  return found;
}

// A slot that is not bound yet points back into its own module, and so is left alone.
const char* rule_for_target(View function, uintptr_t target) {
  const char* rule = "";
  if (has_hooks(target)) return rule;
  os::any_module([&](const dl_phdr_info& module) {
    if (!code_of(module).holds(target)) return false;
    if (!is_own_file(module.dlpi_name)) rule = rule_for(function, file_name(module.dlpi_name));
    return true;
  });
  return rule;
}

// Only the procedure linkage table: other slots also give a function's address, which must not
// change.
void divert_imports(const dl_phdr_info& module) {
  const Range sealed = segments(module, PT_GNU_RELRO);
  const uintptr_t start = round_down(sealed.start, os::page_bytes());
  const size_t bytes = round_down(sealed.end, os::page_bytes()) - start;
  if (os::call(SYS_mprotect, start, bytes, PROT_READ | PROT_WRITE) != 0) return;
  for_each_import(module, DT_JMPREL, DT_PLTRELSZ, [](View function, uintptr_t* slot) {
    const char* rule = rule_for_target(function, *slot);
    if (*rule != '\0') *slot = detour_to(*slot, rule);
  });
  os::call(SYS_mprotect, start, bytes, PROT_READ);
}

void watch_modules() {
  const size_t known = hooked_count.load(kRelaxed);
  os::any_module([](const dl_phdr_info& module) {
    const Range range = code_of(module);
    const size_t count = hooked_count.load(kRelaxed);
    if (count < kMostHooked && !has_hooks(range.start) && calls_hooks(module)) {
      hooked[count] = range;
      hooked_count.store(count + 1, kRelease);
    }
    return false;
  });
  for (size_t i = known; i < hooked_count.load(kRelaxed); ++i) {
    os::any_module([i](const dl_phdr_info& module) {
      if (code_of(module).start == hooked[i].start) divert_imports(module);
      return false;
    });
  }
}

}  // namespace

bool watch_new_modules() {
  bool any = false;
  // The outer visit holds the loader's lock, which is recursive.
  os::any_module([&any](const dl_phdr_info& first) {
    any = first.dlpi_adds != loads_seen;
    loads_seen = first.dlpi_adds;
    if (any) watch_modules();
    return true;
  });
  return any;
}

bool has_hooks(uintptr_t pc) {
  for (size_t i = hooked_count.load(kAcquire); i-- != 0;) {
    if (hooked[i].holds(pc)) return true;
  }
  return false;
}

}  // namespace oakum::exact::imports
