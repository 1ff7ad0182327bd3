// The keeper thread: measures, returns idle memory, and gives each feature its turn. It never waits
// for the disk, so a fork can always count on it. All of this runs on that thread.
#pragma once

#include "service/feature.h"

namespace oakum::keeper {

void prepare();
// Returns when the service is stopped.
void run();

Context& context();
void reload_modules();
// Brings the modules, the time and the process's name up to date.
void refresh();
// Lets the features say why there will be no more.
void run_last_round();
void follow_credentials();
void describe(Figures& figures);

}  // namespace oakum::keeper
