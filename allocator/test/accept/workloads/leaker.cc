// A leaking service. Its arguments give the leak's shape (shape.h). It prints its pid, then works
// in the background and answers each line of standard input with a number, until input ends.
//
//   hot BYTES                 make the hot set; must come before leak
//   leak BYTES PER_SECOND     start leaking that much more
//   leaked                    bytes leaked so far
//   read-all PER_SECOND       keep reading what was leaked, at that many bytes a second
//   write-all PER_SECOND      the same, and writing too
//   verify                    check every byte; answers with the leaked bytes checked
//   rewrite SALT              give every leaked object new contents
//   rewrite-by-read SALT      the same, through read()
//   fork                      make a child that takes commands on descriptor 3 and answers on 4
//   fork-every-second         keep making short-lived children
//   forks                     how many of those have succeeded
//   become UID                drop root
//
// A failed check is explained on standard error, and the exit status is 1.

#include <grp.h>
#include <link.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <mutex>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "check.h"
#include "pacer.h"
#include "pattern.h"
#include "shape.h"
#include "worker.h"

namespace workload {
namespace {

constexpr std::chrono::milliseconds kTick{10};
constexpr int kChildInput = 3;
constexpr int kChildOutput = 4;

void Answer(uint64_t number) { dprintf(STDOUT_FILENO, "%lu\n", number); }

// Unbuffered, so that poll() tells the truth and a forked child inherits no input.
std::string ReadCommand() {
  std::string line;
  for (char c = 0; c != '\n'; line += c) {
    if (read(STDIN_FILENO, &c, 1) != 1) {
      _exit(0);
    }
  }
  return line;
}

class Service {
 public:
  explicit Service(const Shape& shape) : shape_(shape), locks_(shape.threads) {
    for (size_t i = 0; i < shape.threads; ++i) {
      workers_.emplace_back(shape, RandomWord(1, i));
    }
  }

  // The main thread is the first worker, so that a service of one worker can fork.
  [[noreturn]] void Run() {
    for (size_t i = 1; i < workers_.size(); ++i) {
      std::thread([this, i] {
        for (;; std::this_thread::sleep_for(kTick)) {
          const std::scoped_lock lock(locks_[i]);
          workers_[i].Tick();
        }
      }).detach();
    }
    Answer(getpid());
    for (;;) {
      workers_[0].Tick();
      TendShortLivedChild();
      pollfd input = {.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
      const int ready = poll(&input, 1, static_cast<int>(kTick.count()));
      Check(ready >= 0, "poll() was not interrupted");
      if (ready > 0) {
        Answer(Execute(ReadCommand()));
      }
    }
  }

 private:
  uint64_t Execute(const std::string& line) {
    std::string command;
    uint64_t first = 0;
    uint64_t second = 0;
    std::istringstream(line) >> command >> first >> second;

    if (command == "fork") {
      return ForkCommandedChild();
    }
    if (command == "fork-every-second") {
      fork_pacer_ = Pacer(1);
      return 0;
    }
    if (command == "forks") {
      return forks_;
    }
    if (command == "become") {
      Check(setgroups(0, nullptr) == 0 && setgid(first) == 0 && setuid(first) == 0,
            "root was dropped");
      return getuid();
    }
    uint64_t leaked_bytes = 0;
    for (size_t i = 0; i < workers_.size(); ++i) {
      const std::scoped_lock lock(locks_[i]);
      ExecuteOn(workers_[i], command, first, second);
      leaked_bytes += workers_[i].leaked().count() * shape_.object_bytes;
    }
    return leaked_bytes;
  }

  void ExecuteOn(Worker& worker, const std::string& command, uint64_t first, uint64_t second) {
    // Totals in bytes become one worker's share in objects.
    const uint64_t unit = shape_.object_bytes * shape_.threads;
    const auto count = [&](uint64_t bytes) { return (bytes + unit - 1) / unit; };
    const auto rate = [&](uint64_t bytes) {
      return static_cast<double>(bytes) / static_cast<double>(unit);
    };

    if (command == "hot") {
      worker.MakeHotSet(count(first));
    } else if (command == "leak") {
      worker.Leak(count(first), rate(second));
    } else if (command == "read-all") {
      worker.Use(Access::kRead, rate(first));
    } else if (command == "write-all") {
      worker.Use(Access::kWrite, rate(first));
    } else if (command == "verify") {
      worker.VerifyHotSet();
      worker.leaked().Verify();
    } else if (command == "rewrite") {
      worker.leaked().RewriteByStores(first);
    } else if (command == "rewrite-by-read") {
      worker.leaked().RewriteByRead(first);
    } else {
      Check(command == "leaked", "the command is known");
    }
  }

  // Each side answers on its own channel: the parent with the child's pid, the child with its own.
  uint64_t ForkCommandedChild() {
    const pid_t child = Fork();
    if (child == 0) {
      Check(dup2(kChildInput, STDIN_FILENO) >= 0 && dup2(kChildOutput, STDOUT_FILENO) >= 0,
            "the child has its own channel");
      workers_[0].leaked().AfterFork();
    }
    close(kChildInput);
    close(kChildOutput);
    return child == 0 ? getpid() : child;
  }

  void TendShortLivedChild() {
    int status = 0;
    if (short_lived_child_ != 0 && waitpid(short_lived_child_, &status, WNOHANG) > 0) {
      Check(status == 0, "a short-lived child succeeded");
      short_lived_child_ = 0;
      ++forks_;
    }
    if (short_lived_child_ == 0 && fork_due_) {
      fork_due_ = false;
      short_lived_child_ = Fork();
      if (short_lived_child_ == 0) {
        LiveShortLife();
      }
    }
    fork_due_ = fork_pacer_.Due() > 0 || fork_due_;
  }

  // Looks at old and new objects while the parent goes on leaking, and writes over them.
  [[noreturn]] void LiveShortLife() {
    std::this_thread::sleep_for(20 * kTick);
    workers_[0].VerifyHotSet();
    LeakedObjects& leaked = workers_[0].leaked();
    for (size_t age = 1; age <= leaked.count(); age *= 4) {
      leaked.CheckAndRuin(leaked.count() - age);
    }
    _exit(0);
  }

  [[nodiscard]] pid_t Fork() const {
    Check(shape_.threads == 1, "a service that forks has one thread");
    const pid_t child = fork();
    Check(child >= 0, "fork succeeded");
    return child;
  }

  Shape shape_;
  std::deque<Worker> workers_;
  // One for each worker, never nested. The main thread needs none to tick its own worker.
  std::vector<std::mutex> locks_;

  Pacer fork_pacer_;
  bool fork_due_ = false;
  pid_t short_lived_child_ = 0;
  uint64_t forks_ = 0;
};

}  // namespace
}  // namespace workload

int main(int argc, char** argv) {
  // A kernel that reclaims ahead of need would take code pages, whose faults are not the heap's.
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void*) {
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
          mlock(reinterpret_cast<void*>(module->dlpi_addr + segment.p_vaddr), segment.p_filesz);
        }
        return 0;
      },
      nullptr);
  workload::Service(workload::ParseShape(std::span(argv, argc).subspan(1))).Run();
}
