#include "spill/relatives.h"

#include "os/memory.h"

namespace oakum::os {

void Relatives::before_fork() {
  if (!token_.is_open()) {
    token_ = File(call(SYS_memfd_create, "oakum-relatives", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  }
  const long mapped = call(SYS_mmap, 0, page_bytes(), PROT_NONE, MAP_SHARED, token_.number(), 0);
  lost_track_ |= failed(mapped);
  mapping_ = failed(mapped) ? 0 : mapped;
}

void Relatives::after_fork() {
  if (mapping_ != 0) unmap(mapping_, page_bytes());
  mapping_ = 0;
}

bool Relatives::any_alive() {
  if (token_.is_open() && call(SYS_fcntl, token_.number(), F_ADD_SEALS, F_SEAL_WRITE) == 0) {
    token_.close();
  }
  return token_.is_open() || lost_track_;
}

}  // namespace oakum::os
