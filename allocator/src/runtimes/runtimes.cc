#include "os/address_space.h"
#include "runtimes/garbage.h"
#include "runtimes/heap_watch.h"
#include "runtimes/hotspot.h"
#include "runtimes/node.h"
#include "runtimes/python.h"
#include "runtimes/ruby.h"
#include "runtimes/runtime.h"
#include "service/cpu_budget.h"
#include "service/service.h"
#include "sites/site_table.h"

namespace oakum::runtimes {
namespace {

// Each says whether its runtime is in the program.
constexpr bool (*kRuntimes[])() = {attach_python, attach_ruby, attach_node, attach_hotspot};

abi::RuntimeSummary announced;  // guarded by sites::lock

// A program may keep making code, each piece with new names.
void forget_unused_lines(Context& context) {
  static Millis again_at;
  if (context.now < again_at) return;
  const os::Guard guard(sites::lock);
  if (!sites::source_lines::is_crowded()) return;
  again_at = context.now + rest_after(1000, [] {
               const uint32_t pass = sites::source_lines::begin_pass();
               for (const sites::Site* site : sites::table::all()) {
                 for (size_t index = 0; index < site->stack.size; ++index) {
                   sites::source_lines::mark(site->stack.frames[index], pass);
                 }
               }
               sites::source_lines::forget_unmarked(pass);
             });
}

// Such an interpreter may be unloaded again, so it is not read.
void note_late_runtime(const sites::ModuleTable& modules, Context&) {
  const os::Guard guard(sites::lock);
  for (size_t index = 0; index < modules.size() && announced.runtime == abi::Runtime::kNone;
       ++index) {
    const Name path = modules.path_of(modules[index]);
    if (path.contains("/libpython3")) announced.runtime = abi::Runtime::kPython;
    if (path.contains("/libruby")) announced.runtime = abi::Runtime::kRuby;
    if (path.ends_with("/libjvm.so")) announced.runtime = abi::Runtime::kJava;
    if (announced.runtime != abi::Runtime::kNone) announced.state = abi::RuntimeState::kLoadedLate;
  }
}

void start_runtime(Context&) {
  garbage::start();
  start_heap_watch();
}

void review_runtime(Context& context) {
  forget_unused_lines(context);
  garbage::count_survivors();
  review_heap_watch(context);
}

void describe_runtime(const Context&, Figures& figures) {
  const os::Guard guard(sites::lock);
  figures.runtime = announced;
}

// What lies outside the program's own line does not count: a service may run inside an import.
uint32_t flags_of_lines(const sites::Stack& stack) {
  for (const uint64_t word : std::span(stack.frames, stack.size)) {
    const sites::source_lines::Copy* line = sites::source_lines::find(word);
    if (line == nullptr) continue;
    if ((word & abi::kOwnLineBit) != 0) break;
    if (line->site_flags != 0) return line->site_flags;
  }
  return 0;
}

void flag_site(const sites::Site& site, abi::Site& record) {
  if (site.stack.lines == 0) return;
  record.flags |= flags_of_lines(site.stack);
  if (garbage::may_be_all_of(site)) record.flags |= abi::kSiteMayBeGarbage;
  if (!site.stack.is_managed) return;
  record.flags |= abi::kSiteManaged;
  record.staleness_unknown_bytes = record.live_bytes;  // nothing sees whether its objects are used
}

}  // namespace

void attach() {
  for (bool (*attach_runtime)() : kRuntimes) {
    if (attach_runtime()) break;
  }
  // Their heaps lie low, and the kernel would walk them at each look at sampled objects above.
  if (announced.runtime == abi::Runtime::kJava || announced.runtime == abi::Runtime::kJavascript) {
    os::address_space::expect_low_heap();
  }
}

void announce(abi::Runtime runtime, uint32_t major, uint32_t minor, abi::RuntimeState state) {
  const os::Guard guard(sites::lock);
  announced = {runtime, state, major, minor, announced.managed_heap_bytes};
}

void announce_heap(uint64_t bytes) {
  const os::Guard guard(sites::lock);
  announced.managed_heap_bytes = bytes;
}

constinit const Feature feature{.start = start_runtime,
                                .review = review_runtime,
                                .note_modules = note_late_runtime,
                                .describe = describe_runtime,
                                .describe_site = flag_site};

}  // namespace oakum::runtimes
