// Sizes and durations as people type them.
#pragma once

#include "base/text.h"

namespace oakum {

// "512Mi", "512 MiB", "512M", "1.5g", "1e9" or plain bytes. M is 10^6, as in Kubernetes.
bool parse_size(View text, uint64_t& bytes);

// "500ms", "5s", "2 min", "1h30m". A bare number is refused, because its unit would be a guess.
bool parse_duration(View text, Millis& duration);

}  // namespace oakum
