/* The host's side of blocks.glsl: weights for the kernels that read them a block at a time. */
#ifndef LATHE_VULKAN_SOLVERS_BLOCKS_H
#define LATHE_VULKAN_SOLVERS_BLOCKS_H

#include "pack/blocks.h"
#include "vulkan/solvers/kernel.h"

void lt_vk_block_constants(const struct task *task, struct block_layout layout, struct constants *constants);

/* What one block takes in registers, and in instructions to get at its codes. */
double lt_vk_block_registers(enum lathe_type type);
double lt_vk_block_unpacking(enum lathe_type type);

/* Scales the estimate of a kernel that takes blocks through several rows of x. That is long chains of dependent
 * instructions, which take more threads to hide than the model knows. */
double lt_vk_decoding_factor(int64_t threads);

#endif
