// Prints, for each segment in OAKUM_STATS_DIR, the counters that show what the library really did.
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/harness.h"
#include "support/stats.h"

using namespace test;

SCENARIO(totals_as_text) {
  glob_t segments{};
  if (glob(StatsPath("*.oakum").text, 0, nullptr, &segments) != 0) return;
  for (size_t index = 0; index < segments.gl_pathc; ++index) {
    const abi::Totals seen = totals(atoi(strrchr(segments.gl_pathv[index], '/') + 1));
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", seen.samples_total,
           seen.spill_file_bytes, seen.evicted_bytes_total, seen.returned_bytes_total,
           seen.merged_pages_total);
  }
  globfree(&segments);
}
