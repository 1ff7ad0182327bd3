// libc's memory, string and I/O calls. Each must also still give its result.
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

#include "expect.h"

// NOLINTBEGIN(clang-analyzer-security.insecureAPI.*,bugprone-not-null-terminated-result)

// `call` uses `text`, which holds "one two", or `to`, which is new, or both.
#define READS(call, end)             \
  {                                  \
    char* text = holding("one two"); \
    CHECK(call);                     \
    EXPECT(text, ANY, 0, 0, end);    \
  }
#define WRITES(call, end)       \
  {                             \
    char* to = fresh();         \
    CHECK(call);                \
    EXPECT(to, 0, ANY, 0, end); \
  }
#define COPIES(call, read_end, written_end) \
  {                                         \
    char* text = holding("one two");        \
    WRITES(call, written_end)               \
    EXPECT(text, ANY, 0, 0, read_end);      \
  }
#define UPDATES(call, end)           \
  {                                  \
    char* text = holding("one two"); \
    CHECK(call);                     \
    EXPECT(text, ANY, ANY, 0, end);  \
  }

static UNSEEN int by_byte(const void* a, const void* b) {
  return *(const char*)a - *(const char*)b;
}

// With constant sizes, which tempt the compiler to expand the call in line.
static void memory(void) {
  COPIES(memcpy(to, text, 100) == to, 100, 100)
  COPIES(memcpy(to, text, 8) == to, 8, 8)
  COPIES(memmove(to, text, 33) == to, 33, 33)
  COPIES(mempcpy(to, text, 24) == to + 24, 24, 24)
  COPIES(memccpy(to, text, ' ', 99) == to + 4, 4, 4)
  COPIES(wmemcpy((wchar_t*)to, (wchar_t*)text, 5), 20, 20)
  WRITES(memset(to, 0, 64) == to, 64)
  WRITES((bzero(to, 48), 1), 48)
  WRITES((explicit_bzero(to, 40), 1), 40)
  READS(memcmp(text, "one tree", 7) > 0, 7)
  READS(memchr(text, 't', 99) == text + 4, 5)
  READS(memchr(text, '?', 99) == NULL, 99)
  READS(memmem(text, 99, "tw", 2) == text + 4, 6)
  UPDATES((qsort(text, 7, 1, by_byte), 1), 7)
}

static void strings(void) {
  char* rest = NULL;
  READS(strlen(text) == 7, 8)
  READS(strnlen(text, 3) == 3, 3)
  READS(strcmp(text, "only") < 0, 3)
  READS(strncmp(text, "one thing", 5) == 0, 5)
  READS(strcasecmp(text, "ONE TWO") == 0, 8)
  READS(strchr(text, ' ') == text + 3, 4)
  READS(strrchr(text, 'n') == text + 1, 8)
  READS(strstr(text, "tw") == text + 4, 6)
  READS(strspn(text, "eno") == 3, 4)
  READS(strcspn(text, "tw") == 4, 5)
  READS(strpbrk(text, "wx") == text + 5, 6)
  READS(strtol(text, &rest, 36) > 0 && rest == text + 3, 8)
  READS((sink = (uintptr_t)strdup(text)) != 0, 8)
  COPIES(strcpy(to, text) == to, 8, 8)
  COPIES(stpcpy(to, text) == to + 7, 8, 8)
  COPIES(strncpy(to, text, 20) == to, 8, 20)
  WRITES(strcpy(to, "constant") == to, 9)
  WRITES(stpcpy(to, "constant") == to + 8, 9)
  WRITES(strncpy(to, "constant", 4) == to, 4)
  UPDATES(strncat(text, " more", 9) == text, 13)
  UPDATES(strcat(text, " more") == text, 13)
  UPDATES(strtok_r(text, " ", &rest) == text, 4)
}

static void formats(void) {
  char word[16];
  WRITES(sprintf(to, "constant") == 8, 9)
  WRITES(snprintf(to, 99, "%s", "constant") == 8, 9)
  COPIES(sprintf(to, "%d %s", 10, text) == 10, 8, 11)
  COPIES(snprintf(to, 99, "%.1f %Lg %.*s", 1.5, 2.0L, 3, text) == 9, 3, 10)
  COPIES(snprintf(to, 99, "%2$s%1$d", 1, text) == 8, 8, 9)
  READS(sscanf(text, "%15s", word) == 1, 8)
  WRITES(sscanf("12 word", "%*d %9s", to) == 1, 5)
  WRITES(sscanf("2.5", "%lf", (double*)to) == 1, 8)
}

static void descriptors(void) {
  const int file = memfd_create("calls", 0);
  READS(write(file, text, 7) == 7, 7)
  READS(pwrite(file, text, 3, 7) == 3, 3)
  READS(writev(file, &(struct iovec){text, 5}, 1) == 5, 5)
  WRITES(pread(file, to, 999, 2) == 10, 10)
  WRITES(lseek(file, 0, SEEK_SET) == 0 && read(file, to, 4) == 4, 4)
  WRITES(readv(file, &(struct iovec){to, 999}, 1) == 8, 8)
  READS(open(text, O_RDONLY) < 0, 8)

  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  struct iovec piece;
  struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
  READS(send(ends[0], text, 6, 0) == 6, 6)
  WRITES(recv(ends[1], to, 999, 0) == 6, 6)
  READS((piece = (struct iovec){text, 5}, sendmsg(ends[0], &message, 0) == 5), 5)
  WRITES((piece = (struct iovec){to, 999}, recvmsg(ends[1], &message, 0) == 5), 5)
}

static void streams(void) {
  FILE* file = fdopen(memfd_create("calls", 0), "w+");
  READS(fputs(text, file) >= 0, 8)
  READS(fprintf(file, "\n%s\n", text) == 9, 8)
  READS(fwrite(text, 2, 3, file) == 3, 6)
  rewind(file);
  WRITES(fgets(to, 999, file) == to, 9)
  size_t room = 999;
  WRITES(getline(&to, &room, file) == 8, 9)
  WRITES(fread(to, 3, 2, file) == 2, 6)
  fclose(file);
}

// NOLINTEND(clang-analyzer-security.insecureAPI.*,bugprone-not-null-terminated-result)

int main(void) {
  memory();
  strings();
  formats();
  descriptors();
  streams();
  return 0;
}
