/* The host's side of fragment.glsl: the unit of arithmetic, and dense weights packed for it. */
#ifndef LATHE_VULKAN_SOLVERS_FRAGMENTS_H
#define LATHE_VULKAN_SOLVERS_FRAGMENTS_H

#include "pack/rows.h"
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

/* After the row terms come the fragments, as [group][fragment of rows][step][tap across][tap down]. */
struct packing lt_vk_fragment_packing(const struct task *task, const struct fragments *fragments, enum fold fold);

/* After the row terms comes an ordinary f16 matrix with every tap folded, padded to whole fragments. */
struct packing lt_vk_row_packing(const struct task *task, const struct fragments *fragments);

#endif
