// Symbols of a vDSO, which no loader relocates, wherever its kernel has linked it.
#include "os/symbols.h"

#include <stddef.h>

#include <initializer_list>

#include "os/clock.h"
#include "support/harness.h"

using namespace oakum;

namespace {

struct Module {
  Elf64_Dyn dynamic[4];
  uint32_t hash[2] = {1, 3};
  Elf64_Sym symbols[3];
  char names[48] = "\0__vdso_clock_gettime\0__kernel_clock_gettime";
};
Module module;
Elf64_Phdr header;

int tell_time(clockid_t, timespec* time) {
  *time = {.tv_sec = 7, .tv_nsec = 5'000'000};
  return 0;
}

void link_at(uintptr_t base, int type) {
  header.p_type = PT_DYNAMIC;
  header.p_vaddr = base;
  module.dynamic[0] = {DT_HASH, {base + offsetof(Module, hash)}};
  module.dynamic[1] = {DT_SYMTAB, {base + offsetof(Module, symbols)}};
  module.dynamic[2] = {DT_STRTAB, {base + offsetof(Module, names)}};
  const uintptr_t value = base + reinterpret_cast<uintptr_t>(tell_time) - address_of(&module);
  const auto info = static_cast<uint8_t>(ELF64_ST_INFO(STB_GLOBAL, type));
  module.symbols[1] = {1, info, 0, 1, value, 1};
  module.symbols[2] = {22, info, 0, 1, value, 1};
}

}  // namespace

// In place of libc's.
extern "C" int dl_iterate_phdr(int (*visit)(dl_phdr_info*, size_t, void*), void* context) {
  dl_phdr_info info{};
  info.dlpi_addr = address_of(&module) - header.p_vaddr;
  info.dlpi_phdr = &header;
  info.dlpi_phnum = 1;
  return visit(&info, sizeof info, context);
}

TEST(the_clock_is_found_in_the_vdso_of_linux_and_of_gvisor) {
  for (const uintptr_t base : {uintptr_t{0}, uintptr_t{0xffff'ffff'ff70'0000}}) {
    link_at(base, STT_FUNC);
    os::find_vdso_clock();
    CHECK(os::coarse_ms() == 7005);
  }
}

// Old versions of glibc export one.
TEST(a_variable_with_the_clocks_name_is_not_called) {
  link_at(0, STT_OBJECT);
  os::find_vdso_clock();
  CHECK(os::vdso_clock.get() == nullptr && os::coarse_ms() != 0);
}
