#include "os/report.h"

#include <stdlib.h>

#include "os/syscall.h"

namespace oakum::os {

void warn(View message) {
  Text<512> line;
  line << "oakum: " << message.first(480) << "\n";
  call(SYS_write, 2, line.c_str(), line.view().size());
}

void die(View message) {
  warn(message);
  abort();
}

}  // namespace oakum::os
