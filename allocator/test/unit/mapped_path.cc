#include "os/mapped_path.h"

#include "support/harness.h"

using namespace oakum::os;

TEST(an_encrypted_spill_device_is_neither_memory_nor_a_drivers) {
  const char* path = "/dev/oakum-ABCDEF (deleted)";
  CHECK(!is_memory_file(path) && !is_device(path) && !is_of_a_driver(path));
}

TEST(shared_memory_is_no_device_but_a_gpu_is) {
  CHECK(!is_of_a_driver("/dev/zero (deleted)") && !is_of_a_driver("/dev/shm/ring"));
  CHECK(is_device("/dev/nvidia0") && is_of_a_driver("socket:[7]") && !is_device("socket:[7]"));
}
