#include "runtime/keeper.h"

#include "heap/heap_registry.h"
#include "heap/page_heap.h"
#include "os/credentials.h"
#include "os/pause.h"
#include "os/thread.h"
#include "policy/routing.h"
#include "runtime/ager.h"
#include "runtime/compactor.h"
#include "runtime/disk.h"
#include "runtime/lookout.h"
#include "runtime/placement.h"
#include "runtime/pressure.h"
#include "runtime/publisher.h"
#include "runtime/reclaim.h"
#include "runtime/restrictions.h"
#include "runtime/sampling.h"
#include "runtime/scanner.h"
#include "runtime/service.h"
#include "runtime/settings.h"
#include "runtime/warden.h"
#include "sites/site_table.h"

namespace oakum::runtime::keeper {
namespace {

constexpr Millis kShortestRound = 20;
constexpr Millis kReloadModulesEvery = 30 * kSecond;

// Too large to zero by hand, so each keeper maps a new one.
Publisher* publisher;

class Keeper {
 public:
  void prepare() {
    os::name_this_thread(abi::kKeeperThreadName);
    gauges_.open();
    main_status_ = os::File::open("/proc/self/status", O_RDONLY);
    maps_ = os::File::open("/proc/thread-self/maps", O_RDONLY);
    scratch_ = os::File(os::call(SYS_memfd_create, "oakum-scratch", MFD_CLOEXEC));
    char buffer[32] = {};
    const uint64_t most = os::read_file("/proc/sys/vm/max_map_count", buffer).take_number();
    max_mappings_ = most != 0 ? most : 65530;
    mapping_budget_ = max_mappings_ / 2;
    disk::reset();
    os::pause::tally = {};

    const Millis now = os::monotonic_ms();
    load_modules(now);
    set_patience();
    lookout_.start(scratch_);
    apply_mode();
    service::switches.get()->sampling.set(maps_.is_open());
    if (publisher != nullptr) publisher->start(now);
    warden::start(pressure_);
    reclaim::prepare(gauges_);
  }

  void run() {
    for (;;) {
      const uint32_t ticket = heap::arena::keeper_bell.ticket();
      service::serve_task();
      if (service::should_stop() || is_last_thread_) break;
      const Millis now = os::monotonic_ms();
      // The bell may bring a round forward, but not so far that rounds take over.
      if (now >= last_round_ + kShortestRound) run_round(now);
      const Millis due = last_round_ == now ? next_round_ : last_round_ + kShortestRound;
      warden::before_scans(ceiling_ != abi::Mode::kObserve);
      const Millis scanner_rest = scanner_.run(os::monotonic_ms());
      warden::after_scans();
      lookout_.wait(ticket, min(scanner_rest, excess(due, os::monotonic_ms())));
    }
    stop_scan();
    disk::stop();
  }

  void follow_credentials(View status) {
    if (status.field("Uid:").empty() || status.field("State:").trimmed().starts_with("Z")) return;
    const os::Credentials wanted = os::Credentials::from_status(status);
    if (!os::Credentials::of_this_thread().exceed(wanted) || wanted.user == failed_user_) return;
    stop_scan();
    // Restarted, the disk thread inherits what this one is left with.
    const bool had_disk = disk::started();
    disk::stop();
    if (wanted.user != 0) {
      disk::file().give_to(wanted.user, wanted.group);
      disk::image_file().give_to(wanted.user, wanted.group);
    }
    os::lower_this_thread_to(wanted);
    if (os::Credentials::of_this_thread().exceed(wanted)) failed_user_ = wanted.user;
    if (had_disk) disk::start(false);
  }

  void stop_scan() { scanner_.stop(); }

  int save_usage(const Path& path) {
    if (publisher == nullptr) return ENOMEM;
    lookout_.look_at_all();
    publish_now();
    return publisher->save_usage(path);
  }

  void publish_now() {
    const Millis now = os::monotonic_ms();
    load_modules(now);
    command_ = read_main_status().field("Name:").trimmed();
    publish(now);
  }

  View read_main_status() { return main_status_.read(status_buffer_); }
  bool tolerating() const {
    return settings.mode != abi::Mode::kObserve && ceiling_ != abi::Mode::kObserve &&
           service::freedom.get() == os::sandbox::Freedom::kFull;
  }

  void reload_modules() { load_modules(os::monotonic_ms()); }

  os::Relatives relatives;

 private:
  // Otherwise the process is only watched.
  bool may_act() const {
    return tolerating() && (settings.acts_with_room || pressure_.shortage().is_short());
  }

  void run_round(Millis now) {
    if (sites::unwinder::wants_modules.get() ? now >= modules_loaded_at_ + module_pause_
                                             : now >= modules_loaded_at_ + kReloadModulesEvery) {
      load_modules(now);
    }
    const Millis evict_after = pressure_.measure(now);
    const bool new_second = now >= next_second_;
    if (new_second) tidy(now);
    follow_shortage(now);
    balance_heaps();

    service::switches.get()->heap_is_surging.set(pressure_.fast_heap_is_surging());
    const bool may_evict = tolerating() && disk::started() && !service::memory_is_locked.get();
    const Millis ager_rest = ager_.run({now, may_evict ? evict_after : settings.stale_after,
                                        may_evict, excess(mapping_budget_, mapping_count_)});
    mapping_count_ += ager_.mappings_added();
    const Millis compactor_rest = compactor_.run({.now = now,
                                                  .evict_after = evict_after,
                                                  .enabled = settings.compact && tolerating(),
                                                  .may_merge = settings.compact && may_act(),
                                                  .may_use_disk = may_evict,
                                                  .room_bytes = pressure_.room_bytes(),
                                                  .max_mappings = max_mappings_,
                                                  .maps = &maps_});
    if (const size_t counted = compactor_.fresh_mapping_count()) mapping_count_ = counted;

    if (new_second) {
      publish(now);
      next_second_ = now + kSecond;
    }
    last_round_ = now;
    next_round_ =
        min(next_second_, now + clamp(min(ager_rest, compactor_rest), kShortestRound, kSecond));
    if (sites::unwinder::wants_modules.get()) {
      next_round_ = min(next_round_, modules_loaded_at_ + module_pause_);
    }
  }

  void tidy(Millis now) {
    const View status = read_main_status();
    command_ = status.field("Name:").trimmed();
    follow_credentials(status);
    // Only a raw exit call leaves us behind; libc ends the process with its last thread.
    is_last_thread_ = status.field("State:").trimmed().starts_with("Z") &&
                      status.field("Threads:").take_number() == (disk::started() ? 3 : 2);
    apply_mode();
    if (publisher != nullptr) {
      scanner_.review(now, tolerating(), may_act(), publisher->read_scan_request());
    }
    reclaim::review(now, tolerating());
    sampling::review_sites(now, service::switches.get()->routing.get());
    placement::review(now, tolerating() && !service::memory_is_locked.get(), may_act());
    Ager::reap(false);
    heap::registry::share_returned_spans();
    heap::page_heap::return_idle(false);
  }

  // The fast heap and each pool cannot use what the others have free, so they give way to growth.
  void balance_heaps() {
    const uint64_t claimed = heap::arena::claimed_bytes_total.get() - claimed_before_;
    const uint64_t fast = service::fast_heap_bytes() + heap::page_heap::idle_bytes();
    if (claimed + excess(fast, fast_bytes_before_) >= kMiB) Ager::reap(true);
    heap::page_heap::return_some_idle(claimed);
    claimed_before_ += claimed;
    fast_bytes_before_ = service::fast_heap_bytes() + heap::page_heap::idle_bytes();
  }

  void apply_mode() {
    read_mode_ceiling(ceiling_);
    lookout_.review(ceiling_ != abi::Mode::kObserve && !disk::out_of_mappings.get());
    if (tolerating()) disk::start(false);
  }

  void follow_shortage(Millis now) {
    const policy::Shortage& shortage = pressure_.shortage();
    if (!restrictions::is_vetting() && tolerating() && (may_act() || shortage.is_in_sight())) {
      restrictions::begin_vetting();
      load_modules(now);
    }
    const bool has_file = disk::started() && (disk::status().ok() || disk::file().is_open());
    const bool routing = may_act() && has_file && !service::memory_is_locked.get() &&
                         restrictions::cause() == abi::SpillState::kReady;
    if (routing != service::switches.get()->routing.get()) {
      service::switches.get()->routing.set(routing);
      sampling::reroute_sites(routing);
    }
    const size_t stride = may_act() ? 0 : shortage.spare_bytes() / 4;
    service::wake_at_heap_bytes.set(tolerating() ? service::fast_heap_bytes() +
                                                       max(stride, heap::arena::kKeeperStrideBytes)
                                                 : kNoLimit);
  }

  void load_modules(Millis now) {
    static sites::ModuleTable* spare;
    if (spare == nullptr) spare = heap::metadata::create<sites::ModuleTable>();
    if (spare == nullptr) return;
    sites::unwinder::wants_modules.set(false);
    const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
    spare->load(maps_, scratch_);
    mapping_count_ = spare->mapping_count();
    disk::out_of_mappings.set(mapping_count_ > mapping_budget_ + mapping_budget_ / 4);
    // A program that keeps making code gets at most a two-hundredth of a core spent on this.
    module_pause_ = (os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 5000;
    modules_loaded_at_ = now;
    if (restrictions::is_vetting()) restrictions::vet(*spare, scratch_);
    const os::Guard guard(sites::lock);
    spare = sites::unwinder::install(spare);
  }

  os::SpillStatus spill_status() const {
    if (service::freedom.get() != os::sandbox::Freedom::kFull) {
      return {abi::SpillState::kSandboxed, 0};
    }
    if (!tolerating()) return {abi::SpillState::kObserving, 0};
    if (service::memory_is_locked.get()) return {abi::SpillState::kMemoryLocked, 0};
    if (restrictions::cause() != abi::SpillState::kReady) return {restrictions::cause(), 0};
    return disk::status();
  }

  void set_patience() const {
    const Pressure::Room room = pressure_.room();
    service::switches.get()->patient_heap_bytes.set(
        policy::patient_heap_bytes(room.target_bytes, room.usage_bytes));
  }

  void publish(Millis now) {
    abi::Totals totals{};
    pressure_.describe(now, scanner_.has_snapshot(), totals);
    scanner_.describe(totals);
    warden::describe(totals);
    reclaim::describe(totals);
    compactor_.describe(totals);
    totals.pauses_total = os::pause::tally.done;
    totals.pauses_abandoned_total = os::pause::tally.abandoned;
    totals.paused_ns_total = os::pause::tally.stood_still_ns;
    totals.longest_pause_ns = os::pause::tally.longest_ns;
    set_patience();
    totals.mode = tolerating() ? settings.mode : abi::Mode::kObserve;
    const os::SpillStatus spill = spill_status();
    totals.spill_state = spill.state;
    totals.spill_errno = spill.error;
    totals.shortage = pressure_.shortage().is_short() ? abi::Shortage::kShort
                      : may_act()                     ? abi::Shortage::kAsked
                                                      : abi::Shortage::kRoom;
    totals.stale_after_ms = settings.stale_after;
    totals.spill_limit_bytes =
        settings.spill_limit_bytes != kNoLimit ? settings.spill_limit_bytes : 0;
    totals.spill_file_bytes = disk::file_bytes();
    const AgeingCounters& counters = ager_.counters();
    totals.evicted_bytes_total = counters.evicted_bytes;
    totals.returned_bytes_total = counters.returned_bytes;
    totals.rewarmed_bytes_total = counters.rewarmed_bytes;
    totals.ageing_faults_total = counters.minor_faults;
    totals.spill_faults_total = counters.major_faults;
    totals.fault_cost_ns_total = counters.minor_faults * policy::FaultBudget::kMinorFaultNs +
                                 counters.major_faults * policy::FaultBudget::kMajorFaultNs;
    totals.background_cpu_ns_total = os::clock_ns(CLOCK_THREAD_CPUTIME_ID) + disk::cpu_ns();
    if (publisher == nullptr) return;
    publisher->publish(now, totals, command_);
  }

  os::MemoryGauges gauges_;
  Pressure pressure_{gauges_};
  Ager ager_{gauges_, relatives};
  Compactor compactor_{gauges_};
  Scanner scanner_{gauges_, pressure_};
  Lookout lookout_;
  os::File main_status_;
  os::File maps_;
  os::File scratch_;

  abi::Mode ceiling_ = abi::Mode::kUnset;
  uint64_t claimed_before_ = heap::arena::claimed_bytes_total.get();
  uint64_t fast_bytes_before_ = 0;
  size_t max_mappings_ = 0;
  size_t mapping_budget_ = 0;
  size_t mapping_count_ = 0;
  Millis modules_loaded_at_ = 0;
  Millis module_pause_ = 0;
  Millis last_round_ = 0;
  Millis next_round_ = 0;
  Millis next_second_ = 0;
  uint32_t failed_user_ = ~0U;
  bool is_last_thread_ = false;
  char status_buffer_[4096] = {};
  View command_;  // in that buffer
};

// Built anew for each keeper thread, since a forked child has none of its parent's descriptors.
alignas(Keeper) OAKUM_TABLE char storage[sizeof(Keeper)];
Keeper* the_keeper;

}  // namespace

void prepare() {
  if (publisher != nullptr) heap::metadata::destroy(publisher);
  publisher = heap::metadata::create<Publisher>();
  the_keeper = new (storage) Keeper;
  the_keeper->prepare();
}

void run() { the_keeper->run(); }

void prepare_to_lose_privilege() {
  if (the_keeper->tolerating()) disk::start(true);
}

void follow_credentials() { the_keeper->follow_credentials(the_keeper->read_main_status()); }

void stop_scan() { the_keeper->stop_scan(); }

void publish_now() { the_keeper->publish_now(); }

void reload_modules() { the_keeper->reload_modules(); }

int save_usage(const Path& path) { return the_keeper->save_usage(path); }

os::Relatives& relatives() { return the_keeper->relatives; }

}  // namespace oakum::runtime::keeper
