// The keeper thread: ages the watched heap, returns idle memory, and publishes the stats. It never
// waits for the disk, so a fork can always count on it. All of this runs on that thread.
#pragma once

#include "base/text.h"
#include "os/relatives.h"

namespace oakum::runtime::keeper {

void prepare();
// Returns when the service is stopped.
void run();

// Opens the spill file while the process still may.
void prepare_to_lose_privilege();
void follow_credentials();

void stop_scan();
void publish_now();
void reload_modules();

// Takes a last look, and writes a usage file. Returns 0 or an errno.
int save_usage(const Path& path);

os::Relatives& relatives();

}  // namespace oakum::runtime::keeper
