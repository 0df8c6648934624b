#include "plan/plan.h"

#include "base/arith.h"
#include "base/status.h"
#include "plan/offers.h"
#include "plan/weights.h"

#include <stdlib.h>

struct lathe_plan_options lathe_plan_defaults(void) {
    return (struct lathe_plan_options){.effort = LATHE_ESTIMATE,
                                       .scratch_limit = LATHE_DEFAULT_SCRATCH_LIMIT,
                                       .candidates = 16,
                                       .warmup = 1,
                                       .runs = 7};
}

static lathe_status check_options(const struct task *task, const struct lathe_plan_options *options) {
    enum { MAX_BATCHES = 100000 };
    if ((unsigned)options->effort > LATHE_MEASURE)
        return FAIL(LATHE_BAD_ARGUMENT, "effort=%d: there is no such effort", (int)options->effort);
    if (!options->candidates)
        return FAIL(LATHE_BAD_ARGUMENT, "candidates=0: must be at least 1; start from lathe_plan_defaults");
    if (!options->runs || options->runs > MAX_BATCHES || options->warmup > MAX_BATCHES)
        return FAIL(LATHE_BAD_ARGUMENT, "warmup=%u runs=%u: each must be at most %d, and runs at least 1",
                    options->warmup, options->runs, MAX_BATCHES);
    if (!(options->tuning_seconds >= 0))
        return FAIL(LATHE_BAD_ARGUMENT, "tuning_seconds=%g: must not be negative", options->tuning_seconds);
    if (!options->weights) return lt_ok();
    if (options->weights->buffer.device != task->device)
        return FAIL(LATHE_BAD_ARGUMENT, "weights are on another device than %s", task->device->info.name);
    if (!task->problem.packed || !lt_problem_same_weights(&task->problem, &options->weights->problem))
        return FAIL(LATHE_BAD_ARGUMENT, "weights were packed for a problem with other channels, kernel, type or bias");
    return lt_ok();
}

static lathe_status keep_within_reach(struct task *task) {
    const int64_t reach = task->device->largest_operand;
    if (!reach) return lt_ok();
    task->scratch_limit = min64(task->scratch_limit, reach);
    const struct lathe_shape shape = lt_task_bare(task).shape; /* as it is verified */
    const int64_t largest = max64((int64_t)shape.x_bytes, max64((int64_t)shape.w_bytes, (int64_t)shape.y_bytes));
    if (largest <= reach) return lt_ok();
    return FAIL(LATHE_UNSUPPORTED, "x, w or y in f32 has %lld bytes, but the kernels of %s reach only %lld",
                (long long)largest, task->device->info.name, (long long)reach);
}

lathe_status lt_task(struct lathe_device *device, const struct lathe_problem *problem,
                     const struct lathe_plan_options *options, struct task *task) {
    *task = (struct task){.device = device};
    TRY(lt_problem_canonical(problem, &task->problem));
    TRY(check_options(task, options));
    task->shape = lt_problem_shape(&task->problem);
    task->form = lt_form(&task->problem);
    task->family = lt_problem_family(&task->problem);
    task->scratch_limit = options->scratch_limit == LATHE_DEFAULT_SCRATCH_LIMIT
                              ? max64(64 * MIB, (int64_t)(task->shape.x_bytes + task->shape.y_bytes))
                              : (int64_t)(options->scratch_limit & INT64_MAX);

    const size_t needed = task_bytes(task);
    if (needed > device->info.memory_bytes)
        return FAIL(LATHE_OUT_OF_MEMORY, "x, w and y take %zu bytes, but %s has %llu", needed, device->info.name,
                    (unsigned long long)device->info.memory_bytes);
    TRY(keep_within_reach(task));
    const struct form *form = &task->form;
    if (saturating_mul(saturating_mul(form->rows, form->taps), form->groups * form->channels) > MAX_ELEMENTS)
        return FAIL(LATHE_UNSUPPORTED, "stride and dilation spread the kernel over more than 2^40 elements");
    return lt_ok();
}

struct task lt_task_bare(const struct task *task) {
    struct task bare = *task;
    bare.problem.y_type = LATHE_F32;
    bare.problem.activation = LATHE_NO_ACTIVATION;
    bare.shape = lt_problem_shape(&bare.problem);
    return bare;
}

struct lathe_plan_info lt_plan_info(const struct solver *solver, const struct offer *offer) {
    struct lathe_plan_info info = {.solver = solver->name,
                                   .scratch_bytes = offer->scratch_bytes,
                                   .packed_bytes = offer->packing.bytes,
                                   .passed_over = ""};
    lt_config_text(solver, offer, info.config);
    return info;
}

lathe_status lt_plan_build(const struct task *task, const struct solver *solver, const struct offer *offer,
                           struct lathe_plan **plan) {
    const int64_t head = round_up(sizeof **plan, _Alignof(max_align_t));
    struct lathe_plan *made = calloc(1, head + solver->state_bytes);
    *plan = NULL;
    if (!made) return lt_out_of_memory();
    *made = (struct lathe_plan){solver, *task, *offer, lt_plan_info(solver, offer), (char *)made + head};
    lathe_status status = solver->prepare ? solver->prepare(made) : lt_ok();
    if (!status.code && task->device->backend->trace) status = task->device->backend->trace(made);
    if (status.code)
        free(made);
    else
        *plan = made;
    return status;
}

const struct lathe_plan_info *lathe_plan_describe(const struct lathe_plan *plan) { return plan ? &plan->info : NULL; }

void lathe_plan_destroy(struct lathe_plan *plan) { free(plan); }
