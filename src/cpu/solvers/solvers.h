/* The CPU's solvers. docs/cpu.md says what each is for. */
#ifndef LATHE_CPU_SOLVERS_SOLVERS_H
#define LATHE_CPU_SOLVERS_SOLVERS_H

#include "plan/solver.h"

extern const struct solver lt_cpu_im2col, lt_cpu_col2im, lt_cpu_direct, lt_cpu_patches, lt_cpu_pointwise,
    lt_cpu_depthwise, lt_cpu_indirect, lt_cpu_winograd, lt_cpu_matmul, lt_cpu_matvec, lt_cpu_quantised, lt_cpu_bf16,
    lt_cpu_amx, lt_cpu_map, lt_cpu_normalise;

#endif
