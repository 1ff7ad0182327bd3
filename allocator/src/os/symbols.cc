#include "os/symbols.h"

#include "os/clock.h"
#include "os/memory.h"

// The linker marks where this library starts, and where its code ends.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _etext[];  // NOLINT

namespace oakum::os {
namespace {

class DynamicSymbols {
 public:
  struct Location {
    uintptr_t bias;
    const Elf64_Dyn* dynamic;
  };

  static Location locate(const dl_phdr_info& module) {
    Location location{module.dlpi_addr, nullptr};
    for (size_t i = 0; i < module.dlpi_phnum; ++i) {
      const Elf64_Phdr& header = module.dlpi_phdr[i];
      if (header.p_type != PT_DYNAMIC) continue;
      location.dynamic = pointer_to<Elf64_Dyn>(location.bias + header.p_vaddr);
    }
    return location;
  }

  explicit DynamicSymbols(const dl_phdr_info& module) : DynamicSymbols(locate(module)) {}
  explicit DynamicSymbols(Location location) : bias_(location.bias) {
    if (location.dynamic != nullptr) read_dynamic(location.dynamic);
  }

  void* find(View name) const {
    const Elf64_Sym* symbol = find_symbol(name);
    return symbol != nullptr ? pointer_to(bias_ + symbol->st_value) : nullptr;
  }

  const Elf64_Sym* find_symbol(View name, bool or_variable = false) const {
    if (symbols_ == nullptr) return nullptr;
    if (gnu_hash_ == nullptr) {
      for (uint32_t index = 0; index < unhashed_count(); ++index) {
        if (defines(index, name, or_variable)) return &symbols_[index];
      }
      return nullptr;
    }
    uint32_t hash = 5381;
    for (size_t i = 0; i < name.size(); ++i) hash = hash * 33 + static_cast<uint8_t>(name[i]);
    const uint32_t bucket_count = gnu_hash_[0];
    const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
    uint32_t index = buckets[hash % bucket_count];
    for (bool last = index == 0; !last; ++index) {
      const uint32_t link = buckets[bucket_count + index - unhashed_count()];
      if ((link | 1) == (hash | 1) && defines(index, name, or_variable)) {
        return &symbols_[index];
      }
      last = (link & 1) != 0;
    }
    return nullptr;
  }

  bool imports(View name) const {
    for (uint32_t index = 1; index < unhashed_count(); ++index) {
      const Elf64_Sym& symbol = symbols_[index];
      if (symbol.st_shndx == SHN_UNDEF && name == names_ + symbol.st_name) return true;
    }
    return false;
  }

 private:
  void read_dynamic(const Elf64_Dyn* entry) {
    for (; entry->d_tag != DT_NULL; ++entry) {
      // glibc relocates these entries in place; musl and the vDSO do not. gVisor's is linked in the
      // kernel's half.
      const bool is_relocated = entry->d_un.d_ptr >= bias_ && entry->d_un.d_ptr >> 63 == 0;
      const uintptr_t address = entry->d_un.d_ptr + (is_relocated ? 0 : bias_);
      if (entry->d_tag == DT_SYMTAB) symbols_ = pointer_to<Elf64_Sym>(address);
      if (entry->d_tag == DT_STRTAB) names_ = pointer_to<char>(address);
      if (entry->d_tag == DT_VERSYM) versions_ = pointer_to<uint16_t>(address);
      if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = pointer_to<uint32_t>(address);
      if (entry->d_tag == DT_HASH) old_hash_ = pointer_to<uint32_t>(address);
    }
  }

  // Symbols that the GNU hash table leaves out, which include the imports.
  uint32_t unhashed_count() const {
    if (symbols_ == nullptr) return 0;
    if (gnu_hash_ != nullptr) return gnu_hash_[1];
    return old_hash_ != nullptr ? old_hash_[1] : 0;
  }

  bool defines(uint32_t index, View name, bool or_variable) const {
    constexpr uint16_t kHiddenVersion = 0x8000;
    const Elf64_Sym& symbol = symbols_[index];
    const int type = ELF64_ST_TYPE(symbol.st_info);
    return symbol.st_shndx != SHN_UNDEF &&
           (type == STT_FUNC || (or_variable && type == STT_OBJECT)) &&
           (versions_ == nullptr || (versions_[index] & kHiddenVersion) == 0) &&
           name == names_ + symbol.st_name;
  }

  uintptr_t bias_;
  const Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* old_hash_ = nullptr;
};

bool is_ours(const dl_phdr_info& module) { return module.dlpi_addr == address_of(__ehdr_start); }

// The modules after ours, up to libc. They came with the program, so they are never unloaded.
constexpr size_t kMostFirstModules = 256;
DynamicSymbols::Location first_modules[kMostFirstModules];
std::atomic<size_t> first_module_count;  // release and acquire publish them

template <typename Matches>
bool any_later_module(Matches matches) {
  bool after_ours = false;
  return any_module([&](const dl_phdr_info& module) {
    if (after_ours) return matches(module);
    after_ours = is_ours(module);
    return false;
  });
}

// As the loader mapped it.
int protection_at(const dl_phdr_info& module, uintptr_t address) {
  for (size_t i = 0; i < module.dlpi_phnum; ++i) {
    const Elf64_Phdr& segment = module.dlpi_phdr[i];
    if (segment.p_type == PT_LOAD &&
        address - module.dlpi_addr - segment.p_vaddr < segment.p_memsz) {
      return PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
             ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return PROT_READ;
}

}  // namespace

bool is_our_code(uintptr_t address) {
  return address > address_of(__ehdr_start) && address < address_of(_etext);
}

void remember_first_modules() {
  size_t count = 0;
  const bool ends_in_time = any_later_module([&](const dl_phdr_info& module) {
    first_modules[count++] = DynamicSymbols::locate(module);
    return count == kMostFirstModules ||
           DynamicSymbols(module).find("__libc_start_main") != nullptr;
  });
  if (ends_in_time) first_module_count.store(count, kRelease);
}

void find_vdso_clock() {
#if defined(__x86_64__)
  const View name = "__vdso_clock_gettime";
#else
  const View name = "__kernel_clock_gettime";
#endif
  any_module([=](const dl_phdr_info& module) {
    vdso_clock.set(
        reinterpret_cast<int (*)(clockid_t, timespec*)>(DynamicSymbols(module).find(name)));
    return vdso_clock.get() != nullptr;
  });
}

void* find_next_function(const char* name) {
  for (size_t index = 0; index < first_module_count.load(kAcquire); ++index) {
    if (void* function = DynamicSymbols(first_modules[index]).find(name)) return function;
  }
  void* found = nullptr;
  any_later_module([&](const dl_phdr_info& module) {
    found = DynamicSymbols(module).find(name);
    return found != nullptr;
  });
  return found;
}

Image::Image(const dl_phdr_info& module) {
  for (size_t i = 0; i < module.dlpi_phnum && count_ < sizeof segments_ / sizeof *segments_; ++i) {
    const Elf64_Phdr& segment = module.dlpi_phdr[i];
    if (segment.p_type == PT_TLS && module.dlpi_tls_data != nullptr) {
      thread_locals_ = {address_of(module.dlpi_tls_data) - address_of(__builtin_thread_pointer()),
                        segment.p_memsz};
    }
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_R) == 0) continue;
    const uintptr_t start = module.dlpi_addr + segment.p_vaddr;
    segments_[count_++] = {start, start + segment.p_memsz};
  }
}

Definition find_definition(const char* name, Image* its_module) {
  struct Search {
    const char* name;
    Image* image;
    Definition found;
  } search{name, its_module, {}};
  const auto visit = [](dl_phdr_info* module, size_t, void* context) -> int {
    auto& [wanted, image, found] = *static_cast<Search*>(context);
    const Elf64_Sym* symbol =
        DynamicSymbols(DynamicSymbols::locate(*module)).find_symbol(wanted, true);
    if (symbol == nullptr) return 0;
    found.start = module->dlpi_addr + symbol->st_value;
    found.end = found.start + symbol->st_size;
    if (image != nullptr) *image = Image(*module);
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

bool next_definer_also_defines(const char* name, const char* companion) {
  bool defines_both = false;
  any_later_module([&](const dl_phdr_info& module) {
    if (DynamicSymbols(module).find(name) == nullptr) return false;
    defines_both = DynamicSymbols(module).find(companion) != nullptr;
    return true;
  });
  return defines_both;
}

bool any_module_imports(View names) {
  return any_module([&](const dl_phdr_info& module) {
    const DynamicSymbols symbols(module);
    for (View rest = names; !rest.empty();) {
      if (symbols.imports(rest.take_until(' '))) return true;
    }
    return false;
  });
}

Redirection::Redirection(const char* name) {
  any_module([&](const dl_phdr_info& module) {
    if (ours_.dlpi_phdr != nullptr && DynamicSymbols(module).find(name) != nullptr)
      theirs_ = module;
    if (is_ours(module)) ours_ = module;
    return theirs_.dlpi_phdr != nullptr;
  });
}

void Redirection::apply(View names) const {
  const DynamicSymbols ours(ours_);
  const DynamicSymbols theirs(theirs_);
  const auto for_each_symbol = [&](auto visit) {
    for (View rest = names; !rest.empty();) {
      const View name = rest.take_until(' ');
      if (const Elf64_Sym* symbol = theirs.find_symbol(name)) visit(name, address_of(symbol));
    }
  };
  uintptr_t start = UINTPTR_MAX;
  uintptr_t end = 0;
  for_each_symbol([&](View, uintptr_t symbol) {
    start = min(start, round_down(symbol, page_bytes()));
    end = max(end, symbol + sizeof(Elf64_Sym));
  });
  if (end == 0) return;
  const int protection = protection_at(theirs_, end - 1);
  if (call(SYS_mprotect, start, end - start, protection | PROT_WRITE) != 0) return;
  for_each_symbol([&](View name, uintptr_t symbol) {
    // The loader adds the module's bias, and the sum wraps.
    __atomic_store_n(&pointer_to<Elf64_Sym>(symbol)->st_value,
                     address_of(ours.find(name)) - theirs_.dlpi_addr, __ATOMIC_RELEASE);
  });
  call(SYS_mprotect, start, end - start, protection);
}

}  // namespace oakum::os
