// The thread that does everything which can wait on the disk, so that neither the program nor the
// keeper ever does: it keeps the arena's reserve mapped, and carries out the keeper's jobs in
// order. All of this is called by the keeper, unless noted.
#pragma once

#include "spill/spill_file.h"

namespace oakum::disk {

struct Job {
  enum Kind : uint8_t {
    kEvict,
    kEvictPassed,  // mostly clean, so it does not count as a backlog
    kPageOut,
    kPageOutInherited,  // of a file that we have no descriptor for
    kPunch,
    kWriteImage,  // from `address`
    kEvictImage,
    kPunchImage,
    kReadAhead,
    kTask,  // the keeper is woken afterwards
  };

  Kind kind;
  uintptr_t address;
  uint64_t file_offset;
  size_t bytes;
  Published<bool>* image_is_stored = nullptr;  // for the jobs on images, which keep it true
  void (*task)(uintptr_t address) = nullptr;
};

// Forgets the file of an earlier keeper, such as the parent's.
void reset();
// With `wait_for_file`, returns once the thread has tried to open it, or a second has passed.
void start(bool wait_for_file);
// Keeps the file, so that start() carries on.
void stop();
// Has the thread get an encrypted device, where one is required.
void prepare_for_use();
bool started();

// Open, with a device if it needs one.
bool has_file();
const os::SpillFile& file();
// Open once a job has stored an image.
const os::SpillFile& image_file();
os::SpillStatus status();
uint64_t file_bytes();
// kNoLimit if none is set and the disk's size is not known.
uint64_t limit_bytes();
// What all spill files on the disk may still take: at least 1, or 0 if it is not known.
uint64_t room_bytes();
uint64_t warm_reserve_bytes();
uint64_t cpu_ns();

using Ticket = uint32_t;
// How many more jobs can be queued.
size_t queue_room();
// The job starts at the next submit(), and is merged with the one before if it continues it.
Ticket queue(const Job& job);
void submit();
bool is_done(Ticket ticket);

// These two are for a task. The space goes back by kPunch.
os::SpillStatus take_space(uint64_t file_offset, size_t bytes);
// False if any write has ever failed.
bool wait_until_written(uint64_t file_offset, size_t bytes);

}  // namespace oakum::disk
