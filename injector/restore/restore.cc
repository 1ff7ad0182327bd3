// liboakum-restore.so gives a container back the LD_PRELOAD that its image or envFrom set, and that
// the injected one overrides. Only such containers load it. Before any other constructor has run,
// it swaps its own entry of LD_PRELOAD for the list in "<entry>.list" and executes the program
// again, so the real loader resolves the user's libraries, under glibc and musl alike.
//
// It depends on the kernel and three libc symbols that work before libc is initialised. That is too
// early for `environ`, and musl gives constructors no arguments, so both come from /proc.
#include <elf.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

// Above the kernel's 6 MiB bound on arguments and environment. Untouched pages cost nothing.
constexpr size_t kMaxTextBytes = size_t{8} << 20;
constexpr char kPreloadPrefix[] = "LD_PRELOAD=";
constexpr char kOwnSuffix[] = "/liboakum.so";
constexpr char kListSuffix[] = ".list";

// Bytes that are followed by a NUL when they are a whole file. Empty after any failure.
struct Text {
  char* data = nullptr;
  size_t bytes = 0;
};

// Zeroed and never freed: execve drops it.
template <typename T>
T* allocate(size_t count) {
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<T*>(memory);
}

size_t length(const char* text) {
  size_t bytes = 0;
  while (text[bytes] != '\0') ++bytes;
  return bytes;
}

bool starts_with(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0';
}

char* append(char* to, const char* from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) to[i] = from[i];
  return to + bytes;
}

Text read_file(const char* path, size_t max_bytes) {
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  Text text{allocate<char>(max_bytes + 1), 0};
  long got = text.data == nullptr ? -1 : 1;
  while (got > 0 && text.bytes < max_bytes) {
    got = syscall(SYS_read, file, text.data + text.bytes, max_bytes - text.bytes);
    if (got > 0) text.bytes += static_cast<size_t>(got);
  }
  syscall(SYS_close, file);
  return got < 0 ? Text{} : text;
}

// A file of NUL-terminated strings, as a null-terminated array.
char** read_strings(const char* path) {
  const Text text = read_file(path, kMaxTextBytes);
  char** strings = text.bytes == 0 ? nullptr : allocate<char*>(text.bytes + 1);
  if (strings == nullptr) return nullptr;
  size_t count = 0;
  for (size_t at = 0; at < text.bytes; at += length(text.data + at) + 1) {
    strings[count++] = text.data + at;
  }
  return strings;
}

// The list beside one entry of LD_PRELOAD, if that entry is this library.
Text list_for(const char* entry, size_t bytes) {
  constexpr size_t kSuffixBytes = sizeof kOwnSuffix - 1;
  if (bytes < kSuffixBytes || !starts_with(entry + bytes - kSuffixBytes, kOwnSuffix)) return {};
  char* path = allocate<char>(bytes + sizeof kListSuffix);
  if (path == nullptr) return {};
  append(append(path, entry, bytes), kListSuffix, sizeof kListSuffix);
  return read_file(path, kMaxTextBytes);
}

// "LD_PRELOAD=..." with this library's entry swapped for its list, or null if it has none.
char* restored(const char* variable) {
  for (const char* entry = variable + sizeof kPreloadPrefix - 1; *entry != '\0';) {
    const char* end = entry;
    while (*end != '\0' && *end != ':' && *end != ' ') ++end;
    const Text list = list_for(entry, static_cast<size_t>(end - entry));
    if (list.bytes != 0) {
      char* result = allocate<char>(length(variable) + list.bytes + 1);
      if (result == nullptr) return nullptr;
      char* rest = append(result, variable, static_cast<size_t>(entry - variable));
      append(append(rest, list.data, list.bytes), end, length(end));
      return result;
    }
    entry = *end == '\0' ? end : end + 1;
  }
  return nullptr;
}

// Repeats the execve that started this process, so that it keeps its name. Returns on failure.
void execute_again(char** arguments, char** environment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes this pointer as an integer
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  // With no AT_BASE, the loader itself was executed, and it may have rewritten AT_EXECFN.
  if (path != nullptr && getauxval(AT_BASE) != 0) {
    const Text magic = read_file(path, 4);
    if (magic.bytes == 4 && starts_with(magic.data, ELFMAG)) {
      syscall(SYS_execve, path, arguments, environment);
    }
    // For a script, the kernel put the interpreter and at most one option before its path.
    for (size_t i = 1; magic.bytes >= 2 && starts_with(magic.data, "#!") && i <= 2; ++i) {
      if (arguments[i] == nullptr) break;
      if (starts_with(arguments[i], path) && length(arguments[i]) == length(path)) {
        syscall(SYS_execve, path, arguments + i, environment);
      }
    }
  }
  syscall(SYS_execve, "/proc/self/exe", arguments, environment);
}

__attribute__((constructor)) void restore() {
  char** arguments = read_strings("/proc/self/cmdline");
  char** environment = read_strings("/proc/self/environ");
  bool changed = false;
  for (char** variable = environment; variable != nullptr && *variable != nullptr; ++variable) {
    char* replacement = starts_with(*variable, kPreloadPrefix) ? restored(*variable) : nullptr;
    if (replacement != nullptr) *variable = replacement;
    changed = changed || replacement != nullptr;
  }
  if (changed && arguments != nullptr) execute_again(arguments, environment);

  static constexpr char kMessage[] =
      "oakum: could not restore this container's own LD_PRELOAD; set it in the pod's env\n";
  syscall(SYS_write, STDERR_FILENO, kMessage, sizeof kMessage - 1);
}

}  // namespace
