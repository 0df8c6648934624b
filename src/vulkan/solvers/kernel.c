#include "vulkan/solvers/kernel.h"

enum { LAYOUT_MATRICES = 2 }; /* continues enum lathe_layout, as in form.glsl */

static uint32_t rank_of(const struct form *form) {
    for (int a = DEPTH; a < WIDTH; a++) {
        const struct form_axis *axis = &form->axis[a];
        if (axis->in > 1 || axis->out > 1 || axis->taps > 1 || axis->phases > 1 || axis->pad) return AXES - a;
    }
    return 1;
}

struct constants lt_vk_constants(const struct task *task) {
    const struct lathe_problem *problem = &task->problem;
    const struct form *form = &task->form;
#define FOR_AXES(NAME, field)                                                                                          \
    .NAME##_D = form->axis[DEPTH].field, .NAME##_H = form->axis[HEIGHT].field, .NAME##_W = form->axis[WIDTH].field
    return (struct constants){
        .SOFTWARE = task->device->info.software,
        .CHANNELS = form->channels,
        .FILTERS = form->filters,
        .GROUPS = form->groups,
        .RANK = rank_of(form),
        FOR_AXES(TAPS, taps),
        FOR_AXES(STRIDE, stride),
        FOR_AXES(DILATION, dilation),
        FOR_AXES(PHASES, phases),
        FOR_AXES(CROP, crop),
        FOR_AXES(KERNEL, kernel),
        FOR_AXES(KERNEL_DILATION, kernel_dilation),
        .PAD_MODE = form->pad_mode,
        .LAYOUT = problem->op == LATHE_MATMUL ? LAYOUT_MATRICES : problem->layout,
        .X_TYPE = problem->x_type,
        .Y_TYPE = problem->y_type,
        .ACTIVATION = problem->activation,
        .TRANSPOSED = form->transposed,
        .SMALL_X = task->shape.x_bytes <= INT32_MAX,
        .BATCHED = form->batch > 1,
        .RESIDUAL = problem->residual,
    };
#undef FOR_AXES
}

void lt_vk_fix_size(const struct form *form, struct constants *c) {
    const struct form_axis *d = &form->axis[DEPTH], *h = &form->axis[HEIGHT], *w = &form->axis[WIDTH];
    c->BATCH = form->batch;
    c->IN_D = d->in, c->IN_H = h->in, c->IN_W = w->in;
    c->OUT_D = d->out, c->OUT_H = h->out, c->OUT_W = w->out;
    c->PAD_D = d->pad, c->PAD_H = h->pad, c->PAD_W = w->pad;
    c->EXTENT_D = d->extent, c->EXTENT_H = h->extent, c->EXTENT_W = w->extent;
}

struct grid lt_vk_grid(const struct form *form, int64_t height, int64_t width) {
    return (struct grid){
        {form->axis[DEPTH].out, ceil_div(form->axis[HEIGHT].out, height), ceil_div(form->axis[WIDTH].out, width)}};
}

struct arguments lt_vk_arguments(const struct task *task, const struct operands *operands, struct grid grid) {
    const struct form *form = &task->form;
    struct arguments arguments = {.x = operands->x,
                                  .w = operands->w,
                                  .y = operands->y,
                                  .residual = operands->residual,
                                  .extra = operands->bias,
                                  .slope = task->problem.slope,
                                  .batch = form->batch,
                                  .count = form->batch * form->positions,
                                  .row_count = form->rows};
    for (int a = 0; a < AXES; a++) {
        arguments.in_size[a] = (int32_t)form->axis[a].in;
        arguments.out_size[a] = (int32_t)form->axis[a].out;
        arguments.pad[a] = (int32_t)form->axis[a].pad;
        arguments.extent[a] = (int32_t)form->axis[a].extent;
        arguments.reciprocal[a] = UINT32_MAX / (uint32_t)(a == DEPTH ? grid_volume(grid) : grid.size[a]);
    }
    return arguments;
}
