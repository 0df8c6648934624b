/* kernels/direct.cu, which takes any convolution and any matmul with packed dense weights, at either precision. */
#include "base/status.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tensors.h"
#include "pack/rows.h"

enum { ROWS, RUN, UNROLLED, THREADS };

/* The kernels. One that is `unrolled` takes at most so many terms. */
static const struct shape {
    int32_t rows, run, unrolled, depth;
} shapes[] = {{1, 1, 0, 9}, {1, 4, 0, 3}, {4, 1, 0, 6}, {8, 4, 0, 2}, {1, 1, 9, 9}, {1, 1, SHORT_SUM, SHORT_SUM}};

struct state {
    struct cuda_kernel kernel;
    struct unrolled_arguments arguments;
};

static bool skips_holes(const struct task *task) {
    return task->form.has_holes && task->problem.precision == LATHE_EXACT;
}

/* Holes become -0, and no weight is. */
static lathe_status pack_marked(const struct task *task, const struct packing *packing, const void *w,
                                const float *bias, void *packed) {
    const struct form *form = &task->form;
    const struct packing plain = lt_column_packing(task, form->rows);
    TRY(plain.pack(task, packing, w, bias, packed));
    const int64_t all_rows = form->groups * form->rows;
    float *weight = (float *)packed + all_rows;
    for (int64_t term = 0; term < form->channels * form->taps; term++)
        for (int64_t row = 0; row < all_rows; row++, weight++)
            if (*weight == 0)
                *weight = lt_form_kernel_index(form, row % form->phases, term % form->taps) < 0 ? -0.0F : 0;
    return lt_ok();
}

static int64_t thread_count(const struct form *form, int64_t rows, int64_t run) {
    return form->batch * form->groups * ceil_div(form->rows, rows) * ceil_div(form->positions, run);
}

static int64_t term_bytes(const struct task *task, int64_t channel, int64_t y, int64_t x) {
    const struct strides *strides = &task->form.x;
    const int64_t down = saturating_mul(y, strides->axis[HEIGHT]), across = saturating_mul(x, strides->axis[WIDTH]);
    if (max64(down, across) > MAX_SIZE) return INT64_MAX;
    return (channel * strides->channel + down + across) * type_bytes(task->problem.x_type);
}

static bool can_unroll(const struct task *task, const struct shape *shape) {
    const struct form *form = &task->form;
    const struct form_axis *z = &form->axis[DEPTH], *y = &form->axis[HEIGHT], *x = &form->axis[WIDTH];
    return form->channels * form->taps <= shape->unrolled && form->pad_mode == LATHE_PAD_ZEROS && !skips_holes(task) &&
           z->in == 1 && z->out == 1 && z->taps == 1 && z->pad == 0 &&
           term_bytes(task, form->channels - 1, (y->taps - 1) * y->dilation, (x->taps - 1) * x->dilation) <= MAX_SIZE;
}

static double seconds_of(const struct task *task, const struct shape *shape) {
    const struct form *form = &task->form;
    const double terms = (double)(form->channels * form->taps), sums = shape->rows * shape->run;
    const double threads = (double)thread_count(form, shape->rows, shape->run);
    const double bytes = (double)(task->shape.x_bytes + task->shape.y_bytes * (1 + task->problem.residual));
    if (shape->unrolled) return pass_seconds(task, threads, 90 + 14.0 * shape->unrolled, 0.5, bytes);
    const bool is_plain = task->problem.x_type == LATHE_F32 && form->pad_mode == LATHE_PAD_ZEROS;
    const double ending = shape->rows > 1 && form->phases == 1 && is_planar(task) ? 18 : 50, load = is_plain ? 15 : 36;
    return pass_seconds(task, threads, 100 + ending * sums + terms * (12 + load * shape->run + sums),
                        ceil(terms / shape->depth) * (is_plain ? 1 : 2), bytes);
}

static const char *offer(const struct task *task, struct offers *offers) {
    const struct form *form = &task->form;
    if (!task->problem.packed || type_is_quantised(task->problem.w_type)) return "needs dense, packed weights";
    if (lt_form_too_large(form)) return lt_form_too_large(form);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        if (shape->rows > (skips_holes(task) ? 1 : 2 * form->rows - 1) || shape->run >= 2 * form->positions) continue;
        if (thread_count(form, shape->rows, shape->run) > MAX_SIZE - PASS_THREADS) continue;
        if (shape->unrolled && !can_unroll(task, shape)) continue;
        struct offer offer = {{shape->rows, shape->run, shape->unrolled},
                              seconds_of(task, shape),
                              .packing = lt_column_packing(task, round_up(form->rows, shape->rows))};
        if (skips_holes(task)) offer.packing.pack = pack_marked;
        for (offer.knob[THREADS] = PASS_THREADS / 2; offer.knob[THREADS] <= PASS_THREADS; offer.knob[THREADS] *= 2)
            lt_offer(offers, &offer);
    }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const struct form *form = &task->form;
    const struct form_axis *axis = form->axis;
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    const int64_t threads = thread_count(form, knob[ROWS], knob[RUN]), blocks = ceil_div(form->rows, knob[ROWS]);
    state->arguments.direct = (struct direct_arguments){
        .x = lt_cu_source(task),
        .y = lt_cu_target(task),
        .threads = threads,
        .terms = form->channels * form->taps,
        .planar = is_planar(task),
        .skip_holes = skips_holes(task),
        .taps = {(int32_t)axis[DEPTH].taps, (int32_t)axis[HEIGHT].taps, (int32_t)axis[WIDTH].taps},
        .runs = lt_cu_divisor(ceil_div(form->positions, knob[RUN])),
        .all_blocks = lt_cu_divisor(form->groups * blocks),
        .group_blocks = lt_cu_divisor(blocks),
        .width = lt_cu_divisor(axis[WIDTH].out),
        .height = lt_cu_divisor(axis[HEIGHT].out)};
    for (int64_t term = 0; knob[UNROLLED] && term < form->channels * form->taps; term++) {
        const int64_t y = term % form->taps / axis[WIDTH].taps * axis[HEIGHT].dilation;
        const int64_t x = term % axis[WIDTH].taps * axis[WIDTH].dilation;
        state->arguments.term[term] =
            (struct term){(int32_t)y, (int32_t)x, (int32_t)term_bytes(task, term / form->taps, y, x)};
    }
    char name[32];
    if (knob[UNROLLED])
        (void)snprintf(name, sizeof name, "unrolled_%d", knob[UNROLLED]);
    else
        (void)snprintf(name, sizeof name, "direct_%dx%d", knob[ROWS], knob[RUN]);
    state->kernel = (struct cuda_kernel){NULL, ceil_div(threads, knob[THREADS]), knob[THREADS]};
    return lt_cu_find(task->device, "direct", name, &state->kernel);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct unrolled_arguments arguments = state->arguments;
    bind_source(&arguments.direct.x, operands->x);
    bind_target(&arguments.direct.y, operands);
    arguments.direct.weights = operands->w;
    return lt_cu_launch(stream, &state->kernel, &arguments);
}

const struct solver lt_cu_direct = {
    .name = "direct",
    .families = FAMILIES_CONV | FAMILY_MATMUL,
    .knobs = {"rows", "run", "unrolled", "threads"},
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
