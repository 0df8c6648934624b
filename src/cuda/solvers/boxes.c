/* kernels/boxes.cu, by the direct sum or by Winograd's F(2, 3). */
#include "base/status.h"
#include "cuda/solvers/box_weights.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tiling.h"

enum { ROWS, BLOCKS, SPLITS };
enum { MAX_SPLITS = 64, FEWEST_WINOGRAD_CHANNELS = 96 };

struct state {
    struct cuda_kernel kernel, finish;
    struct box_layout layout;
    struct box_weights weights;
};

static enum box_kind kind_of(const struct task *task) {
    if (task->problem.x_type == LATHE_F32) return is_planar(task) ? F32_PLANAR_1X1 : F32_1X1;
    return task->form.taps > 1 ? F16_3X3 : F16_1X1;
}

/* Of the innermost axis of x. */
static int64_t row_bytes(const struct task *task) {
    return (is_planar(task) ? form_pixels(&task->form) : task->form.channels) * type_bytes(task->problem.x_type);
}

static bool is_plain_3x3(const struct form *form) {
    const struct form_axis *z = &form->axis[DEPTH];
    bool is_plain = z->in == 1 && z->out == 1 && z->taps == 1 && z->pad == 0 && form->pad_mode == LATHE_PAD_ZEROS;
    for (const struct form_axis *axis = z + 1; axis < z + AXES; axis++)
        is_plain &= axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
    return is_plain;
}

static const char *refusal(const struct task *task) {
    const struct form *form = &task->form;
    const struct lathe_problem *problem = &task->problem;
    if (!runs_hopper_code(task->device)) return "needs coopmat2";
    if (lt_cu_tile_refusal(task)) return lt_cu_tile_refusal(task);
    if (!problem->packed || type_is_quantised(problem->w_type)) return "needs dense, packed weights";
    if (form->groups > 1 || row_bytes(task) % CELL_BYTES) return "needs one group, and rows of x that are whole cells";
    if (is_planar(task) && lt_cu_tile_order(form, FEED_DIRECT, 0).fold_steps % 2)
        return "needs a planar x to fill more than half of its last 32 channels";
    if (saturating_mul(form->batch, max64(form_pixels(form), form->positions)) > MAX_SIZE / 4)
        return "x or y has 2^29 pixels or more";
    const bool is_f16 = problem->x_type == LATHE_F16 && !is_planar(task);
    if (form_is_pointwise(form) ? is_f16 || problem->x_type == LATHE_F32 : is_f16 && is_plain_3x3(form)) return NULL;
    return "takes a 1x1 kernel on f32, and a 1x1 or a plain 3x3 one on channels-last f16";
}

/* With a 1x1 kernel, the pixels of an image are one line, and those of all images too if they are adjacent. */
static void lay_out_tiles(const struct task *task, const int32_t *knob, struct box_layout *a) {
    const struct form *form = &task->form;
    const struct form_axis *y = &form->axis[HEIGHT], *x = &form->axis[WIDTH];
    const uint32_t lines = BOX_WARPS * knob[BLOCKS], halo = x->taps - 1, halves = row_bytes(task) / 2;
    const uint32_t width = halo ? BOX_LINE : lines * BOX_LINE, height = halo ? lines : 1;
    a->x = (struct boxed_tensor){
        0, {halves, x->in, y->in, form->batch}, lt_cu_divisor(width + halo), (width + halo) * (height + halo)};
    a->windows.bytes = round_up((int64_t)a->x.box_rows * BOX_ROW_BYTES, BOX_ALIGNMENT);
    if (is_planar(task))
        a->x = (struct boxed_tensor){
            0, {halves, form->channels, 1, form->batch}, lt_cu_divisor(SLICE_CHANNELS), SLICE_CHANNELS};
    else if (!halo)
        a->x.size[1] = form->batch * form->positions, a->x.size[2] = a->x.size[3] = 1;
    if (!halo) {
        a->y.out[DEPTH] = a->y.out[HEIGHT] = 1;
        a->y.out[WIDTH] = (int32_t)(form->batch * form->positions / a->x.size[3]);
    }
    a->grid = (struct tile_grid){lt_cu_divisor(ceil_div(a->y.out[WIDTH], width)),
                                 lt_cu_divisor(ceil_div(a->y.out[HEIGHT], height)),
                                 lt_cu_divisor(1),
                                 lt_cu_divisor(1),
                                 .width = width,
                                 .height = height};
    a->pad_y = (int32_t)y->pad;
    a->pad_x = (int32_t)x->pad;
    a->row_tiles = lt_cu_divisor(ceil_div(form->rows, knob[ROWS]));
}

/* A 3x3 kernel has work enough for two windows to hide the wait. Weights get all the shared memory that is left. */
static int64_t lay_out_slots(const struct task *task, const int32_t *knob, int64_t piece_bytes, struct box_layout *a) {
    a->windows.start = BOX_ALIGNMENT;
    a->windows.count = task->form.taps > 1 ? 2 : knob[BLOCKS] > 1 ? 4 : MAX_WINDOWS;
    a->outboxes = (struct slots){a->windows.start + a->windows.count * a->windows.bytes,
                                 kind_of(task) < F32_1X1 ? BOX_WARPS : 0, knob[BLOCKS] * BOX_LINE * BOX_ROW_BYTES};
    const int64_t taken = a->outboxes.start + a->outboxes.count * a->outboxes.bytes;
    const int64_t pieces = min64((cuda_gpu_of(task->device)->block_shared_bytes - taken) / piece_bytes, MAX_PIECES);
    a->pieces = (struct slots){taken, pieces, piece_bytes};
    return taken + pieces * piece_bytes;
}

/* Returns the number of jobs; 0 if a split would be empty. */
static int64_t lay_out(const struct task *task, const int32_t *knob, bool winograd, struct state *state) {
    const struct box_weights w = state->weights = lt_cu_box_weights(&task->form, knob[ROWS], winograd);
    struct box_layout *a = &state->layout;
    *a = (struct box_layout){.y = lt_cu_sums_target(task, knob[SPLITS]),
                             .tile_bytes = w.tile_bytes,
                             .splits = lt_cu_divisor(knob[SPLITS]),
                             .split_bytes = 4 * y_elements(&task->form),
                             .slices = w.slices,
                             .split_slices = round_up(ceil_div(w.slices, knob[SPLITS]), 2),
                             .y_is_wide = is_planar(task) || task->form.rows % 4 == 0};
    lay_out_tiles(task, knob, a);
    const int64_t tiles = (int64_t)a->x.size[3] * a->grid.down.value * a->grid.across.value;
    const int64_t jobs = saturating_mul(tiles * knob[SPLITS], a->row_tiles.value);
    a->jobs = jobs;
    state->kernel =
        (struct cuda_kernel){NULL, min64(round_up(ceil_div(a->jobs, MAX_BOX_JOBS), task->device->info.cores), jobs),
                             BOX_THREADS, lay_out_slots(task, knob, w.piece_bytes, a)};
    return (knob[SPLITS] - 1) * (int64_t)a->split_slices < w.slices ? jobs : 0;
}

/* The kernels, with the cycles that a slice takes on an H200: by the direct sum, and by Winograd's way. */
static const struct shape {
    enum box_kind kind;
    int32_t rows, blocks;
    double slice_cycles[2];
} shapes[] = {{F16_3X3, 128, 2, {5370, 3980}}, {F16_3X3, 64, 2, {2950, 2750}}, {F16_1X1, 128, 2, {600}},
              {F16_1X1, 64, 2, {560}},         {F16_1X1, 128, 1, {500}},       {F32_1X1, 128, 2, {980}},
              {F32_1X1, 64, 2, {740}},         {F32_1X1, 128, 1, {600}},       {F32_PLANAR_1X1, 128, 2, {1100}},
              {F32_PLANAR_1X1, 64, 2, {950}}};

static double seconds_of(const struct task *task, const struct shape *shape, bool winograd,
                         const struct box_layout *a) {
    const double store =
        shape->rows * shape->blocks * (a->outboxes.count && a->y.type != LATHE_F32 ? 9 : 16) * (a->y_is_wide ? 1 : 4);
    const double job = fmin(a->slices, a->split_slices) * shape->slice_cycles[winograd] + store;
    const double all_jobs = ceil((double)a->jobs / task->device->info.cores) * job;
    const double bytes =
        (double)(task->shape.x_bytes + task->shape.y_bytes) + (double)a->tile_bytes * a->row_tiles.value;
    return (LAUNCH_CYCLES + 2400 + nearly_largest(all_jobs, 1.17 * memory_cycles(task, bytes)) +
            finish_cycles(task, a->splits.value)) /
           CLOCK;
}

static const char *offer(const struct task *task, bool winograd, struct offers *offers) {
    if (refusal(task)) return refusal(task);
    if (winograd && kind_of(task) != F16_3X3) return "needs a 3x3 kernel";
    if (winograd && task->form.channels < FEWEST_WINOGRAD_CHANNELS)
        return "has errors that average out only over 96 channels or more";
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        if (shape->kind != kind_of(task)) continue;
        if (is_planar(task) && shape->rows >= 2 * task->form.rows) continue; /* tile.cu would not take such weights */
        struct offer offer = {{shape->rows, shape->blocks},
                              .packing = lt_cu_box_packing(task, shape->kind, shape->rows, winograd)};
        for (int32_t splits = 1; splits <= (shape->kind == F16_3X3 ? 1 : MAX_SPLITS); splits++) {
            struct state state;
            offer.knob[SPLITS] = splits;
            const int64_t jobs = lay_out(task, offer.knob, winograd, &state);
            if (jobs > (splits > 1 ? task->device->info.cores : MAX_SIZE / 4)) break; /* splits only fill the device */
            if (!jobs) continue;
            offer.seconds = seconds_of(task, shape, winograd, &state.layout);
            offer.scratch_bytes = partial_bytes(task, splits);
            lt_offer(offers, &offer);
        }
    }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    lay_out(&plan->task, knob, plan->solver == &lt_cu_winograd, state);
    char name[32];
    (void)snprintf(name, sizeof name, "boxes_%d_%dx%d", (int)kind_of(&plan->task), knob[ROWS], knob[BLOCKS]);
    TRY(lt_cu_find(plan->task.device, "boxes", name, &state->kernel));
    return lt_cu_finish_find(&plan->task, &state->finish);
}

static lathe_status describe(struct lathe_device *device, const struct boxed_tensor *t, struct tensor_description *to) {
    _Static_assert(sizeof *to == sizeof(CUtensorMap), "it is one");
    const cuuint64_t sizes[] = {t->size[0], t->size[1], t->size[2], t->size[3]};
    const cuuint64_t strides[] = {2 * sizes[0], 2 * sizes[0] * sizes[1], 2 * sizes[0] * sizes[1] * sizes[2]};
    const cuuint32_t box[] = {BOX_HALVES, t->box_width.value, t->box_rows / t->box_width.value, 1};
    const cuuint32_t steps[] = {1, 1, 1, 1};
    return CU(cuda_gpu_of(device), TensorMapEncodeTiled, (CUtensorMap *)to, CU_TENSOR_MAP_DATA_TYPE_UINT16,
              COUNT_OF(sizes), host_pointer(t->address), sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
              CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct box_arguments arguments = {.layout = state->layout};
    struct box_layout *a = &arguments.layout;
    a->x.address = operands->x;
    bind_sums_target(&a->y, a->splits.value, operands);
    a->row_terms = operands->w;
    a->weights = operands->w + state->weights.tiles_at;
    a->suits_winograd = plan->solver == &lt_cu_winograd ? operands->w + state->weights.verdict_at : 0;
    a->y_is_wide &= (a->y.address | a->y.residual) % CELL_BYTES == 0;
    if (!a->y_is_wide || a->y.rows % CELL || a->y.type == LATHE_F32) a->outboxes.count = 0;
    const uint32_t of_warp = a->outboxes.bytes / BOX_ROW_BYTES;
    const struct boxed_tensor y = {operands->y,
                                   {a->y.rows, a->y.out[WIDTH], a->y.out[HEIGHT], a->x.size[3]},
                                   lt_cu_divisor(a->grid.height > 1 ? BOX_LINE : of_warp),
                                   of_warp};
    if (operands->x % CELL_BYTES == 0) TRY(describe(stream->device, &a->x, &arguments.x_boxes));
    if (a->outboxes.count) TRY(describe(stream->device, &y, &arguments.y_boxes));
    TRY(lt_cu_launch(stream, &state->kernel, &arguments));
    return lt_cu_finish(stream, &plan->task, &state->finish, a->splits.value, operands);
}

static const char *offer_direct(const struct task *task, struct offers *offers) { return offer(task, false, offers); }
static const char *offer_winograd(const struct task *task, struct offers *offers) { return offer(task, true, offers); }

#define BOXES(own_name, own_families, own_offer, is_withheld)                                                          \
    const struct solver lt_cu_##own_name = {.name = #own_name,                                                         \
                                            .families = (own_families),                                                \
                                            .knobs = {"rows", "blocks", "splits"},                                     \
                                            .state_bytes = sizeof(struct state),                                       \
                                            .only_by_name = (is_withheld),                                             \
                                            .offer = (own_offer),                                                      \
                                            .prepare = prepare,                                                        \
                                            .enqueue = enqueue}

BOXES(direct_boxes, FAMILY_DENSE | FAMILY_POINTWISE | FAMILIES_PRODUCT, offer_direct, false);
BOXES(winograd, FAMILY_DENSE, offer_winograd, true);
