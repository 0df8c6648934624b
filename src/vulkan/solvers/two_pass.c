#include "vulkan/solvers/two_pass.h"

#include "base/quant.h"
#include "vulkan/solvers/staging.h"

enum { ANY_SHAPE_STEPS = 8 }; /* of a stage: as long as a head of attention, or most threads would idle on one */

/* w, read as the x of the transposed product. */
static struct task weights_as_input(const struct task *task) {
    struct task swapped = *task;
    swapped.problem.n = task->problem.m;
    swapped.problem.x_type = task->problem.w_type;
    swapped.shape = lt_problem_shape(&swapped.problem);
    swapped.form = lt_form(&swapped.problem);
    return swapped;
}

static int64_t stored_steps(const struct constants *c) {
    const int64_t terms = (int64_t)c->CHANNELS * c->TAPS_D * c->TAPS_H * c->TAPS_W;
    return ceil_div(c->K_CLASSES ? round_up(terms, (int64_t)QUANT_BLOCK * c->K_CLASSES) : terms, c->FRAGMENT_K);
}

static int64_t all_positions(const struct task *task) { return task->form.batch * task->form.positions; }
static int64_t side_of(const struct constants *c) { return c->AS_WEIGHTS ? c->FRAGMENT_M : c->FRAGMENT_N; }

/* A workgroup takes all the terms of a few positions, about four cells for each thread at a time. */
static void shape_conversion(const struct task *task, const struct product_needs *needs, bool as_weights,
                             struct constants *c) {
    const struct gpu *gpu = gpu_of(task->device);
    const struct fragments *f = &needs->fragments;
    *c = lt_vk_constants(task);
    lt_vk_fragment_constants(f, c);
    c->FILTERS = 1;
    c->Y_TYPE = c->ACTIVATION = c->RESIDUAL = 0;
    c->AS_WEIGHTS = as_weights;
    c->BIAS = as_weights && task->problem.bias;
    c->PLAIN_ROWS = needs->plain_rows;
    lt_vk_role_constants(&needs->roles, c);
    /* A few long rows would leave most cores idle, so then each gets a large workgroup to itself. */
    const bool row_by_row =
        f->on_matrices && !as_weights && !needs->plain_rows && !needs->any_shape && c->LAYOUT != LATHE_PLANAR &&
        task->form.groups * all_positions(task) <= (int64_t)4 * gpu->base.info.cores && stored_steps(c) >= 64;
    c->THREADS = min64((row_by_row ? 16 : 8) * f->lanes, max_threads(gpu));
    c->TEAMS_K = c->BUFFERS = 1;
    const int64_t cells = min64((int64_t)4 * c->THREADS, gpu->hardware.limits.maxComputeSharedMemorySize / 40);
    int64_t positions = row_by_row ? 1 : max64(side_of(c), c->LAYOUT == LATHE_PLANAR ? f->lanes : 1);
    c->STEPS = clamp64(cells / positions * f->cell / f->k, 1, needs->any_shape ? ANY_SHAPE_STEPS : stored_steps(c));
    const int64_t span_steps = max64((int64_t)QUANT_BLOCK * c->K_CLASSES / f->k, 1);
    c->STEPS = max64(c->STEPS / span_steps, 1) * span_steps;
    while (!row_by_row && 2 * positions * c->STEPS * (f->k / f->cell) <= cells / 2) positions *= 2;
    c->SHARED_CELLS = lt_vk_staging_constants(&(struct staging){.fold = FOLD_ALL, .pad = 1}, positions, c->STEPS, c);
}

/* As many whole units of `count` as fit in `budget`, but at least one. */
static void size_chunk(const struct product_needs *needs, int64_t count, int64_t unit, int64_t budget,
                       struct conversion *conversion) {
    const struct constants *c = &conversion->constants;
    const struct fragments *f = &needs->fragments;
    const int64_t side = side_of(c), scale = c->AS_WEIGHTS ? sizeof(struct row_terms) : sizeof(float);
    const int64_t fragment = needs->plain_rows ? 2 * side * f->k : c->AS_WEIGHTS ? f->weight_bytes : f->input_bytes;
    const int64_t strip_bytes = c->GROUPS * stored_steps(c) * fragment;
    const int64_t fitting = (budget - BUFFER_ALIGNMENT) / (strip_bytes + c->GROUPS * side * scale) * side;
    const int64_t chunks = fitting >= round_up(count, unit) ? 1 : ceil_div(count, max64(fitting / unit, 1) * unit);
    conversion->chunk = min64(count, round_up(ceil_div(count, chunks), unit));
    const int64_t strips = ceil_div(conversion->chunk, side);
    /* The last tile of the last group reads on past the positions. */
    const int64_t overhang =
        c->AS_WEIGHTS ? 0 : (round_up(conversion->chunk, unit) / side - strips) * stored_steps(c) * fragment;
    conversion->scale_bytes = round_up(c->GROUPS * strips * side * scale, BUFFER_ALIGNMENT);
    conversion->chunk_bytes = conversion->scale_bytes + round_up(strips * strip_bytes + overhang, 16);
}

bool lt_vk_two_pass_lay_out(const struct task *task, const struct product_needs *needs, struct two_pass *passes) {
    const int64_t partials = partial_bytes(task, needs->splits), budget = task->scratch_limit - partials;
    *passes = (struct two_pass){*needs, .w.chunk = task->form.rows};
    shape_conversion(task, needs, false, &passes->x.constants);
    size_chunk(needs, all_positions(task), needs->tile_positions, task->problem.packed ? budget : budget / 2,
               &passes->x);
    if (!task->problem.packed) {
        const struct task swapped = weights_as_input(task);
        shape_conversion(&swapped, needs, true, &passes->w.constants);
        size_chunk(needs, task->form.rows, needs->tile_rows, budget - passes->x.chunk_bytes, &passes->w);
        size_chunk(needs, all_positions(task), needs->tile_positions, budget - passes->w.chunk_bytes, &passes->x);
    }
    passes->scratch_bytes = passes->x.chunk_bytes + passes->w.chunk_bytes + partials;
    return !partials || (passes->x.chunk == all_positions(task) && passes->w.chunk == task->form.rows);
}

int64_t lt_vk_two_pass_tile(const struct task *task, struct product_needs needs, const struct tiling *tiling,
                            struct constants *constants, struct two_pass *passes) {
    needs.tile_rows = tile_rows(tiling, &needs.fragments);
    needs.tile_positions = tile_positions(tiling, &needs.fragments);
    needs.splits = tiling->splits;
    lt_vk_tiling_constants(task, &needs.fragments, tiling, constants);
    return lt_vk_two_pass_lay_out(task, &needs, passes) ? lt_vk_reserve_cells(task, 0, constants) : 0;
}

static int64_t conversion_workgroups(const struct constants *c, int64_t count) {
    return c->GROUPS * ceil_div(count, c->TILE_W);
}

static int64_t product_workgroups(const struct task *task, const struct product_needs *needs, int64_t rows,
                                  int64_t positions) {
    return task->form.groups * ceil_div(rows, needs->tile_rows) * ceil_div(positions, needs->tile_positions) *
           needs->splits;
}

static double conversion_seconds(const struct task *task, const struct conversion *conversion, double chunks) {
    const struct constants *c = &conversion->constants;
    struct work work = {(double)conversion_workgroups(c, conversion->chunk), c->THREADS, 32, 16.0 * c->SHARED_CELLS};
    lt_vk_staging_work(task, c, (double)ceil_div(stored_steps(c), c->STEPS) * (1 + c->AS_WEIGHTS), &work);
    work.fetched_bytes += (double)conversion->chunk_bytes / work.workgroups;
    work.memory_bytes = work.memory_bytes / chunks + (double)conversion->chunk_bytes;
    return chunks * lt_vk_seconds(gpu_of(task->device), &work);
}

double lt_vk_two_pass_seconds(const struct task *task, const struct two_pass *passes, struct work product) {
    const double x_chunks = (double)ceil_div(all_positions(task), passes->x.chunk);
    const double w_chunks = (double)ceil_div(task->form.rows, passes->w.chunk);
    product.workgroups = (double)product_workgroups(task, &passes->needs, passes->w.chunk, passes->x.chunk);
    product.memory_bytes = product.memory_bytes / (x_chunks * w_chunks) + (double)passes->x.chunk_bytes;
    double seconds = x_chunks * w_chunks * lt_vk_seconds(gpu_of(task->device), &product) +
                     conversion_seconds(task, &passes->x, x_chunks) * (x_chunks > 1 ? w_chunks : 1);
    if (!task->problem.packed) {
        const struct task swapped = weights_as_input(task);
        seconds += conversion_seconds(&swapped, &passes->w, w_chunks);
    }
    return seconds + lt_vk_reduce_seconds(task, passes->needs.splits);
}

static lathe_status compile(const struct task *task, const struct product_needs *needs, const struct shader *shader,
                            struct constants constants, VkPipeline *pipeline) {
    if (needs->any_shape) {
        constants.CHANNELS = task->form.channels % needs->fragments.cell ? 1 : needs->fragments.cell;
        constants.FILTERS = 1;
    }
    return lt_vk_pipeline(gpu_of(task->device), shader, &constants, pipeline);
}

lathe_status lt_vk_two_pass_prepare(const struct task *task, const struct shader *product,
                                    const struct constants *constants, struct two_pass *passes) {
    const struct product_needs *needs = &passes->needs;
    const struct shader *columns = needs->any_shape               ? &lt_shader_columns_any_shape
                                   : needs->fragments.on_matrices ? &lt_shader_columns_matrix
                                                                  : &lt_shader_columns;
    TRY(compile(task, needs, columns, passes->x.constants, &passes->x.pipeline));
    if (!task->problem.packed) TRY(compile(task, needs, columns, passes->w.constants, &passes->w.pipeline));
    TRY(compile(task, needs, product, *constants, &passes->product));
    return lt_vk_reduce_prepare(task, passes->needs.splits, &passes->reduce);
}

static lathe_status convert(struct lathe_stream *stream, const struct conversion *conversion,
                            struct arguments arguments) {
    return lt_vk_dispatch(stream, conversion->pipeline, arguments,
                          conversion_workgroups(&conversion->constants, arguments.count));
}

lathe_status lt_vk_two_pass_enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                                    const struct operands *operands) {
    const struct task *task = &plan->task;
    const struct two_pass *passes = plan->state;
    const int64_t rows = task->form.rows, positions = all_positions(task);
    const uint64_t x_copy = operands->scratch, w_copy = x_copy + passes->x.chunk_bytes,
                   partials = w_copy + passes->w.chunk_bytes;
    struct arguments of_x = lt_vk_arguments(task, operands, lt_vk_grid(&task->form, 1, 1));
    if (passes->needs.any_shape) {
        of_x.extent[0] = (int32_t)task->form.channels;
        of_x.extent[1] = (int32_t)rows;
    }
    struct arguments of_w = of_x, product = of_x;
    product.extra = of_x.extra = x_copy;
    product.x = of_x.y = x_copy + passes->x.scale_bytes;
    if (!task->problem.packed) {
        of_w.x = operands->w;
        of_w.in_size[WIDTH] = of_w.out_size[WIDTH] = (int32_t)rows;
        product.w = of_w.y = w_copy;
    }
    for (int64_t row = 0; row < rows; row += passes->w.chunk)
        for (int64_t position = 0; position < positions; position += passes->x.chunk) {
            product.first_row = of_w.first = row;
            product.row_count = of_w.count = min64(passes->w.chunk, rows - row);
            product.first = of_x.first = position;
            product.count = of_x.count = min64(passes->x.chunk, positions - position);
            if (row || position) lt_vk_barrier(stream);
            if (!task->problem.packed && !position) TRY(convert(stream, &passes->w, of_w));
            if (!row || passes->x.chunk < positions) TRY(convert(stream, &passes->x, of_x));
            lt_vk_barrier(stream);
            const struct kernel kernel = {passes->product,
                                          product_workgroups(task, &passes->needs, product.row_count, product.count)};
            TRY(lt_vk_launch_split(stream, &kernel, &passes->reduce, product, partials));
        }
    return lt_ok();
}
