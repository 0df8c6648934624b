/* A task's tensors, as kernels are told of them. */
#ifndef LATHE_CUDA_SOLVERS_TENSORS_H
#define LATHE_CUDA_SOLVERS_TENSORS_H

#include "base/arith.h"
#include "base/number.h"
#include "cuda/kernel.h"
#include "cuda/kernels/arguments.h"
#include "plan/solver.h"

/* Takes 1 to 2^31. */
struct divisor lt_cu_divisor(int64_t value);

static inline bool is_planar(const struct task *task) {
    return task->problem.op != LATHE_MATMUL && task->problem.layout == LATHE_PLANAR;
}

/* These have no addresses yet. */
struct source lt_cu_source(const struct task *task);
struct target lt_cu_target(const struct task *task);

static inline void bind_source(struct source *x, uint64_t address) {
    x->address = address;
    x->wide &= address % CELL_BYTES == 0;
}

static inline void bind_target(struct target *y, const struct operands *operands) {
    y->address = operands->y;
    y->residual = operands->residual;
}

/* A matmul's w, from the plan's packing of pack/blocks.h or from the caller. */
struct matrix lt_cu_matrix(const struct lathe_plan *plan, const struct operands *operands);

#endif
