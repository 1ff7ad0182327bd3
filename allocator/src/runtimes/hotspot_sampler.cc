#include "runtimes/hotspot_sampler.h"

#include "sites/sampler.h"
#include "sites/site_table.h"

namespace oakum::runtimes::hotspot::sampler {
namespace {

constexpr size_t kMostSamples = 16384;
constexpr uint64_t kMostSamplesPerSecond = kEager ? 20'000 : 100;
constexpr size_t kLongestIntervalBytes = 256 * kMiB;

constexpr int32_t kSampledObjectAlloc = 86;
constexpr int32_t kFirstEvent = 50;
constexpr uint64_t kCapabilities[2] = {uint64_t{1} << 43, 0};  // to generate that event

struct Sample {
  Object weak;  // null once the census has let go of it
  sites::Site* site;
  uint64_t number;
  float bytes;
  float objects;  // that it stands for
};

// Guarded by sites::lock. That is never held across a call into the JVM, which may wait for a
// safepoint, whose threads call malloc. Only the census changes a sample, so it reads them freely.
Sample* samples;
size_t sample_count;
uint64_t newest_sample;
size_t interval_bytes;  // 0 while no samples are wanted

Jvmti* jvmti;
size_t least_interval_bytes;
uint64_t paced_sample;
Millis paced_at;

bool add_sample(Object weak, size_t bytes) {
  const os::Guard guard(sites::lock);
  if (interval_bytes == 0) return false;
  ++newest_sample;
  if (sample_count == kMostSamples) {
    ++sites::table::counts.dropped_samples;
    return false;
  }
  LineWalk walk(LineWalk::kRecord);
  sites::line_walker.load(kAcquire)->walk(walk);
  sites::Site* site = managed_site_of(walk);
  if (site == nullptr) return false;
  ++site->references;
  samples[sample_count++] = {weak, site, newest_sample, static_cast<float>(bytes),
                             static_cast<float>(1 / sites::hit_probability(bytes, interval_bytes))};
  return true;
}

void on_sample(Jvmti*, Jni* jni, Object /*thread*/, Object object, Object /*type*/, int64_t bytes) {
  auto* weak = jni->call<Object>(JniCall::kNewWeakGlobalRef, object);
  if (weak != nullptr && !add_sample(weak, bytes)) {
    jni->call<void>(JniCall::kDeleteWeakGlobalRef, weak);
  }
}

// Returns the number of the newest sample.
uint64_t set_interval(size_t bytes) {
  if (bytes != 0 && bytes != interval_bytes) {
    jvmti->call(JvmtiCall::kSetHeapSamplingInterval, static_cast<int32_t>(bytes));
  }
  const os::Guard guard(sites::lock);
  interval_bytes = bytes;
  return newest_sample;
}

template <typename Keep>
void keep_only(Jni* jni, Keep keep) {
  const size_t count = (os::Guard(sites::lock), sample_count);
  for (Sample& sample : std::span(samples, count)) {
    if (keep(sample)) continue;
    jni->call<void>(JniCall::kDeleteWeakGlobalRef, sample.weak);
    sample.weak = nullptr;
  }
  const os::Guard guard(sites::lock);
  size_t kept = 0;
  for (const Sample& sample : std::span(samples, sample_count)) {
    if (sample.weak != nullptr) samples[kept++] = sample;
    if (sample.weak == nullptr) --sample.site->references;
  }
  sample_count = kept;
}

// The interval follows the program's pace, so that the cost does not.
size_t next_interval(uint64_t newest) {
  const Millis now = os::monotonic_ms();
  const uint64_t per_second = (newest - paced_sample) * kSecond / max<Millis>(now - paced_at, 1);
  paced_sample = newest;
  paced_at = now;
  return clamp(interval_bytes * per_second / kMostSamplesPerSecond,
               max(least_interval_bytes, interval_bytes / 2), kLongestIntervalBytes);
}

}  // namespace

// Merely having an environment slows virtual threads, so none is made before it is needed.
bool start(Vm* vm) {
  if (samples == nullptr) {
    samples = static_cast<Sample*>(heap::metadata::allocate(kMostSamples * sizeof(Sample)));
  }
  if (samples == nullptr ||
      (jvmti == nullptr && vm->call(VmCall::kGetEnv, &jvmti, kJvmtiVersion) != 0) ||
      jvmti->call(JvmtiCall::kAddCapabilities, kCapabilities) != 0) {
    return false;
  }
  decltype(&on_sample) callbacks[kSampledObjectAlloc - kFirstEvent + 1] = {};
  callbacks[kSampledObjectAlloc - kFirstEvent] = on_sample;
  jvmti->call(JvmtiCall::kSetEventCallbacks, callbacks, int32_t{sizeof callbacks});
  least_interval_bytes = kHeapSampleBytes / 8;
  paced_sample = set_interval(kHeapSampleBytes);
  paced_at = os::monotonic_ms();
  jvmti->call(JvmtiCall::kSetEventNotificationMode, 1, kSampledObjectAlloc, Object{});
  return true;
}

void stop(Jni* jni) {
  constexpr size_t kDefaultIntervalBytes = 512 * kKiB;
  jvmti->call(JvmtiCall::kSetEventNotificationMode, 0, kSampledObjectAlloc, Object{});
  set_interval(kDefaultIntervalBytes);
  set_interval(0);
  jvmti->call(JvmtiCall::kRelinquishCapabilities, kCapabilities);
  keep_only(jni, [](Sample&) { return false; });
}

void force_collection() { jvmti->call(JvmtiCall::kForceGarbageCollection); }

void take_census(Jni* jni, HeapWatch& watch) {
  size_t live = 0;
  keep_only(jni, [&](Sample& sample) {
    const bool is_live = jni->call<uint8_t>(JniCall::kIsSameObject, sample.weak, Object{}) == 0;
    live += is_live ? 1 : 0;
    return is_live;
  });
  if (live > kMostSamples / 2) {  // A random half then stands for all.
    least_interval_bytes = min(2 * least_interval_bytes, kLongestIntervalBytes);
    keep_only(jni, [](Sample& sample) {
      sample.objects *= 2;
      return mix_bits(mix_bits(sample.number) + paced_at) % 2 == 0;
    });
  }
  const uint64_t newest = set_interval(interval_bytes);
  set_interval(next_interval(newest));
  watch.begin_census(newest);
  {
    const os::Guard guard(sites::lock);
    for (const Sample& sample : std::span(samples, sample_count)) {
      watch.count(*sample.site, sample.number, double{sample.bytes} * sample.objects,
                  sample.objects);
    }
  }
  watch.finish_census(interval_bytes);
}

}  // namespace oakum::runtimes::hotspot::sampler
