/* kernels/strips.cu. Strips run down an image, and along a signal. */
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tensors.h"
#include "pack/rows.h"

enum { RUN, THREADS };

struct state {
    struct cuda_kernel kernel;
    struct strip_arguments arguments;
};

static int strip_axis_of(const struct form *form) { return form->axis[HEIGHT].taps > 1 ? HEIGHT : WIDTH; }

static int turn_taps(const struct form *form) {
    const int64_t taps = form->axis[strip_axis_of(form)].taps;
    return taps == 3 || taps == 5 || taps == 7 ? (int)taps : STRIP_TAPS;
}

static int64_t thread_count(const struct form *form, int64_t run) {
    const int64_t length = form->axis[strip_axis_of(form)].out;
    return y_elements(form) / length * ceil_div(length, run);
}

static double seconds_of(const struct task *task, int64_t run) {
    const struct form_axis *along = &task->form.axis[strip_axis_of(&task->form)];
    const double taps = turn_taps(&task->form), span = (double)((run - 1) * along->stride) + taps;
    const double turns = ceil((double)along->taps / taps),
                 columns = turns * (double)task->form.taps / (double)along->taps;
    /* Along a planar signal, a warp's loads and stores are a strip apart. */
    const bool is_apart = is_planar(task) && strip_axis_of(&task->form) == WIDTH;
    const double load = is_apart ? 4.0 * (double)(run * along->stride) : 4, store = is_apart ? 6.0 * (double)run : 8;
    const double instructions =
        110 + 6 * span * turns + store * (double)run + columns * (20 + load * span + taps * (2.0 + (double)run));
    const double bytes = (double)(task->shape.x_bytes + task->shape.y_bytes * (1 + task->problem.residual));
    return pass_seconds(task, (double)thread_count(&task->form, run), instructions, 0.5 + columns, bytes);
}

static const char *offer(const struct task *task, struct offers *offers) {
    const struct form *form = &task->form;
    const struct form_axis *z = &form->axis[DEPTH], *along = &form->axis[strip_axis_of(form)];
    if (z->in > 1 || z->out > 1 || z->taps > 1 || z->pad) return "takes no more than two axes";
    if (along->stride > 2 || along->dilation > 1) return "needs a stride of 1 or 2 on its outer axis, and no dilation";
    if (max64(max64(form->x.batch, form->y.batch), form->taps * form->groups * form->rows) > MAX_SIZE)
        return "one image has 2^31 elements or more";
    for (int32_t run = 4; run * along->stride <= 8; run *= 2) {
        if (thread_count(form, run) > MAX_SIZE - PASS_THREADS) continue;
        struct offer offer = {{run}, seconds_of(task, run), .packing = lt_column_packing(task, form->rows)};
        for (offer.knob[THREADS] = PASS_THREADS / 2; offer.knob[THREADS] <= PASS_THREADS; offer.knob[THREADS] *= 2)
            lt_offer(offers, &offer);
    }
    return NULL;
}

static struct strip_axis axis_of(const struct form *form, int index) {
    const struct form_axis *axis = &form->axis[index];
    return (struct strip_axis){(int32_t)axis->in,
                               (int32_t)axis->out,
                               (int32_t)axis->pad,
                               (int32_t)axis->stride,
                               (int32_t)axis->dilation,
                               (int32_t)axis->taps,
                               form->x.axis[index],
                               form->y.axis[index],
                               form->groups * form->rows * (index == HEIGHT ? form->axis[WIDTH].taps : 1)};
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const struct form *form = &task->form;
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    const struct strip_axis along = axis_of(form, strip_axis_of(form));
    const struct strip_axis across = axis_of(form, HEIGHT + WIDTH - strip_axis_of(form));
    state->arguments = (struct strip_arguments){lt_cu_source(task),
                                                lt_cu_target(task),
                                                .along = along,
                                                .across = across,
                                                .threads = thread_count(form, knob[RUN]),
                                                .planar = is_planar(task),
                                                .all_rows = lt_cu_divisor(form->groups * form->rows),
                                                .group_rows = lt_cu_divisor(form->rows),
                                                .strips = lt_cu_divisor(ceil_div(along.out, knob[RUN])),
                                                .columns = lt_cu_divisor(across.out)};
    state->kernel = (struct cuda_kernel){NULL, ceil_div(state->arguments.threads, knob[THREADS]), knob[THREADS]};
    char name[48];
    (void)snprintf(name, sizeof name, "strips_%dx%dx%d", turn_taps(form), along.stride, knob[RUN]);
    return lt_cu_find(task->device, "strips", name, &state->kernel);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct strip_arguments arguments = state->arguments;
    bind_source(&arguments.x, operands->x);
    bind_target(&arguments.y, operands);
    arguments.weights = operands->w;
    return lt_cu_launch(stream, &state->kernel, &arguments);
}

const struct solver lt_cu_depthwise = {
    .name = "depthwise",
    .families = FAMILY_DEPTHWISE,
    .knobs = {"run", "threads"},
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
