// The one thread of our own. It keeps the recent time fresh, and writes the profile now and then.
#pragma once

namespace oakum::exact::service {

// False, after a warning, if there can be no profile.
bool start();
void restart_in_child();

// Returns once the last profile is written. Does nothing a second time, or after vfork.
void finish();

}  // namespace oakum::exact::service
