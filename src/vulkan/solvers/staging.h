/* The host's side of stage.glsl: the shape of a tile of x in shared memory. */
#ifndef LATHE_VULKAN_SOLVERS_STAGING_H
#define LATHE_VULKAN_SOLVERS_STAGING_H

#include "vulkan/solvers/cost.h"
#include "vulkan/solvers/fragments.h"

struct staging {
    int32_t fold;    /* enum fold; FOLD_ALL gathers any run of positions, and the others use a halo */
    int32_t width;   /* of a halo's tile of outputs */
    int32_t strips;  /* a team's fragments lie one below the other */
    int32_t pad;     /* a spare cell after each pixel keeps loads in different banks */
    int32_t shuffle; /* lanes share the decoding of terms, instead of each dividing by multiplication */
};

#define STAGING_KNOBS "fold", "width", "strips", "pad", "shuffle"

/* Fills in the constants for tiles of `positions`, staged `stage_steps` at a time, given those of the problem and the
 * fragments. Returns the cells of one buffer, or 0 if there is no such tile. */
int64_t lt_vk_staging_constants(const struct staging *staging, int64_t positions, int64_t stage_steps,
                                struct constants *constants);

/* The cells that one thread moves in a stage. */
int64_t lt_vk_staging_items(const struct constants *constants);

/* Adds the work of bringing in x. */
void lt_vk_staging_work(const struct task *task, const struct constants *constants, double stages, struct work *work);

#endif
