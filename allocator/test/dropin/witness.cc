// Prints, for each segment in OAKUM_STATS_DIR, the counters that show what the library really did.
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>

#include "support/harness.h"
#include "support/stats.h"

using namespace test;

SCENARIO(totals_as_text) {
  glob_t segments{};
  if (glob(StatsPath("*.oakum").text, 0, nullptr, &segments) != 0) return;
  for (size_t index = 0; index < segments.gl_pathc; ++index) {
    const abi::Totals seen = totals(atoi(strrchr(segments.gl_pathv[index], '/') + 1));
    for (const uint64_t figure :
         {seen.samples_total, seen.spill_file_bytes, seen.evicted_bytes_total,
          seen.returned_bytes_total, seen.merged_pages_total, seen.scans_total,
          seen.scan_cpu_ns_total, seen.reclaimed_bytes_total,
          seen.released_unchecked_bytes_total}) {
      printf("%" PRIu64 " ", figure);
    }
    printf("\n");
  }
  globfree(&segments);
}
