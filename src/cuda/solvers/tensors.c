#include "cuda/solvers/tensors.h"

#include "pack/blocks.h"

struct divisor lt_cu_divisor(int64_t value) {
    uint32_t shift = 0;
    while (((int64_t)1 << shift) < value) shift++;
    return (struct divisor){value, ((((uint64_t)1 << shift) - value) << 32) / value + 1, shift};
}

struct source lt_cu_source(const struct task *task) {
    const struct form *form = &task->form;
    const int64_t size = type_bytes(task->problem.x_type);
    struct source x = {.image = form->x.batch * size,
                       .group = form->x.group * size,
                       .channel = form->x.channel * size,
                       .pixel = form->x.axis[WIDTH] * size,
                       .type = task->problem.x_type,
                       .pad_mode = form->pad_mode,
                       .channels = (int32_t)form->channels,
                       .wide = !is_planar(task) && form->channels % CELL == 0};
    for (int a = 0; a < AXES; a++) {
        x.size[a] = (int32_t)form->axis[a].in;
        x.stride[a] = (int32_t)form->axis[a].stride;
        x.dilation[a] = (int32_t)form->axis[a].dilation;
        x.pad[a] = (int32_t)form->axis[a].pad;
    }
    return x;
}

struct target lt_cu_target(const struct task *task) {
    const struct form *form = &task->form;
    struct target y = {.image = form->y.batch,
                       .group = form->y.group,
                       .filter = form->y.channel,
                       .pixel = form->y.axis[WIDTH],
                       .type = task->problem.y_type,
                       .activation = task->problem.activation,
                       .rows = (int32_t)form->rows,
                       .transposed = form->phases > 1,
                       .slope = task->problem.slope};
    for (int a = 0; a < AXES; a++) {
        y.out[a] = (int32_t)form->axis[a].out;
        y.extent[a] = (int32_t)form->axis[a].extent;
        y.crop[a] = (int32_t)form->axis[a].crop;
        y.phases[a] = lt_cu_divisor(form->axis[a].phases);
    }
    return y;
}

struct matrix lt_cu_matrix(const struct lathe_plan *plan, const struct operands *operands) {
    const struct task *task = &plan->task;
    const struct lathe_problem *problem = &task->problem;
    struct matrix w = {.address = operands->w,
                       .bias = problem->bias ? lt_block_bias(plan, operands) : 0,
                       .type = problem->w_type,
                       .along_m = problem->nibbles == LATHE_NIBBLES_ALONG_M,
                       .rows = (int32_t)problem->m,
                       .length = (int32_t)problem->k,
                       .wide = !type_is_quantised(problem->w_type) && problem->k % CELL == 0 &&
                               operands->w % CELL_BYTES == 0};
    if (plan->offer.packing.pack == lt_block_packing(task, STORED_BLOCK_LAYOUT).pack) return w;
    const struct block_planes planes = lt_block_planes(task, SHARED_BLOCK_LAYOUT);
    w.address = operands->w + planes.low;
    w.high = operands->w + planes.high;
    w.scales = operands->w + planes.scales;
    w.factors = operands->w + planes.factors;
    w.bands = planes.rows / BAND_ROWS;
    w.units = planes.blocks / UNIT_BLOCKS;
    return w;
}
