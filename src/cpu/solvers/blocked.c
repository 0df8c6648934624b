/* Plain sums with filters across the lanes. An item copies the window of one tile into the blocked layout, and passes
 * panels of weights over it. A matmul is the case of one tap. */
#include "base/arith.h"
#include "base/number.h"
#include "base/quant.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/panels.h"
#include "cpu/solvers/lowerings.h"

#include <math.h>

struct blocked {
    struct job job;
    unsigned method;
    load_blocked_kernel *load;
    multiply_blocked_kernel *multiply;
    struct panels panels;    /* the terms are [tap][block][channel], or with runs [tap of the window][block][run] */
    struct window window;    /* stored as [block][strand][y][x][lane] */
    int64_t columns, splits; /* of one item; items of one tile */
    int64_t taps;            /* of the window */
    int64_t blocks;          /* in the window at one time: all of them, unless there is one tap */
    bool reads_x;            /* with no copy in between */
    bool writes_y;           /* likewise, where the whole of a tile reaches x */
    int64_t pixel_pitch, row_pitch, strand_pitch, block_pitch, sum_row_pitch, column_pitch;
    int64_t offsets_at, window_at, sums_at, extra_at; /* in scratch; the last is a panel, or col2im's columns */
};

_Static_assert(sizeof(struct blocked) <= LOWERING_STATE_BYTES, "the state has outgrown its room");

/* ---- Weights ---- */

enum { SLAB_FILTERS = 64 };

/* The form that the window serves. Runs leave it no taps along the width. */
static struct form window_form(const struct form *form, unsigned method) {
    struct form served = *form;
    if (method & BLOCKED_RUNS) {
        served.taps /= form->axis[WIDTH].taps;
        served.axis[WIDTH].taps = 1;
    }
    return served;
}

static int64_t channels_in_term(unsigned method) { return method & BLOCKED_PAIRS ? 2 : 1; }

static struct panels panels_of(const struct task *task, unsigned method) {
    struct panels panels = lt_cpu_panels(task);
    if (method & BLOCKED_RUNS) {
        const int64_t together = task->form.x.axis[WIDTH];
        panels.depth = task->form.axis[WIDTH].taps * together;
        panels.blocks = task->form.channels / together;
    }
    const int64_t terms = ceil_div(task->form.channels, channels_in_term(method));
    if (method & BLOCKED_PAIRS) {
        panels.blocks = ceil_div(terms, panels.lanes);
        panels.depth = ceil_div(terms, panels.blocks);
    }
    if (type_is_quantised(task->problem.w_type)) panels.depth = panels.lanes;
    if (method & BLOCKED_AMX) {
        panels.depth = panels.lanes;
        panels.blocks = round_up(panels.blocks, 2);
    }
    /* Channels-last y is written a slab at a time, and short runs of it miss the caches one by one. */
    if (task->form.y.channel == 1 && task->form.phases == 1)
        panels.slab = min64(SLAB_FILTERS / panels.lanes, panels.columns);
    panels.terms = window_form(&task->form, method).taps * panels.blocks * panels.depth;
    return panels;
}

struct arrangement {
    const struct form *form;
    struct panels panels;
};

static void arrange(const void *context, const float *row, float *terms, int64_t pitch) {
    const struct arrangement *a = context;
    const int64_t taps = a->form->taps, bytes = a->panels.lanes * (int64_t)sizeof *row;
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < a->panels.blocks * a->panels.depth; c++, terms += pitch) {
            if (c < a->form->channels)
                memcpy(terms, row + (c * taps + tap) * a->panels.lanes, bytes);
            else
                memset(terms, 0, bytes);
        }
}

static void arrange_runs(const void *context, const float *row, float *terms, int64_t pitch) {
    const struct arrangement *a = context;
    const int64_t taps = a->form->taps, across = a->form->axis[WIDTH].taps, lanes = a->panels.lanes;
    const int64_t together = a->form->x.axis[WIDTH];
    for (int64_t first = 0; first < taps; first += across)
        for (int64_t c = 0; c < a->form->channels; c += together)
            for (int64_t i = 0; i < a->panels.depth; i++, terms += pitch)
                memcpy(terms, row + ((c + i % together) * taps + first + i / together) * lanes, lanes * sizeof *row);
}

static void arrange_pairs(const void *context, const float *row, float *terms, int64_t pitch) {
    const struct arrangement *a = context;
    const int64_t taps = a->form->taps, channels = a->form->channels, lanes = a->panels.lanes;
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < 2 * a->panels.blocks * a->panels.depth; c += 2, terms += pitch)
            for (int64_t lane = 0, at = (c * taps + tap) * lanes; lane < lanes; lane++, at++)
                terms[lane] = f32_from_bits((c < channels ? f32_bits(row[at]) >> 16 : 0) |
                                            (c + 1 < channels ? f32_bits(row[at + taps * lanes]) : 0));
}

static void split_panel(const struct machine *machine, float *panel, int64_t segments, int64_t vectors) {
    const int64_t segment = machine->kernels->lanes * vectors * machine->kernels->lanes;
    for (int64_t s = 0; s < segments; s += 2)
        machine->amx->split(panel + s * segment, panel + (s + 1) * segment, segment);
}

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    const unsigned method = packing->parameter[0];
    const struct arrangement a = {&task->form, panels_of(task, method)};
    const struct panels *panels = &a.panels;
    float *weights = lt_cpu_pack_bias(task, bias, packed);
    arrange_function *order = method & BLOCKED_RUNS ? arrange_runs : method & BLOCKED_PAIRS ? arrange_pairs : arrange;
    TRY(lt_cpu_pack_panels(task, panels, order, &a, w, weights));
    if (method & BLOCKED_AMX)
        for (int64_t group = 0; group < task->form.groups; group++)
            for (int64_t column = 0; column < panels->columns; column += panels->width)
                split_panel(machine_of(task), weights + panel_start(panels, group, column),
                            panels->terms / panels->depth, min64(panels->width, panels->columns - column));
    return lt_ok();
}

/* Makes the part of a panel that starts at `term`, from a matmul's own w. */
static void make_panel(const struct worker *worker, int64_t group, int64_t column, int64_t term,
                       const struct blocked_product *product, float *panel) {
    const struct lathe_problem *p = &worker->task->problem;
    const int64_t lanes = worker->kernels->lanes, pitch = product->vectors * lanes;
    const int64_t row = group * p->m + column * lanes, rows = min64(pitch, p->m - column * lanes);
    const int64_t terms = product->segments * product->depth;
    if (!type_is_quantised(p->w_type)) {
        const bool pairs = ((const struct blocked *)worker->state)->method & BLOCKED_PAIRS;
        const int64_t length = pairs ? p->k / 2 : p->k;
        const struct patch patch = {.data = (const char *)worker->w + row * p->k * type_bytes(p->w_type),
                                    .type = pairs ? LATHE_F32 : p->w_type,
                                    .channels = rows,
                                    .channel_stride = length,
                                    .y = {0, 1, 1, 1, 1},
                                    .x = {term, 1, terms, length, 1}};
        worker->kernels->load_blocked(&patch, &(struct blocks){panel, product->vectors, lanes, lanes, pitch});
        return;
    }
    const struct quant_matrix matrix = quant_matrix_of(p, worker->w);
    for (int64_t r = 0; r < rows; r += lanes)
        worker->kernels->dequantise(&matrix, row + r, min64(lanes, rows - r), term, terms, panel + r, pitch);
}

/* ---- Running ---- */

static void load_window(const struct worker *worker, const struct place *place, int64_t block, int64_t blocks) {
    const struct blocked *b = worker->state;
    const struct form *form = &worker->task->form;
    const int64_t depth = b->panels.depth;
    struct blocks to = {worker->scratch + b->window_at, blocks, depth, b->block_pitch, b->panels.lanes};
    if (b->method & BLOCKED_RUNS) {
        for (int64_t strand = 0; strand < b->window.strands; strand++, to.data += b->strand_pitch) {
            const struct patch patch = lt_cpu_patch(worker, &b->window, place, strand, 0, form->channels);
            worker->kernels->load_runs(&patch, form->axis[WIDTH].taps, to.data, b->block_pitch, b->row_pitch);
        }
        return;
    }
    const int64_t channel = block * depth * channels_in_term(b->method);
    lt_cpu_load_window(worker, b->load, &b->window, place, channel, form->channels - channel, b->strand_pitch, &to);
    if (!(b->method & BLOCKED_AMX)) return;
    for (float *pair = worker->scratch + b->window_at; blocks > 0; blocks -= 2, pair += 2 * b->block_pitch)
        machine_of(worker->task)->amx->split(pair, pair + b->block_pitch, b->window.strands * b->strand_pitch);
}

static void list_offsets(const struct worker *worker, int32_t *offset) {
    const struct blocked *b = worker->state;
    const struct form form = window_form(&worker->task->form, b->method);
    lt_cpu_list_taps(&form, &b->window, b->strand_pitch, b->row_pitch, b->pixel_pitch, offset);
    /* From the end, since the list grows in place. */
    for (int64_t tap = b->taps - 1; tap >= 0; tap--)
        for (int64_t block = b->blocks - 1; block >= 0; block--)
            offset[tap * b->blocks + block] = (int32_t)(offset[tap] + block * b->block_pitch);
}

static void multiply_then_scatter(const struct worker *worker, const struct place *place, int64_t column,
                                  const struct blocked_product *whole) {
    const struct blocked *b = worker->state;
    const struct form *form = &worker->task->form;
    const int64_t lanes = b->panels.lanes, row_pitch = b->row_pitch;
    struct blocked_product product = *whole;
    product.segments = b->blocks;
    product.runs = 1;
    product.length = (b->window.rows - b->window.height + place->height) * b->window.columns;
    product.sums = worker->scratch + b->extra_at;
    product.sum_pitch = b->strand_pitch;
    memset(whole->sums, 0, whole->vectors * whole->sum_pitch * sizeof(float));
    for (int64_t tap = 0; tap < form->taps; tap++) {
        const int64_t start = whole->offset[tap * b->blocks], within = start % b->strand_pitch;
        product.x = whole->x + start - within;
        product.w = whole->w + tap * b->blocks * product.depth * product.vectors * lanes;
        worker->kernels->multiply_blocked(&product);
        for (int64_t v = 0; v < product.vectors; v++) {
            if (lt_form_kernel_index(form, (column + v) % form->phases, tap) < 0) continue;
            for (int64_t y = 0; y < place->height; y++) {
                const float *restrict from = product.sums + v * product.sum_pitch + within + y * row_pitch;
                float *restrict to = whole->sums + v * whole->sum_pitch + y * b->sum_row_pitch;
                for (int64_t i = 0; i < place->width * lanes; i++) to[i] += from[i];
            }
        }
    }
}

/* The positions of a tile, on one axis, that reach x. The others see only zeros, and need no multiplying. */
struct reach {
    int64_t first, count;
};

static struct reach reach_of(const struct worker *worker, const struct place *place, int a) {
    const struct form *form = &worker->task->form;
    const struct form_axis *axis = &form->axis[a];
    const int64_t size = a == WIDTH ? place->width : place->height;
    const unsigned method = ((const struct blocked *)worker->state)->method;
    if (form->pad_mode != LATHE_PAD_ZEROS || form->transposed || method & BLOCKED_AMX) return (struct reach){0, size};
    const int64_t first = ceil_div(max64(axis->pad - (axis->taps - 1) * axis->dilation, 0), axis->stride);
    const int64_t begin = clamp64(first - place->origin[a], 0, size);
    return (struct reach){begin, clamp64(ceil_div(axis->in + axis->pad, axis->stride) - place->origin[a], begin, size) -
                                     begin};
}

static struct outlet outlet_at(const struct worker *worker, const struct place *place, int64_t column,
                               int64_t vectors) {
    const struct form *form = &worker->task->form;
    const int64_t filter = column * worker->kernels->lanes;
    const int64_t filters = min64(vectors * worker->kernels->lanes, form->filters - filter);
    const bool as_they_are = sums_are_y(worker->task) && filters == vectors * worker->kernels->lanes;
    return (struct outlet){&worker->sink,
                           as_they_are ? NULL : worker->kernels->pour_pixels,
                           worker->bias ? worker->bias + place->group * form->bias_group_stride + filter : NULL,
                           element_at(&form->y, place) + filter,
                           filters,
                           form->y.axis[WIDTH],
                           form->y.axis[HEIGHT]};
}

static void read_in_place(const struct worker *worker, const struct place *place, struct blocked_product *product) {
    const struct form *form = &worker->task->form;
    const int64_t width = channels_in_term(((const struct blocked *)worker->state)->method);
    product->x = (const float *)worker->x + element_at(&form->x, place) / width;
    product->pixel_stride = form->x.axis[WIDTH] / width;
    product->x_is_far = true;
    product->segments = 1;
    product->depth = form->channels / width;
}

static void multiply_panel(const struct worker *worker, const struct place *place, const struct reach reach[AXES],
                           int64_t column, int64_t block, float *sums, bool to_y) {
    const struct reach y = reach[HEIGHT], x = reach[WIDTH];
    if (!y.count || !x.count) return;
    const struct blocked *b = worker->state;
    const struct panels *panels = &b->panels;
    /* AMX wants long runs, and so computes the gaps between rows as well. */
    const bool amx = b->method & BLOCKED_AMX, one_run = amx || x.count * b->pixel_pitch == b->row_pitch;
    struct blocked_product product = {
        .x = worker->scratch + b->window_at + y.first * b->row_pitch + x.first * b->pixel_pitch,
        .offset = (const int32_t *)(worker->scratch + b->offsets_at),
        .segments = b->taps * min64(b->blocks, panels->blocks - block),
        .depth = panels->depth,
        .runs = one_run ? 1 : y.count,
        .length = x.count + (one_run ? (y.count - 1) * b->window.columns : 0),
        .x_run_pitch = b->row_pitch,
        .sum_run_pitch = b->sum_row_pitch,
        .sums = sums + y.first * b->sum_row_pitch + x.first * panels->lanes,
        .vectors = min64(panels->width, panels->columns - column),
        .sum_pitch = b->column_pitch,
        .accumulate = block > 0,
        .pixel_stride = b->method & BLOCKED_RUNS ? b->pixel_pitch : 0,
    };
    if (to_y) product.outlet = outlet_at(worker, place, column, product.vectors);
    const int64_t term = block * panels->depth;
    if (b->method & BLOCKED_VERBATIM) {
        make_panel(worker, place->group, column, term, &product, worker->scratch + b->extra_at);
        if (amx)
            split_panel(machine_of(worker->task), worker->scratch + b->extra_at, product.segments, product.vectors);
        product.w = worker->scratch + b->extra_at;
    } else {
        product.w = (const float *)worker->w + panel_start(panels, place->group, column) +
                    term * product.vectors * panels->lanes;
    }
    if (b->reads_x) read_in_place(worker, place, &product);
    if (b->method & BLOCKED_COL2IM)
        multiply_then_scatter(worker, place, column, &product);
    else
        b->multiply(&product);
}

static void run(const struct worker *worker, int64_t item) {
    const struct blocked *b = worker->state;
    const struct form *form = &worker->task->form;
    const struct panels *panels = &b->panels;
    const int64_t tile = item / b->splits, first = item % b->splits * b->columns;
    const int64_t end = min64(first + b->columns, panels->columns);
    const struct place place = lt_cpu_place(form, b->window.height, b->window.width, tile);
    const bool one_pass = b->blocks == panels->blocks;
    const bool loaded = b->reads_x || (one_pass && worker->previous >= 0 && worker->previous / b->splits == tile);
    if (worker->previous < 0) list_offsets(worker, (int32_t *)(worker->scratch + b->offsets_at));
    const struct reach reach[AXES] = {[HEIGHT] = reach_of(worker, &place, HEIGHT), reach_of(worker, &place, WIDTH)};
    const bool all_reach = reach[HEIGHT].count == place.height && reach[WIDTH].count == place.width;
    if (!all_reach)
        memset(worker->scratch + b->sums_at, 0,
               (one_pass ? panels->slab : b->columns) * b->column_pitch * sizeof(float));
    for (int64_t block = 0; block < panels->blocks; block += b->blocks) {
        if (!loaded) load_window(worker, &place, block, min64(b->blocks, panels->blocks - block));
        for (int64_t slab = first; slab < end; slab += panels->slab) {
            const int64_t columns = min64(panels->slab, end - slab);
            float *sums = worker->scratch + b->sums_at + (one_pass ? 0 : slab - first) * b->column_pitch;
            const bool last = block + b->blocks >= panels->blocks;
            const bool to_y = last && b->writes_y && all_reach;
            for (int64_t c = 0; c < columns; c += panels->width)
                multiply_panel(worker, &place, reach, slab + c, block, sums + c * b->column_pitch, to_y);
            if (last && !to_y)
                lt_cpu_store_columns(worker, &place, slab, columns, form->filters, sums, b->column_pitch,
                                     b->sum_row_pitch);
        }
    }
}

/* ---- Planning ---- */

static struct blocked lay_out(const struct task *task, unsigned method, const int32_t *knob) {
    const struct form *form = &task->form;
    const struct form served = window_form(form, method);
    const struct machine *machine = machine_of(task);
    struct blocked b = {.job = {{knob[KNOB_THREADS]}, run},
                        .method = method,
                        .load = method & BLOCKED_PAIRS ? machine->pairs->load : machine->kernels->load_blocked,
                        .multiply = method & BLOCKED_PAIRS ? machine->pairs->multiply
                                    : method & BLOCKED_AMX ? machine->amx->multiply
                                                           : machine->kernels->multiply_blocked,
                        .panels = panels_of(task, method),
                        .window = lt_cpu_window(&served, knob[KNOB_HEIGHT], knob[KNOB_WIDTH], true),
                        .taps = served.taps};
    const int64_t lanes = b.panels.lanes;
    b.columns = knob[KNOB_FILTERS] / lanes;
    b.splits = ceil_div(b.panels.columns, b.columns);
    b.blocks =
        min64(round_up(ceil_div(knob[KNOB_CHANNELS], b.panels.depth * channels_in_term(method)), 2), b.panels.blocks);
    b.reads_x = !knob[KNOB_CHANNELS];
    if (method & BLOCKED_RUNS || b.reads_x) b.blocks = b.panels.blocks;
    b.pixel_pitch =
        method & BLOCKED_RUNS ? min64(saturating_mul(form->axis[WIDTH].stride, form->x.axis[WIDTH]), INT32_MAX) : lanes;
    b.row_pitch = b.window.columns * b.pixel_pitch + (method & BLOCKED_RUNS ? b.panels.depth + lanes : 0);
    b.strand_pitch = lt_cpu_odd_pitch(saturating_mul(b.window.rows, b.row_pitch));
    b.block_pitch = lt_cpu_odd_pitch(saturating_mul(b.window.strands, b.strand_pitch));
    const int64_t overhang = method & BLOCKED_AMX ? AMX_ROWS * lanes : 0;
    b.sum_row_pitch = (method & BLOCKED_AMX ? b.window.columns : b.window.width) * lanes;
    b.column_pitch = lt_cpu_odd_pitch(b.window.height * b.sum_row_pitch + overhang);
    /* Rows that are one run in the window must be one in y too. */
    b.writes_y = !form->transposed && form->y.channel == 1 && !(method & BLOCKED_AMX) &&
                 (b.window.height == 1 || b.window.width * b.pixel_pitch < b.row_pitch ||
                  b.window.width == form->axis[WIDTH].out);

    struct team *team = &b.job.team;
    team->items = form->groups * lt_cpu_tile_count(form, b.window.height, b.window.width) * b.splits;
    b.offsets_at = lt_cpu_reserve(team, b.taps * b.blocks);
    b.window_at = lt_cpu_reserve(team, b.reads_x ? 0 : b.blocks * b.block_pitch + overhang);
    b.sums_at = lt_cpu_reserve(team, (b.blocks == b.panels.blocks ? b.panels.slab : b.columns) * b.column_pitch);
    if (method & BLOCKED_VERBATIM) b.extra_at = lt_cpu_reserve(team, b.blocks * lanes * b.panels.width * lanes);
    if (method & BLOCKED_COL2IM) b.extra_at = lt_cpu_reserve(team, b.panels.width * b.strand_pitch);
    return b;
}

/* The arithmetic of one panel of `width` columns on one tile, with the making of the panel. */
static double panel_cycles(const struct task *task, const struct blocked *b, int64_t width) {
    const struct window *window = &b->window;
    const int64_t terms = b->panels.terms, taps = task->form.taps, positions = window->height * window->width;
    const enum lathe_type type = task->problem.w_type;
    const double making =
        !(b->method & BLOCKED_VERBATIM)
            ? 0
            : (double)terms * (double)width * lt_cpu_move_cycles(task, type_is_quantised(type) ? 4 : 1, true);
    if (b->method & BLOCKED_AMX) {
        /* Nothing fetches x ahead of the tile unit, and it reads the window again for each row of taps. */
        const double bytes = 4.0 * (double)(b->panels.blocks * b->block_pitch),
                     own = 4 * ((double)b->job.team.floats + (double)terms * (double)(width * b->panels.lanes));
        return making + lt_cpu_amx_cycles(task, (window->height - 1) * window->columns + window->width, width, terms) +
               lt_cpu_fetch_cycles(task, &b->job.team, bytes * (double)task->form.axis[HEIGHT].taps, own);
    }
    if (b->method & BLOCKED_COL2IM)
        return (double)taps *
               (lt_cpu_blocked_cycles(task, 1, window->rows * window->columns, width, terms / taps, false) +
                (double)width * (rates_of(task)->item + (double)(positions * b->panels.lanes) / 2));
    const int64_t runs = window->width * b->pixel_pitch == b->row_pitch ? 1 : window->height;
    const bool strided = b->reads_x || b->method & BLOCKED_RUNS;
    /* Each run is a loop of its own. */
    const int64_t starts = b->method & BLOCKED_RUNS ? positions * b->taps * b->panels.blocks / 4 : 0;
    const double product = b->method & BLOCKED_PAIRS ? rates_of(task)->pair_product : 1;
    return making + (double)starts +
           product * lt_cpu_blocked_cycles(task, runs, positions / runs, width, terms, strided);
}

/* `loads` counts whole windows. */
static double load_cycles(const struct task *task, const struct blocked *b, double loads) {
    const struct window *window = &b->window;
    const double blocks = loads * (double)b->panels.blocks;
    if (!(b->method & BLOCKED_RUNS))
        return lt_cpu_load_cycles(task, &b->job.team, window, blocks, b->blocks * b->panels.depth);
    const double rows = blocks * (double)window->strands * (double)window->rows, length = (double)b->row_pitch;
    return rows * (rates_of(task)->row + length / (double)b->panels.lanes * 2 * rates_of(task)->move) +
           lt_cpu_tensor_cycles(task, &b->job.team, 4 * rows * length, lt_cpu_run_bytes(task, window, b->row_pitch));
}

static double cycles_of(const struct task *task, const struct blocked *b) {
    const struct team *team = &b->job.team;
    const struct window *window = &b->window;
    const struct panels *panels = &b->panels;
    const int64_t width = min64(panels->width, panels->columns);
    const double items = (double)team->items, tiles = items / (double)b->splits;
    /* A tile's last item may be short. With fewer tiles than threads, the busiest thread has none of those. */
    const int64_t columns = tiles < (double)team->threads ? b->splits * b->columns : panels->columns;
    const double count = (double)columns / (double)width, passes = (double)ceil_div(panels->blocks, b->blocks);
    const double panel_bytes = 4.0 * (double)(width * panels->lanes), own = 4.0 * (double)team->floats;
    const double weights = (double)panels->terms * panel_bytes,
                 sums = (double)(window->height * window->width) * panel_bytes;

    const double storing =
        lt_cpu_store_cycles(task, team, window, tiles * (double)panels->columns, panels->slab * panels->lanes);
    /* A mat-vec's weights are in no cache. Nothing hides the reading of those that panels are made from. */
    const bool verbatim = b->method & BLOCKED_VERBATIM, once = task->family == FAMILY_MATVEC;
    const double footprint = once && !verbatim ? INFINITY : weights * count, w_bytes = (double)task->shape.w_bytes;
    const double reading = verbatim ? lt_cpu_fetch_cycles(task, team, w_bytes * tiles / (double)task->form.groups,
                                                          once ? INFINITY : w_bytes)
                                    : 0;
    if (b->reads_x) {
        /* Each tile of registers reads the whole panel, and each panel the whole tile of x. */
        const double x = (double)(window->width * panels->terms) * 4, far = (double)task->shape.x_bytes;
        const double rereads = (double)ceil_div(window->width, blocked_rows(width, panels->width, true));
        const double near = lt_cpu_fetch_cycles(task, team, weights, footprint + x) +
                            lt_cpu_fetch_cycles(task, team, weights * (rereads - 1), weights) +
                            lt_cpu_fetch_cycles(task, team, x, x + weights);
        return reading + storing + tiles * count * rates_of(task)->item +
               lt_cpu_overlapped(task, tiles * count * panel_cycles(task, b, width),
                                 tiles * count * near + lt_cpu_tensor_cycles(task, team, far, far));
    }
    const double loads = passes > 1 ? items : lt_cpu_first_visits(team, tiles, items);
    const double fetch =
        lt_cpu_fetch_cycles(task, team, weights, footprint + own) +
        lt_cpu_fetch_cycles(task, team, 4.0 * (double)(panels->blocks * b->block_pitch) + 2 * (passes - 1) * sums, own);
    return reading + load_cycles(task, b, loads) +
           tiles * count *
               (lt_cpu_overlapped(task, panel_cycles(task, b, width), fetch) + passes * rates_of(task)->item) +
           storing;
}

static void offer_one(const struct task *task, unsigned method, struct offer *offer, struct offers *offers) {
    if (!task_admits(task, offer->knob, sizeof offer->knob)) return;
    const struct blocked b = lay_out(task, method, offer->knob);
    /* With the whole window at hand, splitting the filters serves only to feed more threads. */
    const int64_t threads = b.job.team.threads, tiles = b.job.team.items / b.splits;
    if (b.blocks < b.panels.blocks || b.splits == 1 || (threads > 1 && tiles < 8 * threads))
        lt_cpu_offer(task, &b.job.team, cycles_of(task, &b), offer, offers);
}

/* With many filters the copy costs next to nothing, and makes x kinder to the caches. */
static bool may_read_x(const struct task *task, unsigned method) {
    enum { MOST_FILTERS = 256, MOST_CHANNELS = 16384 };
    const struct form *form = &task->form;
    const bool whole_terms = method & BLOCKED_PAIRS ? form->channels % 2 == 0 : task->problem.x_type == LATHE_F32;
    return whole_terms && !(method & BLOCKED_AMX) && !form->transposed && form_is_pointwise(form) &&
           form->x.channel == 1 && form->positions == form->axis[WIDTH].out && form->filters <= MOST_FILTERS &&
           form->channels <= MOST_CHANNELS;
}

/* Offers one tile with each way to split the filters and the channels. */
static void offer_tile(const struct task *task, unsigned method, struct offer *offer, struct offers *offers) {
    enum { FEWEST_CHANNELS = QUANTISED_UNIT, MOST_CHANNELS = 1024, MOST_FILTERS = 1 << 20 };
    const struct form *form = &task->form;
    const struct panels panels = panels_of(task, method);
    const bool divisible = form->taps == 1 && !(method & BLOCKED_COL2IM);
    for (int64_t columns = 0; (columns = lt_cpu_next_size(panels.columns, panels.slab, columns));) {
        if (columns * panels.lanes > max64(MOST_FILTERS, min64(panels.slab * panels.lanes, INT32_MAX))) break;
        offer->knob[KNOB_FILTERS] = (int32_t)(columns * panels.lanes);
        offer->knob[KNOB_CHANNELS] = 0;
        if (may_read_x(task, method)) offer_one(task, method, offer, offers);
        for (int64_t most = FEWEST_CHANNELS;; most *= 2) {
            const bool whole = !divisible || most > MOST_CHANNELS * channels_in_term(method) || most >= form->channels;
            offer->knob[KNOB_CHANNELS] = (int32_t)(whole ? form->channels : most);
            offer_one(task, method, offer, offers);
            if (whole) break;
        }
    }
}

void lt_cpu_offer_blocked(const struct task *task, unsigned method, int32_t variant, struct offers *offers) {
    enum { MOST_POSITIONS = 1024 };
    const struct form_axis *axis = task->form.axis;
    const struct panels panels = panels_of(task, method);
    struct offer offer = {.knob[KNOB_VARIANT] = variant,
                          .packing = {pack,
                                      lt_cpu_panels_bytes(task, &panels),
                                      {(int32_t)(method & (BLOCKED_AMX | BLOCKED_RUNS | BLOCKED_PAIRS)),
                                       method & BLOCKED_RUNS ? (int32_t)axis[WIDTH].taps : 0,
                                       method & BLOCKED_RUNS ? (int32_t)task->form.x.axis[WIDTH] : 0}}};
    if (method & BLOCKED_VERBATIM) offer.packing = lt_cpu_verbatim(task);
    const int64_t unit =
        min64(axis[WIDTH].out, task->form.x.channel == 1 && !(method & BLOCKED_AMX) ? PLANAR_ROWS : panels.lanes);
    for (struct shape shape = {0}; lt_cpu_next_shape(task, unit, 1, MOST_POSITIONS, &shape);) {
        set_shape(&offer, &shape);
        offer.knob[KNOB_WIDTH] = (int32_t)min64(shape.width, axis[WIDTH].out);
        offer_tile(task, method, &offer, offers);
    }
}

lathe_status lt_cpu_prepare_blocked(struct lathe_plan *plan, unsigned method) {
    *(struct blocked *)plan->state = lay_out(&plan->task, method, plan->offer.knob);
    return lt_ok();
}
