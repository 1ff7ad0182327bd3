// What the two services share: each answers requests at a steady pace, for as many seconds as its
// argument says. Like most services they are idle for much of the time.
#pragma once

#include <stdlib.h>
#include <time.h>

enum { kRequestsPerSecond = 20 };

static inline long requests_of(int count, char** arguments) {
  return kRequestsPerSecond * (count > 1 ? strtol(arguments[1], NULL, 10) : 1);
}

static inline void await_request(void) {
  static struct timespec due;
  const long second = 1000000000;
  if (due.tv_sec == 0) clock_gettime(CLOCK_MONOTONIC, &due);
  due.tv_nsec += second / kRequestsPerSecond;
  due.tv_sec += due.tv_nsec / second;
  due.tv_nsec %= second;
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}
