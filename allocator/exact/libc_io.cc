// Reading from a file writes the buffer, as far as it was filled; writing to one reads it.
#include <stdio.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "exact/access.h"
#include "exact/wrap.h"

namespace oakum::exact {
namespace {

// A buffer that gets nothing, at the end of a file or from an idle socket, was still needed.
void record_transfer(const void* buffer, size_t room, ssize_t moved, Access access) {
  record(buffer, min<size_t>(room, max<ssize_t>(moved, 1)), access);
}

void record_input(void* buffer, size_t room, ssize_t moved) {
  record_transfer(buffer, room, moved, Access::kWrite);
}

void record_output(const void* buffer, size_t room, ssize_t moved) {
  record_transfer(buffer, room, moved, Access::kRead);
}

// After a failure, the array itself may be what was wrong.
void record_vector(const iovec* pieces, size_t count, ssize_t moved, Access access) {
  if (moved < 0) return record_read(pieces, 1);
  record_read(pieces, count * sizeof *pieces);
  for (size_t i = 0; i < count; ++i) {
    record_transfer(pieces[i].iov_base, pieces[i].iov_len, moved, access);
    moved = static_cast<ssize_t>(excess(moved, pieces[i].iov_len));
  }
}

void record_message(const msghdr* message, ssize_t moved, Access access) {
  if (moved < 0) return record_read(message, 1);
  record_read(message, sizeof *message);
  if (access == Access::kWrite) record_write(message, sizeof *message);
  record(message->msg_name, message->msg_namelen, access);
  record(message->msg_control, message->msg_controllen, access);
  record_vector(message->msg_iov, message->msg_iovlen, moved, access);
}

void record_datagram(void* buffer, size_t room, ssize_t moved, void* peer, socklen_t* peer_bytes) {
  record_input(buffer, room, moved);
  if (moved < 0 || peer == nullptr) return;
  record_update(peer_bytes, sizeof *peer_bytes);
  record_write(peer, *peer_bytes);
}

// A last, partial item is stored but not counted.
void record_items(void* buffer, size_t size, size_t count, size_t whole) {
  record_write(buffer, size * min(count, whole + 1));
}

void record_line(char* buffer, const char* result) {
  record_string(buffer, Access::kWrite, result != nullptr ? kNoLimit : 1);
}

void record_grown_line(char** line, size_t* room, ssize_t length) {
  record_update(line, sizeof *line);
  record_update(room, sizeof *room);
  if (line != nullptr) record_write(*line, max<ssize_t>(length, 0) + 1);
}

}  // namespace

#define OAKUM_POSITIONED_IO(suffix)                                                                \
  OAKUM_NOTE_AFTER(ssize_t, pread##suffix, (int file, void* to, size_t n, off_t at),               \
                   (file, to, n, at), record_input(to, n, result))                                 \
  OAKUM_NOTE_AFTER(ssize_t, __pread##suffix##_chk,                                                 \
                   (int file, void* to, size_t n, off_t at, size_t room), (file, to, n, at, room), \
                   record_input(to, n, result))                                                    \
  OAKUM_NOTE_AFTER(ssize_t, pwrite##suffix, (int file, const void* from, size_t n, off_t at),      \
                   (file, from, n, at), record_output(from, n, result))                            \
  OAKUM_NOTE_AFTER(ssize_t, preadv##suffix, (int file, const iovec* pieces, int n, off_t at),      \
                   (file, pieces, n, at), record_vector(pieces, n, result, Access::kWrite))        \
  OAKUM_NOTE_AFTER(ssize_t, pwritev##suffix, (int file, const iovec* pieces, int n, off_t at),     \
                   (file, pieces, n, at), record_vector(pieces, n, result, Access::kRead))

#define OAKUM_STREAM_IO(suffix)                                                                    \
  OAKUM_NOTE_AFTER(size_t, fread##suffix, (void* to, size_t size, size_t n, FILE* file),           \
                   (to, size, n, file), record_items(to, size, n, result))                         \
  OAKUM_NOTE_AFTER(size_t, __fread##suffix##_chk,                                                  \
                   (void* to, size_t room, size_t size, size_t n, FILE* file),                     \
                   (to, room, size, n, file), record_items(to, size, n, result))                   \
  OAKUM_NOTE_AFTER(char*, fgets##suffix, (char* to, int n, FILE* file), (to, n, file),             \
                   record_line(to, result))                                                        \
  OAKUM_NOTE_AFTER(char*, __fgets##suffix##_chk, (char* to, size_t room, int n, FILE* file),       \
                   (to, room, n, file), record_line(to, result))                                   \
  OAKUM_NOTE_BEFORE(size_t, fwrite##suffix, (const void* from, size_t size, size_t n, FILE* file), \
                    (from, size, n, file), record_read(from, size* n))                             \
  OAKUM_NOTE_BEFORE(int, fputs##suffix, (const char* text, FILE* file), (text, file),              \
                    record_string(text, Access::kRead))

OAKUM_POSITIONED_IO()
OAKUM_POSITIONED_IO(64)
OAKUM_STREAM_IO()
OAKUM_STREAM_IO(_unlocked)

OAKUM_NOTE_AFTER(ssize_t, read, (int file, void* to, size_t n), (file, to, n),
                 record_input(to, n, result))
OAKUM_NOTE_AFTER(ssize_t, __read_chk, (int file, void* to, size_t n, size_t room),
                 (file, to, n, room), record_input(to, n, result))
OAKUM_NOTE_AFTER(ssize_t, write, (int file, const void* from, size_t n), (file, from, n),
                 record_output(from, n, result))
OAKUM_NOTE_AFTER(ssize_t, readv, (int file, const iovec* pieces, int n), (file, pieces, n),
                 record_vector(pieces, n, result, Access::kWrite))
OAKUM_NOTE_AFTER(ssize_t, writev, (int file, const iovec* pieces, int n), (file, pieces, n),
                 record_vector(pieces, n, result, Access::kRead))
OAKUM_NOTE_AFTER(ssize_t, getrandom, (void* to, size_t n, unsigned flags), (to, n, flags),
                 record_input(to, n, result))

OAKUM_NOTE_AFTER(ssize_t, recv, (int file, void* to, size_t n, int flags), (file, to, n, flags),
                 record_input(to, n, result))
OAKUM_NOTE_AFTER(ssize_t, __recv_chk, (int file, void* to, size_t n, size_t room, int flags),
                 (file, to, n, room, flags), record_input(to, n, result))
OAKUM_NOTE_AFTER(ssize_t, recvfrom,
                 (int file, void* to, size_t n, int flags, void* peer, socklen_t* peer_bytes),
                 (file, to, n, flags, peer, peer_bytes),
                 record_datagram(to, n, result, peer, peer_bytes))
OAKUM_NOTE_AFTER(ssize_t, __recvfrom_chk,
                 (int file, void* to, size_t n, size_t room, int flags, void* peer,
                  socklen_t* peer_bytes),
                 (file, to, n, room, flags, peer, peer_bytes),
                 record_datagram(to, n, result, peer, peer_bytes))
OAKUM_NOTE_AFTER(ssize_t, recvmsg, (int file, msghdr* message, int flags), (file, message, flags),
                 record_message(message, result, Access::kWrite))
OAKUM_NOTE_AFTER(ssize_t, send, (int file, const void* from, size_t n, int flags),
                 (file, from, n, flags), record_output(from, n, result))
OAKUM_NOTE_AFTER(ssize_t, sendto,
                 (int file, const void* from, size_t n, int flags, const void* peer,
                  socklen_t peer_bytes),
                 (file, from, n, flags, peer, peer_bytes),
                 (record_output(from, n, result), record_read(peer, peer_bytes)))
OAKUM_NOTE_AFTER(ssize_t, sendmsg, (int file, const msghdr* message, int flags),
                 (file, message, flags), record_message(message, result, Access::kRead))

OAKUM_NOTE_BEFORE(int, puts, (const char* text), (text), record_string(text, Access::kRead))
OAKUM_NOTE_AFTER(ssize_t, getline, (char** line, size_t* room, FILE* file), (line, room, file),
                 record_grown_line(line, room, result))
OAKUM_NOTE_AFTER(ssize_t, getdelim, (char** line, size_t* room, int end, FILE* file),
                 (line, room, end, file), record_grown_line(line, room, result))
OAKUM_NOTE_AFTER(ssize_t, __getdelim, (char** line, size_t* room, int end, FILE* file),
                 (line, room, end, file), record_grown_line(line, room, result))

}  // namespace oakum::exact
