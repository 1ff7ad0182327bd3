// Direct I/O and io_uring pin a buffer's pages and go on using them, so they would miss its turning
// private. Any object may be such a buffer, if the program aligns it by hand.
#include <fcntl.h>

#include "entry/exports.h"
#include "os/memory.h"
#include "service/service.h"
#include "spill/restrictions.h"

namespace oakum::entry {
namespace {

// On both architectures, variadic arguments are passed just like named ones.
constinit Next<int(const char*, int, ...)> next_open("open");
constinit Next<int(int, const char*, int, ...)> next_openat("openat");
constinit Next<int(int, int, ...)> next_fcntl("fcntl");

void note_file_flags(long flags) {
  if ((flags & O_DIRECT) != 0) restrictions::before_direct_io();
}

bool registers_buffers(long operation) {
  // IORING_REGISTER_BUFFERS, BUFFERS2 and BUFFERS_UPDATE. The high bits are flags.
  const auto code = static_cast<uint16_t>(operation);
  return code == 0 || code == 15 || code == 16;
}

// liburing makes its system calls inline. It may be unloaded, so it is looked up each time.
template <typename... Arguments>
int register_buffers(const char* name, Arguments... arguments) {
  service::note_asynchronous_io();
  restrictions::make_all_private();
  void* function = os::find_next_function(name);
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)
                             : -ENOSYS;
}

}  // namespace

void note_received_files(const msghdr& message) {
  for (size_t offset = 0; offset + sizeof(cmsghdr) <= message.msg_controllen;) {
    const auto* part = pointer_to<cmsghdr>(address_of(message.msg_control) + offset);
    const bool has_files = part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS;
    for (size_t at = sizeof *part; has_files && at + sizeof(int) <= part->cmsg_len;
         at += sizeof(int)) {
      note_file_flags(
          max(os::call(SYS_fcntl, *pointer_to<int>(address_of(part) + at), F_GETFL), 0L));
    }
    offset += max(CMSG_ALIGN(part->cmsg_len), sizeof *part);
  }
}

void prepare_for_pinning(long number, long second, long third) {
#ifdef SYS_open
  if (number == SYS_open) note_file_flags(second);
#endif
  if (number == SYS_openat || (number == SYS_fcntl && second == F_SETFL)) note_file_flags(third);
  if (number == SYS_openat2 && os::is_readable(third)) note_file_flags(*pointer_to<long>(third));
  if (number == SYS_io_uring_setup || number == SYS_io_setup) {
    service::note_asynchronous_io();
  }
  if (number == SYS_io_uring_register && registers_buffers(second)) {
    restrictions::make_all_private();
  }
}

OAKUM_INTERPOSE(int, open, const char* path, int flags, unsigned mode) {
  note_file_flags(flags);
  return after_opening(next_open.get()(path, flags, mode), path, flags);
}
OAKUM_ALIAS(open64, open);

OAKUM_INTERPOSE(int, openat, int directory, const char* path, int flags, unsigned mode) {
  note_file_flags(flags);
  return after_opening(next_openat.get()(directory, path, flags, mode), path, flags);
}
OAKUM_ALIAS(openat64, openat);

OAKUM_FORWARD(int, __open_2, const char* path, int flags) {
  note_file_flags(flags);
  return after_opening(next___open_2.get()(path, flags), path, flags);
}
OAKUM_ALIAS(__open64_2, __open_2);

OAKUM_FORWARD(int, __openat_2, int directory, const char* path, int flags) {
  note_file_flags(flags);
  return after_opening(next___openat_2.get()(directory, path, flags), path, flags);
}
OAKUM_ALIAS(__openat64_2, __openat_2);

OAKUM_INTERPOSE(int, fcntl, int file, int command, long argument) {
  if (command == F_SETFL) note_file_flags(argument);
  return next_fcntl.get()(file, command, argument);
}
OAKUM_ALIAS(fcntl64, fcntl);

OAKUM_INTERPOSE(int, io_uring_register_buffers, void* ring, const void* buffers, unsigned count) {
  return register_buffers("io_uring_register_buffers", ring, buffers, count);
}

OAKUM_INTERPOSE(int, io_uring_register_buffers_tags, void* ring, const void* buffers,
                const void* tags, unsigned count) {
  return register_buffers("io_uring_register_buffers_tags", ring, buffers, tags, count);
}

OAKUM_INTERPOSE(int, io_uring_register_buffers_update_tag, void* ring, unsigned first,
                const void* buffers, const void* tags, unsigned count) {
  return register_buffers("io_uring_register_buffers_update_tag", ring, first, buffers, tags,
                          count);
}

}  // namespace oakum::entry
