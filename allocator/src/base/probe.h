// Static tracepoints (USDT). Each is one nop, and an ELF note that tells a tracer where the
// arguments are. Written out here so that the build needs no SystemTap header.
#pragma once

#include <stdint.h>

// `format` has "8@%N" for each of the arguments that the probe shows.
#define OAKUM_PROBE_OF(provider, name, format, a, b, c, d)                        \
  asm volatile(                                                                   \
      "990: nop\n"                                                                \
      ".pushsection .note.stapsdt, \"\", \"note\"\n"                              \
      ".balign 4\n"                                                               \
      ".4byte 992f - 991f, 994f - 993f, 3\n"                                      \
      "991: .asciz \"stapsdt\"\n"                                                 \
      "992: .balign 4\n"                                                          \
      "993: .8byte 990b, _.stapsdt.base, 0\n"                                     \
      ".asciz \"" #provider                                                       \
      "\"\n"                                                                      \
      ".asciz \"" #name                                                           \
      "\"\n"                                                                      \
      ".asciz \"" format                                                          \
      "\"\n"                                                                      \
      "994: .balign 4\n"                                                          \
      ".popsection\n"                                                             \
      ".ifndef _.stapsdt.base\n"                                                  \
      ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n" \
      ".weak _.stapsdt.base\n"                                                    \
      ".hidden _.stapsdt.base\n"                                                  \
      "_.stapsdt.base: .space 1\n"                                                \
      ".popsection\n"                                                             \
      ".endif\n" ::"r"(uint64_t{a}),                                              \
      "r"(uint64_t{b}), "r"(uint64_t{c}), "r"(uint64_t{d}))

#define OAKUM_PROBE(name, a, b, c, d) OAKUM_PROBE_OF(oakum, name, "8@%0 8@%1 8@%2 8@%3", a, b, c, d)

// The two that OpenTelemetry's profiler expects of an allocator, for sampled objects.
#define OAKUM_OTEL_ALLOC(address, bytes, weighted_bytes) \
  OAKUM_PROBE_OF(otel_memory, alloc, "8@%0 8@%1 8@%2", address, bytes, weighted_bytes, 0)
#define OAKUM_OTEL_FREE(address) OAKUM_PROBE_OF(otel_memory, free, "8@%0", address, 0, 0, 0)
