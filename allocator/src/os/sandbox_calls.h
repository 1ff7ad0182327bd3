// The calls that the allocator makes, to ask a seccomp filter about. Each has the arguments that
// filters tend to look at, and others that make it fail or do nothing.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "os/thread.h"

namespace oakum::os::sandbox {

constexpr long kReadWrite = PROT_READ | PROT_WRITE;
constexpr long kAnyDescriptor = -1;

constexpr SystemCallRequest map_anonymous_call(long bytes) {
  return {SYS_mmap, {0, bytes, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, kAnyDescriptor}};
}

// Without one of these, the service threads could hang, spin or publish nothing.
constexpr SystemCallRequest kCallsToWatch[] = {
    {SYS_clone, {kThreadFlags}},
    {SYS_exit, {}},
    {SYS_rt_sigprocmask, {SIG_SETMASK, 0, 0, 8}},
    {SYS_futex, {0, FUTEX_WAIT_PRIVATE}},
    {SYS_futex, {0, FUTEX_WAKE_PRIVATE, 1}},
    {SYS_restart_syscall, {}},
    {SYS_getpid, {}},
    {SYS_tgkill, {}},
    {SYS_nanosleep, {}},
    {SYS_clock_gettime, {CLOCK_MONOTONIC}},
    {SYS_clock_gettime, {CLOCK_REALTIME}},
    {kCloseRange, {1, 0, kCloseRangeUnshare}},
    {SYS_openat, {AT_FDCWD, 0, O_RDONLY | O_CLOEXEC}},
    {SYS_memfd_create, {0, MFD_CLOEXEC}},
    {SYS_ftruncate, {kAnyDescriptor}},
    {SYS_read, {kAnyDescriptor}},
    {SYS_pread64, {kAnyDescriptor}},
    {SYS_pwrite64, {kAnyDescriptor}},
    {SYS_close, {kAnyDescriptor}},
    map_anonymous_call(0),
    {SYS_munmap, {}},
    {SYS_mprotect, {0, 0, PROT_NONE}},
    {SYS_madvise, {0, 0, MADV_DONTNEED}},
    {SYS_madvise, {0, 0, MADV_WIPEONFORK}},
};

// Nothing is put in a file, or remapped, unless every later step is allowed too.
constexpr SystemCallRequest kCallsToSpill[] = {
    {SYS_openat, {AT_FDCWD, 0, O_RDWR | O_CREAT | O_CLOEXEC}},
    {SYS_mmap, {0, 0, kReadWrite, MAP_SHARED | MAP_FIXED_NOREPLACE, 3}},
    {SYS_mmap, {0, 0, kReadWrite, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, 3}},
    {SYS_mmap, {0, 0, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, kAnyDescriptor}},
    {SYS_mremap, {0, 0, 0, MREMAP_MAYMOVE | MREMAP_FIXED}},
    {SYS_madvise, {0, 0, MADV_RANDOM}},
    {SYS_mincore, {}},
    {SYS_statfs, {}},
    {SYS_fcntl, {kAnyDescriptor, F_ADD_SEALS}},
    {SYS_fallocate, {kAnyDescriptor}},
    {SYS_sync_file_range, {kAnyDescriptor}},
    {SYS_fadvise64, {kAnyDescriptor}},
    {SYS_prlimit64, {}},
};

// Each of these may be refused, at a small cost. Those of a pause have a trial of their own.
constexpr long kOtherCalls[] = {
    SYS_capget,        SYS_capset,    SYS_fchmod,     SYS_fchown,   SYS_fdatasync,  SYS_flock,
    SYS_fstat,         SYS_fstatfs,   SYS_getdents64, SYS_getegid,  SYS_geteuid,    SYS_getppid,
    SYS_getpriority,   SYS_getresuid, SYS_getrusage,  SYS_gettid,   SYS_ioctl,      SYS_newfstatat,
    SYS_pkey_mprotect, SYS_prctl,     SYS_readlinkat, SYS_renameat, SYS_setgroups,  SYS_setpriority,
    SYS_setresgid,     SYS_setresuid, SYS_unlinkat,   SYS_write,    SYS_vmsplice,   SYS_pipe2,
    SYS_socket,        SYS_connect,   SYS_sendmsg,    SYS_recvmsg,  SYS_getsockopt, SYS_ppoll,
    SYS_lseek,         SYS_getrandom,
};

}  // namespace oakum::os::sandbox
