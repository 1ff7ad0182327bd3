#pragma once

namespace oakum::exact {

// Whether our malloc has been called. It can tell only until all the originals are looked up.
bool was_asked_to_allocate();

}  // namespace oakum::exact
