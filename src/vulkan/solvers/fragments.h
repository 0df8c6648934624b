/* The host's side of fragment.glsl: the unit of arithmetic, and dense weights packed for it. */
#ifndef LATHE_VULKAN_SOLVERS_FRAGMENTS_H
#define LATHE_VULKAN_SOLVERS_FRAGMENTS_H

#include "vulkan/solvers/kernel.h"

struct fragments {
    bool on_matrices;
    int64_t m, n, k, lanes;
    int64_t cell;                      /* channels in 16 bytes */
    int64_t weight_words, input_words; /* that a lane holds */
    int64_t weight_bytes, input_bytes; /* in global memory */
    bool crossed;
};

struct fragments lt_vk_fragments(const struct gpu *gpu, bool on_matrices);

/* Returns why the task cannot run on such fragments, or NULL. */
const char *lt_vk_fragments_refusal(const struct task *task, bool on_matrices);

/* Matrix cores wherever they may be used. */
static inline struct fragments best_fragments(const struct task *task) {
    return lt_vk_fragments(gpu_of(task->device), !lt_vk_fragments_refusal(task, true));
}

void lt_vk_fragment_constants(const struct fragments *fragments, struct constants *constants);

static inline bool uses_matrices(const struct constants *constants) { return constants->FRAGMENT_K > 4; }

/* The order of a sum. Folded taps count as more channels; the others come from a halo. */
enum fold { FOLD_DEPTH, FOLD_HEIGHT, FOLD_ALL };

struct sum_order {
    int64_t fold_h, fold_w; /* taps that are folded on each axis: all, or 1 */
    int64_t terms;          /* folded taps x channels */
    int64_t halo_taps;      /* fragments of weights for each step of terms */
};

struct sum_order lt_vk_sum_order(const struct form *form, enum fold fold);

/* Packed weights start with a scale and a bias for each row of each group, with the rows padded to `padded_rows`. */
struct row_terms {
    float scale, bias;
};

static inline int64_t row_terms_bytes(int64_t groups, int64_t padded_rows) {
    return round_up(groups * padded_rows * (int64_t)sizeof(struct row_terms), BUFFER_ALIGNMENT);
}

/* The power of two that brings the largest finite magnitude to between 2^14 and 2^15, so that f16 keeps the most. */
float lt_vk_row_gain(const float *values, int64_t count);

/* After the row terms come the fragments, as [group][fragment of rows][step][tap across][tap down]. */
struct packing lt_vk_fragment_packing(const struct task *task, const struct fragments *fragments, enum fold fold);

/* After the row terms comes an ordinary f16 matrix with every tap folded, padded to whole fragments. */
struct packing lt_vk_row_packing(const struct task *task, const struct fragments *fragments);

#endif
