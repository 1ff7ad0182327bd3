#pragma once

namespace oakum::entry {

// With OAKUM_USAGE_FILE, watches from the first allocation on, and saves a profile at exit.
void begin_usage_file();

}  // namespace oakum::entry
