/* Matmuls that stream the weights past a few rows of x, a vector of filters at a time: `matvec` for dense weights, and
 * `quantised`, which rounds x to eight bits unless precision=exact. Each thread converts x for itself, which is quicker
 * than a barrier. */
#include "base/arith.h"
#include "base/number.h"
#include "base/quant.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/panels.h"
#include "cpu/solvers/solvers.h"
#include "cpu/window.h"

#include <math.h>

enum { KNOB_THREADS, KNOB_ROWS, KNOB_FILTERS };

/* Columns that are stored together. */
enum { SLAB = 16 };

struct streaming {
    struct job job;
    int64_t rows, filters, splits; /* of one item; items for the same rows */
    int64_t x_at, sums_at, repacked_at;
};

static bool rounds_x(const struct lathe_problem *p) {
    return type_is_quantised(p->w_type) && p->precision == LATHE_FAST;
}

static int64_t column_bytes(const struct task *task) {
    return repacked_row_bytes(task->problem.w_type, task->problem.k) * machine_of(task)->kernels->lanes;
}

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    (void)packing;
    const struct machine *machine = machine_of(task);
    const struct quant_matrix matrix = quant_matrix_of(&task->problem, w);
    const int64_t lanes = machine->kernels->lanes, columns = ceil_div(matrix.m, lanes);
    char *to = lt_cpu_pack_bias(task, bias, packed);
#pragma omp parallel for num_threads(machine->threads) if (task->shape.w_bytes > MIB)
    for (int64_t i = 0; i < task->problem.batch * columns; i++) {
        const int64_t row = i % columns * lanes;
        machine->kernels->repack(&matrix, i / columns * matrix.m + row, min64(lanes, matrix.m - row),
                                 to + i * column_bytes(task));
    }
    return lt_ok();
}

/* Where the weights of a filter start, if they are dense or packed; otherwise near there. */
static const char *weights_of(const struct worker *worker, int64_t group, int64_t filter) {
    const struct lathe_problem *p = &worker->task->problem;
    const bool repacked = type_is_quantised(p->w_type) && p->packed;
    const int64_t rows = repacked ? round_up(p->m, worker->kernels->lanes) : p->m;
    const int64_t bytes =
        repacked ? repacked_row_bytes(p->w_type, p->k) : (int64_t)worker->task->shape.w_bytes / (p->batch * p->m);
    return (const char *)worker->w + (group * rows + filter) * bytes;
}

static void convert_x(const struct worker *worker, const struct place *place, int64_t filter, float *to) {
    const struct lathe_problem *p = &worker->task->problem;
    const int64_t first = (place->group * p->n + place->origin[WIDTH]) * p->k;
    const char *x = (const char *)worker->x + first * type_bytes(p->x_type);
    if (rounds_x(p)) {
        worker->kernels->quantise(x, p->x_type, place->width, p->k, p->w_type, weights_of(worker, place->group, filter),
                                  to);
        return;
    }
    const int64_t pitch = round_up(p->k, worker->kernels->lanes);
    const struct patch patch = {.data = x,
                                .type = p->x_type,
                                .channels = 1,
                                .y = {0, 1, place->width, place->width, p->k},
                                .x = {0, 1, pitch, p->k, 1}};
    worker->kernels->load_planar(&patch, to, 0, pitch);
}

static void multiply_column(const struct worker *worker, int64_t group, int64_t filter, struct row_product *product) {
    const struct task *task = worker->task;
    const struct lathe_problem *p = &task->problem;
    const int64_t lanes = worker->kernels->lanes;
    product->filters = min64(lanes, p->m - filter);
    product->w = weights_of(worker, group, filter);
    if (!type_is_quantised(p->w_type)) {
        worker->kernels->multiply_rows(product);
        return;
    }
    if (!p->packed) {
        const struct quant_matrix matrix = quant_matrix_of(p, worker->w);
        float *repacked = worker->scratch + ((const struct streaming *)worker->state)->repacked_at;
        worker->kernels->repack(&matrix, group * p->m + filter, product->filters, repacked);
        product->w = repacked;
    }
    (rounds_x(p) ? machine_of(task)->multiply_quantised : worker->kernels->multiply_decoded)(product);
}

static void run(const struct worker *worker, int64_t item) {
    const struct streaming *s = worker->state;
    const struct lathe_problem *p = &worker->task->problem;
    const int64_t tile = item / s->splits, first = item % s->splits * s->filters, end = min64(first + s->filters, p->m);
    const int64_t lanes = worker->kernels->lanes, pitch = s->rows * lanes;
    const struct place place = lt_cpu_place(&worker->task->form, 1, s->rows, tile);
    float *sums = worker->scratch + s->sums_at;
    if (worker->previous < 0 || worker->previous / s->splits != tile)
        convert_x(worker, &place, first, worker->scratch + s->x_at);
    struct row_product product = {.type = p->w_type, .x = worker->scratch + s->x_at, .rows = place.width, .k = p->k};
    for (int64_t slab = first; slab < end; slab += SLAB * lanes) {
        const int64_t columns = min64(SLAB, ceil_div(end - slab, lanes));
        for (int64_t c = 0; c < columns; c++) {
            product.sums = sums + c * pitch;
            multiply_column(worker, place.group, slab + c * lanes, &product);
        }
        lt_cpu_store_columns(worker, &place, slab / lanes, columns, p->m, sums, pitch, 0);
    }
}

static const char *first_weights(const struct worker *worker, int64_t item) {
    const struct streaming *s = worker->state;
    return weights_of(worker, item / (s->job.team.items / worker->task->problem.batch), item % s->splits * s->filters);
}

static int64_t x_row_floats(const struct task *task) {
    const int64_t k = task->problem.k;
    return rounds_x(&task->problem) ? k / QUANT_BLOCK * ROUNDED_BLOCK_BYTES / (int64_t)sizeof(float)
                                    : round_up(k, machine_of(task)->kernels->lanes);
}

static struct streaming lay_out(const struct task *task, const int32_t *knob) {
    const int64_t lanes = machine_of(task)->kernels->lanes;
    struct streaming s = {{{knob[KNOB_THREADS]}, run, first_weights}, knob[KNOB_ROWS], knob[KNOB_FILTERS]};
    struct team *team = &s.job.team;
    s.splits = ceil_div(task->problem.m, s.filters);
    team->items = task->problem.batch * lt_cpu_tile_count(&task->form, 1, s.rows) * s.splits;
    s.x_at = lt_cpu_reserve(team, s.rows * x_row_floats(task) + lanes);
    s.sums_at = lt_cpu_reserve(team, SLAB * s.rows * lanes);
    if (type_is_quantised(task->problem.w_type) && !task->problem.packed)
        s.repacked_at = lt_cpu_reserve(team, ceil_div(column_bytes(task), sizeof(float)));
    return s;
}

static double cycles_of(const struct task *task, const struct streaming *s) {
    const struct lathe_problem *p = &task->problem;
    const struct team *team = &s->job.team;
    const struct machine *machine = machine_of(task);
    const double lanes = (double)machine->kernels->lanes, rows = (double)s->rows, k = (double)p->k;
    const double tiles = (double)team->items / (double)s->splits, columns = ceil((double)p->m / lanes);
    const double x_bytes = 4 * rows * (double)x_row_floats(task);
    double convert = rows * k / lanes * 2, arithmetic = (k + 8 * lanes) * fmax(rows, 2) * 0.6;
    if (rounds_x(p)) {
        const double dot = machine->device.info.features & LATHE_FEATURE_DOT ? 6 : 12;
        convert = rows * k;
        arithmetic = k / QUANT_BLOCK * (rows * dot + ceil(rows / 8) * 4 + (p->packed ? 0 : 25));
    } else if (type_is_quantised(p->w_type)) {
        const int64_t bands = s->rows / 4 + s->rows % 4;
        arithmetic = k * (rows / 2 + 1.25 * (double)bands + (p->packed ? 0 : 0.8));
    }
    const double weights = (double)task->shape.w_bytes / (double)p->batch / columns;
    const double footprint = task->family == FAMILY_MATVEC ? INFINITY : weights * columns + x_bytes;
    const double fetch = lt_cpu_fetch_cycles(task, team, weights, footprint) +
                         lt_cpu_fetch_cycles(task, team, x_bytes, x_bytes + weights);
    const double column = lt_cpu_overlapped(task, arithmetic, fetch) + 20 + 3 * rows;
    return lt_cpu_first_visits(team, tiles, (double)team->items) * convert + tiles * columns * column;
}

static void offer_all(const struct task *task, struct packing packing, struct offers *offers) {
    enum { MOST_ROWS = 256, MOST_FILTERS = 1 << 16, ROW_UNIT = 8 };
    const struct lathe_problem *p = &task->problem;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    struct offer offer = {.packing = packing};
    for (int64_t threads = 0; (threads = lt_cpu_next_threads(task, threads));)
        for (int64_t rows = 0;
             (rows = lt_cpu_next_size(p->n, p->n > ROW_UNIT ? ROW_UNIT : 1, rows)) && rows <= MOST_ROWS;)
            for (int64_t filters = 0; (filters = lt_cpu_next_size(p->m, lanes, filters)) && filters <= MOST_FILTERS;) {
                offer.knob[KNOB_THREADS] = (int32_t)threads;
                offer.knob[KNOB_ROWS] = (int32_t)min64(rows, p->n);
                offer.knob[KNOB_FILTERS] = (int32_t)filters;
                if (!task_admits(task, offer.knob, sizeof offer.knob)) continue;
                const struct streaming s = lay_out(task, offer.knob);
                lt_cpu_offer(task, &s.job.team, cycles_of(task, &s), &offer, offers);
            }
}

static const char *offer_dense(const struct task *task, struct offers *offers) {
    if (type_is_quantised(task->problem.w_type)) return "is for dense weights";
    offer_all(task, lt_cpu_verbatim(task), offers);
    return NULL;
}

static const char *offer_quantised(const struct task *task, struct offers *offers) {
    const struct lathe_problem *p = &task->problem;
    if (!type_is_quantised(p->w_type)) return "is for quantised weights";
    const int64_t columns = p->batch * ceil_div(p->m, machine_of(task)->kernels->lanes);
    offer_all(task,
              p->packed ? (struct packing){pack, lt_cpu_bias_bytes(task) + columns * column_bytes(task)}
                        : (struct packing){0},
              offers);
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    *(struct streaming *)plan->state = lay_out(&plan->task, plan->offer.knob);
    return lt_ok();
}

#define STREAMING_SOLVER                                                                                               \
    .knobs = {"threads", "rows", "filters"}, .state_bytes = sizeof(struct streaming), .prepare = prepare,              \
    .enqueue = lt_cpu_enqueue

const struct solver lt_cpu_matvec = {
    .name = "matvec", .families = FAMILY_MATVEC, .offer = offer_dense, STREAMING_SOLVER};
const struct solver lt_cpu_quantised = {
    .name = "quantised", .families = FAMILIES_PRODUCT, .offer = offer_quantised, STREAMING_SOLVER};
