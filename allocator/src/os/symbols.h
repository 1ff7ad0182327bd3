// Symbol lookup without dlsym, which allocates, changes dlerror's result, misses libraries opened
// with RTLD_LOCAL, and is not in libc.so before glibc 2.34.
#pragma once

#include <link.h>

#include "base/text.h"

namespace oakum::os {

bool is_our_code(uintptr_t address);

// Visits the loaded modules in order, until one matches. Takes the loader's lock.
template <typename Matches>
bool any_module(Matches matches) {
  const auto visit = [](dl_phdr_info* module, size_t, void* context) -> int {
    return (*static_cast<Matches*>(context))(*module);
  };
  return dl_iterate_phdr(visit, &matches) != 0;
}

// From now on, a function of libc's is found without the loader's lock, which is out of reach in a
// forked child or a signal handler.
void remember_first_modules();

// For coarse_ms(). Takes the loader's lock.
void find_vdso_clock();

// The first definition in a module loaded after ours, or null. Takes the loader's lock.
void* find_next_function(const char* name);

// The readable segments of one module.
class Image {
 public:
  constexpr Image() = default;
  explicit Image(const dl_phdr_info& module);

  bool holds(uintptr_t start, uintptr_t end) const {
    for (size_t index = count_; index-- != 0;) {
      if (start >= segments_[index].start) return end <= segments_[index].end;
    }
    return false;
  }
  uintptr_t start() const { return segments_[0].start; }
  uintptr_t end() const { return segments_[excess(count_, 1)].end; }

  // The same on every thread, for a module that came with the program.
  struct ThreadLocals {
    uintptr_t offset;  // from the thread pointer
    size_t bytes;
  };
  ThreadLocals thread_locals() const { return thread_locals_; }

 private:
  ThreadLocals thread_locals_{};
  size_t count_ = 0;
  struct {
    uintptr_t start;
    uintptr_t end;
  } segments_[8] = {};  // in rising order
};

struct Definition {
  uintptr_t start;  // 0 if there is none
  uintptr_t end;
};

// The first function or variable of that name in any module. Takes the loader's lock.
Definition find_definition(const char* name, Image* its_module = nullptr);

// Whether the first module after ours that defines `name` also defines `companion`.
bool next_definer_also_defines(const char* name, const char* companion);

// Whether any loaded module calls one of the space-separated functions in another module.
bool any_module_imports(View names);

// Makes another module's symbols stand for our functions of the same names.
class Redirection {
 public:
  // Finds the first module after ours that defines `name`. Takes the loader's lock.
  explicit Redirection(const char* name);

  // For one thread at a time. Leaves out any of the space-separated names that the module lacks,
  // and all if its table cannot be made writable.
  void apply(View names) const;

 private:
  dl_phdr_info ours_{};
  dl_phdr_info theirs_{};
};

}  // namespace oakum::os
