#include "service/confinement.h"

#include "os/memory.h"
#include "os/program_notes.h"
#include "os/sandbox_calls.h"
#include "service/fork.h"
#include "service/keeper.h"
#include "service/service.h"
#include "service/settings.h"

namespace oakum {

using os::sandbox::Freedom;

namespace {

void let_go_of_service() {
  service::lock.unlock();
  --os::locks_entered;
}

}  // namespace

Confinement::Role Confinement::current_role() {
  if (service::is_own_process()) return os::locks_entered == 0 ? Role::kOwner : Role::kOutsider;
  return service::switches.get()->has_keeper.get() ? Role::kGuest : Role::kOutsider;
}

Confinement::Confinement(const os::sandbox::Request& request)
    : installation_(request), role_(current_role()) {
  if (role_ == Role::kGuest) return;
  if (role_ == Role::kOwner) {
    ++os::locks_entered;
    service::lock.lock();
    is_ready_ = stop_service_threads();
    if (!is_ready_) {
      let_go_of_service();
      return;
    }
  }
  if (service::is_enabled() &&
      !installation_.filter().allows(os::sandbox::map_anonymous_call(kGiB))) {
    // Locked memory takes RAM as soon as it is mapped.
    os::map_spare_memory(service::memory_is_locked.get() ? 16 * kMiB : 64 * kGiB);
  }
  installation_.begin();
}

bool Confinement::stop_service_threads() {
  const Freedom freedom_before = service::freedom.get();
  was_running_ = service::running();
  // This is the last chance to say why there will be no more stats.
  if (os::sandbox::freedom(&installation_.filter()) == Freedom::kNone &&
      (was_running_ || (!settings.stats_directory.empty() && service::start()))) {
    service::freedom.set(Freedom::kNone);
    service::run_on_keeper([](void*) { keeper::run_last_round(); });
  }
  if (stop_service()) return true;
  service::freedom.set(freedom_before);
  return false;
}

void Confinement::finish(bool was_granted) {
  if (role_ == Role::kGuest) return;
  installation_.end(was_granted);
  if (was_granted) os::notes.installed_filter.set(true);
  if (role_ != Role::kOwner) return;
  // Otherwise the loss is only worth a warning if the heap goes on growing.
  if (was_running_ && os::sandbox::freedom() != Freedom::kNone) service::start();
  let_go_of_service();
}

}  // namespace oakum
