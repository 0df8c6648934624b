/* What the solvers' estimates have in common. Times are in cycles of an H200, and rates are for one of its cores. Other
 * GPUs differ mostly in their number of cores, and only the ranking matters. */
#ifndef LATHE_CUDA_SOLVERS_COST_H
#define LATHE_CUDA_SOLVERS_COST_H

#include "plan/solver.h"

#include <math.h>

#define CLOCK 1.8e9
#define LAUNCH_CYCLES 1200.0
#define LOAD_CYCLES 600.0 /* of a load from the second-level cache */
#define MEMORY_BYTES_PER_CYCLE 17.0
#define INSTRUCTIONS_PER_CYCLE 100.0

/* Limits combine as the root of their squares: the largest rules, but those that are close get in each other's way. */
static inline double together(double a, double b) { return sqrt(a * a + b * b); }

static inline double nearly_largest(double a, double b) { return sqrt(together(a * a, b * b)); }

static inline double memory_cycles(const struct task *task, double bytes) {
    return bytes / (MEMORY_BYTES_PER_CYCLE * task->device->info.cores);
}

/* A kernel with many threads, each of which runs so many instructions and waits for so many loads in turn. */
static inline double pass_seconds(const struct task *task, double threads, double instructions, double waits,
                                  double bytes) {
    const double each = threads / task->device->info.cores;
    const double lifetime = waits * LOAD_CYCLES + 4 * instructions;
    const double busy = together(each * instructions / INSTRUCTIONS_PER_CYCLE, memory_cycles(task, bytes));
    return (LAUNCH_CYCLES + together(busy, ceil(each / 1024) * lifetime)) / CLOCK;
}

#endif
