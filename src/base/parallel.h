#ifndef LATHE_BASE_PARALLEL_H
#define LATHE_BASE_PARALLEL_H

#include <omp.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a loop of this many simple steps should be shared among threads. OpenMP's threads spin while they wait, so
 * beside another busy process each parallel loop costs a time slice, however short it is. The fewer the cores, the
 * likelier that is, and the less there is to gain. */
static inline bool worth_threads(int64_t steps) {
    const int64_t threads = omp_get_max_threads() < 16 ? omp_get_max_threads() : 16;
    return steps > ((int64_t)1 << 24) / (threads * threads);
}

#endif
