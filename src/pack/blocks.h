/* Weights for the GPU kernels that read them by blocks: row terms, and then a plane for each part of a block. */
#ifndef LATHE_PACK_BLOCKS_H
#define LATHE_PACK_BLOCKS_H

#include "base/arith.h"
#include "base/quant.h"
#include "plan/solver.h"

/* Blocks of `rows` rows and `blocks` steps along k are adjacent; such groups follow each other along k. */
struct block_layout {
    int32_t rows, blocks;
    int32_t load_words; /* 4 keeps a block's 16 bytes together; 1 interleaves the group word by word; 0 is as stored */
};

/* The layout that both the mat-vec and the matrix cores read, so that one copy of a model serves every n. */
#define SHARED_BLOCK_LAYOUT ((struct block_layout){8, 4, 4})
#define STORED_BLOCK_LAYOUT ((struct block_layout){1, 1, 0})

static inline int64_t padded_block_rows(const struct task *task) { return round_up(task->form.rows, 32); }

/* As stored, the packing is a copy of w and then the bias; with packed=0 it is empty. */
struct packing lt_block_packing(const struct task *task, struct block_layout layout);

/* Where the bias of row 0 is. It repeats every 4 bytes as stored, and otherwise every 8. */
uint64_t lt_block_bias(const struct lathe_plan *plan, const struct operands *operands);

/* Offsets in the packed weights. */
struct block_planes {
    int64_t low, high, scales, factors, end;
    int64_t high_bytes, scale_bytes, factor_bytes; /* of one block, or for the factors of eight */
    int64_t rows, blocks;                          /* padded */
};

struct block_planes lt_block_planes(const struct task *task, struct block_layout layout);

/* What a block's codes take beyond four bits each. */
static inline int64_t block_high_bytes(enum lathe_type type) {
    return (int64_t)(lt_quant_format(type)->bits - 4) * QUANT_BLOCK / 8;
}

#endif
