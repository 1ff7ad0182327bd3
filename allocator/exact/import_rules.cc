#include "exact/import_rules.h"

namespace oakum::exact {
namespace {

struct Rule {
  const char* uses;
  const char* functions;  // separated by spaces; one that ends in * is a prefix
};

// An unlisted function is taken to borrow every register that could hold an argument, and one left
// over from earlier then costs some chunk its findings. So the list only has to hold what is
// common.
constexpr Rule kRules[] = {
    {"",
     "__errno_location __ctype_* __tls_get_addr __stack_chk_fail __assert_fail abort exit atexit "
     "isal* isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit "
     "tolower toupper abs labs llabs div ldiv lldiv ldexp* scalbn* rand srand random srandom "
     "drand48 lrand48 srand48 arc4random arc4random_uniform sleep usleep pause alarm sched_yield "
     "clock difftime getpid getppid gettid getuid geteuid getgid getegid getpagesize sysconf "
     "fork vfork kill raise signal strerror close dup dup2 lseek* fsync fdatasync ftruncate* "
     "isatty socket listen shutdown mmap* munmap bsearch dlerror "
     "fclose pclose fflush* fileno* feof* ferror* clearerr* fseek* ftell* rewind fgetc* getc "
     "getc_unlocked getchar* ungetc fputc* putc putc_unlocked putchar* __uflow __overflow "
     "readdir readdir64 closedir pthread_self pthread_equal pthread_detach pthread_getspecific "
     "pthread_setspecific __cxa_* _ZNSt6chrono* _ZSt17__throw* _ZSt19__throw* _ZSt20__throw* "
     "_ZSt24__throw* _ZNSt6thread20hardware_concurrencyEv"},
    {"s",
     "open open64 __open_2 __open64_2 creat creat64 opendir access unlink remove mkdir rmdir chdir "
     "chmod chown truncate truncate64 getenv secure_getenv unsetenv system perror dlopen "
     "memfd_create"},
    {"ss", "fopen fopen64 freopen freopen64 popen rename link symlink setenv strverscmp"},
    {"-s", "openat openat64 __openat_2 __openat64_2 unlinkat mkdirat fdopen dlsym setlocale"},
    {"sx", "stat stat64 lstat lstat64 realpath __realpath_chk readlink __readlink_chk"},
    {"dx", "strto* __strto* __isoc23_strto*"},
    {"d", "atoi atol atoll atof"},
    {"x",
     "time poll __poll_chk pipe pipe2 localtime gmtime mktime wait getcwd setjmp _setjmp "
     "__sigsetjmp longjmp _longjmp siglongjmp __longjmp_chk malloc_usable_size"},
    {"xx", "nanosleep gettimeofday localtime_r gmtime_r pthread_create"},
    {"-x",
     "clock_gettime fstat fstat64 getrusage waitpid pthread_join epoll_wait bind connect "
     "frexp* modf*"},
    {"-xx", "accept accept4 getsockname getpeername"},
    {"--x", "fcntl fcntl64"},
    {"--xx", "clock_nanosleep"},
    {"---x", "socketpair setsockopt epoll_ctl"},
    {"---xx", "getsockopt"},
    {"x-sx", "strftime"},
    {"M",
     "pthread_mutex_* pthread_rwlock_* pthread_cond_init pthread_cond_destroy "
     "pthread_cond_signal pthread_cond_broadcast"},
    {"MM", "pthread_cond_*"},
    {"N", "pthread_barrier_* sem_init sem_destroy sem_post sem_wait sem_trywait sem_timedwait"},
    {"b", "_ZSt11_Hash_bytes*"},
    {"n", "_ZSt18_Rb_tree_increment* _ZSt18_Rb_tree_decrement*"},
    {"-NNN", "_ZSt29_Rb_tree_insert_and_rebalance*"},
    {"NN", "_ZSt28_Rb_tree_rebalance_for_erase*"},
    {"LL", "_ZNSt8__detail15_List_node_base7_M_hook* _ZNSt8__detail15_List_node_base4swap*"},
    {"L", "_ZNSt8__detail15_List_node_base* _ZNKSt8__detail20_Prime_rehash_policy*"},
    {"l", "__dynamic_cast"},
    {"xb", "_ZSt16__ostream_insert* _ZNSo5writeEPKcl"},
    {"xs", "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc"},
    {"x",
     "_ZNSolsE* _ZNSo9_M_insert* _ZNSo3putEc _ZNSo5flushEv _ZSt4endl* _ZNKSt5ctype* "
     "_ZNSt6thread* _ZNSt6localeC1Ev _ZNSt6localeD* _ZNSt8ios_base*"},
};

bool lists(View functions, View wanted) {
  while (!functions.empty()) {
    const View name = functions.take_until(' ');
    if (name.ends_with("*") ? wanted.starts_with(name.first(name.size() - 1)) : name == wanted) {
      return true;
    }
  }
  return false;
}

}  // namespace

const char* rule_for(View function, View library) {
  if (library.starts_with("libm.so") || library.starts_with("libgcc_s.so")) return "";
  const bool is_cxx = library.starts_with("libstdc++.so") || library.starts_with("libc++");
  if (!is_cxx && !library.starts_with("libc.so") && !library.starts_with("ld-linux") &&
      !library.starts_with("linux-vdso")) {
    return "XXXXXX";
  }
  for (const Rule& rule : kRules) {
    if (lists(rule.functions, function)) return rule.uses;
  }
  return is_cxx ? "xxx" : "XXXXXX";
}

}  // namespace oakum::exact
