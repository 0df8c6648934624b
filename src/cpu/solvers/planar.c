/* Plain sums with pixels across the lanes. An item copies the window of one tile, and passes bands of a few rows of
 * weights over it. No lane is wasted however few the filters and channels, and planar tensors need no transposing. */
#include "base/arith.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/solvers/lowerings.h"

#include <math.h>
#include <stdlib.h>

struct planar {
    struct job job;
    struct window window; /* stored as [channel][strand][y][x] */
    int64_t band;         /* rows that are multiplied at once */
    int64_t groups, rows; /* of one item: part of a group's rows, or several whole groups */
    int64_t splits, tiles;
    int64_t channels;       /* in the window at one time */
    bool reads_x, writes_y; /* with no copy in between */
    int64_t row_pitch, strand_pitch, channel_pitch, sum_row_pitch, sum_pitch;
    int64_t offsets_at, starts_at, window_at, sums_at; /* in scratch */
};

_Static_assert(sizeof(struct planar) <= LOWERING_STATE_BYTES, "the state has outgrown its room");

/* ---- Weights: [group][band][channel][tap][row] ---- */

static int64_t band_of(const struct form *form) { return ceil_div(form->rows, ceil_div(form->rows, PLANAR_ROWS)); }

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    (void)packing;
    const struct form *form = &task->form;
    const int64_t terms = form->channels * form->taps, band = band_of(form);
    float *values = malloc(terms * sizeof *values), *to = lt_cpu_pack_bias(task, bias, packed);
    if (!values) return lt_out_of_memory();
    for (int64_t group = 0; group < form->groups; group++)
        for (int64_t first = 0; first < form->rows; first += band) {
            const int64_t rows = min64(band, form->rows - first);
            for (int64_t r = 0; r < rows; r++) {
                lt_form_row(form, task->problem.w_type, w, group, first + r, values);
                for (int64_t t = 0; t < terms; t++) to[t * rows + r] = values[t];
            }
            to += terms * rows;
        }
    free(values);
    return lt_ok();
}

/* ---- Running ---- */

/* Whether each band is stored as soon as it is done, so that the sums need room for only one. */
static bool is_banded(const struct form *form, const struct planar *p) {
    return p->channels == form->channels && p->groups == 1;
}

static void list_offsets(const struct worker *worker) {
    const struct planar *p = worker->state;
    const struct form *form = &worker->task->form;
    int32_t *offset = (int32_t *)(worker->scratch + p->offsets_at),
            *start = (int32_t *)(worker->scratch + p->starts_at);
    lt_cpu_list_taps(form, &p->window, p->strand_pitch, p->row_pitch, 1, offset);
    for (int64_t t = form->taps; t < p->channels * form->taps; t++)
        offset[t] = (int32_t)(offset[t - form->taps] + p->channel_pitch);
    for (int64_t at = 0; at < p->window.height * p->sum_row_pitch; at += worker->kernels->lanes)
        *start++ = (int32_t)(at / p->sum_row_pitch * p->row_pitch + at % p->sum_row_pitch);
}

static void load_window(const struct worker *worker, const struct place *place, int64_t channel, int64_t channels) {
    const struct planar *p = worker->state;
    const struct window *window = &p->window;
    for (int64_t strand = 0; strand < window->strands; strand++) {
        const struct patch patch = lt_cpu_patch(worker, window, place, strand, channel, channels);
        worker->kernels->load_planar(&patch, worker->scratch + p->window_at + strand * p->strand_pitch,
                                     p->channel_pitch, p->row_pitch);
    }
}

static void run(const struct worker *worker, int64_t item) {
    const struct planar *p = worker->state;
    const struct form *form = &worker->task->form;
    const int64_t tile = item / p->splits, first = item % p->splits * p->rows, end = min64(first + p->rows, form->rows);
    struct place place = lt_cpu_place(form, p->window.height, p->window.width, tile);
    place.group *= p->groups;
    const int64_t groups = min64(p->groups, form->groups - place.group), lanes = worker->kernels->lanes;
    const bool one_pass = p->channels == form->channels, banded = is_banded(form, p);
    const bool loaded = p->reads_x || (one_pass && worker->previous >= 0 && worker->previous / p->splits == tile);
    if (worker->previous < 0) list_offsets(worker);

    const float *window =
        p->reads_x ? (const float *)worker->x + element_at(&form->x, &place) : worker->scratch + p->window_at;
    float *sums = worker->scratch + p->sums_at;
    struct planar_product product = {
        .offset = (const int32_t *)(worker->scratch + p->offsets_at),
        .start = (const int32_t *)(worker->scratch + p->starts_at),
        .vectors = ((place.height - 1) * p->sum_row_pitch + place.width + lanes - 1) / lanes,
        .retreat = p->reads_x || p->writes_y ? round_up(place.width, lanes) - place.width : 0,
        .sum_pitch = p->writes_y ? form->y.channel : p->sum_pitch,
    };
    for (int64_t channel = 0; channel < form->channels; channel += p->channels) {
        const int64_t channels = min64(p->channels, form->channels - channel);
        if (!loaded) load_window(worker, &place, channel, groups * channels);
        product.terms = channels * form->taps;
        product.accumulate = channel > 0;
        for (int64_t g = 0; g < groups; g++)
            for (int64_t row = first; row < end; row += p->band) {
                product.rows = min64(p->band, end - row);
                product.x = window + g * channels * p->channel_pitch;
                product.w =
                    (const float *)worker->w +
                    (((place.group + g) * form->rows + row) * form->channels + channel * product.rows) * form->taps;
                product.sums = sums + (banded ? 0 : g * form->rows + row - first) * p->sum_pitch;
                if (p->writes_y) {
                    product.sums = (float *)worker->sink.y + element_at(&form->y, &place) +
                                   (g * form->rows + row) * form->y.channel;
                    product.bias = worker->bias ? worker->bias + (place.group + g) * form->rows + row : NULL;
                }
                worker->kernels->multiply_planar(&product);
                if (banded && !p->writes_y)
                    lt_cpu_store_rows(worker, &place, row, product.rows, sums, p->sum_pitch, p->sum_row_pitch);
            }
    }
    if (!banded && !p->writes_y)
        lt_cpu_store_rows(worker, &place, first, groups * (end - first), sums, p->sum_pitch, p->sum_row_pitch);
}

/* ---- Planning ---- */

/* Whether every tile can be covered with vectors that stay inside it, as the kernel needs if it is to touch the
 * caller's memory itself. In a tile of one row, the last two may overlap. */
static bool has_whole_vectors(const struct task *task, int64_t height, int64_t width) {
    const int64_t lanes = machine_of(task)->kernels->lanes, last = (task->form.axis[WIDTH].out - 1) % width + 1;
    return task->problem.layout == LATHE_PLANAR && !task->form.transposed &&
           (last % lanes == 0 || (height == 1 && last > lanes));
}

static bool can_read_x(const struct task *task, const struct shape *shape) {
    return has_whole_vectors(task, shape->height, shape->width) && task->problem.x_type == LATHE_F32 &&
           form_is_pointwise(&task->form) && task->form.x.batch <= INT32_MAX;
}

static bool can_write_y(const struct task *task, const struct planar *p) {
    return has_whole_vectors(task, p->window.height, p->window.width) && sums_are_y(task) &&
           p->channels == task->form.channels &&
           (p->window.height == 1 || p->window.width == task->form.axis[WIDTH].out);
}

static struct planar lay_out(const struct task *task, enum planar_method method, const int32_t *knob) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    struct planar p = {.job = {{knob[KNOB_THREADS]}, run},
                       .window = lt_cpu_window(form, knob[KNOB_HEIGHT], knob[KNOB_WIDTH], method != PLANAR_IM2COL),
                       .band = band_of(form),
                       .groups = max64(knob[KNOB_FILTERS] / form->rows, 1),
                       .rows = min64(knob[KNOB_FILTERS], form->rows),
                       .channels = knob[KNOB_CHANNELS]};
    p.splits = ceil_div(form->rows, p.rows);
    p.tiles = lt_cpu_tile_count(form, p.window.height, p.window.width);
    /* What load_planar writes past a row falls on the next row or into the gap after a strand. */
    p.row_pitch = round_up(p.window.columns, lanes);
    p.sum_row_pitch = p.window.width;
    /* Vectors may run across the ends of short rows, where that wastes fewer lanes than rounding each row up. */
    const int64_t width = form->axis[WIDTH].out;
    const struct window snug = lt_cpu_window(form, p.window.height, width, method != PLANAR_IM2COL);
    if (p.window.height > 1 && snug.columns < p.window.width) {
        p.window = snug;
        p.row_pitch = p.sum_row_pitch = snug.columns;
    }
    p.strand_pitch = min64(saturating_mul(p.window.rows, p.row_pitch), INT32_MAX) + lanes;
    p.channel_pitch = lt_cpu_odd_pitch(saturating_mul(p.window.strands, p.strand_pitch));
    p.reads_x = method == PLANAR_IN_PLACE;
    if (p.reads_x) p.channel_pitch = form->x.channel;
    p.writes_y = can_write_y(task, &p);
    p.sum_pitch = lt_cpu_odd_pitch(p.window.height * p.sum_row_pitch + lanes);

    struct team *team = &p.job.team;

    team->items = ceil_div(form->groups, p.groups) * p.tiles * p.splits;
    p.offsets_at = lt_cpu_reserve(team, p.channels * form->taps);
    p.starts_at = lt_cpu_reserve(team, p.sum_pitch / lanes);
    p.window_at = lt_cpu_reserve(team, p.reads_x ? 0 : saturating_mul(p.groups * p.channels, p.channel_pitch));
    p.sums_at = lt_cpu_reserve(team, (is_banded(form, &p) ? p.band : p.groups * p.rows) * p.sum_pitch);
    return p;
}

/* One vector to or from a tensor whose pixels are `step` apart, when `channels` are moved together. */
static double move_cycles(const struct task *task, int64_t step, int64_t channels) {
    if (task->problem.layout == LATHE_PLANAR || channels < FEWEST_TO_TRANSPOSE)
        return lt_cpu_move_cycles(task, step, false);
    return lt_cpu_move_cycles(task, 1, true) * (double)round_up(channels, machine_of(task)->kernels->lanes) /
           (double)channels;
}

/* The bytes that lie together in a tensor. */
static double run_bytes(const struct task *task, const struct window *window, int64_t pixels, int64_t channels,
                        int64_t all_channels) {
    if (task->problem.layout == LATHE_PLANAR) return lt_cpu_run_bytes(task, window, pixels);
    return 4.0 * (double)channels * (double)(channels == all_channels ? pixels : 1);
}

/* `windows` counts those of one channel. */
static double load_cycles(const struct task *task, const struct planar *p, double windows) {
    const struct form *form = &task->form;
    const struct team *team = &p->job.team;
    const struct window *window = &p->window;
    const int64_t step = form->axis[WIDTH].stride * form->x.axis[WIDTH],
                  vectors = ceil_div(p->row_pitch, machine_of(task)->kernels->lanes);
    const double lines = windows * (double)window->strands * (double)window->rows,
                 line_bytes = 4.0 * (double)window->columns;
    /* Strands overlap, so only the first reads x from afar. */
    const double spread = fmin((double)window->strands, (double)(form->axis[HEIGHT].stride * form->axis[WIDTH].stride));
    const double reading = lt_cpu_tensor_cycles(
        task, team, lines * line_bytes * spread / (double)window->strands,
        run_bytes(task, window, window->columns, p->groups * p->channels, task->problem.in_channels));
    if (p->reads_x) return reading;
    return reading +
           lines * (rates_of(task)->row / 2 + (double)vectors * move_cycles(task, step, p->groups * p->channels)) +
           2 * rates_of(task)->row * (double)team->items *
               (double)(window->strands * ceil_div(form->channels, p->channels)) +
           lt_cpu_fetch_cycles(task, team, lines * line_bytes, 4.0 * (double)team->floats);
}

static double band_cycles(const struct task *task, const struct planar *p) {
    const struct form *form = &task->form;
    const struct team *team = &p->job.team;
    const struct window *window = &p->window;
    const struct kernels *kernels = machine_of(task)->kernels;
    const double lanes = (double)kernels->lanes, band = (double)p->band,
                 passes = (double)ceil_div(form->channels, p->channels);
    const double terms = (double)(form->channels * form->taps),
                 vectors = (double)ceil_div(window->height * p->sum_row_pitch, kernels->lanes);
    const double tiles = ceil(vectors / (double)planar_vectors(p->band, kernels->panel)), across = vectors / tiles;
    /* A load that straddles two cache lines costs more. */
    const double straddling = window->axis[WIDTH].taps > 1 ? rates_of(task)->straddle * lanes / MAX_LANES : 0;
    const double tile = lt_cpu_tile_cycles(task, band, across, band + across * (1 + straddling) + 1, terms / passes);
    const double bytes = 4.0 * (double)(p->channels * window->strands) * (double)p->strand_pitch;
    /* Rows of x that are a multiple of a large power of two apart share few cache sets. */
    const double crowding =
        p->reads_x ? fmax((double)gcd64(4 * p->channel_pitch, 1 << 16) / (4 * across * lanes), 1) : 1;
    const double fetch = lt_cpu_fetch_cycles(task, team, bytes * passes, bytes * crowding) +
                         lt_cpu_fetch_cycles(task, team, 4 * terms * band, 4 * terms * (double)form->rows + bytes);
    return lt_cpu_overlapped(task, passes * (rates_of(task)->row + tiles * tile), fetch);
}

/* `lines` counts the rows of tiles of one filter. */
static double store_cycles(const struct task *task, const struct planar *p, double lines) {
    const struct form *form = &task->form;
    const struct team *team = &p->job.team;
    const struct rates *rates = rates_of(task);
    const int64_t vectors = ceil_div(p->window.width, machine_of(task)->kernels->lanes);
    const int64_t filters = ceil_div(is_banded(form, p) ? p->band : p->groups * p->rows, form->phases);
    const double writing =
        lt_cpu_tensor_cycles(task, team, rates->writing * (double)task->shape.y_bytes,
                             run_bytes(task, &p->window, p->window.width, filters, task->problem.out_channels));
    if (p->writes_y) return writing;
    const bool scattered = form->axis[WIDTH].phases * form->y.axis[WIDTH] > 1;
    const double move = move_cycles(task, scattered ? INT32_MAX : 1, filters);
    return writing + lines * ((double)vectors * move + rates->row / 4) +
           lt_cpu_fetch_cycles(task, team, lines * 4 * (double)p->window.width, 4.0 * (double)team->floats) +
           (p->groups == 1 ? 2 * rates->row * lines / (double)(p->window.height * p->band) : 0);
}

static double cycles_of(const struct task *task, const struct planar *p) {
    const struct form *form = &task->form;
    const double tiles = (double)(p->tiles * form->groups), items = tiles * (double)p->splits,
                 rows = tiles * (double)form->rows;
    const double loads = p->channels < form->channels ? items : lt_cpu_first_visits(&p->job.team, tiles, items);
    return load_cycles(task, p, loads * (double)form->channels) + rows / (double)p->band * band_cycles(task, p) +
           store_cycles(task, p, rows * (double)p->window.height);
}

static void offer_one(const struct task *task, enum planar_method method, int64_t filters, int64_t channels,
                      struct offer *offer, struct offers *offers) {
    offer->knob[KNOB_FILTERS] = (int32_t)min64(filters, INT32_MAX);
    offer->knob[KNOB_CHANNELS] = (int32_t)channels;
    if (method == PLANAR_IN_PLACE && channels < task->form.channels) return;
    if (!task_admits(task, offer->knob, sizeof offer->knob)) return;
    const struct planar p = lay_out(task, method, offer->knob);
    const int64_t threads = p.job.team.threads;
    /* With the whole window at hand, splitting the rows serves only to feed more threads. */
    if (channels < task->form.channels || p.splits == 1 || (threads > 1 && p.job.team.items < 8 * threads * p.splits))
        lt_cpu_offer(task, &p.job.team, cycles_of(task, &p), offer, offers);
}

static void offer_tile(const struct task *task, enum planar_method method, struct offer *offer, struct offers *offers) {
    enum { MOST_ROWS = 256 };
    const struct form *form = &task->form;
    for (int64_t rows = 0; (rows = lt_cpu_next_size(form->rows, band_of(form), rows));) {
        offer_one(task, method, min64(rows, form->rows), form->channels, offer, offers);
        if (rows >= form->rows || rows >= MOST_ROWS)
            for (int64_t channels = 1; channels < form->channels; channels *= 4)
                offer_one(task, method, min64(rows, form->rows), channels, offer, offers);
    }
    for (int64_t groups = 1; (groups = lt_cpu_next_size(form->groups, 1, groups)) && groups * form->rows <= MOST_ROWS;)
        offer_one(task, method, groups * form->rows, form->channels, offer, offers);
}

void lt_cpu_offer_planar(const struct task *task, enum planar_method method, int32_t variant, struct offers *offers) {
    enum { MOST_POSITIONS = 8192 };
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    const int64_t floats = saturating_mul(saturating_mul(form->groups, form->rows), form->channels * form->taps);
    struct offer offer = {.knob[KNOB_VARIANT] = variant, .packing = {pack, lt_cpu_packed_bytes(task, floats)}};
    for (struct shape shape = {0}; lt_cpu_next_shape(task, lanes, 1, MOST_POSITIONS, &shape);) {
        if (method == PLANAR_IN_PLACE && !can_read_x(task, &shape)) continue;
        set_shape(&offer, &shape);
        offer_tile(task, method, &offer, offers);
    }
}

lathe_status lt_cpu_prepare_planar(struct lathe_plan *plan, enum planar_method method) {
    *(struct planar *)plan->state = lay_out(&plan->task, method, plan->offer.knob);
    return lt_ok();
}
