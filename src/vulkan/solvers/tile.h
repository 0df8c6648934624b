/* tile.comp as a building block: its configurations, and running one. */
#ifndef LATHE_VULKAN_SOLVERS_TILE_H
#define LATHE_VULKAN_SOLVERS_TILE_H

#include "vulkan/solvers/staging.h"
#include "vulkan/solvers/tiling.h"

enum tile_method { TILE_HALO, TILE_GATHER };

struct tile_config {
    struct tiling tiling;
    struct staging staging;
    int32_t skip;    /* teams that lie wholly outside y leave out their arithmetic */
    int32_t early;   /* the next stage's first weights are loaded with its x */
    int32_t buffers; /* a second one saves a barrier in each stage, and takes room from the cache */
    int32_t unroll;  /* stages in one lap of the main loop */
    int32_t fixed;   /* compiled for this very size */
};

#define TILE_KNOBS TILING_KNOBS, STAGING_KNOBS, "skip", "early", "buffers", "unroll", FIXED_KNOB

struct tile_kernels {
    struct kernel tile, reduce;
    struct grid grid;
};

/* Calls `take` with an offer for each configuration, whose knobs are a struct tile_config. */
void lt_vk_tile_search(const struct task *task, const struct fragments *fragments, enum tile_method method,
                       void (*take)(void *context, const struct offer *offer), void *context);

lathe_status lt_vk_tile_prepare(const struct task *task, const struct fragments *fragments, const struct offer *offer,
                                struct tile_kernels *kernels);

lathe_status lt_vk_tile_enqueue(struct lathe_stream *stream, const struct task *task,
                                const struct tile_kernels *kernels, const struct operands *operands);

#endif
