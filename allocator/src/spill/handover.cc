#include "spill/handover.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include <initializer_list>

#include "abi/segment.h"
#include "os/memory.h"

namespace oakum::os::handover {
namespace {

// One byte, and room for descriptors.
class Packet {
 public:
  explicit Packet(size_t descriptors) {
    message_.msg_iov = &part_;
    message_.msg_iovlen = 1;
    message_.msg_control = control_;
    message_.msg_controllen = CMSG_LEN(descriptors * sizeof(int));
  }

  msghdr* message() { return &message_; }
  cmsghdr* control() { return reinterpret_cast<cmsghdr*>(control_); }
  int* descriptors() { return reinterpret_cast<int*>(CMSG_DATA(control())); }

  uint8_t byte = 0;

 private:
  iovec part_{&byte, 1};
  alignas(cmsghdr) char control_[CMSG_SPACE(2 * sizeof(int))] = {};
  msghdr message_{};
};

File close_with(File& file, long error) {
  file.close();
  return File(error);
}

// An abstract name has a zero before it.
File connect_to(View name, bool is_abstract) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (name.size() >= sizeof address.sun_path) return File(-ENAMETOOLONG);
  __builtin_memcpy(address.sun_path + (is_abstract ? 1 : 0), name.data(), name.size());
  File socket(call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket.is_open()) return socket;
  const long result =
      call(SYS_connect, socket.number(), &address, sizeof address.sun_family + name.size() + 1);
  return result == 0 ? socket : close_with(socket, result);
}

long send(const File& socket, std::initializer_list<int> descriptors) {
  Packet packet(descriptors.size());
  packet.byte = abi::kHandoverVersion;
  packet.control()->cmsg_len = packet.message()->msg_controllen;
  packet.control()->cmsg_level = SOL_SOCKET;
  packet.control()->cmsg_type = SCM_RIGHTS;
  __builtin_memcpy(packet.descriptors(), descriptors.begin(), descriptors.size() * sizeof(int));
  return call(SYS_sendmsg, socket.number(), packet.message(), MSG_NOSIGNAL);
}

// Who listens, by the kernel's word. If it does not say, nobody whom we trust.
ucred listener_of(const File& socket) {
  ucred peer{.pid = -1, .uid = ~uid_t{0}, .gid = 0};
  socklen_t bytes = sizeof peer;
  call(SYS_getsockopt, socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
  return peer;
}

// Anyone may take an abstract name once its owner has ended.
bool may_be_wiper(const ucred& peer) { return peer.uid == 0 || peer.uid == call(SYS_geteuid); }

// A process keeps no secret from itself, so it may stand in for the encryptor, as tests do.
bool is_this_process(const ucred& peer) { return peer.pid == process_id(); }

// Every user of the container can put a socket in the stats directory. From a user namespace, the
// node's root has the overflow id, and its processes have no number.
bool may_be_encryptor(const ucred& peer) {
  constexpr uid_t kOverflowUser = 65534;
  return peer.uid == 0 || (peer.uid == kOverflowUser && peer.pid == 0) || is_this_process(peer);
}

// Whatever else came back would get the heap in clear text.
bool is_encrypted_device(const File& device) {
  struct stat about {};
  if (call(SYS_fstat, device.number(), &about) != 0 || !S_ISBLK(about.st_mode)) return false;
  Path path;
  path << "/sys/dev/block/" << uint64_t{major(about.st_rdev)} << ":"
       << uint64_t{minor(about.st_rdev)} << "/dm/uuid";
  constexpr char kPrefix[] = "CRYPT-TEMP-oakum-";  // see agent/internal/spill/dmcrypt
  char start[sizeof kPrefix - 1] = {};
  return read_file(path.c_str(), start) == View(kPrefix);
}

}  // namespace

File ask_encryptor(const Path& socket_path, const File& file) {
  File socket = connect_to(socket_path.view(), false);
  if (!socket.is_open()) return socket;
  const long result =
      may_be_encryptor(listener_of(socket)) ? send(socket, {file.number()}) : -EPERM;
  return failed(result) ? close_with(socket, result) : socket;
}

File await_device(const File& socket, Millis patience) {
  pollfd watched{socket.number(), POLLIN, 0};
  timespec timeout{static_cast<time_t>(patience / kSecond),
                   static_cast<long>(patience % kSecond * 1'000'000)};
  call(SYS_ppoll, &watched, 1, &timeout, 0, 0);
  Packet packet(1);
  const long count = call(SYS_recvmsg, socket.number(), packet.message(), MSG_CMSG_CLOEXEC);
  if (count == -EAGAIN) return File(-EINPROGRESS);
  if (count <= 0) return File(count == 0 ? -ECONNRESET : count);
  if (packet.message()->msg_controllen != 0 && packet.control()->cmsg_type == SCM_RIGHTS) {
    File device(*packet.descriptors());
    const bool is_safe = is_encrypted_device(device) || is_this_process(listener_of(socket));
    return is_safe ? device : close_with(device, -ENOTBLK);
  }
  return File(packet.byte != 0 ? -packet.byte : -EPROTO);
}

// Not the file's own mappings but a token's tell when it is free: on overlayfs they would not
// count.
void give_to_wiper(View socket_name, const File& file) {
  File socket = connect_to(socket_name, true);
  if (socket.is_open() && may_be_wiper(listener_of(socket))) {
    File token(call(SYS_memfd_create, "oakum-wiper", MFD_CLOEXEC));
    if (!failed(call(SYS_mmap, 0, page_bytes(), PROT_NONE, MAP_SHARED, token.number(), 0))) {
      send(socket, {file.number(), token.number()});
    }
    token.close();
  }
  socket.close();
}

}  // namespace oakum::os::handover
