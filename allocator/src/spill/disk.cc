#include "spill/disk.h"

#include <new>

#include "os/memory.h"
#include "service/service.h"
#include "spill/arena.h"
#include "spill/reserve.h"

namespace oakum::disk {

namespace {

constexpr size_t kQueueSize = 4096;
// The reserve is topped up between batches, so on a slow disk they must not take long.
constexpr size_t kBatchBytes = 4 * kMiB;
constexpr Millis kSlowAfter = 5 * kSecond;

OAKUM_TABLE Job jobs[kQueueSize] = {};
Ticket queued;
// Release and acquire: `submitted` passes jobs to the thread, and `completed` frees their places.
std::atomic<Ticket> submitted;
std::atomic<Ticket> completed;

constexpr os::RawThread& thread = service::worker_thread;
Reserve reserve;
Published<bool> stopping;
std::atomic<bool> tried_to_open;  // release and acquire publish the file
Published<int> write_error;
Published<Millis> behind_since;  // 0 while there is nothing to do
Published<uint64_t> thread_cpu_ns;

bool is_backlog(const Job& job) { return job.kind == Job::kEvict || job.kind == Job::kPageOut; }
bool writes_back(const Job& job) { return is_backlog(job) || job.kind == Job::kEvictPassed; }

void finish_image_job(const Job& job) {
  if (job.kind == Job::kWriteImage) {
    job.image_is_stored->set(reserve.write_image(job.file_offset, job.address, job.bytes));
  } else if (job.kind == Job::kPunchImage) {
    reserve.give_back_image(job.file_offset, job.bytes);
    job.image_is_stored->set(false);
  } else if (const int error = image_file().finish_write_back(job.file_offset, job.bytes)) {
    write_error.set(error);
  } else if (write_error.get() == 0) {
    image_file().drop_cache(job.file_offset, job.bytes);
  }
}

// The kernel reads no more at once than the device's own read-ahead, which may be this little.
void read_ahead(const Job& job) {
  constexpr size_t kStepBytes = 128 * kKiB;
  for (size_t done = 0; done < job.bytes; done += kStepBytes) {
    os::advise(job.address + done, min(job.bytes - done, kStepBytes), MADV_WILLNEED);
  }
}

void finish(const Job& job) {
  if (job.image_is_stored != nullptr) return finish_image_job(job);
  if (job.kind == Job::kPunch) return reserve.give_back(job.file_offset, job.bytes);
  if (job.kind == Job::kTask) return job.task(job.address);
  if (job.kind == Job::kReadAhead) return read_ahead(job);
  // After a failed write, the page cache may hold the only copy.
  if (writes_back(job) && !wait_until_written(job.file_offset, job.bytes)) return;
  if (job.kind == Job::kPageOut || job.kind == Job::kPageOutInherited)
    os::advise(job.address, job.bytes, os::kAdvisePageOut);
  if (writes_back(job)) file().drop_cache(job.file_offset, job.bytes);
}

bool run_batch() {
  const Ticket first = completed.load(kRelaxed);
  const Ticket available = submitted.load(kAcquire);
  if (first == available) return false;
  behind_since.set(os::monotonic_ms());
  // A hole is quickly made, but many in a row would leave a program that is loading data with cold
  // pages, and so major faults.
  const bool is_punch = jobs[first % kQueueSize].kind == Job::kPunch;
  const Ticket last = is_punch ? first + 1 : available;
  if (!is_punch) {
    arena::writing_back.set(true);
    arena::supplied_event.notify();
  }
  Ticket end = first;
  for (size_t bytes = 0; end != last && bytes < kBatchBytes; ++end) {
    const Job& job = jobs[end % kQueueSize];
    if (writes_back(job)) file().start_write_back(job.file_offset, job.bytes);
    bytes += job.bytes;
  }
  bool had_task = false;
  for (Ticket ticket = first; ticket != end; ++ticket) {
    const Job& job = jobs[ticket % kQueueSize];
    finish(job);
    had_task |= job.kind == Job::kTask;
    if (is_backlog(job)) arena::backlog_bytes.fetch_sub(job.bytes, kRelaxed);
  }
  completed.store(end, kRelease);
  if (had_task) service::keeper_event.notify();
  behind_since.set(0);
  arena::writing_back.set(false);
  arena::supplied_event.notify();
  return true;
}

void thread_main() {
  os::name_this_thread("oakum-disk");
  const uint64_t earlier_cpu_ns = thread_cpu_ns.get();
  for (;;) {
    const uint32_t ticket = arena::disk_event.ticket();
    if (stopping.get()) return;
    const bool supplied =
        reserve.top_up(!service::switches.get()->out_of_mappings.get() && write_error.get() == 0);
    if (!tried_to_open.exchange(true, kRelease)) arena::supplied_event.notify();
    if (run_batch() || supplied) continue;
    thread_cpu_ns.set(earlier_cpu_ns + os::clock_ns(CLOCK_THREAD_CPUTIME_ID));
    arena::disk_event.wait(ticket, reserve.rest());
  }
}

}  // namespace

void reset() {
  reserve.file().forget();
  new (&reserve) Reserve;
  tried_to_open.store(false, kRelaxed);
  submitted.store(queued, kRelaxed);
  completed.store(queued, kRelaxed);
  write_error.set(0);
  behind_since.set(0);
  thread_cpu_ns.set(0);
}

void start(bool wait_for_file) {
  if (!thread.started()) {
    stopping.set(false);
    arena::backing.is_refusing.set(!thread.start(thread_main));
  }
  if (!wait_for_file || !thread.started()) return;
  arena::supplied_event.wait_until([] { return tried_to_open.load(kAcquire); }, kSecond);
}

void stop() {
  stopping.set(true);
  arena::disk_event.notify();
  thread.join();
}

void prepare_for_use() {
  if (reserve.is_needed_soon.get()) return;
  reserve.is_needed_soon.set(true);
  arena::disk_event.notify();
}

bool started() { return thread.started(); }

bool has_file() { return started() && reserve.is_usable() && write_error.get() == 0; }
const os::SpillFile& file() { return reserve.file(); }
const os::SpillFile& image_file() { return reserve.image_file(); }

os::SpillStatus status() {
  if (!thread.started()) return {abi::SpillState::kIoError, EAGAIN};
  if (write_error.get() != 0) return {abi::SpillState::kIoError, write_error.get()};
  if (!reserve.status().ok()) return reserve.status();
  const Millis behind = behind_since.get();
  const bool slow =
      arena::stalled.get() || (behind != 0 && excess(os::monotonic_ms(), behind) > kSlowAfter);
  return {slow ? abi::SpillState::kDiskSlow : abi::SpillState::kReady, 0};
}

uint64_t limit_bytes() { return reserve.limit_bytes(); }

uint64_t room_bytes() {
  const policy::DiskSpace disk = file().is_open() ? file().disk_space() : policy::DiskSpace{};
  if (disk.total_bytes == 0) return 0;
  return max<uint64_t>(policy::disk_room_bytes(disk, settings.is_on_kubernetes), 1);
}

uint64_t file_bytes() { return reserve.file_bytes(); }
uint64_t warm_reserve_bytes() { return Reserve::warm_bytes(); }
uint64_t cpu_ns() { return thread_cpu_ns.get(); }

size_t queue_room() { return kQueueSize - (queued - completed.load(kAcquire)); }

Ticket queue(const Job& job) {
  if (is_backlog(job)) arena::backlog_bytes.fetch_add(job.bytes, kRelaxed);
  Job& last = jobs[(queued - 1) % kQueueSize];
  if (queued != submitted.load(kRelaxed) && last.kind == job.kind &&
      job.image_is_stored == nullptr && last.address + last.bytes == job.address &&
      last.file_offset + last.bytes == job.file_offset && last.bytes < kBatchBytes) {
    last.bytes += job.bytes;
  } else {
    jobs[queued++ % kQueueSize] = job;
  }
  return queued;
}

void submit() {
  if (submitted.exchange(queued, kRelease) != queued) arena::disk_event.notify();
}

os::SpillStatus take_space(uint64_t file_offset, size_t bytes) {
  return reserve.take_space(file_offset, bytes, bytes);
}

bool wait_until_written(uint64_t file_offset, size_t bytes) {
  if (const int error = file().finish_write_back(file_offset, bytes)) write_error.set(error);
  return write_error.get() == 0;
}

bool is_done(Ticket ticket) { return static_cast<int32_t>(completed.load(kAcquire) - ticket) >= 0; }

}  // namespace oakum::disk
