/* im2col, a product by NVIDIA's cuBLASLt, and a pass from its sums to y. The operands are lines of f16, each with a
 * scale of its own, as in two_pass.c: here a panel is one line, which makes them plain matrices. */
#include "base/status.h"
#include "cuda/blas.h"
#include "cuda/solvers/conversion.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tiling.h"
#include "pack/rows.h"

enum { WORKSPACE_BYTES = 4 << 20, WORKSPACE_SHARE = 16 };
enum { RUN = 4 }; /* any will do for a tile of one row */

/* x has `plane` lines for each image and group. One round takes `batches` whole planes of one image, or with one group
 * any run of lines. */
struct layout {
    int64_t cells, rows, plane, lines; /* of a line; of a group's sums; of x, for one group and for all */
    int64_t w_lines;                   /* for one group */
    int64_t batches, batch_lines;
    int64_t sums_at, x_at, x_terms_at, w_at, workspace_bytes, scratch_bytes; /* the workspace comes first */
};

struct state {
    struct layout layout;
    struct gemm gemm;
    struct converters converters;
    struct cuda_kernel unscale;
};

static int64_t reserve(struct layout *l, int64_t bytes) {
    const int64_t start = l->scratch_bytes;
    l->scratch_bytes += round_up(bytes, BLAS_WORKSPACE_ALIGNMENT);
    return start;
}

static int64_t weights_bytes(const struct task *task, const struct layout *l) {
    return row_terms_bytes(task->form.groups, l->w_lines) + task->form.groups * l->w_lines * l->cells * CELL_BYTES;
}

/* Rounds are of one size, since the library chooses its kernel for one. */
static void size_round(const struct form *form, int64_t most_lines, struct layout *l) {
    l->batches = 1;
    l->batch_lines = l->plane;
    if (form->groups == 1) {
        const int64_t units = l->lines / PANEL_LINES, rounds = ceil_div(units, max64(most_lines / PANEL_LINES, 1));
        l->batch_lines = ceil_div(units, rounds) * PANEL_LINES;
        return;
    }
    l->batches = clamp64(most_lines / l->plane, 1, min64(form->groups, UINT16_MAX));
    while (form->groups % l->batches) l->batches--;
}

static struct layout lay_out(const struct task *task) {
    const struct form *form = &task->form;
    struct layout l = {lt_cu_tile_order(form, FEED_PANELS, 0).fold_steps * STEP_CELLS,
                       round_up(form->rows, PANEL_LINES), round_up(form->positions, PANEL_LINES)};
    l.lines = form->batch * form->groups * l.plane;
    l.w_lines = task->problem.packed ? form->rows : l.rows;
    l.workspace_bytes = min64(WORKSPACE_BYTES, task->scratch_limit / WORKSPACE_SHARE) / BLAS_WORKSPACE_ALIGNMENT *
                        BLAS_WORKSPACE_ALIGNMENT;
    reserve(&l, l.workspace_bytes);
    if (!task->problem.packed) l.w_at = reserve(&l, weights_bytes(task, &l));
    const int64_t room = task->scratch_limit - l.scratch_bytes - (int64_t)4 * BLAS_WORKSPACE_ALIGNMENT;
    const int64_t line_bytes = l.cells * CELL_BYTES + (int64_t)sizeof(struct row_terms) + 4 * l.rows;
    size_round(form, min64(room / line_bytes, MAX_SIZE / l.rows), &l);
    const int64_t lines = l.batches * l.batch_lines;
    l.x_at = reserve(&l, lines * l.cells * CELL_BYTES);
    l.x_terms_at = reserve(&l, lines * (int64_t)sizeof(struct row_terms));
    l.sums_at = reserve(&l, 4 * lines * l.rows);
    l.scratch_bytes += BLAS_WORKSPACE_ALIGNMENT; /* to align its start */
    return l;
}

static double seconds_of(const struct task *task, const struct layout *l) {
    /* The library has its fast kernels only for sums whose lines are whole cells. */
    const double madds_per_cycle = is_planar(task) || task->form.rows % CELL == 0 ? 1400 : 350;
    const double lines = (double)(l->batches * l->batch_lines);
    const double rounds = ceil((double)l->lines / lines), sums = lines * (double)l->rows;
    const double x_bytes = lines * (double)l->cells * CELL_BYTES, w_bytes = (double)weights_bytes(task, l);
    const double product = together(sums * (double)l->cells * CELL / (madds_per_cycle * task->device->info.cores),
                                    memory_cycles(task, x_bytes + w_bytes + 4 * sums));
    const double round = lt_cu_columns_seconds(task, lines, l->cells, (double)task->shape.x_bytes / rounds) +
                         (4 * LAUNCH_CYCLES + product) / CLOCK + pass_seconds(task, sums, 100, 2, 8 * sums);
    if (task->problem.packed) return rounds * round;
    return rounds * round +
           lt_cu_rows_seconds(task, (double)(task->form.groups * l->rows), l->cells, (double)task->shape.w_bytes);
}

static const char *offer(const struct task *task, struct offers *offers) {
    if (lt_cu_tile_refusal(task)) return lt_cu_tile_refusal(task);
    if (type_is_quantised(task->problem.w_type)) return "needs dense weights";
    const struct layout l = lay_out(task);
    if (max64(l.lines, max64(l.batches * l.batch_lines, task->form.groups) * l.rows) > MAX_SIZE)
        return "its matrices have 2^31 lines or sums";
    /* Its time is hard to foresee, and opening the library is slow, so without tuning it must lead by far. */
    struct offer offer = {.seconds = 1.3 * seconds_of(task, &l), .scratch_bytes = l.scratch_bytes};
    if (task->problem.packed) offer.packing = lt_cu_tile_packing(task, FEED_PANELS, &(struct tiling){1, .run = RUN});
    lt_offer(offers, &offer);
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    struct state *s = plan->state;
    const struct layout l = s->layout = lay_out(task);
    const struct gemm_side x = {l.batch_lines, l.batch_lines}, w = {task->form.rows, l.w_lines};
    s->gemm =
        (struct gemm){is_planar(task) ? x : w, is_planar(task) ? w : x, l.cells * CELL, l.batches, l.workspace_bytes};
    TRY(lt_cu_blas_choose(task->device, &s->gemm, &plan->launches.fingerprint));
    TRY(lt_cu_converters_find(task->device, &s->converters));
    s->unscale = (struct cuda_kernel){.threads = PASS_THREADS};
    return lt_cu_find(task->device, "passes", "unscale", &s->unscale);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct task *task = &plan->task;
    const struct form *form = &task->form;
    const struct state *s = plan->state;
    const struct layout *l = &s->layout;
    const uint64_t scratch = round_up((int64_t)operands->scratch, BLAS_WORKSPACE_ALIGNMENT),
                   sums = scratch + l->sums_at;
    const uint64_t w_terms = task->problem.packed ? operands->w : scratch + l->w_at;
    const struct panels w = lt_cu_panels(task, w_terms + row_terms_bytes(form->groups, l->w_lines), w_terms,
                                         (struct panel_sizes){1, form->groups * l->w_lines, l->cells});
    if (!task->problem.packed) {
        const struct rows_arguments rows = {lt_cu_matrix(plan, operands), w, lt_cu_divisor(l->w_lines), .run = RUN};
        TRY(lt_cu_convert(stream, s->converters.rows, form->groups * l->w_lines, &rows.to, &rows));
    }
    const struct divisor one = lt_cu_divisor(1);
    const struct tile_grid grid = {lt_cu_divisor(l->plane), one, one, lt_cu_divisor(form->groups), 0, 1, 1};
    const struct panel_sizes of_x = {1, l->batches * l->batch_lines, l->cells};
    struct columns_arguments columns =
        lt_cu_columns(task, operands, grid, lt_cu_panels(task, scratch + l->x_at, scratch + l->x_terms_at, of_x));
    struct unscale_arguments unscale = {lt_cu_target(task),
                                        sums,
                                        w.terms,
                                        columns.to.terms,
                                        grid,
                                        lt_cu_divisor(gemm_pitch(&s->gemm)),
                                        lt_cu_divisor(s->gemm.b.lines),
                                        l->batch_lines,
                                        l->w_lines,
                                        form->positions,
                                        is_planar(task)};
    bind_target(&unscale.y, operands);
    struct cuda_kernel finish = s->unscale;
    finish.blocks = ceil_div(l->batches * s->gemm.b.lines * gemm_pitch(&s->gemm), PASS_THREADS);
    for (int64_t first = 0; first < l->lines; first += l->batches * l->batch_lines) {
        columns.grid.first = unscale.grid.first = first;
        unscale.lines = min64(l->batches * l->batch_lines, l->lines - first);
        const uint64_t x = columns.to.address,
                       rows = w.address + first / l->plane % form->groups * l->w_lines * l->cells * CELL_BYTES;
        TRY(lt_cu_convert(stream, s->converters.columns, unscale.lines, &columns.to, &columns));
        const struct gemm_operands at = {is_planar(task) ? x : rows, is_planar(task) ? rows : x, sums, scratch};
        TRY(lt_cu_blas_multiply(stream, &s->gemm, at));
        TRY(lt_cu_launch(stream, &finish, &unscale));
    }
    return lt_ok();
}

const struct solver lt_cu_cublaslt = {
    .name = "cublaslt",
    .families = FAMILY_DENSE | FAMILY_POINTWISE | FAMILIES_PRODUCT,
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
