// Heap contents reach the disk only in the way that the settings allow.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr size_t kNoiseBytes = 256 * kMiB;
volatile int handed_file = -1;

// Like an encrypted device, it does not read as zeroes where nothing was written.
int make_noisy_device() {
  const char* directory = getenv("OAKUM_SPILL_DIR");
  CHECK(directory != nullptr);
  const int device = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  static char noise[kMiB];
  memset(noise, 0xa5, sizeof noise);
  for (size_t offset = 0; offset < kNoiseBytes; offset += sizeof noise) {
    CHECK(write(device, noise, sizeof noise) == sizeof noise);
  }
  CHECK(ftruncate(device, off_t{1} << 42) == 0);
  return device;
}

// Stands in for the node's encryptor, whose devices only the end-to-end tests can have.
pthread_t start_encryptor(uid_t user = geteuid()) {
  static const int device = make_noisy_device();
  static const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", getenv("OAKUM_STATS_DIR"),
           abi::kEncryptorSocketName);
  CHECK(bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  CHECK(user == geteuid() || setuid(user) == 0);
  CHECK(listen(listener, 1) == 0);
  return start_thread([](void*) -> void* {
    const int connection = accept(listener, nullptr, nullptr);
    uint8_t byte = 0;
    iovec part{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    if (recvmsg(connection, &message, 0) == 0) return nullptr;
    CHECK(byte == abi::kHandoverVersion);
    int& descriptor = *reinterpret_cast<int*>(control + CMSG_LEN(0));
    handed_file = descriptor;
    descriptor = device;
    byte = 0;
    sleep_ms(500);  // longer than the allocator waits at a time
    CHECK(sendmsg(connection, &message, 0) == 1);
    return nullptr;
  });
}

void check_nothing_is_written(abi::SpillState cause) {
  Leak leak(1000);
  leak.grow(48 * kMiB);
  CHECK(eventually([&] { return totals().spill_state == cause; }));
  leak.grow(16 * kMiB);
  const abi::Totals seen = next_totals();
  CHECK(seen.spill_file_bytes == 0 && seen.watched_bytes == 0);
  CHECK(leak.is_intact());
}

void* checked_calloc(size_t bytes) {
  void* object = calloc(1, bytes);
  CHECK(object != nullptr && is_filled_with(object, bytes, 0));
  return object;
}

// Another process takes the encryptor's place, and offers a plain file. True if it was sent ours.
bool meet_impostor(uid_t user) {
  constexpr int kWasSentTheFile = 3;
  const pid_t impostor = fork();
  if (impostor == 0) {
    pthread_join(start_encryptor(user), nullptr);
    _exit(handed_file == -1 ? 0 : kWasSentTheFile);
  }
  int status = 0;
  grow_heap();
  for (Leak leak(1000); waitpid(impostor, &status, WNOHANG) == 0; sleep_ms(100)) {
    leak.grow(16 * kKiB);
  }
  CHECK(WIFEXITED(status) && (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == kWasSentTheFile));
  check_nothing_is_written(abi::SpillState::kNoEncryption);
  return WEXITSTATUS(status) == kWasSentTheFile;
}

}  // namespace

TEST_WITH(a_plain_file_is_not_taken_for_an_encrypted_device,
          SPILL_AT_ONCE " OAKUM_SPILL_ENCRYPTION=required OAKUM_COMPACT=false") {
  CHECK(meet_impostor(geteuid()) == (geteuid() == 0));
}

TEST_WITH(only_root_is_taken_for_the_encryptor,
          SPILL_AT_ONCE " OAKUM_SPILL_ENCRYPTION=required OAKUM_COMPACT=false") {
  CHECK(!meet_impostor(geteuid() == 0 ? 12345 : geteuid()));
}

TEST_WITH(with_no_encryptor_nothing_is_written_until_one_comes,
          SPILL_AT_ONCE " OAKUM_SPILL_ENCRYPTION=required OAKUM_COMPACT=false") {
  check_nothing_is_written(abi::SpillState::kNoEncryption);
  start_encryptor();
  Leak leak(3000);
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
  CHECK(lseek(handed_file, 0, SEEK_DATA) == -1 && errno == ENXIO);
}

TEST_WITH(a_misspelt_encryption_setting_means_required,
          SPILL_AT_ONCE " OAKUM_SPILL_ENCRYPTION=of") {
  check_nothing_is_written(abi::SpillState::kNoEncryption);
}

TEST_WITH(a_pod_that_preloads_the_library_itself_needs_encryption_too,
          SPILL_AT_ONCE " KUBERNETES_SERVICE_HOST=cluster") {
  check_nothing_is_written(abi::SpillState::kNoEncryption);
}

TEST_WITH(calloc_shows_none_of_a_devices_noise,
          SPILL_AT_ONCE " OAKUM_SPILL_ENCRYPTION=required OAKUM_COMPACT=false") {
  start_encryptor();
  constexpr size_t kSizes[] = {100, 20'000, 300'000, 6'000'000};
  for (const size_t bytes : kSizes) {
    Leak leak(bytes, checked_calloc);
    leak.grow_until_watched();
    leak.grow(12 * kMiB);
    CHECK(leak.is_intact());
  }
}

TEST_WITH(a_process_with_room_asks_for_no_device, "OAKUM_SPILL_ENCRYPTION=required") {
  start_encryptor();
  check_nothing_is_written(abi::SpillState::kReady);
  CHECK(handed_file == -1);
}

SCENARIO(leak_with_no_permission_to_write) {
  check_nothing_is_written(abi::SpillState::kNotRequested);
  Leak(1000).grow(8 * kMiB);
}

// Reclaim mode stands in for a shortage, which only a cgroup could bring about without a target.
TEST_WITH(with_nothing_named_nothing_is_written_and_one_warning_says_so, "OAKUM_SPILL_DIR=") {
  const Outcome with_room = run_scenario("leak_with_no_permission_to_write");
  CHECK_THAT(with_room.wait_status == 0 && with_room.errors[0] == 0, "%s", with_room.errors);
  const Outcome acting = run_scenario("leak_with_no_permission_to_write", "OAKUM_MODE", "reclaim");
  const char* advice = strstr(acting.errors, "set OAKUM_SPILL_DIR\n");
  CHECK_THAT(acting.wait_status == 0 && advice != nullptr &&
                 strchr(acting.errors, '\n') == strrchr(acting.errors, '\n'),
             "%s", acting.errors);
}
