#include "os/sandbox.h"

#include <stdlib.h>
#include <sys/wait.h>

#include <iterator>
#include <new>

#include "os/clone.h"
#include "os/filter_origin.h"
#include "os/memory.h"
#include "os/own_memory.h"
#include "os/sandbox_calls.h"

namespace oakum::os::sandbox {
namespace {

using Binds = SeccompFilter::Binds;

constexpr sock_filter kLoadNumber = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
constexpr sock_filter kAllowCall = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
constexpr sock_filter kForbidCall = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD);

constexpr sock_filter skip_if(long number, uint8_t equal, uint8_t different) {
  return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), equal, different);
}

constexpr sock_filter kStrictMode[] = {kLoadNumber, skip_if(SYS_read, 2, 0),
                                       skip_if(SYS_write, 1, 0), kForbidCall, kAllowCall};

// What libc's own malloc may call, and getpid, which we have called by now. Only one kind of
// advice.
constexpr sock_filter kCallsOfLibc[] = {
    kLoadNumber,
    skip_if(SYS_mmap, 10, 0),
    skip_if(SYS_munmap, 9, 0),
    skip_if(SYS_mremap, 8, 0),
    skip_if(SYS_mprotect, 7, 0),
    skip_if(SYS_futex, 6, 0),
    skip_if(SYS_write, 5, 0),
    skip_if(SYS_getpid, 4, 0),
    skip_if(SYS_madvise, 0, 2),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
    skip_if(MADV_DONTNEED, 1, 0),
    kForbidCall,
    kAllowCall};

// Stands for any filter that there was no memory to copy, or no safe way to try.
constinit SeccompFilter unreadable_filter{kCallsOfLibc, std::size(kCallsOfLibc), nullptr, {}};
std::atomic<bool> unreadable_filter_is_listed;  // only ever exchanged, to elect one caller

std::atomic<uint64_t> filters_seen;  // relaxed: a count
uint64_t unseen_filters_learnt;
bool is_systemd_unit;
int loader_id;

SeccompFilter* add_to_gate(SeccompFilter* filter) {
  filter->older = gate.newest_filter;
  while (!gate.newest_filter.compare_exchange_weak(filter->older, filter)) {
  }
  return filter;
}

SeccompFilter* stand_in_for_unreadable() {
  if (!unreadable_filter_is_listed.exchange(true, kRelaxed)) add_to_gate(&unreadable_filter);
  return &unreadable_filter;
}

// A new one binds nobody yet. Each thread of a pool may install the same filter.
SeccompFilter* copy_of(const sock_filter* instructions, size_t count) {
  const size_t bytes = count * sizeof *instructions;
  for (SeccompFilter* each = gate.newest_filter; each != nullptr; each = each->older) {
    if (each->count == count && __builtin_memcmp(each->instructions, instructions, bytes) == 0) {
      return each;
    }
  }
  const uintptr_t memory = own_memory::map(sizeof(SeccompFilter) + bytes);
  if (memory == 0) return stand_in_for_unreadable();
  auto* copy = pointer_to<sock_filter>(memory + sizeof(SeccompFilter));
  __builtin_memcpy(copy, instructions, bytes);
  return add_to_gate(new (pointer_to(memory)) SeccompFilter{copy, count, nullptr, {}});
}

// Where an earlier filter forbids asking, the program's word has to do.
bool seems_readable(uintptr_t start, size_t bytes) {
  if (start < kSmallestPageBytes) return false;
  if (!is_readable(address_of(&start))) return true;
  for (uintptr_t page = round_down(start, kSmallestPageBytes); page < start + bytes;
       page += kSmallestPageBytes) {
    if (!is_readable(page)) return false;
  }
  return true;
}

bool allows_threads(const SeccompFilter& filter) {
  constexpr long kMuslThreadFlags = kThreadFlags | CLONE_DETACHED;
  return filter.allows({SYS_clone3, {}}) || filter.allows({SYS_clone, {kThreadFlags}}) ||
         filter.allows({SYS_clone, {kMuslThreadFlags}});
}

// The count may never fall, if a thread was ended in mid-call. After a second all have returned.
void await_calls_under_way(bool may_sleep) {
  const timespec moment{0, 100'000};
  for (int tries = 0; tries < 10'000 && gate.calls_under_way != 0; ++tries) {
    if (may_sleep) raw_call(SYS_nanosleep, static_cast<long>(address_of(&moment)));
    for (int spin = 0; !may_sleep && spin < 100'000 && gate.calls_under_way != 0;) ++spin;
  }
}

constexpr size_t kTrialCount =
    std::size(kCallsToWatch) + std::size(kCallsToSpill) + std::size(kOtherCalls);

SystemCallRequest trial_call(size_t index) {
  if (index < std::size(kCallsToWatch)) return kCallsToWatch[index];
  index -= std::size(kCallsToWatch);
  if (index < std::size(kCallsToSpill)) return kCallsToSpill[index];
  return {kOtherCalls[index - std::size(kCallsToSpill)], {-1, -1, -1, -1, -1, -1}};
}

// Shared with the copies.
struct Trial {
  Published<bool> has_begun;
  Published<size_t> next;
  sock_filter rules[2 * kTrialCount + 2];
  int thread_id;
  alignas(16) char stack[1024];
};

[[noreturn]] void try_calls(Trial& trial) {
  call(SYS_prctl, PR_SET_DUMPABLE, 0);  // leaves no core file
  trial.has_begun.set(true);
  for (; trial.next.get() < kTrialCount; trial.next.add(1)) {
    const SystemCallRequest request = trial_call(trial.next.get());
    if (request.number == SYS_clone) {
      clone_task(
          kThreadFlags, [] {}, address_of(&trial + 1), 0, &trial.thread_id);
    } else if (request.number != SYS_exit && request.number != SYS_restart_syscall) {
      gated_call(request);
    }
  }
  for (;;) raw_call(SYS_exit);
}

// A copy dies at each call that kills, and the next goes on from there. A call that is refused with
// an error does no harm. The copies send no signal, and only __WCLONE finds them.
SeccompFilter* filter_from_trial(Trial& trial) {
  sock_filter* rules = trial.rules;
  size_t count = 0;
  rules[count++] = kLoadNumber;
  for (; trial.next.get() < kTrialCount; trial.next.add(1)) {
    const long copy = call(SYS_clone, CLONE_FILES | CLONE_UNTRACED, 0, 0, 0, 0);
    if (copy == 0) try_calls(trial);
    if (failed(copy) || call(SYS_wait4, copy, 0, __WCLONE, 0) != copy || !trial.has_begun.get())
      return nullptr;
    if (trial.next.get() == kTrialCount) break;
    rules[count++] = skip_if(trial_call(trial.next.get()).number, 0, 1);
    rules[count++] = kForbidCall;
  }
  rules[count++] = kAllowCall;
  return copy_of(rules, count);
}

// Null if no trial could be made.
SeccompFilter* try_unseen_filters() {
  const long shared =
      call(SYS_mmap, 0, sizeof(Trial), kReadWrite, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (failed(shared)) return nullptr;
  // None of the program's handlers may run in a copy. A blocked SIGSYS kills.
  const BlockedSignals signals;
  auto* filter = signals.are_blocked ? filter_from_trial(*pointer_to<Trial>(shared)) : nullptr;
  unmap(shared, sizeof(Trial));
  return filter;
}

void learn_from(FilterOrigin origin) {
  if (origin == FilterOrigin::kRuntime) return;
  const bool may_fork =
      origin == FilterOrigin::kParent || (is_systemd_unit && unseen_filters_learnt == 0);
  SeccompFilter* filter = may_fork ? try_unseen_filters() : nullptr;
  (filter != nullptr ? filter : stand_in_for_unreadable())->binds = Binds::kEveryThread;
}

template <size_t Count>
bool all_are_allowed(const SystemCallRequest (&calls)[Count], const SeccompFilter* next) {
  for (SystemCallRequest request : calls) {
    // Filters tend to allow signals to the process itself only.
    if (request.number == SYS_tgkill) request.arguments[0] = process_id();
    if (!filters_allow(request, true) || (next != nullptr && !next->allows(request))) return false;
  }
  return true;
}

}  // namespace

Freedom freedom(const SeccompFilter* next) {
  if (!all_are_allowed(kCallsToWatch, next)) return Freedom::kNone;
  return all_are_allowed(kCallsToSpill, next) ? Freedom::kFull : Freedom::kWatch;
}

Request request_in(long number, long a, long b, long c) {
  const auto operation = static_cast<int>(a);
  const bool by_prctl = number == SYS_prctl && operation == PR_SET_SECCOMP;
  const bool by_seccomp = number == SYS_seccomp;
  if ((by_prctl && b == SECCOMP_MODE_STRICT) ||
      (by_seccomp && operation == SECCOMP_SET_MODE_STRICT && b == 0 && c == 0)) {
    return {kStrictMode, std::size(kStrictMode), 0};
  }
  const bool has_filter = (by_prctl && b == SECCOMP_MODE_FILTER) ||
                          (by_seccomp && operation == SECCOMP_SET_MODE_FILTER);
  if (!has_filter || !seems_readable(c, sizeof(sock_fprog))) return {};
  const sock_fprog program = *pointer_to<sock_fprog>(c);
  if (program.len == 0 || program.len > BPF_MAXINSNS ||
      !seems_readable(address_of(program.filter), program.len * sizeof(sock_filter))) {
    return {};
  }
  return {program.filter, program.len, by_seccomp ? static_cast<uint32_t>(b) : 0};
}

Installation::Installation(const Request& request)
    : filter_(copy_of(request.instructions, request.count)),
      for_all_threads_((request.flags & SECCOMP_FILTER_FLAG_TSYNC) != 0) {}

void Installation::begin() {
  const bool may_sleep = filters_allow({SYS_nanosleep, {}}) && filter_->allows({SYS_nanosleep, {}});
  bound_before_ = filter_->binds;
  had_own_filter_ = thread_has_own_filter;
  thread_has_own_filter = true;
  const bool may_spread = for_all_threads_ || allows_threads(*filter_);
  filter_->binds = max(bound_before_, may_spread ? Binds::kEveryThread : Binds::kItsThreads);
  if (!for_all_threads_) return;
  // The other threads get this one's earlier filters too.
  for (SeccompFilter* each = gate.newest_filter; had_own_filter_ && each != nullptr;
       each = each->older) {
    if (each->binds == Binds::kItsThreads) each->binds = Binds::kEveryThread;
  }
  await_calls_under_way(may_sleep);
}

void Installation::end(bool was_granted) {
  if (was_granted) {
    filters_seen.fetch_add(1, kRelaxed);
    return;
  }
  filter_->binds = bound_before_;
  thread_has_own_filter = had_own_filter_;
}

void learn_unseen_filters() {
  // Not on the stack, which may be a coroutine's.
  struct Scratch {
    ThreadStatus caller;
    alignas(Lineage) char lineage[sizeof(Lineage)];
  };
  const uintptr_t memory = map_anonymous(sizeof(Scratch));
  if (memory == 0) return;
  auto* scratch = new (pointer_to(memory)) Scratch;
  const uint64_t unseen = excess(scratch->caller.filter_count(), filters_seen.load(kRelaxed));
  if (unseen > unseen_filters_learnt) {
    auto* lineage = new (scratch->lineage) Lineage(scratch->caller.parent(), loader_id);
    learn_from(lineage->origin_of_filters(unseen));
    unseen_filters_learnt = unseen;
  }
  unmap(memory, sizeof(Scratch));
}

// A unit's filters are made of systemd's groups of calls, where fork goes with threads.
void note_launcher() {
  loader_id = process_id();
  const char* unit_process = getenv("SYSTEMD_EXEC_PID");
  is_systemd_unit = unit_process != nullptr &&
                    View(unit_process).take_number() == static_cast<uint64_t>(loader_id);
}

void note_fork() { gate.calls_under_way = 0; }

}  // namespace oakum::os::sandbox
