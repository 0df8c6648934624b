/* A sum that several thread blocks share. Each writes its part to the start of the scratch, in f32 and laid out like y,
 * and a pass adds them up. */
#ifndef LATHE_CUDA_SOLVERS_SPLITS_H
#define LATHE_CUDA_SOLVERS_SPLITS_H

#include "cuda/solvers/cost.h"
#include "cuda/solvers/tensors.h"

static inline int64_t partial_bytes(const struct task *task, int64_t splits) {
    return splits > 1 ? round_up(splits * y_elements(&task->form) * 4, CELL_BYTES) : 0;
}

static inline double finish_cycles(const struct task *task, int64_t splits) {
    return splits > 1 ? 3220 + 0.58 * (double)(splits * y_elements(&task->form)) / task->device->info.cores : 0;
}

/* What the kernel that sums writes to: y, or the parts. */
struct target lt_cu_sums_target(const struct task *task, int64_t splits);

static inline void bind_sums_target(struct target *y, int64_t splits, const struct operands *operands) {
    bind_target(y, splits > 1 ? &(struct operands){.y = operands->scratch} : operands);
}

lathe_status lt_cu_finish_find(const struct task *task, struct cuda_kernel *finish);

/* Does nothing if there is one split. */
lathe_status lt_cu_finish(struct lathe_stream *stream, const struct task *task, const struct cuda_kernel *finish,
                          uint32_t splits, const struct operands *operands);

#endif
