#include "service/keeper.h"

#include "heap/heap_registry.h"
#include "heap/huge_reserve.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "os/address_space.h"
#include "os/credentials.h"
#include "os/thread.h"
#include "pause/pause.h"
#include "service/cpu_budget.h"
#include "service/service.h"
#include "service/settings.h"
#include "sites/sampler.h"
#include "sites/site_table.h"

namespace oakum::keeper {
namespace {

constexpr Millis kShortestRound = 20;
constexpr Millis kReloadModulesEvery = 30 * kSecond;

Millis soonest_of(Millis (*Feature::*hook)(Context&), Context& context) {
  Millis rest = os::kForever;
  for (const Feature* feature : features) {
    if (feature->*hook != nullptr) rest = min(rest, (feature->*hook)(context));
  }
  return rest;
}

class Keeper {
 public:
  void prepare() {
    os::name_this_thread(abi::kKeeperThreadName);
    context.gauges.open();
    main_status_ = os::File::open("/proc/self/status", O_RDONLY);
    context.maps = os::File::open("/proc/thread-self/maps", O_RDONLY);
    os::address_space::survey(context.maps);
    context.scratch = os::File(os::call(SYS_memfd_create, "oakum-scratch", MFD_CLOEXEC));
    char buffer[32] = {};
    const uint64_t most = os::read_file("/proc/sys/vm/max_map_count", buffer).take_number();
    context.max_mappings = most != 0 ? most : 65530;
    context.now = os::monotonic_ms();
    context.started_at = context.now - 1;
    os::pause::tally = {};

    load_modules();
    read_kill_switch();
    call_features(&Feature::start, context);
    service::switches.get()->sampling.set(context.maps.is_open());
  }

  void run() {
    for (uint32_t last_ticket = 0;;) {
      const uint32_t ticket = service::keeper_event.ticket();
      service::serve_task();
      if (service::should_stop() || is_last_thread_) break;
      // The event may bring a round forward, but not so far that rounds take over.
      if (ticket != last_ticket) next_round_ = min(next_round_, last_round_ + kShortestRound);
      last_ticket = ticket;
      context.now = os::monotonic_ms();
      if (context.now >= next_round_) run_round();
      const Millis rest = soonest_of(&Feature::wake, context);
      service::keeper_event.wait(ticket, min(rest, excess(next_round_, os::monotonic_ms())));
    }
    call_features(&Feature::suspend);
  }

  void follow_credentials(View status) {
    if (status.field("Uid:").empty() || status.field("State:").trimmed().starts_with("Z")) return;
    const os::Credentials wanted = os::Credentials::from_status(status);
    if (!os::Credentials::of_this_thread().exceed(wanted) || wanted.user == failed_user_) return;
    call_features(&Feature::suspend);
    if (wanted.user != 0) call_features(&Feature::hand_over, wanted.user, wanted.group);
    os::lower_this_thread_to(wanted);
    if (os::Credentials::of_this_thread().exceed(wanted)) failed_user_ = wanted.user;
    // Threads that start now inherit what this one is left with.
    call_features(&Feature::resume, context);
  }

  View read_main_status() {
    const View status = main_status_.read(status_buffer_);
    context.command = status.field("Name:").trimmed();
    return status;
  }

  void load_modules() {
    static sites::ModuleTable* spare;
    if (spare == nullptr) spare = heap::metadata::create<sites::ModuleTable>();
    if (spare == nullptr) return;
    sites::unwinder::wants_modules.set(false);
    // A program may keep making code.
    module_pause_ = rest_after(200, [&] { spare->load(context.maps, context.scratch); });
    modules_loaded_at_ = os::monotonic_ms();
    context.mapping_count = spare->mapping_count();
    service::switches.get()->out_of_mappings.set(context.mapping_count >
                                                 context.mapping_budget() / 4 * 5);
    call_features(&Feature::note_modules, *spare, context);
    const os::Guard guard(sites::lock);
    spare = sites::unwinder::install(spare);
  }

  void decide_what_is_allowed() {
    context.tolerates = settings.mode != abi::Mode::kObserve && context.is_switched_on &&
                        service::freedom.get() == os::sandbox::Freedom::kFull;
    context.may_act =
        context.tolerates && (settings.acts_with_room || context.pressure.shortage().is_short());
    context.swaps_first =
        context.may_act && !settings.acts_with_room && context.pressure.usable_swap_bytes() != 0;
  }

  Context context;

 private:
  Millis modules_due_at() const {
    return modules_loaded_at_ +
           (sites::unwinder::wants_modules.get() ? module_pause_ : kReloadModulesEvery);
  }

  void run_round() {
    last_round_ = context.now;
    if (last_round_ >= modules_due_at()) load_modules();
    context.evict_after = context.pressure.measure(last_round_);
    decide_what_is_allowed();
    fit_heap_to_room();
    context.is_new_second = last_round_ >= next_second_;
    if (context.is_new_second) {
      review();
      next_second_ = last_round_ + kSecond;
    }
    const Millis rest = soonest_of(&Feature::run, context);
    next_round_ = max(min(min(next_second_, modules_due_at()), last_round_ + min(rest, kSecond)),
                      last_round_ + kShortestRound);
    const size_t stride = context.may_act ? 0 : context.pressure.shortage().spare_bytes() / 4;
    service::wake_at_heap_bytes.set(context.tolerates ? service::fast_heap_bytes() +
                                                            max(stride, service::kKeeperStrideBytes)
                                                      : kNoLimit);
  }

  void fit_heap_to_room() {
    const policy::Shortage& shortage = context.pressure.shortage();
    heap::page_heap::set_spare_bytes(shortage.spare_bytes());
    heap::huge_reserve::allow(!context.may_act && !service::memory_is_locked.get() &&
                              service::freedom.get() == os::sandbox::Freedom::kFull &&
                              shortage.spare_bytes() >= heap::page_heap::kRegionBytes);
    // Whatever leaks before its site is found then has to be moved, so no sample is spared.
    if (context.may_act || shortage.is_in_sight()) service::sampling_debt.set(0);
    if (shortage.is_short()) heap::page_heap::split_huge_pages();
    if (shortage.is_short() && !was_short_) {
      heap::registry::empty_large_caches();
      heap::page_heap::return_idle(true);
    }
    was_short_ = shortage.is_short();
  }

  void review() {
    const View status = read_main_status();
    follow_credentials(status);
    // Only a raw exit call leaves us behind; libc ends the process with its last thread.
    is_last_thread_ = status.field("State:").trimmed().starts_with("Z") &&
                      status.field("Threads:").take_number() == 1 + service::thread_count();
    read_kill_switch();
    call_features(&Feature::review, context);
    sites::table::forget_idle_sites(
        [](sites::Site& site) { call_features(&Feature::forget_site, site); });
    for (heap::Pool* pool : sites::table::pools()) pool->reap(false);
    heap::registry::share_returned_spans();
    service::sampling_debt.set(excess(service::sampling_debt.get(), sites::kDenseSamplesPerSecond));
    heap::huge_reserve::review();
    heap::page_heap::return_idle(was_short_);
  }

  // A control file that is missing or cannot be understood changes nothing.
  void read_kill_switch() {
    const os::ScopedFile file(open_control_file());
    abi::Control control{};
    if (read_control(file, control)) ceiling_ = control.mode_ceiling;
    context.is_switched_on = ceiling_ != abi::Mode::kObserve;
    decide_what_is_allowed();
  }

  os::File main_status_;
  abi::Mode ceiling_ = abi::Mode::kUnset;
  Millis modules_loaded_at_ = 0;
  Millis module_pause_ = 0;
  Millis last_round_ = 0;
  Millis next_round_ = 0;
  Millis next_second_ = 0;
  uint32_t failed_user_ = ~0U;
  bool was_short_ = false;
  bool is_last_thread_ = false;
  char status_buffer_[4096] = {};
};

OAKUM_TABLE PerKeeper<Keeper> the_keeper;

}  // namespace

void prepare() {
  the_keeper.build();
  the_keeper->prepare();
}

void run() { the_keeper->run(); }

Context& context() { return the_keeper->context; }

void reload_modules() { the_keeper->load_modules(); }

void refresh() {
  context().now = os::monotonic_ms();
  the_keeper->load_modules();
  the_keeper->read_main_status();
  the_keeper->decide_what_is_allowed();
}

void run_last_round() {
  refresh();
  context().is_new_second = true;
  soonest_of(&Feature::run, context());
}

void follow_credentials() { the_keeper->follow_credentials(the_keeper->read_main_status()); }

void describe(Figures& figures) {
  Context& now = context();
  figures.mode = now.tolerates ? settings.mode : abi::Mode::kObserve;
  figures.shortage = now.pressure.shortage().is_short() ? abi::Shortage::kShort
                     : now.may_act                      ? abi::Shortage::kAsked
                                                        : abi::Shortage::kRoom;
  figures.stale_after_ms = settings.stale_after;
  figures.pauses_total = os::pause::tally.done;
  figures.pauses_abandoned_total = os::pause::tally.abandoned;
  figures.paused_ns_total = os::pause::tally.stood_still_ns;
  figures.longest_pause_ns = os::pause::tally.longest_ns;
  figures.background_cpu_ns_total = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  now.pressure.describe(now.now, figures);
  call_features(&Feature::describe, now, figures);
}

}  // namespace oakum::keeper
