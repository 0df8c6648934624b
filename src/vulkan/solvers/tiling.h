/* The host's side of teams.glsl and finish.glsl: how a product is divided among workgroups and their teams. */
#ifndef LATHE_VULKAN_SOLVERS_TILING_H
#define LATHE_VULKAN_SOLVERS_TILING_H

#include "vulkan/solvers/cost.h"
#include "vulkan/solvers/fragments.h"

/* The first knobs of every solver that is built on fragments. */
struct tiling {
    int32_t team_m, team_n;            /* fragments of one team */
    int32_t teams_m, teams_n, teams_k; /* teams of a workgroup */
    int32_t splits;                    /* workgroups that share one sum */
    int32_t steps;                     /* unrolled in the main loop */
    int32_t ahead;                     /* how many turns before its use a fragment is loaded */
};

#define TILING_KNOBS "m", "n", "teams_m", "teams_n", "teams_k", "splits", "steps", "ahead"

static inline int64_t teams_of(const struct tiling *t) { return (int64_t)t->teams_m * t->teams_n * t->teams_k; }
static inline int64_t tile_rows(const struct tiling *t, const struct fragments *f) {
    return f->m * t->team_m * t->teams_m;
}
static inline int64_t tile_positions(const struct tiling *t, const struct fragments *f) {
    return f->n * t->team_n * t->teams_n;
}

/* Visits every tiling that is not plainly wasteful for sums of `steps` steps, with `steps` and `ahead` left zero. */
void lt_vk_each_tiling(const struct task *task, const struct fragments *fragments, int64_t steps,
                       void (*visit)(void *context, struct tiling tiling), void *context);

/* Fills in the constants of the problem, the fragments and the tiling. */
void lt_vk_tiling_constants(const struct task *task, const struct fragments *fragments, const struct tiling *tiling,
                            struct constants *constants);

/* Then sizes the shared memory of a kernel that needs `cells` before it finishes. Returns its bytes, or 0 if the device
 * has too few. */
int64_t lt_vk_reserve_cells(const struct task *task, int64_t cells, struct constants *constants);

/* Starts the description of such a kernel's work with the part that all share: the sums and their way out. */
struct work lt_vk_tiling_work(const struct task *task, const struct constants *constants, int64_t shared_bytes);

/* With splits > 1, the kernel writes partial sums to scratch, and a second kernel adds them up. */
static inline int64_t partial_bytes(const struct task *task, int64_t splits) {
    return splits > 1 ? splits * y_elements(&task->form) * (int64_t)sizeof(float) : 0;
}

/* Leaves the tail to the reduction. */
void lt_vk_split_constants(int64_t splits, struct constants *constants);

double lt_vk_reduce_seconds(const struct task *task, int64_t splits);

/* Leaves `reduce` empty if there is one split. */
lathe_status lt_vk_reduce_prepare(const struct task *task, int64_t splits, struct kernel *reduce);

/* Runs a kernel, and the reduction of its partial sums at `partials` if it has one. */
lathe_status lt_vk_launch_split(struct lathe_stream *stream, const struct kernel *kernel, const struct kernel *reduce,
                                struct arguments arguments, uint64_t partials);

#endif
