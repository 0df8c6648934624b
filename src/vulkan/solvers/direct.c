/* direct.comp, which takes any convolution on any device. */
#include "pack/rows.h"
#include "vulkan/solvers/cost.h"
#include "vulkan/solvers/kernel.h"
#include "vulkan/solvers/table.h"

#include <math.h>

enum { ROWS, RUN, THREADS, CHANNELS_AT_ONCE, UNROLL_TAPS, WARM, FIXED };
enum { MAX_UNROLLED_LOADS = 128, MAX_UNROLLED_MADDS = 1024 };

struct state {
    struct kernel kernel;
    struct grid runs;
};

/* As the shader chooses it. */
static const struct form_axis *run_axis(const struct constants *c, const struct form *form) {
    return &form->axis[c->LAYOUT == LATHE_PLANAR && c->RANK > 1 ? HEIGHT : WIDTH];
}

/* Along a planar signal, a run parts neighbouring lanes. Only long kernels save enough loads to pay for that. */
static bool spreads_its_run(const struct form *form, const struct constants *c) {
    enum { LONG_KERNEL = 12, SHORT_RUN = 4 };
    const struct form_axis *axis = &form->axis[WIDTH];
    const bool overlaps = c->UNROLL_TAPS && axis->stride == 1 && axis->dilation == 1 && axis->phases == 1;
    return c->LAYOUT == LATHE_PLANAR && c->RANK == 1 && !(overlaps && axis->taps >= LONG_KERNEL && c->RUN <= SHORT_RUN);
}

static struct constants constants_of(const struct task *task, const int32_t *knob) {
    struct constants constants = lt_vk_constants(task);
    constants.THREADS = knob[THREADS];
    constants.TEAM_M = knob[ROWS];
    constants.RUN = knob[RUN];
    constants.STEPS = knob[CHANNELS_AT_ONCE];
    constants.UNROLL_TAPS = knob[UNROLL_TAPS];
    constants.WARM_WEIGHTS = knob[WARM];
    constants.SPREAD = spreads_its_run(&task->form, &constants);
    constants.SKIP_HOLES = task->form.has_holes && task->problem.precision == LATHE_EXACT;
    if (knob[FIXED]) lt_vk_fix_size(&task->form, &constants);
    return constants;
}

static struct grid runs_of(const struct form *form, const struct constants *c) {
    return run_axis(c, form) == &form->axis[HEIGHT] ? lt_vk_grid(form, c->RUN, 1) : lt_vk_grid(form, 1, c->RUN);
}

static int64_t thread_count(const struct form *form, const struct constants *c) {
    return form->batch * form->groups * ceil_div(form->rows, c->TEAM_M) * grid_volume(runs_of(form, c));
}

static struct work work_of(const struct task *task, const struct constants *c) {
    const struct form *form = &task->form;
    const struct form_axis *axis = run_axis(c, form);
    const bool planar = c->LAYOUT == LATHE_PLANAR, overlaps = c->UNROLL_TAPS && !c->SPREAD;
    const double taps = (double)form->taps, terms = taps * (double)form->channels, sums = (double)c->RUN * c->TEAM_M;
    const double span = (double)((c->RUN - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1);
    const double window = taps * (overlaps ? fmin(c->RUN, span / (double)axis->taps) : c->RUN);
    const double loads = window * (double)form->channels, weight_loads = terms * ceil(c->TEAM_M / 4.0);
    const double instructions = terms * sums + 4 * loads + 2 * weight_loads + 8 * window;
    const double laps = terms / (c->STEPS * (c->UNROLL_TAPS ? taps : 1)), threads = (double)thread_count(form, c);
    const double apart = c->RANK == 1 && !c->SPREAD ? c->RUN : 1; /* neighbouring lanes, in planar positions */
    const double x_spread = planar ? 1 + apart * (double)form->axis[WIDTH].stride : fmin((double)form->channels, 8);
    const double y_spread = fmin(planar ? apart * (double)form->axis[WIDTH].phases : c->TEAM_M, 8);
    return (struct work){.workgroups = ceil(threads / c->THREADS),
                         .threads = c->THREADS,
                         .registers = fmin(24 + sums + 2 * (loads + weight_loads) / laps, 168),
                         .instructions = c->THREADS * instructions,
                         .cache_bytes = c->THREADS * 4 * (loads * x_spread + terms * c->TEAM_M + sums * 2 * y_spread),
                         .fetched_bytes = c->THREADS * 4 * (loads / sqrt(taps) + sums * y_spread),
                         /* The compiler keeps only so many loads in flight. */
                         .stages = fmax(laps, (loads + weight_loads) / 24) / (c->UNROLL_TAPS ? 1 : sqrt(taps)),
                         .end_instructions = c->THREADS * (90 + 5 * sums),
                         .code_instructions = 90 + 5 * sums + instructions / laps,
                         .memory_bytes = (double)(task->shape.x_bytes + task->shape.y_bytes * (1 + c->RESIDUAL))};
}

static void offer_unrollings(const struct task *task, struct offer offer, struct offers *offers) {
    const struct form *form = &task->form;
    int32_t *knob = offer.knob;
    const int64_t most = min64(MAX_UNROLLED_LOADS, MAX_UNROLLED_MADDS / knob[ROWS]) / knob[RUN];
    for (knob[UNROLL_TAPS] = 0; knob[UNROLL_TAPS] <= (form->taps > 1 && form->taps <= most); knob[UNROLL_TAPS]++) {
        knob[CHANNELS_AT_ONCE] = (int32_t)min64(8, knob[UNROLL_TAPS] ? most / form->taps : most);
        while (form->channels % knob[CHANNELS_AT_ONCE]) knob[CHANNELS_AT_ONCE]--;
        const struct constants constants = constants_of(task, knob);
        if (thread_count(form, &constants) > UINT32_MAX - knob[THREADS]) continue;
        const struct work work = work_of(task, &constants);
        offer.seconds = lt_vk_seconds(gpu_of(task->device), &work);
        const int64_t terms = form->channels * form->taps;
        const bool may_warm = constants.LAYOUT == LATHE_PLANAR && terms > 9 && terms < knob[THREADS];
        struct offer variant = offer;
        for (variant.knob[WARM] = 0; variant.knob[WARM] <= may_warm; variant.knob[WARM]++)
            for (variant.knob[FIXED] = 0; variant.knob[FIXED] <= (task->pin != NULL); variant.knob[FIXED]++)
                lt_offer(offers, &variant);
    }
}

static const char *offer(const struct task *task, struct offers *offers) {
    const struct form *form = &task->form;
    const char *refusal = lt_vk_too_large(task);
    if (refusal) return refusal;
    const struct constants problem = lt_vk_constants(task);
    const int64_t most_threads = min64(256, max_threads(gpu_of(task->device)));
    for (int32_t rows = 1; rows <= 16 && rows < 2 * form->rows; rows *= 2) {
        const struct packing packing = lt_column_packing(task, round_up(form->rows, rows));
        for (int32_t run = 1; run <= 8 && run * rows <= 64 && run < 2 * run_axis(&problem, form)->out; run *= 2)
            for (int32_t threads = 128; threads <= most_threads; threads *= 2)
                offer_unrollings(task, (struct offer){{rows, run, threads}, .packing = packing}, offers);
    }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct state *state = plan->state;
    const struct constants constants = constants_of(&plan->task, plan->offer.knob);
    state->runs = runs_of(&plan->task.form, &constants);
    state->kernel.workgroups = ceil_div(thread_count(&plan->task.form, &constants), constants.THREADS);
    return lt_vk_pipeline(gpu_of(plan->task.device), &lt_shader_direct, &constants, &state->kernel.pipeline);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    return launch(stream, &state->kernel, lt_vk_arguments(&plan->task, operands, state->runs));
}

const struct solver lt_vk_direct = {
    .name = "direct",
    .families = FAMILIES_CONV,
    .knobs = {"rows", "run", "threads", "channels", "unroll_taps", "warm", FIXED_KNOB},
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
