/* kernels/gather.cu. */
#include "base/status.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/splits.h"
#include "cuda/solvers/table.h"
#include "pack/blocks.h"
#include "pack/rows.h"

enum { ROWS, POSITIONS, SPLITS };
enum { MAX_SPLITS = 64, RESIDENT_BLOCKS = 2 };

struct state {
    struct cuda_kernel kernel, finish;
    struct gather_arguments arguments;
};

static bool is_matmul(const struct task *task) { return task->problem.op == LATHE_MATMUL; }
static int64_t cells_of(const struct form *form) { return form->taps * ceil_div(form->channels, CELL); }
static int64_t stage_cells(const int32_t *knob) { return PASS_THREADS / knob[POSITIONS]; }

static int64_t split_stages(const struct form *form, const int32_t *knob) {
    return ceil_div(ceil_div(cells_of(form), stage_cells(knob)), knob[SPLITS]);
}

static int64_t block_count(const struct form *form, const int32_t *knob) {
    return saturating_mul(ceil_div(form->batch * form->positions, knob[POSITIONS]) * knob[SPLITS],
                          form->groups * ceil_div(form->rows, knob[ROWS]));
}

static double seconds_of(const struct task *task, const int32_t *knob) {
    const double sums = (double)knob[ROWS] * knob[POSITIONS] / PASS_THREADS;
    const double stages = (double)split_stages(&task->form, knob), terms = (double)stage_cells(knob) * CELL;
    const double loading = type_is_quantised(task->problem.w_type) ? 450 : is_matmul(task) ? 350 : 220;
    const double instructions =
        200 + stages * (loading + terms * (sums + 8)) + (task->problem.residual ? 140 : 70) * sums;
    const double each = ceil((double)block_count(&task->form, knob) / task->device->info.cores);
    const double alone = ceil(each / RESIDENT_BLOCKS) * (2 * instructions + stages * LOAD_CYCLES);
    const double busy = fmax(each * PASS_THREADS * instructions / INSTRUCTIONS_PER_CYCLE, alone);
    return (4 * LAUNCH_CYCLES + busy + finish_cycles(task, knob[SPLITS])) / CLOCK;
}

static const char *offer(const struct task *task, struct offers *offers) {
    static const int32_t shapes[][2] = {{128, 128}, {64, 128}, {64, 64}};
    const struct form *form = &task->form;
    if (lt_form_too_large(form)) return lt_form_too_large(form);
    if (form->batch * form->positions > MAX_SIZE / 2) return "y has 2^30 positions or more";
    if (form->has_holes && task->problem.precision == LATHE_EXACT)
        return "multiplies x by zero where a phase has no weight, which precision=exact forbids";
    struct offer offer = {.packing = is_matmul(task) ? lt_block_packing(task, STORED_BLOCK_LAYOUT)
                                                     : lt_column_packing(task, form->rows)};
    int32_t *knob = offer.knob;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        memcpy(knob, shapes[i], sizeof shapes[i]);
        for (knob[SPLITS] = 1; knob[SPLITS] <= MAX_SPLITS; knob[SPLITS] += (knob[SPLITS] + 1) / 2) {
            /* Splits are only to fill the device, and none is empty. */
            if (block_count(form, knob) > (knob[SPLITS] > 1 ? 4 * (int64_t)task->device->info.cores : MAX_SIZE)) break;
            if ((knob[SPLITS] - 1) * split_stages(form, knob) * stage_cells(knob) >= cells_of(form)) continue;
            offer.seconds = seconds_of(task, knob);
            offer.scratch_bytes = partial_bytes(task, knob[SPLITS]);
            lt_offer(offers, &offer);
        }
    }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const struct form *form = &task->form;
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    struct gather_arguments *a = &state->arguments;
    *a = (struct gather_arguments){lt_cu_source(task),
                                   lt_cu_sums_target(task, knob[SPLITS]),
                                   .split_elements = y_elements(form),
                                   .planar = is_planar(task),
                                   .all_positions = form->batch * form->positions,
                                   .all_rows = form->groups * form->rows,
                                   .taps = form->taps,
                                   .cells = cells_of(form),
                                   .split_cells = split_stages(form, knob) * stage_cells(knob),
                                   .row_tiles = lt_cu_divisor(ceil_div(form->rows, knob[ROWS])),
                                   .splits = lt_cu_divisor(knob[SPLITS]),
                                   .tiles = lt_cu_divisor(ceil_div(form->batch * form->positions, knob[POSITIONS])),
                                   .positions = lt_cu_divisor(form->positions),
                                   .width = lt_cu_divisor(form->axis[WIDTH].out),
                                   .height = lt_cu_divisor(form->axis[HEIGHT].out),
                                   .tap_cells = lt_cu_divisor(ceil_div(form->channels, CELL)),
                                   .taps_w = lt_cu_divisor(form->axis[WIDTH].taps),
                                   .taps_h = lt_cu_divisor(form->axis[HEIGHT].taps)};
    state->kernel = (struct cuda_kernel){NULL, block_count(form, knob), PASS_THREADS,
                                         GATHER_SHARED_VALUES((int64_t)knob[ROWS]) * (int64_t)sizeof(float)};
    char name[48];
    (void)snprintf(name, sizeof name, "gather_%s_%dx%d", is_matmul(task) ? "matmul" : "conv", knob[ROWS],
                   knob[POSITIONS]);
    TRY(lt_cu_find(task->device, "gather", name, &state->kernel));
    return lt_cu_finish_find(task, &state->finish);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct gather_arguments a = state->arguments;
    bind_source(&a.x, operands->x);
    bind_sums_target(&a.y, a.splits.value, operands);
    a.weights = operands->w;
    if (is_matmul(&plan->task)) a.w = lt_cu_matrix(plan, operands);
    TRY(lt_cu_launch(stream, &state->kernel, &a));
    return lt_cu_finish(stream, &plan->task, &state->finish, a.splits.value, operands);
}

const struct solver lt_cu_gather_tiled = {
    .name = "gather_tiled",
    .families = FAMILY_DENSE | FAMILY_POINTWISE | FAMILY_TRANSPOSED | FAMILIES_PRODUCT,
    .knobs = {"rows", "positions", "splits"},
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
