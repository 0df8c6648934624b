#include "vulkan/solvers/cost.h"

#include <math.h>

/* Rates are for one core in one cycle, and waits are in cycles. They are a least-squares fit to some 3,000 timed
 * configurations on an H200, so each also stands for effects that the model does not name. Other GPUs differ mostly in
 * their number of cores, and only the ranking matters. */
static const double CLOCK = 1.8e9;
static const double MATRIX_MADDS = 1640, INSTRUCTIONS = 124, END_INSTRUCTIONS = 257;
static const double CACHE_BYTES = 149, FETCHED_BYTES = 208, SHARED_CACHE_BYTES = 89, MEMORY_BYTES = 13.9;
static const double LAUNCH = 3920, CODE_WAIT = 0.22, WORKGROUP_WAIT = 47, TURN_WAIT = 62;
static const double START_WAIT[2] = {170, 450}, STAGE_WAIT[2] = {646, 926}; /* with weights in the cache, and cold */
static const double THREADS_TO_ISSUE = 222, THREADS_TO_END = 880;           /* that it takes to reach the rates */

/* A core has four schedulers, each with a quarter of the registers. */
static const double CORE_REGISTERS = 65536, CORE_SHARED_BYTES = 200e3, THREADS_ABREAST = 128;

double lt_vk_register_limit(int64_t threads) {
    return fmin(255, CORE_REGISTERS / THREADS_ABREAST / ceil((double)threads / THREADS_ABREAST));
}

static double square(double value) { return value * value; }

/* Compilers take somewhat more registers than a kernel needs. */
static double resident_workgroups(const struct work *w) {
    const double registers = fmin(1.16 * w->registers, lt_vk_register_limit((int64_t)w->threads));
    const double threads = fmin(floor(CORE_REGISTERS / THREADS_ABREAST / registers) * THREADS_ABREAST, CORE_THREADS);
    return floor(fmin(threads / w->threads, CORE_SHARED_BYTES / (w->shared_bytes + 1024)));
}

/* Limits combine as the root of their squares: the largest rules, but those that are close get in each other's way. */
double lt_vk_seconds(const struct gpu *gpu, const struct work *w) {
    const double cores = gpu->base.info.cores, each = ceil(w->workgroups / cores);
    const double resident = fmax(1, fmin(resident_workgroups(w), each)),
                 layers = resident * w->threads / THREADS_ABREAST;
    const double imbalance = 1 + 0.8 * (ceil(layers) / layers - 1);
    /* Shared memory is taken from the cache, and loads in flight need room there. */
    const double squeeze = 1 + square(resident * w->shared_bytes / 28e3);

    const double matrix = w->matrix_madds / MATRIX_MADDS, issue = w->instructions / INSTRUCTIONS;
    const double ends = w->end_instructions / END_INSTRUCTIONS;
    const double busy = sqrt(square(matrix * imbalance) + square(issue * imbalance + ends) +
                             square(w->cache_bytes / CACHE_BYTES) + square(w->fetched_bytes * squeeze / FETCHED_BYTES));
    const double waits = w->stages * STAGE_WAIT[w->cold] + w->turns * TURN_WAIT;
    const double lifetime = sqrt(square((matrix + issue) * fmax(1, THREADS_TO_ISSUE / w->threads)) + square(waits)) +
                            START_WAIT[w->cold] + ends * fmax(1, THREADS_TO_END / w->threads) + 0.12 * busy;
    const double rounds = (ceil(each / resident) + each / resident) / 2;
    const double cycles = sqrt(square(each * (busy + WORKGROUP_WAIT)) + square(rounds * lifetime) +
                               square(w->memory_bytes / (cores * MEMORY_BYTES)) +
                               square(w->fetched_bytes * w->workgroups / (cores * SHARED_CACHE_BYTES)));
    const double spills = 1 + fmax(0, w->registers / lt_vk_register_limit((int64_t)w->threads) - 0.85);
    return (LAUNCH + w->code_instructions * CODE_WAIT + cycles * spills) / CLOCK;
}
