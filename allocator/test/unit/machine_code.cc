#include "spill/machine_code.h"

#include <string.h>
#include <sys/mman.h>

#include <initializer_list>

#include "support/random.h"

using namespace oakum::machine_code;
using namespace test;

namespace {

constexpr long kNone = -2;
constexpr size_t kLeadBytes = 2 * kLookBackBytes;

void keep(void* last, long number) { *static_cast<long*>(last) = number; }

// The last call in the code, which comes after a long run of no-operations.
long x86_call_in(std::initializer_list<uint8_t> bytes) {
  uint8_t code[kLeadBytes + 64];
  memset(code, 0x90, sizeof code);
  memcpy(code + kLeadBytes, bytes.begin(), bytes.size());
  long last = kNone;
  for_each_x86_call(code, 0, kLeadBytes + bytes.size(), keep, &last);
  return last;
}

long arm64_call_in(std::initializer_list<uint32_t> words) {
  long last = kNone;
  for_each_arm64_call(reinterpret_cast<const uint8_t*>(words.begin()), 0, 4 * words.size(), keep,
                      &last);
  return last;
}

}  // namespace

TEST(a_constant_number_is_found_however_it_is_loaded) {
  CHECK(x86_call_in({0xb8, 57, 0, 0, 0, 0x0f, 0x05}) == 57);
  CHECK(x86_call_in({0x48, 0xc7, 0xc0, 28, 0, 0, 0, 0x0f, 0x05}) == 28);
  CHECK(x86_call_in({0x6a, 56, 0x58, 0x0f, 0x05}) == 56);
  CHECK(x86_call_in({0x31, 0xc0, 0x0f, 0x05}) == 0);
  CHECK(x86_call_in({0x41, 0xb9, 28, 0, 0, 0, 0x44, 0x89, 0xc8, 0x0f, 0x05}) == 28);
}

TEST(other_instructions_between_the_number_and_the_call_are_stepped_over) {
  // vpxor, movabs into rdx, and a lea with an index and a displacement.
  CHECK(x86_call_in({0xb8, 28, 0, 0, 0, 0xc5, 0xf9, 0xef, 0xc0, 0x48, 0xba, 0xb8, 1,
                     0,    0,  0, 0, 0, 0,    0x48, 0x8d, 0x7c, 0x24, 0xb8, 0x0f, 0x05}) == 28);
}

TEST(a_number_from_an_argument_or_from_memory_could_be_any) {
  CHECK(x86_call_in({0xbf, 39, 0, 0, 0, 0xc3, 0x48, 0x89, 0xf8, 0x0f, 0x05}) == kAnyCall);
  CHECK(x86_call_in({0xb8, 39, 0, 0, 0, 0x8b, 0x07, 0x0f, 0x05}) == kAnyCall);
  CHECK(x86_call_in({0x89, 0xf2, 0xb8, 39, 0, 0, 0, 0x0f, 0x44, 0xc1, 0x0f, 0x05}) == kAnyCall);
}

TEST(the_same_bytes_inside_another_instruction_are_no_call) {
  CHECK(x86_call_in({0xb8, 57, 0, 0, 0, 0xb9, 0x0f, 0x05, 0, 0}) == kNone);
  CHECK(x86_call_in({0xb8, 57, 0, 0, 0, 0x48, 0x8b, 0x05, 0x0f, 0x05, 0, 0}) == kNone);
}

TEST(arm64_calls_are_found_with_their_numbers) {
  constexpr uint32_t kCall = 0xd400'0001;
  constexpr uint32_t kLoadClone = 0xd280'1b88;
  CHECK(arm64_call_in({kLoadClone, 0xd280'0220, kCall}) == 220);
  CHECK(arm64_call_in({kLoadClone, 0xaa00'03e8, kCall}) == kAnyCall);
  CHECK(arm64_call_in({kLoadClone, 0xd65f'03c0, kCall}) == kAnyCall);
  CHECK(arm64_call_in({kLoadClone}) == kNone);
}

TEST(random_data_is_read_within_bounds_and_hardly_ever_passes_for_a_call) {
  constexpr size_t kGuardBytes = 64 * kKiB;
  constexpr size_t kBytes = 64 * kKiB;
  constexpr int kRounds = 200;
  constexpr size_t kPlanted = 50;
  auto* code = static_cast<uint8_t*>(mmap(nullptr, kBytes + 2 * kGuardBytes, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
               kGuardBytes;
  CHECK(mprotect(code, kBytes, PROT_READ | PROT_WRITE) == 0);
  Random random = Random::seeded();
  size_t calls = 0;
  const auto count = [](void* sum, long) { ++*static_cast<size_t*>(sum); };
  for (int round = 0; round < kRounds; ++round) {
    for (size_t index = 0; index < kBytes; ++index) code[index] = random.below(256);
    for (size_t planted = 0; planted < kPlanted; ++planted) {
      const size_t at = planted == 0 ? kBytes - 2 : random.between(64, kBytes - 2);
      code[at] = 0x0f;
      code[at + 1] = 0x05;
    }
    for_each_x86_call(code, 0, kBytes, count, &calls);
    for_each_arm64_call(code, 0, kBytes, count, &calls);
  }
  CHECK_THAT(calls < kRounds * kPlanted / 500, "%zu calls", calls);
}
