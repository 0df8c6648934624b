/* kernels/matvec.cu. */
#include "base/status.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tensors.h"
#include "pack/blocks.h"

enum { TOKENS, WARPS, SHARES, STEPS, PREFETCH_KIB };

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
    return lt_cu_find(task->device, name, &state->kernel);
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
    for (int32_t warps = 4; warps <= 8; warps *= 2) {
        const int64_t blocks = block_count(task, ceil_div(problem->m, warps));
        if (blocks > MAX_SIZE) continue;
        const double seconds = pass_seconds(task, (double)blocks * warps * WARP, instructions,
                                            quantised ? 2 * cells : ceil(cells / 2), (double)task->shape.w_bytes);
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

struct division {
    int64_t bands, units, share_bands, band_tasks, shared_bytes;
};

static struct division divide(const struct task *task, const int32_t *knob) {
    struct division d = {ceil_div(task->problem.m, BAND_ROWS),
                         lt_block_planes(task, SHARED_BLOCK_LAYOUT).blocks / UNIT_BLOCKS};
    d.share_bands = ceil_div(d.bands, knob[SHARES]);
    d.band_tasks = ceil_div(d.units, knob[STEPS]);
    d.shared_bytes = knob[TOKENS] * (d.units * UNIT_BLOCKS * CODE_BLOCK_BYTES +
                                     d.share_bands * d.band_tasks * BAND_ROWS * (int64_t)sizeof(float));
    return d;
}

static double dot_seconds(const struct task *task, const int32_t *knob, const struct division *d) {
    const double threads = WARP * knob[WARPS],
                 each = ceil((double)block_count(task, knob[SHARES]) / task->device->info.cores);
    const double resident = fmin(each, 1024 / threads), rounds = ceil(each / resident);
    const double turns = ceil((double)(d->share_bands * d->band_tasks) / knob[WARPS]);
    const double cells = (double)(knob[TOKENS] * d->units * UNIT_BLOCKS * QUANT_BLOCK) / CELL;
    const double instructions = cells * 80 + (double)(d->share_bands * d->units) * WARP * (20 + 25 * knob[TOKENS]);
    const double lifetime = ceil(cells / threads / 2) * LOAD_CYCLES +
                            (turns - 1) * LOAD_CYCLES * (knob[PREFETCH_KIB] ? 1 : 1.5) + turns * knob[STEPS] * 100;
    const double busy =
        together(each * instructions / INSTRUCTIONS_PER_CYCLE, memory_cycles(task, (double)task->shape.w_bytes));
    return (LAUNCH_CYCLES + together(busy, rounds * lifetime)) / CLOCK;
}

static void consider_dot(const struct task *task, struct offer offer, struct offers *offers) {
    static const int32_t prefetches[] = {0, 64, 256};
    if (!task_admits(task, offer.knob, sizeof offer.knob)) return;
    const struct division d = divide(task, offer.knob);
    const int64_t tasks = d.share_bands * d.band_tasks,
                  share_kib = (int64_t)task->shape.w_bytes / offer.knob[SHARES] >> 10;
    if (d.shared_bytes > cuda_gpu_of(task->device)->block_shared_bytes ||
        block_count(task, offer.knob[SHARES]) > MAX_SIZE)
        return;
    for (size_t i = 0; i < COUNT_OF(prefetches); i++) {
        if (i && (tasks <= offer.knob[WARPS] || prefetches[i - 1] > share_kib || !runs_hopper_code(task->device)))
            return;
        offer.knob[PREFETCH_KIB] = prefetches[i];
        offer.seconds = dot_seconds(task, offer.knob, &d);
        lt_offer(offers, &offer);
    }
}

static const char *offer_dot(const struct task *task, struct offers *offers) {
    const struct lathe_problem *problem = &task->problem;
    if (!problem->packed || !type_is_quantised(problem->w_type)) return "needs quantised, packed weights";
    if (problem->precision == LATHE_EXACT) return "rounds x to eight bits, which precision=exact forbids";
    if (!device_has(task->device, LATHE_FEATURE_DOT)) return "needs dot";
    if (lt_form_too_large(&task->form)) return lt_form_too_large(&task->form);
    struct offer offer = {{tokens_of(task)}, .packing = lt_block_packing(task, SHARED_BLOCK_LAYOUT)};
    const int64_t bands = ceil_div(problem->m, BAND_ROWS),
                  units = ceil_div(problem->k, (int64_t)UNIT_BLOCKS * QUANT_BLOCK);
    int32_t *knob = offer.knob;
    for (int64_t shares = task->device->info.cores; knob[SHARES] < bands && shares <= MAX_SIZE; shares *= 2) {
        knob[SHARES] = (int32_t)min64(shares, bands);
        for (knob[WARPS] = 4; knob[WARPS] <= (problem->n == 1 ? 32 : 16); knob[WARPS] *= 2)
            for (knob[STEPS] = 1; knob[STEPS] <= min64(MATVEC_DEPTH, units); knob[STEPS]++)
                consider_dot(task, offer, offers);
    }
    return NULL;
}

static lathe_status prepare_dot(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    const struct division d = divide(task, knob);
    const int64_t unit_bytes = (int64_t)BAND_ROWS * UNIT_BLOCKS * (CELL_BYTES + block_high_bytes(task->problem.w_type));
    state->arguments =
        (struct matvec_arguments){.band_tasks = lt_cu_divisor(d.band_tasks),
                                  .token_cells = lt_cu_divisor(d.units * UNIT_BLOCKS * QUANT_BLOCK / CELL),
                                  .share_bands = d.bands / knob[SHARES],
                                  .larger_shares = d.bands % knob[SHARES],
                                  .steps = knob[STEPS],
                                  .prefetch_units = ((int64_t)knob[PREFETCH_KIB] << 10) / unit_bytes};
    state->kernel.shared_bytes = d.shared_bytes;
    char name[32];
    (void)snprintf(name, sizeof name, "matvec_dot_%d_%d", (int)task->problem.w_type, knob[TOKENS]);
    return prepare_launch(plan, name, knob[SHARES]);
}

const struct solver lt_cu_matvec_groups16 = {
    .name = "matvec_groups16",
    .families = FAMILIES_PRODUCT,
    .knobs = {"tokens", "warps", "shares", "steps", "prefetch"},
    .state_bytes = sizeof(struct state),
    .offer = offer_dot,
    .prepare = prepare_dot,
    .enqueue = enqueue,
};
