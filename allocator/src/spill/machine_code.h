// Finds the system calls that a stretch of machine code makes by itself.
#pragma once

#include "base/basics.h"

namespace oakum::machine_code {

// The number comes from a variable, so it could be any.
constexpr long kAnyCall = -1;

// How much code before an instruction is read to tell whether it is a call, and which.
constexpr size_t kLookBackBytes = 2 * kKiB;

using Visit = void (*)(void* context, long number);

// Visits each call that lies wholly in code[from, end). What comes before is only looked back at.
void for_each_x86_call(const uint8_t* code, size_t from, size_t end, Visit visit, void* context);
void for_each_arm64_call(const uint8_t* code, size_t from, size_t end, Visit visit, void* context);

#ifdef __x86_64__
constexpr auto for_each_call = for_each_x86_call;
#else
constexpr auto for_each_call = for_each_arm64_call;
#endif

}  // namespace oakum::machine_code
