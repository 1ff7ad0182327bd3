#include "exact/service.h"

#include <string.h>

#include "exact/chunk_table.h"
#include "exact/clock.h"
#include "exact/profile.h"
#include "exact/profile_file.h"
#include "os/report.h"
#include "os/thread.h"

namespace oakum::exact::service {
namespace {

constexpr Nanos kShortestPeriod = 1'000'000'000;
constexpr uint64_t kRestPerWork = 30;
constexpr Millis kLongestFinish = 60 * kSecond;

enum class Stage : uint8_t { kStarting, kRunning, kFinishing, kFinished };

// Release and acquire on the stage carry the error and the file's path.
std::atomic<Stage> stage;
constinit os::Event stage_changed;
int last_error;

constinit ProfileFile file;
constinit os::RawThread thread;
int served_pid;
bool forked;

void enter_stage(Stage next) {
  stage.store(next, kRelease);
  stage_changed.notify();
}

bool await_beyond(Stage passed, Millis timeout = kLongestFinish) {
  return stage_changed.wait_until([passed] { return stage.load(kAcquire) > passed; }, timeout);
}

void tick_until(Nanos deadline) {
  // Short of the resolution by what a timer may be late.
  constexpr timespec kNap{0, clock::kResolution * 7 / 8};
  while (clock::now() < deadline && stage.load(kAcquire) == Stage::kRunning) {
    os::call(SYS_nanosleep, &kNap, 0);
  }
}

void serve() {
  os::name_this_thread("oakum-exact");
  last_error = static_cast<int>(-os::leave_descriptor_table());
  if (last_error == 0) last_error = file.open(forked);
  if (last_error != 0) return enter_stage(Stage::kFinished);
  enter_stage(Stage::kRunning);
  Nanos period = kShortestPeriod;
  for (bool last = false; !last;) {
    tick_until(clock::now() + period);
    last = stage.load(kAcquire) == Stage::kFinishing;
    const Nanos began = clock::now();
    last_error = file.replace(Profile(last).bytes());
    period = max(kShortestPeriod, (clock::now() - began) * kRestPerWork);
  }
  enter_stage(Stage::kFinished);
}

void warn_of(int error) {
  Text<512> message;
  message << "cannot write the usage profile " << file.path().view().first(300) << ": "
          << (error == EEXIST ? "It is not a plain file" : strerrordesc_np(error))
          << "; set OAKUM_USAGE_FILE to a file that can be written";
  os::warn(message.view());
}

bool start_thread() {
  served_pid = os::process_id();
  stage.store(Stage::kStarting, kRelaxed);
  if (thread.start(serve)) return true;
  stage.store(Stage::kFinished, kRelaxed);
  os::warn("cannot start a thread, so there will be no usage profile");
  return false;
}

}  // namespace

bool start() {
  file.configure();
  if (!start_thread()) return false;
  await_beyond(Stage::kStarting);
  if (stage.load(kAcquire) != Stage::kFinished) return true;
  warn_of(last_error);
  return false;
}

void restart_in_child() {
  if (stage.load(kRelaxed) >= Stage::kFinishing) return;
  forked = true;
  thread.forget();
  if (start_thread()) await_beyond(Stage::kStarting);
}

void finish() {
  if (served_pid != os::process_id()) return;
  Stage running = Stage::kRunning;
  const bool first = stage.compare_exchange_strong(running, Stage::kFinishing, kAcquireRelease);
  // A signal handler has interrupted us at a lock. It may have been only waiting for it, and then
  // the lock is another thread's, which gives it up long before this wait ends.
  if (os::locks_entered != 0 && !await_beyond(Stage::kFinishing, kSecond)) {
    chunk_table::abandon_lock();
    code_map::lock.unlock();
  }
  if (!await_beyond(Stage::kFinishing)) {
    os::warn("gave up waiting for the usage profile to be written");
  } else if (first && last_error != 0) {
    warn_of(last_error);
  }
}

}  // namespace oakum::exact::service
