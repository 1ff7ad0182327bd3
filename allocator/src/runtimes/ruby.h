// CRuby: its frames, read from its structures.
#pragma once

namespace oakum::runtimes {

bool attach_ruby();

}  // namespace oakum::runtimes
