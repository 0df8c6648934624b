/* kernels/matvec.cu. */
#include "base/status.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tensors.h"
#include "pack/blocks.h"

enum { TOKENS, WARPS, BANDS, STEPS };

struct state {
    struct cuda_kernel kernel;
    struct matvec_arguments arguments;
};

static int32_t tokens_of(const struct task *task) { return task->problem.n == 1 ? 1 : MATVEC_TOKENS; }
static int64_t token_groups(const struct task *task) { return ceil_div(task->problem.n, tokens_of(task)); }

static int64_t block_count(const struct task *task, int64_t shares) {
    return saturating_mul(task->problem.batch * token_groups(task), shares);
}

static lathe_status prepare_launch(struct lathe_plan *plan, const char *name, int64_t shares) {
    const struct task *task = &plan->task;
    struct state *state = plan->state;
    state->arguments.x = lt_cu_source(task);
    state->arguments.y = lt_cu_target(task);
    state->arguments.shares = lt_cu_divisor(shares);
    state->arguments.token_groups = lt_cu_divisor(token_groups(task));
    state->kernel.blocks = block_count(task, shares);
    state->kernel.threads = (int64_t)WARP * plan->offer.knob[WARPS];
    return lt_cu_find(task->device, "matvec", name, &state->kernel);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct matvec_arguments arguments = state->arguments;
    bind_source(&arguments.x, operands->x);
    bind_target(&arguments.y, operands);
    arguments.w = lt_cu_matrix(plan, operands);
    return lt_cu_launch(stream, &state->kernel, &arguments);
}

/* ---- On the caller's bytes ---- */

static const char *offer_stored(const struct task *task, struct offers *offers) {
    const struct lathe_problem *problem = &task->problem;
    if (lt_form_too_large(&task->form)) return lt_form_too_large(&task->form);
    const bool quantised = type_is_quantised(problem->w_type);
    const double cells = ceil((double)problem->k / (CELL * WARP));
    const double instructions = 100 + cells * ((quantised ? 150 : 20) + 25 * tokens_of(task));
    /* Every warp reads its tokens again, from a cache that is about four times as fast as memory. */
    const double bytes = (double)task->shape.w_bytes + (double)task->shape.x_bytes * (double)problem->m / 4;
    for (int32_t warps = 4; warps <= 8; warps *= 2) {
        const int64_t blocks = block_count(task, ceil_div(problem->m, warps));
        if (blocks > MAX_SIZE) continue;
        const double seconds = pass_seconds(task, (double)blocks * warps * WARP, instructions,
                                            quantised ? 2 * cells : ceil(cells / 2), bytes);
        lt_offer(
            offers,
            &(struct offer){{tokens_of(task), warps}, seconds, .packing = lt_block_packing(task, STORED_BLOCK_LAYOUT)});
    }
    return NULL;
}

static lathe_status prepare_stored(struct lathe_plan *plan) {
    const int32_t *knob = plan->offer.knob;
    return prepare_launch(plan, knob[TOKENS] == 1 ? "matvec_stored_1" : "matvec_stored_4",
                          ceil_div(plan->task.problem.m, knob[WARPS]));
}

const struct solver lt_cu_matvec_stored = {
    .name = "matvec_stored",
    .families = FAMILIES_PRODUCT,
    .plain = true,
    .knobs = {"tokens", "warps"},
    .state_bytes = sizeof(struct state),
    .offer = offer_stored,
    .prepare = prepare_stored,
    .enqueue = enqueue,
};

/* ---- On packed blocks ---- */

/* The kernels. */
static const struct shape {
    int32_t tokens, bands, steps;
} shapes[] = {{1, 1, 4}, {1, 2, 4}, {1, 4, 1}, {1, 4, 2}, {1, 8, 1}, {MATVEC_TOKENS, 4, 1}};

static int64_t shares_of(const struct task *task, const int32_t *knob) {
    return ceil_div(task->problem.m, (int64_t)knob[BANDS] * BAND_ROWS);
}

static int64_t outputs_of(const int32_t *knob) { return (int64_t)knob[TOKENS] * knob[BANDS] * BAND_ROWS; }

/* Fitted to timings on an H200. A lap is a warp's turn through its loop, and a round is as many blocks as a core holds.
 */
static double dot_seconds(const struct task *task, const int32_t *knob, double laps) {
    const double blocks = (double)block_count(task, shares_of(task, knob)) / task->device->info.cores,
                 each = ceil(blocks);
    const double registers = knob[TOKENS] > 1 ? 120 : 48 + 4 * knob[BANDS] * knob[STEPS];
    const double resident = floor(2048 / registers / knob[WARPS]), all_laps = fmax(each / resident, 1) * laps;
    const double token = (knob[TOKENS] > 1 ? 0.6 : 1) * (85 + 22 * knob[BANDS]);
    const double lap = knob[STEPS] * (knob[TOKENS] * token + 12 * knob[BANDS]);
    const double issue = 1.35 * each * knob[WARPS] * WARP * (60 + laps * lap) / INSTRUCTIONS_PER_CYCLE;
    /* So much of the first lap's weights is in registers before x exists. */
    const double early = fmin(fmax(resident / each - 1, 0.45), 1);
    const double memory =
        0.84 * (1 - early / all_laps) * memory_cycles(task, (double)task->shape.w_bytes) * sqrt(each / blocks);
    const double waits = (all_laps - early) * 1450 + all_laps * 2 * lap;
    return (LAUNCH_CYCLES + 800 + cbrt(pow(issue, 3) + pow(memory, 3) + pow(waits, 3))) / CLOCK;
}

/* Each number of laps gets the fewest warps that allow it. */
static void offer_warps(const struct task *task, const struct shape *shape, struct offers *offers) {
    const int64_t turns = ceil_div(lt_block_planes(task, SHARED_BLOCK_LAYOUT).blocks / UNIT_BLOCKS, shape->steps);
    struct offer offer = {{shape->tokens, 0, shape->bands, shape->steps},
                          .packing = lt_block_packing(task, SHARED_BLOCK_LAYOUT)};
    int32_t *knob = offer.knob;
    const int64_t fewest = ceil_div(outputs_of(knob), WARP);
    if (block_count(task, shares_of(task, knob)) > MAX_SIZE) return;
    for (knob[WARPS] = (int32_t)fewest; knob[WARPS] <= MATVEC_WARPS; knob[WARPS]++) {
        const int64_t laps = ceil_div(turns, knob[WARPS]);
        if (knob[WARPS] != max64(ceil_div(turns, laps), fewest) || !task_admits(task, knob, sizeof offer.knob))
            continue;
        offer.seconds = dot_seconds(task, knob, (double)laps);
        lt_offer(offers, &offer);
    }
}

static const char *offer_dot(const struct task *task, struct offers *offers) {
    const struct lathe_problem *problem = &task->problem;
    if (!problem->packed || !type_is_quantised(problem->w_type)) return "needs quantised, packed weights";
    if (problem->precision == LATHE_EXACT) return "rounds x to eight bits, which precision=exact forbids";
    if (!device_has(task->device, LATHE_FEATURE_DOT)) return "needs dot";
    if (lt_form_too_large(&task->form)) return lt_form_too_large(&task->form);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        if (shape->tokens == tokens_of(task)) offer_warps(task, shape, offers);
    return NULL;
}

static lathe_status prepare_dot(struct lathe_plan *plan) {
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    state->kernel.shared_bytes = MATVEC_PARTS_PITCH * outputs_of(knob) * (int64_t)sizeof(float);
    char name[32];
    (void)snprintf(name, sizeof name, "matvec_dot_%d_%dx%dx%d", (int)plan->task.problem.w_type, knob[TOKENS],
                   knob[BANDS], knob[STEPS]);
    return prepare_launch(plan, name, shares_of(&plan->task, knob));
}

const struct solver lt_cu_matvec_groups16 = {
    .name = "matvec_groups16",
    .families = FAMILIES_PRODUCT,
    .knobs = {"tokens", "warps", "bands", "steps"},
    .state_bytes = sizeof(struct state),
    .offer = offer_dot,
    .prepare = prepare_dot,
    .enqueue = enqueue,
};
