/* One filter for each channel, with channels across the lanes. Every load is aligned and every tap costs one of them,
 * which repays the transposing of planar tensors when the kernel is long. Channels-last tensors need none, and may also
 * be read in place: the window then holds only the address of each pixel. */
#include "base/arith.h"
#include "base/number.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/solvers/lowerings.h"
#include "cpu/solvers/solvers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct depthwise {
    struct job job;
    struct window window;             /* stored as [block][strand][y][x][lane] */
    int64_t blocks;                   /* vectors of channels in one item */
    struct indirect_product indirect; /* without its addresses */
    int64_t strand_pitch, block_pitch, column_pitch;
    int64_t offsets_at, window_at, sums_at, neighbours_at, zeros_at; /* in scratch */
};

/* As [block][phase][tap][lane]. */
static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    float *values = malloc(form->taps * sizeof *values), *to = lt_cpu_pack_bias(task, bias, packed);
    if (!values) return lt_out_of_memory();
    for (int64_t i = 0; i < (packing->bytes - lt_cpu_bias_bytes(task)) / (int64_t)sizeof *to; i++) to[i] = 0;
    for (int64_t group = 0; group < form->groups; group++)
        for (int64_t phase = 0; phase < form->phases; phase++) {
            float *column = to + (group / lanes * form->phases + phase) * form->taps * lanes;
            lt_form_row(form, task->problem.w_type, w, group, phase, values);
            for (int64_t tap = 0; tap < form->taps; tap++) column[tap * lanes + group % lanes] = values[tap];
        }
    free(values);
    return lt_ok();
}

static void run(const struct worker *worker, int64_t item) {
    const struct depthwise *d = worker->state;
    const struct form *form = &worker->task->form;
    const struct window *window = &d->window;
    const int64_t lanes = worker->kernels->lanes;
    struct place place = lt_cpu_place(form, window->height, window->width, item);
    const int64_t first = place.group * d->blocks;
    place.group = first * lanes;
    const int64_t channels = min64(d->blocks * lanes, form->groups - place.group), blocks = ceil_div(channels, lanes);
    int32_t *offset = (int32_t *)(worker->scratch + d->offsets_at);
    float *x = worker->scratch + d->window_at, *sums = worker->scratch + d->sums_at;
    if (worker->previous < 0) lt_cpu_list_taps(form, window, d->strand_pitch, window->columns * lanes, lanes, offset);
    lt_cpu_load_window(worker, worker->kernels->load_blocked, window, &place, 0, channels, d->strand_pitch,
                       &(struct blocks){x, blocks, lanes, d->block_pitch, lanes});

    struct blocked_product product = {.offset = offset,
                                      .segments = form->taps,
                                      .runs = place.height,
                                      .length = place.width,
                                      .x_run_pitch = window->columns * lanes,
                                      .sum_run_pitch = window->width * lanes};
    for (int64_t column = 0; column < blocks * form->phases; column++) {
        product.x = x + column / form->phases * d->block_pitch;
        product.w = (const float *)worker->w + (first * form->phases + column) * form->taps * lanes;
        product.sums = sums + column * d->column_pitch;
        worker->kernels->multiply_depthwise(&product);
    }
    lt_cpu_store_columns(worker, &place, 0, blocks * form->phases, channels, sums, d->column_pitch,
                         product.sum_run_pitch);
}

static void list_neighbours(const struct worker *worker, struct neighbours *to) {
    const struct depthwise *d = worker->state;
    const struct form *form = &worker->task->form;
    const int64_t across = form->axis[WIDTH].taps, period = d->indirect.period;
    int32_t *offset = (int32_t *)(worker->scratch + d->offsets_at);
    lt_cpu_list_taps(form, &d->window, d->strand_pitch, d->window.columns, 1, offset);
    for (int64_t row = 0; row < form->taps; row += across)
        for (int64_t first = row; first < row + period; first++)
            for (int64_t t = first; t < row + across; t += NEIGHBOURS * period)
                *to++ = (struct neighbours){offset[t], (int32_t)t,
                                            (int32_t)min64(ceil_div(row + across - t, period), NEIGHBOURS)};
}

static void list_pixels(const struct worker *worker, const struct place *place, const void **table) {
    const struct depthwise *d = worker->state;
    const void *zeros = worker->scratch + d->zeros_at;
    for (int64_t strand = 0; strand < d->window.strands; strand++) {
        const struct patch p = lt_cpu_patch(worker, &d->window, place, strand, 0, 0);
        const void **to = table + strand * d->strand_pitch;
        for (int64_t y = 0; y < p.y.count; y++) {
            const int64_t row = p.data ? form_source(p.pad_mode, p.y.first + y * p.y.step, p.y.size) : -1;
            for (int64_t x = 0; x < p.x.count; x++) {
                const int64_t column = form_source(p.pad_mode, p.x.first + x * p.x.step, p.x.size);
                *to++ = row < 0 || column < 0
                            ? zeros
                            : (const char *)p.data + (row * p.y.stride + column * p.x.stride) * type_bytes(p.type);
            }
        }
    }
}

static void run_in_place(const struct worker *worker, int64_t item) {
    const struct depthwise *d = worker->state;
    const struct form *form = &worker->task->form;
    const int64_t channels = d->blocks * worker->kernels->lanes;
    struct place place = lt_cpu_place(form, d->window.height, d->window.width, item);
    place.group *= channels;
    struct neighbours *neighbours = (struct neighbours *)(worker->scratch + d->neighbours_at);
    const void **table = (const void **)(worker->scratch + d->window_at);
    if (worker->previous < 0) {
        list_neighbours(worker, neighbours);
        memset(worker->scratch + d->zeros_at, 0, channels * sizeof(float));
    }
    list_pixels(worker, &place, table);
    struct indirect_product product = d->indirect;
    product.pixels = table;
    product.w = (const float *)worker->w + place.group * form->taps;
    product.neighbours = neighbours;
    product.sink = &worker->sink;
    struct box box = {.first = element_at(&form->y, &place),
                      .filters = min64(channels, form->groups - place.group),
                      .pixels = place.width,
                      .pixel_stride = form->y.axis[WIDTH],
                      .bias = worker->bias ? worker->bias + place.group : NULL};
    for (int64_t y = 0; y < place.height; y++, product.pixels += d->window.columns, box.first += form->y.axis[HEIGHT])
        worker->kernels->multiply_indirect(&product, &box);
}

static void lay_out_table(const struct task *task, struct depthwise *d) {
    const struct form *form = &task->form;
    const struct form_axis *axis = &form->axis[WIDTH];
    const struct strands *strands = &d->window.axis[WIDTH];
    const int64_t channels = d->blocks * machine_of(task)->kernels->lanes;
    const int64_t period = strands->hop == 1 ? strands->count : axis->taps, whole = axis->taps / (NEIGHBOURS * period);
    struct team *team = &d->job.team;
    d->job.run = run_in_place;
    d->indirect = (struct indirect_product){
        .type = task->problem.x_type,
        .count = form->taps / axis->taps * (whole * period + min64(axis->taps % (NEIGHBOURS * period), period)),
        .taps = form->taps,
        .period = period,
        .far = (int64_t)task->shape.x_bytes > team->threads * machine_of(task)->l2_bytes};
    /* The processor keeps ahead of an image's tiles by itself, but not of a long signal's, which are quicker. */
    if (d->indirect.far && form->taps == axis->taps && axis->stride <= axis->taps && channels >= form->groups)
        d->indirect.fetched = axis->stride;
    d->strand_pitch = min64(saturating_mul(d->window.rows, d->window.columns), INT32_MAX);
    d->window_at = lt_cpu_reserve(
        team, saturating_mul(d->window.strands, d->strand_pitch * (int64_t)(sizeof(void *) / sizeof(float))));
    d->neighbours_at = lt_cpu_reserve(team, d->indirect.count * (int64_t)(sizeof(struct neighbours) / sizeof(float)));
    d->zeros_at = lt_cpu_reserve(team, channels);
}

static struct depthwise lay_out(const struct task *task, const int32_t *knob, bool in_place) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    struct depthwise d = {
        {{knob[KNOB_THREADS]}, run},
        lt_cpu_window(form, knob[KNOB_HEIGHT],
                      min64(knob[KNOB_WIDTH], round_up(form->axis[WIDTH].out, in_place ? INDIRECT_PIXELS : 1)), true),
        knob[KNOB_FILTERS] / lanes};
    struct team *team = &d.job.team;
    team->items = ceil_div(form->groups, d.blocks * lanes) * lt_cpu_tile_count(form, d.window.height, d.window.width);
    d.offsets_at = lt_cpu_reserve(team, form->taps);
    if (in_place) {
        lay_out_table(task, &d);
        return d;
    }
    d.strand_pitch = lt_cpu_odd_pitch(saturating_mul(d.window.rows, d.window.columns * lanes));
    d.block_pitch = lt_cpu_odd_pitch(saturating_mul(d.window.strands, d.strand_pitch));
    d.column_pitch = lt_cpu_odd_pitch(d.window.height * d.window.width * lanes);
    d.window_at = lt_cpu_reserve(team, d.blocks * d.block_pitch);
    d.sums_at = lt_cpu_reserve(team, saturating_mul(form->phases, d.blocks * d.column_pitch));
    return d;
}

static double cycles_of(const struct task *task, const struct depthwise *d) {
    const struct form *form = &task->form;
    const struct team *team = &d->job.team;
    const struct window *window = &d->window;
    const int64_t channels = d->blocks * machine_of(task)->kernels->lanes;
    const double blocks = (double)team->items * (double)d->blocks, own = 4.0 * (double)team->floats;
    const double sums = (double)form->phases * (double)window->height * (double)(window->width + 4);
    return blocks * sums * (1 + rates_of(task)->depthwise_tap * (double)form->taps) +
           lt_cpu_fetch_cycles(task, team, 2 * own * (double)team->items, own) +
           lt_cpu_load_cycles(task, team, window, blocks, channels) +
           lt_cpu_store_cycles(task, team, window, blocks * (double)form->phases, channels);
}

static double cycles_in_place(const struct task *task, const struct depthwise *d) {
    const struct form *form = &task->form;
    const struct team *team = &d->job.team;
    const struct window *window = &d->window;
    const struct rates *rates = rates_of(task);
    const int64_t lanes = machine_of(task)->kernels->lanes, channels = min64(d->blocks * lanes, form->groups);
    const double items = (double)team->items, pixels = (double)window->strands * (double)d->strand_pitch;
    const double sums = items * (double)(d->blocks * window->height * window->width);
    /* Each row of the kernel loads its pixels anew. They may straddle two lines, or need widening. */
    const double across = (double)form->axis[WIDTH].taps,
                 shared = fmin(across / (double)d->indirect.period, NEIGHBOURS);
    const double load = (form->groups % lanes ? rates->straddle : 0) + (task->problem.x_type != LATHE_F32 ? 0.2 : 0);
    const double tap = rates->depthwise_tap * (1 + 1 / (double)min64(d->blocks, 4)) +
                       load * (1 + (shared - 1) / INDIRECT_PIXELS) / shared;
    const double bytes = (double)(channels * type_bytes(task->problem.x_type));
    const double run = channels == form->groups ? bytes * (double)window->columns : bytes;
    const double moving =
        lt_cpu_tensor_cycles(task, team, items * pixels * bytes + rates->writing * (double)task->shape.y_bytes, run);
    const double sum = 2 * rates->move + (double)form->taps * (tap + rates->move / 2 / across);
    return items * pixels * 2 + lt_cpu_overlapped(task, sums * sum, moving);
}

static void offer_one(const struct task *task, bool in_place, struct offer *offer, struct offers *offers) {
    if (!task_admits(task, offer->knob, sizeof offer->knob)) return;
    const struct depthwise d = lay_out(task, offer->knob, in_place);
    lt_cpu_offer(task, &d.job.team, in_place ? cycles_in_place(task, &d) : cycles_of(task, &d), offer, offers);
}

static const char *offer(const struct task *task, bool in_place, struct offers *offers) {
    enum { MOST_VECTORS = 4096 };
    const struct form *form = &task->form;
    if (form->channels != 1 || form->filters != 1) return "needs one channel and one filter in each group";
    if (in_place && task->problem.layout != LATHE_CHANNELS_LAST) return "is for channels-last tensors";
    if (objection_to_holes(task)) return objection_to_holes(task);
    const int64_t lanes = machine_of(task)->kernels->lanes;
    const int64_t floats = saturating_mul(round_up(form->groups, lanes), saturating_mul(form->phases, form->taps));
    struct offer offer = {.packing = {pack, lt_cpu_packed_bytes(task, floats)}};
    for (struct shape s = {0}; lt_cpu_next_shape(task, lanes, 1, MOST_VECTORS, &s);)
        for (int64_t channels = 0; (channels = lt_cpu_next_size(form->groups, lanes, channels));) {
            /* Planar channels are far apart, so nothing is gained by taking more than a vector of them. */
            if (channels > lanes && form->x.channel != 1) break;
            set_shape(&offer, &s);
            offer.knob[KNOB_FILTERS] = (int32_t)min64(channels, INT32_MAX / lanes * lanes);
            if (in_place || channels / lanes * s.height * s.width <= MOST_VECTORS)
                offer_one(task, in_place, &offer, offers);
        }
    return NULL;
}

static const char *offer_copying(const struct task *task, struct offers *offers) { return offer(task, false, offers); }
static const char *offer_indirect(const struct task *task, struct offers *offers) { return offer(task, true, offers); }

static lathe_status prepare(struct lathe_plan *plan) {
    *(struct depthwise *)plan->state = lay_out(&plan->task, plan->offer.knob, plan->solver == &lt_cpu_indirect);
    return lt_ok();
}

#define DEPTHWISE_SOLVER                                                                                               \
    .knobs = {"threads", "height", "width", "channels"}, .state_bytes = sizeof(struct depthwise), .prepare = prepare,  \
    .enqueue = lt_cpu_enqueue

const struct solver lt_cpu_depthwise = {
    .name = "depthwise", .families = FAMILY_DEPTHWISE | FAMILY_TRANSPOSED, .offer = offer_copying, DEPTHWISE_SOLVER};
const struct solver lt_cpu_indirect = {
    .name = "indirect", .families = FAMILY_DEPTHWISE, .offer = offer_indirect, DEPTHWISE_SOLVER};
