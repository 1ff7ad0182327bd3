// oakum-init is what the injected init containers run:
//
//   oakum-init install FROM TO           copies the files that a pod needs
//   oakum-init inspect LIBRARIES LINK... makes the files that containers' LD_PRELOAD names
//
// It has no libc, so it runs in any image, and its copy costs a pod's memory only a few pages.
// Both commands can run again, as they do when a pod's sandbox restarts.
#include <fcntl.h>

#include "base/text.h"
#include "os/syscall.h"

namespace {

using oakum::View;
using oakum::os::failed;
using oakum::os::raw_call;
using Path = oakum::Text<4096>;

constexpr char kAllocator[] = "liboakum.so";
constexpr char kRestorer[] = "liboakum-restore.so";  // see injector/restore

template <typename... Arguments>
long call(long number, Arguments... arguments) {
  return raw_call(number, (long)arguments...);  // NOLINT: takes integers and pointers alike
}

[[noreturn]] void finish(int status) {
  for (;;) call(SYS_exit_group, status);
}

[[noreturn]] void fail(View message) {
  call(SYS_write, 2, message.data(), message.size());
  finish(1);
}

long check(long result, View action, const Path& path) {
  if (!failed(result)) return result;
  Path message;
  message << "oakum-init: cannot " << action << " " << path.view() << ": errno "
          << static_cast<uint64_t>(-result) << "\n";
  fail(message.view());
}

template <typename... Parts>
Path join(Parts... parts) {
  Path path;
  (path << ... << parts);
  return path;
}

// Renames, because writing in place would corrupt a library that is mapped.
template <typename Fill>
void replace_file(const Path& path, int mode, Fill fill) {
  const Path fresh = join(path.view(), ".new");
  const long file =
      call(SYS_openat, AT_FDCWD, fresh.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
  fill(check(file, "create", fresh));
  check(call(SYS_close, file), "write", fresh);
  check(call(SYS_renameat, AT_FDCWD, fresh.c_str(), AT_FDCWD, path.c_str()), "replace", path);
}

void write_all(long file, View text, const Path& path) {
  while (!text.empty()) {
    text = text.after(check(call(SYS_write, file, text.data(), text.size()), "write", path));
  }
}

void install(View from, View to, View name) {
  const Path source = join(from, "/", name);
  const Path target = join(to, "/", name);
  const long input = check(call(SYS_openat, AT_FDCWD, source.c_str(), O_RDONLY), "open", source);
  replace_file(target, 0755, [&](long output) {
    char buffer[64 * 1024];
    while (const long bytes = check(call(SYS_read, input, buffer, sizeof buffer), "read", source)) {
      write_all(output, View(buffer, bytes), target);
    }
  });
}

// What a container's LD_PRELOAD would have been without us. The image's value is our own. One from
// the container's envFrom outranks it, and reaches us behind a prefix with the link's position.
View own_preload(char** environment, uint64_t position) {
  const Path from_source = join("CONTAINER_", position, "_LD_PRELOAD=");
  constexpr View kFromImage = "LD_PRELOAD=";
  View found;
  for (; *environment != nullptr; ++environment) {
    const View variable = *environment;
    if (variable.starts_with(from_source.view())) return variable.after(from_source.view().size());
    if (variable.starts_with(kFromImage)) found = variable.after(kFromImage.size());
  }
  return found;
}

// An image that was committed from an injected container has the link itself in its list.
template <typename Visit>
void for_each_library(View preload, const Path& link, Visit visit) {
  for (; !preload.empty(); preload = preload.after(1)) {
    const View library = preload.take_while([](char c) { return c != ':' && !View::is_space(c); });
    if (!library.empty() && library != link.view()) visit(library);
  }
}

// With no preload of the container's own, the link leads straight to the allocator. Otherwise it
// leads to the restorer, which starts the program again with the list that is written beside it.
void make_link(const Path& link, View libraries, View preload) {
  size_t folder_bytes = link.view().size();
  while (folder_bytes != 0 && link.view()[folder_bytes] != '/') --folder_bytes;
  call(SYS_mkdirat, AT_FDCWD, join(link.view().first(folder_bytes)).c_str(), 0755);
  const Path list = join(link.view(), ".list");
  call(SYS_unlinkat, AT_FDCWD, link.c_str(), 0);
  call(SYS_unlinkat, AT_FDCWD, list.c_str(), 0);

  bool has_own = false;
  for_each_library(preload, link, [&](View) { has_own = true; });
  if (has_own) {
    replace_file(list, 0644, [&](long file) {
      for_each_library(preload, link, [&](View library) {
        write_all(file, library, list);
        write_all(file, ":", list);
      });
      write_all(file, join(libraries, "/", kAllocator).view(), list);
    });
  }
  const Path target = join(libraries, "/", has_own ? kRestorer : kAllocator);
  check(call(SYS_symlinkat, target.c_str(), AT_FDCWD, link.c_str()), "make", link);
}

}  // namespace

// The kernel's first stack: a count, the arguments, a null, and the environment.
extern "C" [[noreturn, gnu::used]] void start(long* stack) {
  const long count = stack[0];
  char** arguments = reinterpret_cast<char**>(stack + 1);
  const View command = count >= 4 ? arguments[1] : "";
  call(SYS_umask, 0);  // the program may run as another user
  if (command == "install" && count == 4) {
    static constexpr const char* kFiles[] = {kAllocator, kRestorer, "oakum-init"};
    for (const char* name : kFiles) install(arguments[2], arguments[3], name);
  } else if (command == "inspect") {
    for (long i = 3; i < count; ++i) {
      make_link(join(arguments[i]), arguments[2], own_preload(arguments + count + 1, i - 3));
    }
  } else {
    fail("usage: oakum-init install FROM TO | oakum-init inspect LIBRARIES LINK...\n");
  }
  finish(0);
}

#if defined(__x86_64__)
asm(".text\n.globl _start\n_start: mov %rsp, %rdi\ncall start");
#else
asm(".text\n.globl _start\n_start: mov x0, sp\nbl start");
#endif

// The compiler calls these of its own accord.
extern "C" {
size_t strlen(const char* text) {
  size_t bytes = 0;
  while (text[bytes] != '\0') ++bytes;
  return bytes;
}

int memcmp(const void* first, const void* second, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) {
    const int order =
        static_cast<const uint8_t*>(first)[i] - static_cast<const uint8_t*>(second)[i];
    if (order != 0) return order;
  }
  return 0;
}

void* memcpy(void* to, const void* from, size_t bytes) {
  while (bytes-- != 0) static_cast<char*>(to)[bytes] = static_cast<const char*>(from)[bytes];
  return to;
}

void* memset(void* to, int value, size_t bytes) {
  while (bytes-- != 0) static_cast<char*>(to)[bytes] = static_cast<char>(value);
  return to;
}
}
