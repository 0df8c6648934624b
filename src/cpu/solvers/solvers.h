/* The CPU's solvers. docs/cpu.md says what each is for. */
#ifndef LATHE_CPU_SOLVERS_SOLVERS_H
#define LATHE_CPU_SOLVERS_SOLVERS_H

#include "plan/solver.h"

extern const struct solver lt_cpu_im2col, lt_cpu_col2im, lt_cpu_direct, lt_cpu_matmul;

#endif
