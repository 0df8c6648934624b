/* The solvers of the Vulkan back end. */
#ifndef LATHE_VULKAN_SOLVERS_TABLE_H
#define LATHE_VULKAN_SOLVERS_TABLE_H

#include "plan/solver.h"

extern const struct solver lt_vk_direct_coopmat, lt_vk_gather_coopmat, lt_vk_winograd, lt_vk_direct_tiled,
    lt_vk_gather_tiled, lt_vk_direct, lt_vk_im2col, lt_vk_matmul, lt_vk_col2im;

extern const struct solver *const lt_vk_solvers[];

#endif
