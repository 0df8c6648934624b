/* From a tiling to the arguments of kernels/tile.cu, and running it. */
#include "base/status.h"
#include "cuda/solvers/tiling.h"
#include "pack/rows.h"

enum { CELLS_ABREAST = 8 /* that cover the banks of shared memory */, RESERVED_SHARED_BYTES = 1024 };

struct tile_order lt_cu_tile_order(const struct form *form, enum feed feed, int fold) {
    const struct sum_order sum = lt_sum_order(form, feed != FEED_DIRECT ? FOLD_ALL : fold);
    const int64_t channels = feed != FEED_DIRECT ? sum.terms : form->channels;
    return (struct tile_order){sum.terms / channels, channels, form->axis[HEIGHT].taps / sum.fold_h,
                               form->axis[WIDTH].taps / sum.fold_w, ceil_div(channels, (int64_t)STEP_CELLS * CELL)};
}

const char *lt_cu_tile_refusal(const struct task *task) {
    if (!device_has(task->device, LATHE_FEATURE_COOPMAT)) return "needs coopmat";
    if (task->problem.precision == LATHE_EXACT) return "rounds to f16, which precision=exact forbids";
    return lt_form_too_large(&task->form);
}

/* ---- The window ---- */

/* One axis of it, in units of the pixels that it has. */
struct span {
    int64_t skip, stride, dilation, size;
    int64_t planes, length;
};

/* `together` neighbouring positions belong to different blocks. */
static struct span span_of(const struct form_axis *axis, int64_t positions, int64_t taps, int64_t together) {
    const int64_t stride = positions > 1 ? axis->stride : 0, dilation = taps > 1 ? axis->dilation : 0;
    struct span span = {.skip = max64(gcd64(stride, dilation), 1)};
    span.stride = stride / span.skip;
    span.dilation = dilation / span.skip;
    span.size = (positions - 1) * span.stride + (taps - 1) * span.dilation + 1;
    span.planes = max64(span.stride * together, 1);
    span.length = ceil_div(span.size, span.planes);
    return span;
}

static int32_t inner_origins(const struct form_axis *axis, const struct span *span) {
    return (int32_t)max64(axis->in - (span->size - 1) * span->skip, 0);
}

/* So that `ways` runs of cells, each this far from the last, cover the banks between them. */
static int64_t spread(int64_t pitch, int64_t ways) {
    const int64_t share = CELLS_ABREAST / gcd64(ways, CELLS_ABREAST);
    while (ways > 1 && pitch % (2 * share) != share && share < CELLS_ABREAST) pitch++;
    return pitch;
}

struct spans {
    struct span y, x;
    int64_t plane;
};

static uint32_t cell_of(const struct spans *s, int64_t position_y, int64_t position_x, int64_t tap_y, int64_t tap_x) {
    const int64_t y = position_y * s->y.stride + tap_y * s->y.dilation;
    const int64_t x = position_x * s->x.stride + tap_x * s->x.dilation;
    return (y % s->y.planes * s->x.planes + x % s->x.planes) * s->plane + y / s->y.planes * s->x.length +
           x / s->x.planes;
}

static bool lay_out_window(const struct task *task, enum feed feed, const struct tiling *t,
                           const struct tile_order *order, struct tile_arguments *a) {
    static const struct form_axis of_panels = {.stride = 1};
    const struct form_axis *axis = task->form.axis;
    const bool direct = feed == FEED_DIRECT, cells_first = direct && !is_planar(task);
    struct spans s = {span_of(&axis[HEIGHT], a->grid.height, order->halo_h, 1),
                      span_of(direct ? &axis[WIDTH] : &of_panels, a->grid.width, order->halo_w, a->lane_x)};
    const int64_t cells = (int64_t)t->steps * STEP_CELLS, pixels = saturating_mul(s.y.size, s.x.size);
    if (direct && pixels > (int64_t)MAX_ITEMS * a->loader_threads / cells) return false;
    s.plane = spread(s.y.length * s.x.length, cells_first ? 1 : s.x.planes);
    const int64_t cell_pitch = spread(s.plane * s.y.planes * s.x.planes, cells_first ? cells : 1);
    a->window = (struct window){.inner = lt_cu_divisor(cells_first ? cells : pixels),
                                .width = lt_cu_divisor(s.x.size),
                                .planes_h = lt_cu_divisor(s.y.planes),
                                .planes_w = lt_cu_divisor(s.x.planes),
                                .items = pixels * cells,
                                .skip_h = s.y.skip,
                                .skip_w = s.x.skip,
                                .inner_origins = {(int32_t)axis[DEPTH].in, inner_origins(&axis[HEIGHT], &s.y),
                                                  inner_origins(&axis[WIDTH], &s.x)},
                                .line = s.x.length,
                                .plane = s.plane,
                                .cell_pitch = cell_pitch,
                                .cells_first = cells_first};
    a->thread_items = ceil_div(pixels * cells, a->loader_threads);
    a->panel_step_bytes = cell_pitch * STEP_CELLS * CELL_BYTES;
    a->window_bytes = round_up(cells * cell_pitch, CELLS_ABREAST) * CELL_BYTES;
    a->team.cells = cell_of(&s, a->team.y, a->team.x, 0, 0);
    a->stripe.cells = cell_of(&s, a->stripe.y, a->stripe.x, 0, 0);
    for (uint32_t tap = 0; tap < a->halo_taps; tap++)
        for (int b = 0; b < t->blocks; b++) {
            const uint32_t first = cell_of(&s, 0, (int64_t)b * a->block_x, tap / order->halo_w, tap % order->halo_w);
            for (int step = 0; step < t->steps; step++)
                a->turn_cells[step * a->halo_taps + tap][b] = first + cell_pitch * step * STEP_CELLS;
        }
    return true;
}

/* ---- The tile ---- */

static bool lay_out_tile(const struct task *task, enum feed feed, const struct tiling *t, struct tile_arguments *a) {
    const struct form *form = &task->form;
    if (feed != FEED_DIRECT) {
        a->y.out[DEPTH] = a->y.out[HEIGHT] = a->y.extent[DEPTH] = a->y.extent[HEIGHT] = 1;
        a->y.out[WIDTH] = a->y.extent[WIDTH] = (int32_t)form->positions;
    }
    const uint32_t stripe_width = BLOCK_POSITIONS / STRIPES * t->blocks, width = stripe_width * STRIPES / t->lines;
    const bool pairs =
        feed == FEED_DIRECT && is_planar(task) && t->blocks == 2 && form->phases == 1 && a->y.out[WIDTH] % 2 == 0;
    a->stripe = t->lines > 1 ? (struct pitch){.y = 1} : (struct pitch){.x = stripe_width};
    a->team = t->stacked ? (struct pitch){.y = t->lines} : (struct pitch){.x = width};
    a->lane_x = pairs ? 2 : 1;
    a->block_x = pairs ? 1 : BLOCK_POSITIONS / STRIPES;
    a->grid.width = width + (t->teams - 1) * a->team.x;
    a->grid.height = t->lines + (t->teams - 1) * a->team.y;
    a->grid.across = lt_cu_divisor(ceil_div(a->y.out[WIDTH], a->grid.width));
    a->grid.down = lt_cu_divisor(ceil_div(a->y.out[HEIGHT], a->grid.height));
    a->grid.depth = lt_cu_divisor(a->y.out[DEPTH]);
    a->grid.groups = lt_cu_divisor(form->groups);
    a->row_tiles = lt_cu_divisor(ceil_div(form->rows, t->rows));
    a->splits = lt_cu_divisor(t->splits);
    const int64_t jobs = saturating_mul(tile_count(&a->grid, form), (int64_t)a->row_tiles.value * t->splits);
    a->jobs = jobs;
    return jobs <= MAX_SIZE / 4;
}

static void lay_out_stores(const struct task *task, const struct tiling *t, struct tile_arguments *a) {
    const struct form_axis *axis = &task->form.axis[WIDTH];
    if (t->splits > 1) a->split_bytes = y_elements(&task->form) * 4;
    const int64_t size = type_bytes(a->y.type), count = CELL_BYTES / size;
    const int64_t adjacent =
        is_planar(task) ? gcd64(gcd64(axis->phases, axis->crop), axis->extent) : task->form.filters;
    a->inner_filters = lt_cu_divisor(inner_filters(task));
    a->store = a->lane_x == 2 ? STORE_PAIRS : adjacent % count == 0 && count <= t->run ? STORE_RUNS : STORE_SINGLES;
    a->run = t->run;
    for (int i = 0; i < AXES; i++) {
        const int64_t phases = task->form.axis[i].phases;
        a->phase_bytes[i] = task->form.y.axis[i] * size;
        a->position_bytes[i] = a->phase_bytes[i] * phases;
        a->last_phases[i] = (int32_t)(a->y.extent[i] - (a->y.out[i] - 1) * phases);
    }
}

/* ---- The stages ---- */

static bool lay_out_stages(const struct task *task, const struct tiling *t, const struct tile_order *order,
                           struct tile_arguments *a) {
    const int64_t chunks = ceil_div(order->fold_steps, t->steps), halo_taps = order->halo_h * order->halo_w;
    a->chunks = lt_cu_divisor(chunks);
    a->fold_h = lt_cu_divisor(task->form.axis[HEIGHT].taps / order->halo_h);
    a->fold_w = lt_cu_divisor(task->form.axis[WIDTH].taps / order->halo_w);
    a->steps = t->steps;
    a->fold_steps = order->fold_steps;
    a->last_steps = order->fold_steps - (chunks - 1) * t->steps;
    a->all_steps = order->folds * order->fold_steps;
    a->step_bytes = halo_taps * t->rows * STEP_CELLS * CELL_BYTES;
    a->chunk_bytes = a->x.channel * t->steps * STEP_CELLS * CELL;
    a->halo_taps = halo_taps;
    a->stages = order->folds * chunks;
    a->split_stages = ceil_div(a->stages, t->splits);
    a->ring = t->ring;
    a->lead = t->lead;
    /* The second team waits for the lead, so every job must have that many stages. */
    const int64_t fewest = a->stages - (int64_t)(t->splits - 1) * a->split_stages;
    return t->steps * halo_taps <= MAX_TURNS && fewest >= max64(t->lead, 1) && t->lead <= t->ring;
}

int64_t lt_cu_tile_lay_out(const struct task *task, enum feed feed, const struct tiling *t, struct tile_arguments *a) {
    const struct tile_order order = lt_cu_tile_order(&task->form, feed, t->fold);
    const struct strides *x = &task->form.x;
    *a = (struct tile_arguments){.x = lt_cu_source(task),
                                 .y = lt_cu_sums_target(task, t->splits),
                                 .channel_elements = x->channel,
                                 .pixel_elements = x->axis[WIDTH],
                                 .team_threads = TEAM * t->teams,
                                 .loader_threads = TEAM * t->loaders,
                                 .rows = t->rows,
                                 .blocks = t->blocks};
    if (feed == FEED_BLOCKS && t->rows * UNIT_BLOCKS > MAX_DECODED * TEAM * t->loaders) return 0;
    /* The loaders count the elements of one stage's channels in 32 bits. */
    const int64_t stage_channels = min64(task->form.channels, (int64_t)t->steps * STEP_CELLS * CELL);
    if (feed == FEED_DIRECT &&
        (is_planar(task) ? stage_channels * x->channel : form_pixels(&task->form) * x->axis[WIDTH]) >= UINT32_MAX)
        return 0;
    if (!lay_out_stages(task, t, &order, a) || !lay_out_tile(task, feed, t, a) ||
        !lay_out_window(task, feed, t, &order, a))
        return 0;
    lay_out_stores(task, t, a);
    a->stage_bytes = a->window_bytes + a->steps * a->step_bytes;
    const int64_t bytes = TILE_HEADER_BYTES + (int64_t)a->ring * a->stage_bytes;
    return bytes <= cuda_gpu_of(task->device)->block_shared_bytes ? bytes : 0;
}

/* A core has the registers for one block of the most threads. */
int64_t lt_cu_tile_blocks(const struct task *task, const struct tiling *tiling, int64_t shared_bytes) {
    const int64_t by_memory = cuda_gpu_of(task->device)->core_shared_bytes / (shared_bytes + RESERVED_SHARED_BYTES);
    return clamp64(by_memory, 1, MAX_TILE_THREADS / TEAM / (tiling->teams + tiling->loaders)) *
           task->device->info.cores;
}

/* ---- Running ---- */

lathe_status lt_cu_tile_prepare(const struct task *task, enum feed feed, const struct tiling *tiling,
                                struct tile_run *run) {
    const int64_t shared_bytes = lt_cu_tile_lay_out(task, feed, tiling, &run->arguments);
    run->kernel = (struct cuda_kernel){NULL, lt_cu_tile_blocks(task, tiling, shared_bytes),
                                       (int64_t)TEAM * (tiling->teams + tiling->loaders), shared_bytes};
    TRY(lt_cu_find(task->device, "tile", feed == FEED_BLOCKS ? "decoding_tile" : "tile", &run->kernel));
    return lt_cu_finish_find(task, &run->finish);
}

struct tile_arguments lt_cu_tile_bind(const struct task *task, const struct tile_run *run,
                                      const struct operands *operands) {
    struct tile_arguments a = run->arguments;
    bind_source(&a.x, operands->x);
    bind_sums_target(&a.y, a.splits.value, operands);
    if (a.y.address % (a.store == STORE_PAIRS ? 2 * type_bytes(a.y.type) : CELL_BYTES)) a.store = STORE_SINGLES;
    a.row_terms = operands->w;
    a.weights = operands->w + lt_cu_tile_weights_offset(&task->form, a.rows);
    return a;
}

lathe_status lt_cu_tile_launch(struct lathe_stream *stream, const struct tile_run *run,
                               const struct tile_arguments *arguments) {
    struct cuda_kernel kernel = run->kernel;
    kernel.blocks = min64(round_up(ceil_div(arguments->jobs, MAX_BLOCK_JOBS), kernel.blocks), arguments->jobs);
    return lt_cu_launch(stream, &kernel, arguments);
}

lathe_status lt_cu_tile_finish(struct lathe_stream *stream, const struct task *task, const struct tile_run *run,
                               const struct operands *operands) {
    return lt_cu_finish(stream, task, &run->finish, run->arguments.splits.value, operands);
}

lathe_status lt_cu_tile_enqueue(struct lathe_stream *stream, const struct task *task, const struct tile_run *run,
                                const struct operands *operands) {
    const struct tile_arguments arguments = lt_cu_tile_bind(task, run, operands);
    TRY(lt_cu_tile_launch(stream, run, &arguments));
    return lt_cu_tile_finish(stream, task, run, operands);
}
