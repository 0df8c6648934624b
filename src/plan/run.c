#include "plan/run.h"

#include "base/arith.h"
#include "base/number.h"
#include "base/status.h"
#include "plan/weights.h"

#define BAD(...) FAIL(LATHE_BAD_ARGUMENT, __VA_ARGS__)

struct range {
    const char *name;
    uint64_t address, size;
};

enum { Y, SCRATCH, WRITTEN, X = WRITTEN, W, BIAS, RESIDUAL, RANGES };

struct footprint {
    struct range of[RANGES];
};

static struct footprint footprint_of(const struct bound_step *step) {
    const struct task *task = &step->plan->task;
    const struct operands *at = &step->operands;
    const bool packed = task->problem.packed;
    return (struct footprint){{
        [Y] = {"y", at->y, task->shape.y_bytes},
        [SCRATCH] = {"scratch", at->scratch, step->plan->info.scratch_bytes},
        [X] = {"x", at->x, task->shape.x_bytes},
        [W] = {"w", at->w, packed ? 0 : task->shape.w_bytes},
        [BIAS] = {"bias", at->bias, packed ? 0 : task->shape.bias_bytes},
        [RESIDUAL] = {"residual", at->residual, task->problem.residual ? task->shape.y_bytes : 0},
    }};
}

static bool overlap(const struct range *a, const struct range *b) {
    return a->size && b->size && a->address < b->address + b->size && b->address < a->address + a->size;
}

bool lt_steps_conflict(const struct bound_step *a, const struct bound_step *b) {
    const struct footprint first = footprint_of(a), second = footprint_of(b);
    for (int written = 0; written < WRITTEN; written++)
        for (int other = 0; other < RANGES; other++)
            if (overlap(&first.of[written], &second.of[other]) || overlap(&second.of[written], &first.of[other]))
                return true;
    return false;
}

static lathe_status check_buffer(const struct lathe_device *device, const struct lathe_buffer *buffer,
                                 const struct range *range, uint64_t alignment) {
    if (!buffer) return BAD("%s is NULL, but the plan needs %zu bytes of it", range->name, (size_t)range->size);
    if (buffer->device != device) return BAD("%s is on another device than the plan", range->name);
    if (buffer->size < range->size)
        return BAD("%s has %zu bytes, but the plan needs %zu", range->name, buffer->size, (size_t)range->size);
    if (buffer->address % alignment)
        return BAD("%s does not start at a multiple of %d bytes", range->name, (int)alignment);
    return lt_ok();
}

static lathe_status check_weights(const struct lathe_plan *plan, const struct lathe_args *args) {
    if (!plan->task.problem.packed)
        return args->weights ? BAD("weights are given, but the problem has packed=0") : lt_ok();
    if (args->w || args->bias) return BAD("%s is given, but the problem takes packed weights", args->w ? "w" : "bias");
    const struct lathe_weights *weights = args->weights;
    REQUIRE(weights);
    if (weights->buffer.device != plan->task.device) return BAD("weights are on another device than the plan");
    if (!lt_problem_same_weights(&weights->problem, &plan->task.problem) ||
        !lt_packing_equal(&weights->packing, &plan->offer.packing))
        return BAD("weights were packed for another plan: name them in the options of this one");
    return lt_ok();
}

static bool may_be_y(const struct lathe_problem *p, int input) {
    return input == RESIDUAL || (input == X && op_is_map(p->op) && !op_rearranges(p->op) && p->x_type == p->y_type);
}

static uint64_t address_of(const struct lathe_buffer *buffer) { return buffer ? buffer->address : 0; }

lathe_status lt_bind(const struct lathe_device *device, const struct lathe_plan *plan, const struct lathe_args *args,
                     struct bound_step *step) {
    REQUIRE(plan);
    REQUIRE(args);
    const struct lathe_problem *problem = &plan->task.problem;
    if (plan->task.device != device) return BAD("plan is for %s, opened elsewhere", plan->task.device->info.name);
    if (args->residual && !problem->residual) return BAD("residual is given, but the problem has residual=0");
    if (args->bias && !problem->bias) return BAD("bias is given, but the problem has bias=0");
    if (args->w && !plan->task.shape.w_bytes) return BAD("w is given, but the problem has gain=none");
    TRY(check_weights(plan, args));
    *step = (struct bound_step){plan,
                                {.x = address_of(args->x),
                                 .w = address_of(problem->packed ? &args->weights->buffer : args->w),
                                 .bias = address_of(args->bias),
                                 .residual = address_of(args->residual),
                                 .y = address_of(args->y),
                                 .scratch = address_of(args->scratch)}};

    const struct footprint footprint = footprint_of(step);
    const struct lathe_buffer *buffers[RANGES] = {args->y, args->scratch, args->x, args->w, args->bias, args->residual};
    const int64_t w_unit = type_is_quantised(problem->w_type) ? 16 : type_bytes(problem->w_type);
    const int64_t y_unit = type_bytes(problem->y_type);
    const int64_t alignments[RANGES] = {y_unit, 16, type_bytes(problem->x_type), w_unit, sizeof(float), y_unit};
    for (int i = 0; i < RANGES; i++)
        if (footprint.of[i].size) TRY(check_buffer(device, buffers[i], &footprint.of[i], alignments[i]));
    for (int written = 0; written < WRITTEN; written++)
        for (int other = written + 1; other < RANGES; other++) {
            const bool in_place =
                written == Y && footprint.of[other].address == step->operands.y && may_be_y(problem, other);
            if (!in_place && overlap(&footprint.of[written], &footprint.of[other]))
                return BAD("%s overlaps %s", footprint.of[written].name, footprint.of[other].name);
        }
    return lt_ok();
}

lathe_status lathe_run(struct lathe_stream *stream, const struct lathe_plan *plan, const struct lathe_args *args) {
    REQUIRE(stream);
    struct bound_step step;
    TRY(lt_bind(stream->device, plan, args, &step));
    stream_barrier(stream);
    return plan_enqueue(stream, plan, &step.operands);
}
