#include "problem/form.h"

#include "base/arith.h"
#include "base/number.h"
#include "problem/problem.h"

static struct form_axis plain_axis(int64_t size) {
    return (struct form_axis){.in = size,
                              .out = size,
                              .taps = 1,
                              .stride = 1,
                              .dilation = 1,
                              .phases = 1,
                              .extent = size,
                              .kernel = 1,
                              .kernel_dilation = 1};
}

static struct form_axis forward_axis(const struct lathe_problem *p, int a) {
    struct form_axis axis = plain_axis(lt_problem_out_size(p, a));
    axis.in = p->in[a];
    axis.taps = axis.kernel = p->kernel[a];
    axis.stride = p->stride[a];
    axis.dilation = axis.kernel_dilation = p->kernel[a] > 1 ? p->dilation[a] : 1;
    axis.pad = p->pad[a];
    return axis;
}

/* Input i and kernel index t meet at the uncropped output i * s + t * d. Written as q * s + phase, that makes
 * i = q - t * d / s: every phase looks back from q, by distances that are all multiples of one dilation. */
static struct form_axis transposed_axis(const struct lathe_problem *p, int a) {
    const int64_t s = p->stride[a], d = p->dilation[a], kernel = p->kernel[a];
    int64_t step = 0;
    for (int64_t t = 1; t < kernel && t <= s && step != 1; t++) step = gcd64(step, t * d / s);
    const int64_t furthest = (kernel - 1) * d / s, first = p->pad[a] / s, extent = lt_problem_out_size(p, a);
    step = max64(step, 1);
    return (struct form_axis){.in = p->in[a],
                              .out = (p->pad[a] + extent - 1) / s - first + 1,
                              .taps = furthest / step + 1,
                              .stride = 1,
                              .dilation = step,
                              .pad = furthest - first,
                              .phases = s,
                              .crop = p->pad[a] % s,
                              .extent = extent,
                              .kernel = kernel,
                              .kernel_dilation = d};
}

static bool is_trivial(const struct form_axis *axis) {
    return axis->in == 1 && axis->out == 1 && axis->taps == 1 && axis->phases == 1 && axis->pad == 0;
}

static struct strides strides_of(const int64_t size[AXES], int64_t groups, int64_t channels, bool channels_last) {
    const int64_t pixels = size[DEPTH] * size[HEIGHT] * size[WIDTH], unit = channels_last ? groups * channels : 1;
    const int64_t channel = channels_last ? 1 : pixels;
    return (struct strides){.batch = groups * channels * pixels,
                            .group = channels * channel,
                            .channel = channel,
                            .axis = {size[HEIGHT] * size[WIDTH] * unit, size[WIDTH] * unit, unit}};
}

static void set_dense_strides(struct form *form, bool channels_last) {
    int64_t in[AXES], extent[AXES];
    for (int a = 0; a < AXES; a++) {
        in[a] = form->axis[a].in;
        extent[a] = form->axis[a].extent;
    }
    form->x = strides_of(in, form->groups, form->channels, channels_last);
    form->y = strides_of(extent, form->groups, form->filters, channels_last);
}

static void describe_conv(const struct lathe_problem *p, struct form *form) {
    form->batch = p->batch;
    form->groups = p->groups;
    form->channels = p->in_channels / p->groups;
    form->bias_group_stride = form->filters = p->out_channels / p->groups;
    form->transposed = p->op == LATHE_CONV_TRANSPOSE;
    /* Axes that do nothing are dropped, so that a column of an image is as good a signal as a row. */
    for (int a = p->rank - 1, slot = WIDTH; a >= 0; a--) {
        const struct form_axis axis = form->transposed ? transposed_axis(p, a) : forward_axis(p, a);
        if (!is_trivial(&axis)) form->axis[slot--] = axis;
    }
    const int64_t pixels = form->axis[DEPTH].in * form->axis[HEIGHT].in * form->axis[WIDTH].in;
    if (!form->transposed && form_is_pointwise(form) && pixels <= MAX_SIZE) {
        form->axis[DEPTH] = form->axis[HEIGHT] = plain_axis(1);
        form->axis[WIDTH] = plain_axis(pixels);
    }
    set_dense_strides(form, p->layout == LATHE_CHANNELS_LAST);
}

static struct strides matrix_strides(int64_t batch, int64_t rows, int64_t columns) {
    const int64_t size = rows * columns;
    return (struct strides){.batch = batch * size, .group = size, .channel = 1, .axis = {size, size, columns}};
}

static void describe_matmul(const struct lathe_problem *p, struct form *form) {
    form->batch = 1;
    form->groups = p->batch;
    form->channels = p->k;
    form->filters = p->m;
    form->axis[WIDTH] = plain_axis(p->n);
    form->x = matrix_strides(p->batch, p->n, p->k);
    form->y = matrix_strides(p->batch, p->n, p->m);
}

static void describe_map(const struct lathe_problem *p, struct form *form) {
    form->batch = p->batch;
    form->groups = p->in_channels;
    form->channels = form->bias_group_stride = form->filters = 1;
    for (int a = 0; a < p->rank; a++) {
        struct form_axis *axis = &form->axis[AXES - p->rank + a];
        *axis = plain_axis(p->in[a]);
        axis->phases = axis->kernel = p->stride[a];
        axis->extent = lt_problem_out_size(p, a);
    }
    set_dense_strides(form, false);
    if (p->op != LATHE_COPY) return;
    form->x = (struct strides){.group = p->channel_step};
    memcpy(&form->x.axis[AXES - p->rank], p->step, p->rank * sizeof *p->step);
}

struct form lt_form(const struct lathe_problem *problem) {
    struct form form = {.pad_mode = problem->pad_mode, .phases = 1, .taps = 1, .positions = 1};
    for (int a = 0; a < AXES; a++) form.axis[a] = plain_axis(1);
    if (problem->op == LATHE_MATMUL)
        describe_matmul(problem, &form);
    else if (op_is_map(problem->op))
        describe_map(problem, &form);
    else
        describe_conv(problem, &form);
    for (int a = 0; a < AXES; a++) {
        const struct form_axis *axis = &form.axis[a];
        form.phases = saturating_mul(form.phases, axis->phases);
        form.taps = saturating_mul(form.taps, axis->taps);
        form.positions *= axis->out;
        form.has_holes |= axis->taps * axis->phases != axis->kernel;
    }
    form.rows = saturating_mul(form.filters, form.phases);
    return form;
}

int64_t lt_form_kernel_index(const struct form *form, int64_t phase, int64_t tap) {
    if (!form->transposed) return tap;
    int64_t index = 0, unit = 1;
    for (int a = WIDTH; a >= DEPTH; a--) {
        const struct form_axis *axis = &form->axis[a];
        const int64_t back = (axis->taps - 1 - tap % axis->taps) * axis->dilation;
        const int64_t reach = back * axis->phases + phase % axis->phases;
        if (reach % axis->kernel_dilation || reach / axis->kernel_dilation >= axis->kernel) return -1;
        index += reach / axis->kernel_dilation * unit;
        unit *= axis->kernel;
        tap /= axis->taps;
        phase /= axis->phases;
    }
    return index;
}

void lt_form_row(const struct form *form, enum lathe_type type, const void *w, int64_t group, int64_t row,
                 float *values) {
    const int64_t channels = form->channels, taps = form->taps;
    if (!form->transposed) {
        const int64_t first = (group * form->filters + row) * channels * taps;
        for (int64_t i = 0; i < channels * taps; i++) values[i] = number_load(type, w, first + i);
        return;
    }
    const int64_t kernel = form->axis[DEPTH].kernel * form->axis[HEIGHT].kernel * form->axis[WIDTH].kernel;
    const int64_t first = (group * channels * form->filters + row / form->phases) * kernel;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t index = lt_form_kernel_index(form, row % form->phases, tap);
        for (int64_t c = 0; c < channels; c++)
            values[c * taps + tap] = index < 0 ? 0 : number_load(type, w, first + c * form->filters * kernel + index);
    }
}

const char *lt_form_too_large(const struct form *form) {
    if (max64(form_pixels(form), form->positions * form->phases) > MAX_SIZE) return "one image has 2^31 pixels or more";
    if (max64(form->channels * form->taps, form->groups * form->rows) > MAX_SIZE / 2)
        return "a sum has 2^30 terms or more, or there are that many channels";
    return NULL;
}
