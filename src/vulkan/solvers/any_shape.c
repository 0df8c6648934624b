/* any_shape.comp. It has so few configurations that a stream of new shapes soon compiles nothing. */
#include "base/number.h"
#include "base/quant.h"
#include "vulkan/solvers/cost.h"
#include "vulkan/solvers/kernel.h"
#include "vulkan/solvers/table.h"

#include <math.h>

enum { ROWS, TOKENS, K_LANES };

/* The model was not fitted to this kernel, and where it is in doubt, one that is compiled for the shape is better. */
static const double DOUBT = 2;

static int64_t workgroups_of(const struct task *task, const int32_t *knob) {
    const struct lathe_problem *p = &task->problem;
    return p->batch * ceil_div(p->n, knob[TOKENS]) *
           ceil_div(p->m, (int64_t)SIMPLE_THREADS / knob[K_LANES] * knob[ROWS]);
}

static double seconds_of(const struct task *task, const int32_t *knob) {
    const struct lathe_problem *p = &task->problem;
    const int64_t piece = type_is_quantised(p->w_type) ? QUANT_BLOCK : 4;
    const double rows = knob[ROWS], tokens = knob[TOKENS], laps = (double)ceil_div(p->k, piece * knob[K_LANES]);
    const double terms = SIMPLE_THREADS * laps * (double)piece, each_term = rows * tokens + 2 * (rows + tokens);
    const double w_bytes = (double)task->shape.w_bytes / (double)(p->batch * p->m * p->k);
    const struct work work = {.workgroups = (double)workgroups_of(task, knob),
                              .threads = SIMPLE_THREADS,
                              .registers = 40 + rows * tokens + 6 * (rows + tokens),
                              .instructions = terms * each_term,
                              .cache_bytes = terms * 4 * (rows + tokens),
                              .fetched_bytes = terms * rows * w_bytes + 4 * tokens * (double)p->k,
                              .stages = laps,
                              .turns = tokens * (1 + knob[K_LANES] / 8.0),
                              .end_instructions = SIMPLE_THREADS * (100 + 30 * tokens),
                              .memory_bytes =
                                  (double)(task->shape.x_bytes + task->shape.w_bytes + task->shape.y_bytes)};
    return DOUBT * lt_vk_seconds(gpu_of(task->device), &work);
}

static const char *offer(const struct task *task, struct offers *offers) {
    if (task->problem.packed || task->problem.w_type == LATHE_INT4) return "is for packed=0, and not for int4";
    const char *refusal = lt_vk_too_large(task);
    if (refusal) return refusal;
    static const int32_t token_counts[] = {1, 4, 8};
    /* A thread holds whole blocks of quantised weights, and has registers for fewer of them. */
    const int32_t rows = type_is_quantised(task->problem.w_type) ? 2 : 4;
    for (size_t i = 0; i < COUNT_OF(token_counts); i++)
        for (int32_t k_lanes = 4; k_lanes <= 64; k_lanes *= 4) {
            struct offer made = {{rows, token_counts[i], k_lanes}};
            made.seconds = seconds_of(task, made.knob);
            if (workgroups_of(task, made.knob) <= MAX_SIZE) lt_offer(offers, &made);
        }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct lathe_problem *p = &plan->task.problem;
    const int32_t *knob = plan->offer.knob;
    const struct constants constants = {.THREADS = SIMPLE_THREADS,
                                        .X_TYPE = p->x_type,
                                        .W_TYPE = p->w_type,
                                        .Y_TYPE = p->y_type,
                                        .ACTIVATION = p->activation,
                                        .BIAS = p->bias,
                                        .RESIDUAL = p->residual,
                                        .TEAM_M = knob[ROWS],
                                        .TOKENS = knob[TOKENS],
                                        .K_LANES = knob[K_LANES],
                                        .GROUP_BLOCKS = 1};
    struct kernel *kernel = plan->state;
    kernel->workgroups = workgroups_of(&plan->task, knob);
    return lt_vk_pipeline(gpu_of(plan->task.device), &lt_shader_any_shape, &constants, &kernel->pipeline);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    struct arguments arguments = lt_vk_arguments(&plan->task, operands, lt_vk_grid(&plan->task.form, 1, 1));
    arguments.first = plan->task.problem.k;
    return launch(stream, plan->state, arguments);
}

const struct solver lt_vk_matmul_any_shape = {
    .name = "matmul_any_shape",
    .families = FAMILIES_PRODUCT,
    .any_shape = true,
    .knobs = {"rows", "tokens", "k_lanes"},
    .state_bytes = sizeof(struct kernel),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
