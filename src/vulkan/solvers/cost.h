/* The estimate. Every kernel describes its work in the same terms, and one model of a GPU turns that into time, so
 * that estimates compare across solvers. */
#ifndef LATHE_VULKAN_SOLVERS_COST_H
#define LATHE_VULKAN_SOLVERS_COST_H

#include "vulkan/gpu.h"

#define CORE_THREADS 2048.0 /* that a core holds at once */

struct work {
    double workgroups;
    double threads, registers, shared_bytes; /* which decide how many workgroups a core holds at once */

    /* Of one workgroup. */
    double matrix_madds;     /* multiply-adds on matrix cores */
    double instructions;     /* others, summed over the threads */
    double cache_bytes;      /* through shared memory and the core's own cache, counting what is wasted */
    double fetched_bytes;    /* from beyond that cache */
    double stages;           /* times that it waits for x, one after another */
    double turns;            /* times that it waits for weights */
    double end_instructions; /* those before the first stage and after the last, when its matrix cores stand idle */

    double code_instructions; /* the size of the kernel, which a core must fetch once */
    double memory_bytes;      /* all that the kernel reads and writes, once */
    bool cold;                /* the weights are in no cache */
};

/* The most registers that a thread of such a workgroup can have before they spill. */
double lt_vk_register_limit(int64_t threads);

/* Of one dispatch that waits for the one before. */
double lt_vk_seconds(const struct gpu *gpu, const struct work *work);

#endif
