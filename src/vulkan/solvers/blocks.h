/* The host's side of blocks.glsl: weights for the kernels that read them a block at a time. */
#ifndef LATHE_VULKAN_SOLVERS_BLOCKS_H
#define LATHE_VULKAN_SOLVERS_BLOCKS_H

#include "vulkan/solvers/kernel.h"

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
struct packing lt_vk_block_packing(const struct task *task, struct block_layout layout);

/* Where the bias of row 0 is. It repeats every 4 bytes as stored, and otherwise every 8. */
uint64_t lt_vk_block_bias(const struct lathe_plan *plan, const struct operands *operands);

void lt_vk_block_constants(const struct task *task, struct block_layout layout, struct constants *constants);

/* What one block takes in registers, and in instructions to get at its codes. */
double lt_vk_block_registers(enum lathe_type type);
double lt_vk_block_unpacking(enum lathe_type type);

#endif
