#ifndef LATHE_BASE_CLOCK_H
#define LATHE_BASE_CLOCK_H

#include <time.h>

/* Seconds on a clock that never steps back. */
static inline double lt_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#endif
