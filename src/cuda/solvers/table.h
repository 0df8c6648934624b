/* The solvers of the CUDA back end. Where Vulkan has the same lowering, it has the same name. */
#ifndef LATHE_CUDA_SOLVERS_TABLE_H
#define LATHE_CUDA_SOLVERS_TABLE_H

#include "plan/solver.h"

/* clang-format off */
#define CUDA_SOLVERS(X) \
    X(direct_coopmat) X(direct) X(im2col) X(col2im) X(matvec_stored) X(matvec_groups16) X(matmul) X(cublaslt) \
    X(direct_boxes) X(winograd) X(depthwise) X(gather_tiled) X(map) X(normalise)
/* clang-format on */

#define DECLARE(name) extern const struct solver lt_cu_##name;
CUDA_SOLVERS(DECLARE)
#undef DECLARE

extern const struct solver *const lt_cu_solvers[];

#endif
