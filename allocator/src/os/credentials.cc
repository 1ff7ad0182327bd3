#include "os/credentials.h"

#include <linux/capability.h>
#include <sys/prctl.h>

#include "os/syscall.h"

namespace oakum::os {

Credentials Credentials::from_status(View status) {
  View users = status.field("Uid:");
  const uint64_t real = users.take_number();
  const uint64_t effective = users.take_number();
  const uint64_t saved = users.take_number();
  View groups = status.field("Gid:");
  groups.take_number();
  return {static_cast<uint32_t>(real == 0 || saved == 0 ? 0 : effective),
          static_cast<uint32_t>(groups.take_number()), status.field("CapPrm:").take_number(16)};
}

Credentials Credentials::of_this_thread() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2]{};
  call(SYS_capget, &header, sets);
  uint32_t users[3]{};
  call(SYS_getresuid, &users[0], &users[1], &users[2]);
  return {users[0] == 0 || users[2] == 0 ? 0 : users[1], static_cast<uint32_t>(call(SYS_getegid)),
          uint64_t{sets[1].permitted} << 32 | sets[0].permitted};
}

void lower_this_thread_to(const Credentials& wanted) {
  // Any thread's change of user resets this flag for the whole process.
  const long dumpable = call(SYS_prctl, PR_GET_DUMPABLE);
  if (Credentials::of_this_thread().user == 0 && wanted.user != 0) {
    call(SYS_setresuid, -1, 0, -1);  // the thread may have been born during a seteuid
    call(SYS_setgroups, 0, 0);
    call(SYS_setresgid, wanted.group, wanted.group, wanted.group);
    call(SYS_setresuid, wanted.user, wanted.user, wanted.user);
  }
  const uint64_t kept = Credentials::of_this_thread().capabilities & wanted.capabilities;
  const auto low = static_cast<uint32_t>(kept);
  const auto high = static_cast<uint32_t>(kept >> 32);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const __user_cap_data_struct sets[2]{{low, low, 0}, {high, high, 0}};
  call(SYS_capset, &header, sets);
  if (dumpable == 1) call(SYS_prctl, PR_SET_DUMPABLE, 1);
}

}  // namespace oakum::os
