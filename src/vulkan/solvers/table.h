/* The solvers of the Vulkan back end. */
#ifndef LATHE_VULKAN_SOLVERS_TABLE_H
#define LATHE_VULKAN_SOLVERS_TABLE_H

#include "plan/solver.h"

/* clang-format off */
#define VULKAN_SOLVERS(X) \
    X(direct_coopmat) X(gather_coopmat) X(direct_tiled) X(gather_tiled) X(direct) X(im2col) X(col2im) \
    X(matvec_plain) X(matvec_stored) X(matvec_columns) X(matvec_kmajor) X(matvec_groups4) X(matvec_groups16) \
    X(matmul) X(matmul_coopmat2) X(matmul_quantised) X(gather_quantised) X(matmul_any_shape) X(map) X(normalise)
/* clang-format on */

#define DECLARE(name) extern const struct solver lt_vk_##name;
VULKAN_SOLVERS(DECLARE)
#undef DECLARE

extern const struct solver *const lt_vk_solvers[];

#endif
