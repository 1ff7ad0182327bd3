// The call sites. Tests look for these functions' names in the stacks that oakum reports.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "check.h"

namespace workload {

enum class Api : uint8_t { kMalloc, kWrappers, kNew, kRealloc };

[[gnu::noipa]] inline void* InnerWrapper(size_t bytes) {
  void* object = malloc(bytes);
  Check(object != nullptr, "malloc succeeded");
  return object;
}

[[gnu::noipa]] inline void* OuterWrapper(size_t bytes) { return InnerWrapper(bytes); }

[[gnu::always_inline]] inline uint64_t* Allocate(Api api, size_t bytes) {
  if (api == Api::kNew) {
    return new uint64_t[bytes / sizeof(uint64_t)];
  }
  void* object = api == Api::kWrappers ? OuterWrapper(bytes) : malloc(bytes);
  Check(object != nullptr, "malloc succeeded");
  return static_cast<uint64_t*>(object);
}

inline void Release(Api api, uint64_t* object) {
  if (api == Api::kNew) {
    delete[] object;
  } else {
    free(object);
  }
}

// HotSite and LeakSite have the same code and frame size, and are called from the same function.
// Behind the wrappers, only the third return address tells them apart.
[[gnu::noipa]] inline uint64_t* HotSite(Api api, size_t bytes) { return Allocate(api, bytes); }

template <size_t kIndex>
[[gnu::noipa]] uint64_t* LeakSite(Api api, size_t bytes) {
  return Allocate(api, bytes);
}

[[gnu::noipa]] inline uint64_t* LeakSiteGrowing(uint64_t* buffer, size_t bytes) {
  void* grown = realloc(buffer, bytes);
  Check(grown != nullptr, "realloc succeeded");
  return static_cast<uint64_t*>(grown);
}

[[gnu::noipa]] inline uint64_t* LesserSite(Api api, size_t bytes) { return Allocate(api, bytes); }

template <size_t... kIndices>
constexpr auto MakeLeakSites(std::index_sequence<kIndices...> /*indices*/) {
  return std::array{&LeakSite<kIndices>...};
}

inline constexpr auto kLeakSites = MakeLeakSites(std::make_index_sequence<200>());

}  // namespace workload
