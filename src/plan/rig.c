#include "plan/rig.h"

#include "base/arith.h"
#include "base/number.h"
#include "base/status.h"
#include "plan/plan.h"
#include "plan/weights.h"

#include <stdlib.h>

enum { GUARD = 4096, POISON = 0xff };

static bool is_own_copy(const struct guarded *tensor) {
    return tensor->whole.device && !tensor->whole.device->backend->host_memory;
}

static lathe_status guarded_open(struct guarded *tensor, struct lathe_device *device, size_t size, bool on_host_too) {
    *tensor = (struct guarded){.start = GUARD, .size = size};
    TRY(lt_buffer_allocate(device, round_up((int64_t)size, GUARD) + (int64_t)2 * GUARD, &tensor->whole));
    if (!on_host_too) return lt_ok();
    tensor->host = is_own_copy(tensor) ? malloc(tensor->whole.size) : host_pointer(tensor->whole.address);
    return tensor->host ? lt_ok() : lt_out_of_memory();
}

static void guarded_close(struct guarded *tensor) {
    if (is_own_copy(tensor)) free(tensor->host);
    lt_buffer_release(&tensor->whole);
}

static uint64_t address_in(const struct guarded *tensor) { return tensor->whole.address + tensor->start; }

lathe_status lt_rig_open(struct rig *rig, const struct task *task, size_t scratch_bytes, size_t packed_bytes) {
    const struct lathe_shape shape = lt_task_bare(task).shape;
    *rig = (struct rig){0};
    /* A system that overcommits would grant each part, and kill the process once they were filled. */
    const size_t needed =
        shape.x_bytes + shape.w_bytes + shape.y_bytes * (1 + task->problem.residual) + scratch_bytes + packed_bytes;
    if (needed > task->device->info.memory_bytes)
        return FAIL(LATHE_OUT_OF_MEMORY, "verifying takes %zu bytes, but %s has %llu", needed, task->device->info.name,
                    (unsigned long long)task->device->info.memory_bytes);
    TRY(lathe_stream_create(task->device, &rig->stream));
    TRY(guarded_open(&rig->x, task->device, shape.x_bytes, true));
    TRY(guarded_open(&rig->w, task->device, shape.w_bytes, true));
    TRY(guarded_open(&rig->bias, task->device, shape.bias_bytes, true));
    TRY(guarded_open(&rig->residual, task->device, task->problem.residual ? shape.y_bytes : 0, true));
    TRY(guarded_open(&rig->y, task->device, shape.y_bytes, true));
    TRY(guarded_open(&rig->scratch, task->device, scratch_bytes, false));
    return guarded_open(&rig->packed, task->device, packed_bytes, false);
}

void lt_rig_close(struct rig *rig) {
    lathe_stream_destroy(rig->stream);
    lt_judge_close(&rig->judge);
    struct guarded *all[] = {&rig->x, &rig->w, &rig->bias, &rig->residual, &rig->y, &rig->scratch, &rig->packed};
    for (size_t i = 0; i < COUNT_OF(all); i++) guarded_close(all[i]);
}

lathe_status lt_rig_load(struct rig *rig, const struct task *task, enum pattern pattern, uint64_t seed,
                         bool misaligned) {
    const struct lathe_problem *problem = &task->problem;
    const struct reference reference = lt_reference(problem);
    lt_judge_close(&rig->judge);
    const struct {
        struct guarded *tensor;
        size_t size, element;
        bool on_device;
    } inputs[] = {
        [LATHE_TENSOR_X] = {&rig->x, task->shape.x_bytes, type_bytes(problem->x_type), true},
        [LATHE_TENSOR_W] = {&rig->w, task->shape.w_bytes,
                            type_is_quantised(problem->w_type) ? 16 : type_bytes(problem->w_type), !problem->packed},
        [LATHE_TENSOR_BIAS] = {&rig->bias, task->shape.bias_bytes, sizeof(float), !problem->packed},
        [LATHE_TENSOR_RESIDUAL] = {&rig->residual, problem->residual ? task->shape.y_bytes : 0,
                                   type_bytes(problem->y_type), true},
    };
    for (enum lathe_tensor i = 0; i < COUNT_OF(inputs); i++) {
        struct guarded *tensor = inputs[i].tensor;
        tensor->start = GUARD + (misaligned ? inputs[i].element : 0);
        tensor->size = inputs[i].size;
        if (!tensor->size) continue;
        const size_t end = tensor->start + tensor->size;
        memset(tensor->host, POISON, tensor->start);
        memset(tensor->host + end, POISON, tensor->whole.size - end);
        lt_pattern_fill(&reference, pattern, i, seed, tensor->host + tensor->start);
        if (inputs[i].on_device && is_own_copy(tensor))
            TRY(task->device->backend->write(rig->stream, &tensor->whole, tensor->host));
    }
    rig->y.start = GUARD + (misaligned ? type_bytes(problem->y_type) : 0);
    rig->y.size = task->shape.y_bytes;
    rig->scratch.start = GUARD + (misaligned ? 16 : 0);
    rig->inputs = (struct inputs){.x = rig->x.host + rig->x.start,
                                  .w = rig->w.host + rig->w.start,
                                  .residual = problem->residual ? rig->residual.host + rig->residual.start : NULL,
                                  .bias = problem->bias ? (float *)(rig->bias.host + rig->bias.start) : NULL};
    rig->packed_for = NULL;
    return lt_ok();
}

lathe_status lt_rig_bind(struct rig *rig, const struct lathe_plan *plan, struct operands *operands) {
    const struct lathe_problem *problem = &plan->task.problem;
    *operands = (struct operands){.x = address_in(&rig->x),
                                  .w = address_in(problem->packed ? &rig->packed : &rig->w),
                                  .bias = problem->bias && !problem->packed ? address_in(&rig->bias) : 0,
                                  .residual = problem->residual ? address_in(&rig->residual) : 0,
                                  .y = address_in(&rig->y),
                                  .scratch = address_in(&rig->scratch)};
    if (!problem->packed ||
        (rig->packed_for && lt_packing_equal(&rig->packed_for->offer.packing, &plan->offer.packing)))
        return lt_ok();
    rig->packed_for = NULL;
    const struct lathe_buffer place = buffer_slice(&rig->packed.whole, rig->packed.start, rig->packed.size);
    TRY(plan->task.device->backend->poison(rig->stream, &rig->packed.whole));
    TRY(lt_pack_into(rig->stream, plan, rig->inputs.w, rig->inputs.bias, &place));
    rig->packed_for = plan;
    return lt_ok();
}

static bool is_poison(const uint8_t *bytes, size_t count) {
    uint8_t all = POISON;
    for (size_t i = 0; i < count; i++) all &= bytes[i];
    return all == POISON;
}

static lathe_status scratch_guards_hold(struct rig *rig, size_t used, bool *hold) {
    enum { CHECKED = GUARD / 2 };
    uint8_t before[CHECKED], after[CHECKED];
    TRY(lathe_buffer_read(rig->stream, &rig->scratch.whole, rig->scratch.start - CHECKED, before, CHECKED));
    TRY(lathe_buffer_read(rig->stream, &rig->scratch.whole, rig->scratch.start + used, after, CHECKED));
    *hold = is_poison(before, CHECKED) && is_poison(after, CHECKED);
    return lt_ok();
}

lathe_status lt_rig_poison(struct rig *rig, const struct lathe_plan *plan) {
    const struct backend *backend = plan->task.device->backend;
    const struct lathe_buffer scratch =
        buffer_slice(&rig->scratch.whole, 0, round_up((int64_t)plan->info.scratch_bytes, GUARD) + (int64_t)2 * GUARD);
    TRY(backend->poison(rig->stream, &rig->y.whole));
    return backend->poison(rig->stream, &scratch);
}

lathe_status lt_rig_fetch(struct rig *rig, const struct lathe_plan *plan, const void **y, const char **overrun) {
    if (is_own_copy(&rig->y)) TRY(plan->task.device->backend->read(rig->stream, &rig->y.whole, rig->y.host));
    const size_t end = rig->y.start + rig->y.size;
    const bool y_holds = is_poison(rig->y.host, rig->y.start) && is_poison(rig->y.host + end, rig->y.whole.size - end);
    bool scratch_holds;
    TRY(scratch_guards_hold(rig, plan->info.scratch_bytes, &scratch_holds));
    *overrun = !y_holds ? "y" : !scratch_holds ? "scratch" : NULL;
    *y = rig->y.host + rig->y.start;
    return lt_ok();
}

lathe_status lt_rig_start(struct rig *rig, const struct lathe_plan *plan) {
    struct operands operands;
    TRY(lt_rig_bind(rig, plan, &operands));
    TRY(lt_rig_poison(rig, plan));
    stream_barrier(rig->stream);
    return plan_enqueue(rig->stream, plan, &operands);
}

lathe_status lt_rig_run(struct rig *rig, const struct lathe_plan *plan, const void **y, const char **overrun) {
    TRY(lt_rig_start(rig, plan));
    return lt_rig_fetch(rig, plan, y, overrun);
}
