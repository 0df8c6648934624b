/* From a problem to a task, and from an offer to a plan that can run. */
#ifndef LATHE_PLAN_PLAN_H
#define LATHE_PLAN_PLAN_H

#include "plan/solver.h"

/* Validates the problem and the options. */
lathe_status lt_task(struct lathe_device *device, const struct lathe_problem *problem,
                     const struct lathe_plan_options *options, struct task *task);

/* The same task with y=f32 act=none. */
struct task lt_task_bare(const struct task *task);

static inline size_t task_bytes(const struct task *task) {
    return task->shape.x_bytes + task->shape.w_bytes + task->shape.y_bytes;
}

static inline bool task_is_bare(const struct task *task) {
    return task->problem.y_type == LATHE_F32 && task->problem.activation == LATHE_NO_ACTIVATION;
}

struct lathe_plan_info lt_plan_info(const struct solver *solver, const struct offer *offer);

lathe_status lt_plan_build(const struct task *task, const struct solver *solver, const struct offer *offer,
                           struct lathe_plan **plan);

#endif
