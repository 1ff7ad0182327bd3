// What kind of leak the workload has, from its NAME=VALUE arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "check.h"
#include "sites.h"

namespace workload {

struct Shape {
  size_t object_bytes = 4096;
  Api api = Api::kMalloc;
  size_t threads = 1;
  size_t sites = 1;
  size_t one_in = 1;        // the leaking site frees all but one in this many of its objects
  size_t lesser_every = 0;  // a second site leaks one object for this many of the first's
  size_t reachable = 0;     // if 1, each object's last word points to the one before it
};

inline Shape ParseShape(std::span<char*> arguments) {
  Shape shape;
  const std::map<std::string, Api> apis = {{"malloc", Api::kMalloc},
                                           {"wrappers", Api::kWrappers},
                                           {"new", Api::kNew},
                                           {"realloc", Api::kRealloc}};
  const std::map<std::string, size_t*> numbers = {
      {"size", &shape.object_bytes},   {"threads", &shape.threads},
      {"sites", &shape.sites},         {"one-in", &shape.one_in},
      {"reachable", &shape.reachable}, {"lesser-every", &shape.lesser_every}};
  for (const std::string argument : arguments) {
    const std::string name = argument.substr(0, argument.find('='));
    const std::string value = argument.substr(name.size() + 1);
    if (name == "api") {
      shape.api = apis.at(value);
    } else {
      *numbers.at(name) = std::stoul(value);
    }
  }
  Check(shape.object_bytes >= 16 && shape.object_bytes % 8 == 0, "size is two or more words");
  Check(shape.sites >= 1 && shape.sites <= kLeakSites.size(), "sites is from 1 to 200");
  return shape;
}

}  // namespace workload
