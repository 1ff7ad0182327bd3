#include "spill/inline_calls.h"

#include <sys/stat.h>

#include <algorithm>

#include "os/own_memory.h"
#include "spill/machine_code.h"

namespace oakum::inline_calls {
namespace {

using Module = sites::ModuleTable::Module;

constexpr size_t kPieceBytes = 256 * kKiB;
constexpr size_t kOverlapBytes = machine_code::kLookBackBytes + 4;

// Of the modules that have been searched. One that is pushed out is searched again.
OAKUM_TABLE uint64_t searched_keys[2048] = {};

void note_call(void* findings, long number) {
  Findings& found = *static_cast<Findings*>(findings);
  switch (number) {
#ifdef SYS_fork
    case SYS_fork:
#endif
    case machine_code::kAnyCall:
    case SYS_clone:
    case SYS_clone3:
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_mlockall:
    case SYS_setrlimit:
    case SYS_prlimit64:
    case SYS_io_uring_register:
      found.may_tell_mappings_apart = true;
      break;
#ifdef SYS_open
    case SYS_open:
#endif
    case SYS_openat:
    case SYS_openat2:
    case SYS_fcntl:
      found.may_use_direct_io = true;
      break;
    default:
      break;
  }
}

View name_in(View path) {
  View name;
  while (!path.empty()) name = path.take_until('/');
  return name;
}

// Their calls are made for functions that we interpose.
bool is_interposed(View name) {
  constexpr View kStarts[] = {"libc.so",  "libc-2.", "libpthread", "librt.",     "librt-",
                              "ld-linux", "ld-2.",   "ld-musl",    "liburing.so"};
  return std::ranges::any_of(kStarts, [=](View start) { return name.starts_with(start); });
}

// Reading the file leaves its pages unmapped, where the kernel drops them first.
os::File open_file_of(const Module& module, View path) {
  os::File file = os::File::open((Path() << path).c_str(), O_RDONLY | O_NONBLOCK);
  struct stat about {};
  if (os::call(SYS_fstat, file.number(), &about) != 0 || about.st_ino != module.inode) file.close();
  return file;
}

void search_module(const Module& module, View path, const os::File& scratch, uint8_t* piece,
                   Findings& found) {
  const os::ScopedFile file(open_file_of(module, path));
  const size_t bytes = module.described.end - module.described.start;
  for (size_t offset = 0; offset < bytes; offset += kPieceBytes - kOverlapBytes) {
    const size_t wanted = min(bytes - offset, kPieceBytes);
    // The module can be unloaded at any moment, so its memory is read through the kernel too.
    const long copied = file.is_open() ? 0
                                       : os::call(SYS_pwrite64, scratch.number(),
                                                  module.described.start + offset, wanted, 0);
    const long got = file.is_open() ? file.read_at(piece, wanted, module.file_offset + offset)
                                    : scratch.read_at(piece, max(copied, 0L), 0);
    if (got <= 0) break;
    const size_t from = offset == 0 ? 0 : machine_code::kLookBackBytes;
    machine_code::for_each_call(piece, from, got, note_call, &found);
  }
  if (!file.is_open()) os::call(SYS_ftruncate, scratch.number(), 0);
}

}  // namespace

Findings search(const sites::ModuleTable& modules, const os::File& scratch) {
  Findings found{};
  const Module* ours = modules.find(reinterpret_cast<uintptr_t>(&search));
  const uintptr_t piece = os::own_memory::map(kPieceBytes);
  if (piece == 0) return {true, true};
  for (size_t index = 0; index < modules.size() && !found.may_tell_mappings_apart; ++index) {
    const Module& module = modules[index];
    const View path = modules.path_of(module);
    const uint64_t key = mix_bits(module.file_id + module.file_offset);
    uint64_t& searched = searched_keys[key % (sizeof searched_keys / sizeof key)];
    if (path.empty() || &module == ours || is_interposed(name_in(path)) || searched == key)
      continue;
    searched = key;
    // RDMA pins the program's buffers by an ioctl.
    found.may_tell_mappings_apart = name_in(path).starts_with("libibverbs");
    search_module(module, path, scratch, pointer_to<uint8_t>(piece), found);
  }
  os::own_memory::unmap(piece, kPieceBytes);
  return found;
}

}  // namespace oakum::inline_calls
