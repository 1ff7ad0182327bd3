// Preloaded after the allocator: has the process scanned as it exits, when leak checkers look too.
// Appends the unreachable objects and bytes to the file that LEAK_REPORT names.
#include <stdio.h>
#include <stdlib.h>

#include "support/leak.h"
#include "support/scans.h"

namespace {

__attribute__((destructor)) void report_leaks() {
  test::grow_heap();
  const test::abi::Totals totals = test::scan();
  FILE* report = fopen(getenv("LEAK_REPORT"), "ae");
  CHECK(report != nullptr);
  fprintf(report, "%lu %lu\n", totals.unreachable_objects, totals.unreachable_bytes);
  fclose(report);
}

}  // namespace
