#include "cuda/solvers/splits.h"

struct target lt_cu_sums_target(const struct task *task, int64_t splits) {
    struct target y = lt_cu_target(task);
    if (splits > 1) y.type = LATHE_F32, y.activation = LATHE_NO_ACTIVATION;
    return y;
}

lathe_status lt_cu_finish_find(const struct task *task, struct cuda_kernel *finish) {
    *finish = (struct cuda_kernel){NULL, ceil_div(y_elements(&task->form), PASS_THREADS), PASS_THREADS};
    return lt_cu_find(task->device, "passes", "finish", finish);
}

lathe_status lt_cu_finish(struct lathe_stream *stream, const struct task *task, const struct cuda_kernel *finish,
                          uint32_t splits, const struct operands *operands) {
    if (splits == 1) return lt_ok();
    struct finish_arguments a = {lt_cu_target(task), operands->scratch, y_elements(&task->form), splits};
    bind_target(&a.y, operands);
    return lt_cu_launch(stream, finish, &a);
}
