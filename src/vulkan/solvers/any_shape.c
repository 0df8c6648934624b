/* A matmul whose m and k are arguments: any_shape.comp, or with many rows of x, product.comp on matrices. It has so few
 * configurations that a stream of new shapes soon compiles nothing. */
#include "base/number.h"
#include "base/quant.h"
#include "vulkan/solvers/product.h"
#include "vulkan/solvers/table.h"

#include <math.h>

/* On matrices, the first three count a team's fragments, and the teams along k. */
enum { ROWS, TOKENS, K_LANES, MATRICES };

union state {
    struct two_pass passes;
    struct kernel kernel;
};

/* The model was not fitted to these kernels, and where it is in doubt, one that is compiled for the shape is better. */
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

static struct product_needs needs_of(const struct task *task) {
    return (struct product_needs){lt_vk_fragments(gpu_of(task->device), true), .any_shape = true};
}

static struct tiling tiling_of(const int32_t *knob) {
    const int32_t abreast = knob[K_LANES] > 1 ? 1 : 2;
    return (struct tiling){knob[ROWS],    knob[TOKENS], abreast,    abreast,
                           knob[K_LANES], .splits = 1,  .steps = 1, .ahead = 2};
}

static void offer_matrices(const struct task *task, struct offers *offers) {
    static const int32_t choices[][3] = {{4, 2, 1}, {2, 2, 4}};
    const struct product_needs needs = needs_of(task);
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        struct offer made = {{choices[i][ROWS], choices[i][TOKENS], choices[i][K_LANES], [MATRICES] = 1}};
        const struct tiling tiling = tiling_of(made.knob);
        if (teams_of(&tiling) * needs.fragments.lanes > max_threads(gpu_of(task->device)) ||
            !lt_vk_product_estimate(task, &needs, &tiling, &made))
            continue;
        made.seconds *= DOUBT;
        lt_offer(offers, &made);
    }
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
    if (task->family != FAMILY_MATVEC && !type_is_quantised(task->problem.w_type) &&
        !lt_vk_fragments_refusal(task, true))
        offer_matrices(task, offers);
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct lathe_problem *p = &plan->task.problem;
    const int32_t *knob = plan->offer.knob;
    union state *state = plan->state;
    if (knob[MATRICES]) {
        const struct product_needs needs = needs_of(&plan->task);
        const struct tiling tiling = tiling_of(knob);
        return lt_vk_product_prepare(&plan->task, &needs, &tiling, &state->passes);
    }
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
    struct kernel *kernel = &state->kernel;
    kernel->workgroups = workgroups_of(&plan->task, knob);
    return lt_vk_pipeline(gpu_of(plan->task.device), &lt_shader_any_shape, &constants, &kernel->pipeline);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    if (plan->offer.knob[MATRICES]) return lt_vk_two_pass_enqueue(stream, plan, operands);
    struct arguments arguments = lt_vk_arguments(&plan->task, operands, lt_vk_grid(&plan->task.form, 1, 1));
    arguments.first = plan->task.problem.k;
    return launch(stream, plan->state, arguments);
}

const struct solver lt_vk_matmul_any_shape = {
    .name = "matmul_any_shape",
    .families = FAMILIES_PRODUCT,
    .any_shape = true,
    .knobs = {"rows", "tokens", "k_lanes", "matrices"},
    .state_bytes = sizeof(union state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
