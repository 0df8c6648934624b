/* The ways to divide a task for kernels/tile.cu. */
#ifndef LATHE_CUDA_SOLVERS_TILING_H
#define LATHE_CUDA_SOLVERS_TILING_H

#include "cuda/solvers/row_tiles.h"
#include "cuda/solvers/splits.h"

/* An offer's knobs, in this order. docs/cuda.md explains them. */
struct tiling {
    int32_t rows, blocks, teams, loaders, lines, stacked, fold, steps, ring, splits, lead, run;
};

#define TILING_KNOBS                                                                                                   \
    "rows", "blocks", "teams", "loaders", "lines", "stacked", "fold", "steps", "ring", "splits", "lead", "run"

static inline struct tiling tiling_of(const struct offer *offer) {
    struct tiling tiling;
    memcpy(&tiling, offer->knob, sizeof tiling);
    return tiling;
}

/* Where the kernel gets x: from the caller, or from the panels of an im2col pass. With FEED_BLOCKS it gets panels too,
 * and decodes quantised weights itself. */
enum feed { FEED_DIRECT, FEED_PANELS, FEED_BLOCKS };

/* The order of a row's terms in the weights. With panels there is one fold, whose channels are all the terms. */
struct tile_order {
    int64_t folds, channels, halo_h, halo_w, fold_steps;
};

struct tile_order lt_cu_tile_order(const struct form *form, enum feed feed, int fold);

/* In a channels-last y it is the filters that are adjacent, so then they count before the phases. */
static inline int64_t inner_filters(const struct task *task) {
    return is_planar(task) || task->form.phases == 1 ? 1 : task->form.filters;
}

static inline int64_t tile_count(const struct tile_grid *grid, const struct form *form) {
    return form->batch * form->groups * grid->depth.value * grid->down.value * grid->across.value;
}

/* Why the matrix cores cannot run the task, or NULL. */
const char *lt_cu_tile_refusal(const struct task *task);

/* Fills in all but the addresses, and returns the shared memory that it takes: 0 if the tiling does not fit. */
int64_t lt_cu_tile_lay_out(const struct task *task, enum feed feed, const struct tiling *tiling,
                           struct tile_arguments *arguments);

/* How many thread blocks a device holds at once. */
int64_t lt_cu_tile_blocks(const struct task *task, const struct tiling *tiling, int64_t shared_bytes);

/* Calls `take` for each tiling that fits, with an offer that has its knobs, time and partial sums but no packing. */
typedef void (*tile_taker)(void *context, struct offer offer, const struct tile_arguments *arguments);
void lt_cu_tile_search(const struct task *task, enum feed feed, tile_taker take, void *context);

/* Dense weights as the kernel copies them, after their row terms. */
struct packing lt_cu_tile_packing(const struct task *task, enum feed feed, const struct tiling *tiling);
lathe_status lt_cu_tile_pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                             void *packed);

/* ---- Running ---- */

struct tile_run {
    struct cuda_kernel kernel, finish;
    struct tile_arguments arguments;
};

lathe_status lt_cu_tile_prepare(const struct task *task, enum feed feed, const struct tiling *tiling,
                                struct tile_run *run);

/* The arguments for the whole task, with packed weights and writing to the partial sums if there are any. */
struct tile_arguments lt_cu_tile_bind(const struct task *task, const struct tile_run *run,
                                      const struct operands *operands);

/* With FEED_BLOCKS the arguments are those in a struct decoding_arguments. */
lathe_status lt_cu_tile_launch(struct lathe_stream *stream, const struct tile_run *run,
                               const struct tile_arguments *arguments);

/* Adds up the partial sums, if there are any. */
lathe_status lt_cu_tile_finish(struct lathe_stream *stream, const struct task *task, const struct tile_run *run,
                               const struct operands *operands);

/* All three, for FEED_DIRECT. */
lathe_status lt_cu_tile_enqueue(struct lathe_stream *stream, const struct task *task, const struct tile_run *run,
                                const struct operands *operands);

#endif
