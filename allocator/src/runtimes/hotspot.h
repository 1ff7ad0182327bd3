// HotSpot: the Java heap, and the Java callers of malloc.
#pragma once

namespace oakum::runtimes {

bool attach_hotspot();

}  // namespace oakum::runtimes
