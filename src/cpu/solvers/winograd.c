/* Winograd's algorithm for kernels of any size, stride and dilation, nested over the height and the width.
 *
 * The strands of a window are convolutions of stride one, so they count as further channels; so do the taps of an axis
 * that is not transformed. A dilation of d is d interleaved signals, whose tiles together form a bundle.
 *
 * An item takes a block of tiles from x to y without leaving its thread's caches: it loads and transforms one block of
 * channels at a time, then for each panel of filters multiplies at every point, transforms back and stores. */
#include "base/arith.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/panels.h"
#include "cpu/solvers/lowerings.h"
#include "cpu/solvers/solvers.h"
#include "cpu/toom.h"

#include <math.h>

enum { KNOB_PLANES = KNOB_FILTERS + 1, KNOB_POINTS_Y, KNOB_POINTS_X };

/* What depends only on the kernel and the points, and so decides the packing. */
struct scheme {
    struct toom y, x;
    struct strands strands[AXES]; /* with the taps that a tile reaches */
    int64_t strand_count, points;
    struct panels panels; /* the terms are [point][chunk][strand][block][channel] */
    int64_t inputs;       /* strands times blocks */
};

struct winograd {
    struct job job;
    struct scheme scheme;
    struct window window;
    struct transform along_y, along_x;
    int64_t planes;          /* in one item, if a window covers a whole one: they run through the depth and the batch */
    int64_t tiles, blocks;   /* of the window's size, in one group; runs of `planes` of them */
    int64_t columns, splits; /* of one item; items of one block */
    int64_t tile_pitch;      /* inputs are [point][input][tile][lane], and products [column][point][tile][lane] */
    int64_t input_pitch, product_pitch, line_pitch, phase_pitch;
    int64_t offsets_at, inputs_at, products_at, window_at, lines_at; /* in scratch */
};

static bool make_scheme(const struct task *task, int64_t points_y, int64_t points_x, struct scheme *s) {
    const struct form_axis *axis = task->form.axis;
    struct strands *y = &s->strands[HEIGHT], *x = &s->strands[WIDTH];
    s->strands[DEPTH] = strand_for_each_tap(&axis[DEPTH]);
    *y = points_y > 1 ? lt_cpu_strands(&axis[HEIGHT]) : strand_for_each_tap(&axis[HEIGHT]);
    *x = points_x > 1 ? lt_cpu_strands(&axis[WIDTH]) : strand_for_each_tap(&axis[WIDTH]);
    s->y = lt_cpu_toom(points_y, y->taps, false);
    s->x = lt_cpu_toom(points_x, x->taps, true);
    if (!s->y.outputs || !s->x.outputs) return false;
    y->taps = toom_reach(&s->y);
    x->taps = toom_reach(&s->x);
    s->strand_count = s->strands[DEPTH].count * y->count * x->count;
    s->points = points_y * points_x;
    s->panels = lt_cpu_panels(task);
    s->inputs = s->strand_count * s->panels.blocks;
    s->panels.terms = s->points * s->x.chunks * s->inputs * s->panels.depth;
    return true;
}

/* ---- Weights ---- */

struct arrangement {
    const struct form *form;
    struct scheme scheme;
    const struct kernels *kernels;
    struct weight_transform transform;
};

/* Transforms one chunk of one strand of a channel's kernel[tap][lane], or of zeros if that is NULL. */
static void transform_kernel_part(const struct arrangement *a, const float *kernel, int64_t strand, int64_t chunk,
                                  float *terms, int64_t point_pitch) {
    const struct scheme *s = &a->scheme;
    const int64_t height = a->form->axis[HEIGHT].taps, width = a->form->axis[WIDTH].taps, lanes = s->panels.lanes;
    const int64_t step_x = s->strands[WIDTH].count, step_y = s->strands[HEIGHT].count;
    const int64_t first_x = take_digit(&strand, step_x) + chunk * s->x.outputs * step_x;
    const int64_t first_y = take_digit(&strand, step_y), z = strand;
    const int64_t end_x = chunk + 1 < s->x.chunks ? min64(width, first_x + s->x.outputs * step_x) : width;
    const int64_t rows = kernel ? ceil_div(max64(height - first_y, 0), step_y) : 0;
    const int64_t columns = ceil_div(max64(end_x - first_x, 0), step_x);
    const float *first = kernel ? kernel + ((z * height + first_y) * width + first_x) * lanes : NULL;
    a->kernels->transform_weights(&a->transform, first, rows, columns, terms, point_pitch);
}

static void arrange(const void *context, const float *row, float *terms, int64_t pitch) {
    const struct arrangement *a = context;
    const struct scheme *s = &a->scheme;
    for (int64_t chunk = 0; chunk < s->x.chunks; chunk++)
        for (int64_t strand = 0; strand < s->strand_count; strand++)
            for (int64_t c = 0; c < s->panels.blocks * s->panels.depth; c++, terms += pitch)
                transform_kernel_part(a, c < a->form->channels ? row + c * a->form->taps * s->panels.lanes : NULL,
                                      strand, chunk, terms, s->panels.terms / s->points * pitch);
}

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    struct arrangement a = {&task->form, .kernels = machine_of(task)->kernels};
    (void)make_scheme(task, packing->parameter[0], packing->parameter[1], &a.scheme);
    const struct scheme *s = &a.scheme;
    a.transform = (struct weight_transform){
        s->y.points, s->x.points, .row_pitch = s->strands[HEIGHT].count * task->form.axis[WIDTH].taps * s->panels.lanes,
        .tap_pitch = s->strands[WIDTH].count * s->panels.lanes};
    lt_cpu_toom_weights(&s->y, a.transform.along_y);
    lt_cpu_toom_weights(&s->x, a.transform.along_x);
    return lt_cpu_pack_panels(task, &a.scheme.panels, arrange, &a, w, lt_cpu_pack_bias(task, bias, packed));
}

/* ---- Running ---- */

/* The tiles of one item. Along each axis they are numbered bundle by bundle. */
struct block {
    int64_t first, planes; /* as lt_cpu_place numbers them */
    int64_t bundles_y, bundles_x;
    int64_t row_pitch; /* in floats, with the tiles that only later chunks read */
};

/* The sweep along the width over `rows` lines, between pixels and tiles. Its steps are for the caller to set. */
static struct sweep sweep_along_x(const struct winograd *w, int64_t bundles, int64_t rows, struct side pixels,
                                  struct side tiles, bool input) {
    const int64_t lanes = w->scheme.panels.lanes, hop = w->scheme.strands[WIDTH].hop;
    pixels.step = hop * lanes;
    pixels.pitch[0] = w->scheme.x.outputs * hop * lanes;
    tiles.pitch[0] = hop * lanes;
    pixels.pitch[1] = tiles.pitch[1] = lanes;
    return (struct sweep){{bundles, hop, rows}, input ? pixels : tiles, input ? tiles : pixels};
}

/* The first row of the window that a row of tiles reads, or of the output that it writes. */
static int64_t first_row(const struct scheme *s, int64_t tile_row) {
    const int64_t hop = s->strands[HEIGHT].hop;
    return hop == 1 ? tile_row * s->y.outputs : tile_row / hop * hop * s->y.outputs + tile_row % hop;
}

static void transform_window(const struct worker *worker, const struct block *block, float *inputs) {
    const struct winograd *w = worker->state;
    const struct scheme *s = &w->scheme;
    const int64_t lanes = s->panels.lanes, hop = s->strands[HEIGHT].hop, row_pitch = w->window.columns * lanes;
    for (int64_t row = 0; row < block->bundles_y * hop; row++) {
        struct side pixels = {worker->scratch + w->window_at + first_row(s, row) * row_pitch, hop * row_pitch, {lanes}};
        if (s->y.points > 1) {
            const struct side lines = {worker->scratch + w->lines_at, w->line_pitch, {lanes}};
            worker->kernels->transform_input(&w->along_y, &(struct sweep){{w->window.columns, 1, 1}, pixels, lines});
            pixels = (struct side){lines.data, .pitch[2] = w->line_pitch};
        }
        const struct side tiles = {inputs + row * block->row_pitch, w->input_pitch,
                                   .pitch[2] = s->x.points * w->input_pitch};
        const struct sweep sweep =
            sweep_along_x(w, block->bundles_x + s->x.chunks - 1, s->y.points, pixels, tiles, true);
        worker->kernels->transform_input(&w->along_x, &sweep);
    }
}

static void transform_inputs(const struct worker *worker, const struct block *block) {
    const struct winograd *w = worker->state;
    const struct scheme *s = &w->scheme;
    const struct form *form = &worker->task->form;
    const int64_t depth = s->panels.depth, rows = block->bundles_y * s->strands[HEIGHT].hop;
    const struct blocks to = {worker->scratch + w->window_at, 1, depth, 0, s->panels.lanes};
    for (int64_t plane = 0; plane < block->planes; plane++) {
        struct place place = lt_cpu_place(form, w->window.height, w->window.width, block->first + plane);
        place.height = rows * s->y.outputs;
        float *inputs = worker->scratch + w->inputs_at + plane * rows * block->row_pitch;
        for (int64_t b = 0; b < s->panels.blocks; b++)
            for (int64_t strand = 0; strand < s->strand_count; strand++) {
                const struct patch patch =
                    lt_cpu_patch(worker, &w->window, &place, strand, b * depth, form->channels - b * depth);
                worker->kernels->load_blocked(&patch, &to);
                transform_window(worker, block, inputs + (strand * s->panels.blocks + b) * w->tile_pitch);
            }
    }
}

static void multiply_panel(const struct worker *worker, const struct block *block, int64_t group, int64_t column,
                           float *products) {
    const struct winograd *w = worker->state;
    const struct scheme *s = &w->scheme;
    const int64_t rows = block->planes * block->bundles_y * s->strands[HEIGHT].hop;
    const int64_t across = block->bundles_x * s->strands[WIDTH].hop;
    struct blocked_product product = {.w = (const float *)worker->w + panel_start(&s->panels, group, column),
                                      .offset = (const int32_t *)(worker->scratch + w->offsets_at),
                                      .segments = s->x.chunks * s->inputs,
                                      .depth = s->panels.depth,
                                      .runs = s->x.chunks > 1 ? rows : 1,
                                      .length = s->x.chunks > 1 ? across : rows * across,
                                      .x_run_pitch = block->row_pitch,
                                      .sum_run_pitch = block->row_pitch,
                                      .vectors = min64(s->panels.width, s->panels.columns - column),
                                      .sum_pitch = w->product_pitch};
    for (int64_t point = 0; point < s->points; point++) {
        product.x = worker->scratch + w->inputs_at + point * w->input_pitch;
        product.sums = products + point * w->tile_pitch;
        worker->kernels->multiply_blocked(&product);
        product.w += product.segments * product.depth * product.vectors * s->panels.lanes;
    }
}

/* Turns one row of tiles of one column into the rows of sums that start at `sums`. */
static void transform_products(const struct worker *worker, const struct block *block, float *products, float *sums) {
    const struct winograd *w = worker->state;
    const struct scheme *s = &w->scheme;
    const int64_t lanes = s->panels.lanes, hop = s->strands[HEIGHT].hop;
    const struct side tiles = {products, w->tile_pitch, .pitch[2] = s->x.points * w->tile_pitch};
    const struct side lines = {s->y.points > 1 ? worker->scratch + w->lines_at : sums, .pitch[2] = w->line_pitch};
    const struct sweep sweep = sweep_along_x(w, block->bundles_x, s->y.points, lines, tiles, false);
    worker->kernels->transform_output(&w->along_x, &sweep);
    if (s->y.points == 1) return;
    const int64_t pixels = block->bundles_x * s->strands[WIDTH].hop * s->x.outputs;
    worker->kernels->transform_output(
        &w->along_y,
        &(struct sweep){{pixels, 1, 1}, {lines.data, w->line_pitch, {lanes}}, {sums, hop * w->line_pitch, {lanes}}});
}

/* A bundle of rows at a time, so that the sums are still in the first cache when they are stored. */
static void store_slab(const struct worker *worker, const struct block *block, int64_t slab, int64_t columns) {
    const struct winograd *w = worker->state;
    const struct scheme *s = &w->scheme;
    const struct form *form = &worker->task->form;
    const int64_t hop = s->strands[HEIGHT].hop, height = hop * s->y.outputs, phases = form->axis[WIDTH].phases;
    float *sums = worker->scratch + w->window_at;
    for (int64_t plane = 0; plane < block->planes; plane++) {
        const struct place whole = lt_cpu_place(form, w->window.height, w->window.width, block->first + plane);
        for (int64_t c = 0; c < columns; c += phases)
            for (int64_t bundle = 0; bundle < block->bundles_y; bundle++) {
                float *products = worker->scratch + w->products_at + c * w->product_pitch +
                                  (plane * block->bundles_y + bundle) * hop * block->row_pitch;
                for (int64_t phase = 0; phase < phases; phase++)
                    for (int64_t row = 0; row < hop; row++)
                        transform_products(worker, block, products + phase * w->product_pitch + row * block->row_pitch,
                                           sums + phase * w->phase_pitch + row * w->line_pitch);
                struct place place = whole;
                place.origin[HEIGHT] += bundle * height;
                place.height = min64(height, whole.height - bundle * height);
                lt_cpu_store_columns(worker, &place, slab + c, phases, form->filters, sums, w->phase_pitch,
                                     w->line_pitch);
            }
    }
}

static void list_offsets(const struct winograd *w, int32_t *offset) {
    const struct scheme *s = &w->scheme;
    for (int64_t chunk = 0; chunk < s->x.chunks; chunk++)
        for (int64_t input = 0; input < s->inputs; input++)
            *offset++ = (int32_t)(input * w->tile_pitch + chunk * s->strands[WIDTH].hop * s->panels.lanes);
}

static void run(const struct worker *worker, int64_t item) {
    const struct winograd *w = worker->state;
    const struct scheme *s = &w->scheme;
    const int64_t number = item / w->splits, group = number / w->blocks, tile = number % w->blocks * w->planes;
    struct block block = {group * w->tiles + tile, min64(w->planes, w->tiles - tile)};
    const struct place place = lt_cpu_place(&worker->task->form, w->window.height, w->window.width, block.first);
    block.bundles_y = ceil_div(place.height, s->y.outputs * s->strands[HEIGHT].hop);
    block.bundles_x = ceil_div(place.width, s->x.outputs * s->strands[WIDTH].hop);
    block.row_pitch = (block.bundles_x + s->x.chunks - 1) * s->strands[WIDTH].hop * s->panels.lanes;

    if (worker->previous < 0) list_offsets(w, (int32_t *)(worker->scratch + w->offsets_at));
    if (worker->previous < 0 || worker->previous / w->splits != number) transform_inputs(worker, &block);
    const int64_t first = item % w->splits * w->columns, end = min64(first + w->columns, s->panels.columns);
    for (int64_t slab = first; slab < end; slab += s->panels.slab) {
        const int64_t columns = min64(s->panels.slab, end - slab);
        for (int64_t c = 0; c < columns; c += s->panels.width)
            multiply_panel(worker, &block, group, slab + c, worker->scratch + w->products_at + c * w->product_pitch);
        store_slab(worker, &block, slab, columns);
    }
}

/* ---- Planning ---- */

static void lay_out(const struct task *task, const int32_t *knob, struct winograd *w) {
    const struct scheme *s = &w->scheme;
    const int64_t lanes = s->panels.lanes;
    w->job = (struct job){{knob[KNOB_THREADS]}, run};
    w->window = lt_cpu_window_of(s->strands, knob[KNOB_HEIGHT], knob[KNOB_WIDTH]);
    w->planes = knob[KNOB_PLANES];
    w->tiles = lt_cpu_tile_count(&task->form, w->window.height, w->window.width);
    w->blocks = ceil_div(w->tiles, w->planes);
    w->columns = knob[KNOB_FILTERS] / lanes;
    w->splits = ceil_div(s->panels.columns, w->columns);
    const int64_t across = w->window.width / s->x.outputs + (s->x.chunks - 1) * s->strands[WIDTH].hop;
    w->tile_pitch = lt_cpu_odd_pitch(saturating_mul(w->planes * w->window.height / s->y.outputs, across * lanes));
    w->input_pitch = lt_cpu_odd_pitch(saturating_mul(s->inputs, w->tile_pitch));
    w->product_pitch = lt_cpu_odd_pitch(s->points * w->tile_pitch);
    w->line_pitch = lt_cpu_odd_pitch(w->window.columns * lanes);
    w->phase_pitch = lt_cpu_odd_pitch(s->strands[HEIGHT].hop * s->y.outputs * w->line_pitch);

    struct team *team = &w->job.team;
    team->items = task->form.groups * w->blocks * w->splits;
    w->offsets_at = lt_cpu_reserve(team, s->x.chunks * s->inputs);
    w->inputs_at = lt_cpu_reserve(team, s->points * w->input_pitch);
    w->products_at = lt_cpu_reserve(team, saturating_mul(s->panels.slab, w->product_pitch));
    /* The sums on their way out take the place of the window. */
    w->window_at =
        lt_cpu_reserve(team, max64(w->window.rows * w->line_pitch, task->form.axis[WIDTH].phases * w->phase_pitch));
    w->lines_at = lt_cpu_reserve(team, s->y.points * w->line_pitch);
}

/* For each transformed vector: once along the width and, on fewer vectors, along the height. */
static double transform_cycles(const struct task *task, const struct scheme *s) {
    const double along_x = (double)(s->x.points + 8) / 16,
                 along_y = s->y.points > 1 ? (double)(s->y.points + 8) / 16 : 0;
    return rates_of(task)->transform * (along_x + along_y * (double)s->x.outputs / (double)s->x.points);
}

static double cycles_of(const struct task *task, const struct winograd *w) {
    const struct scheme *s = &w->scheme;
    const struct panels *panels = &s->panels;
    const struct team *team = &w->job.team;
    const int64_t rows = w->planes * w->window.height / s->y.outputs, across = w->window.width / s->x.outputs;
    const int64_t width = min64(panels->width, panels->columns);
    const double vector = 4.0 * (double)panels->lanes, own = 4.0 * (double)team->floats;
    const double blocks = (double)team->items / (double)w->splits, count = (double)panels->columns / (double)width;
    const double loads = lt_cpu_first_visits(team, blocks, (double)team->items) * (double)panels->blocks;
    const double points = (double)s->points * (double)(rows * across); /* vectors of one input, or of one column */
    const double transform = points * transform_cycles(task, s) + 3 * rates_of(task)->row * (double)rows;
    const double weights = (double)panels->terms * (double)width * vector, inputs = (double)s->inputs * points * vector;
    const double staged = vector * (double)w->window.rows * (double)w->window.columns;

    const double input = lt_cpu_load_cycles(task, team, &w->window, loads * (double)w->planes, panels->depth) +
                         loads * (double)s->strand_count *
                             (transform + lt_cpu_fetch_cycles(task, team, points * vector, own + weights * count) +
                              lt_cpu_fetch_cycles(task, team, 2 * staged * (double)w->planes, 1.5 * staged));
    const bool chunked = s->x.chunks > 1;
    const double arithmetic =
        (double)s->points * lt_cpu_blocked_cycles(task, chunked ? rows : 1, chunked ? across : rows * across, width,
                                                  panels->terms / s->points, false);
    const double products = (double)width * points * vector;
    const double fetch = lt_cpu_fetch_cycles(task, team, weights, weights * count + own) +
                         lt_cpu_fetch_cycles(task, team, inputs + products, weights + own);
    const double columns = blocks * (double)panels->columns;
    const double output = columns * (transform + lt_cpu_fetch_cycles(task, team, points * vector, weights + own)) +
                          lt_cpu_store_cycles(task, team, &w->window, columns * (double)w->planes, panels->lanes);
    return input + blocks * count * lt_cpu_overlapped(task, arithmetic, fetch) + output;
}

static void offer_shapes(const struct task *task, struct winograd *w, struct offer *offer, struct offers *offers) {
    enum { MOST_TILES = 256, FEWEST_TILES = 8, MOST_FILTERS = 1 << 20 };
    const struct scheme *s = &w->scheme;
    const struct form *form = &task->form;
    const int64_t outputs = s->y.outputs * s->x.outputs, planes = form->batch * form->axis[DEPTH].out;
    const int64_t unit_y = s->y.outputs * s->strands[HEIGHT].hop, unit_x = s->x.outputs * s->strands[WIDTH].hop;
    for (struct shape shape = {0}; lt_cpu_next_shape(task, unit_x, unit_y, MOST_TILES * outputs, &shape);) {
        const bool whole = shape.height >= form->axis[HEIGHT].out && shape.width >= form->axis[WIDTH].out;
        const int64_t tiles = shape.height * shape.width / outputs;
        if (tiles < FEWEST_TILES && !whole) continue;
        set_shape(offer, &shape);
        for (int64_t p = 0; (p = lt_cpu_next_size(whole ? planes : 1, 1, p)) && p * tiles <= MOST_TILES;)
            for (int64_t columns = 0; (columns = lt_cpu_next_size(s->panels.columns, s->panels.slab, columns)) &&
                                      columns * s->panels.lanes <= MOST_FILTERS;) {
                /* Splitting the filters serves only to feed more threads. */
                const int64_t blocks = form->groups * lt_cpu_tile_count(form, shape.height, shape.width) / p;
                if (columns < s->panels.columns && (shape.threads == 1 || blocks >= 8 * shape.threads)) continue;
                offer->knob[KNOB_PLANES] = (int32_t)p;
                offer->knob[KNOB_FILTERS] = (int32_t)(columns * s->panels.lanes);
                if (!task_admits(task, offer->knob, sizeof offer->knob)) continue;
                lay_out(task, offer->knob, w);
                lt_cpu_offer(task, &w->job.team, cycles_of(task, w), offer, offers);
            }
    }
}

static const char *offer(const struct task *task, struct offers *offers) {
    if (task->problem.precision == LATHE_EXACT) return "rounds its transforms, which precision=exact forbids";
    const char *refusal = "saves no multiplications with this kernel";
    const struct form *form = &task->form;
    struct winograd w;
    const struct scheme *s = &w.scheme;
    for (int32_t y = 1; y <= MAX_POINTS; y++)
        for (int32_t x = 1; x <= MAX_POINTS && lt_cpu_toom_is_accurate(y, x); x++) {
            if (!make_scheme(task, y, x, &w.scheme)) continue;
            const double products = (double)s->points * (double)s->x.chunks * (double)s->strand_count;
            if (products > 0.9 * (double)form->taps * (double)(s->y.outputs * s->x.outputs)) continue;
            refusal = NULL;
            struct offer offer = {
                .knob = {[KNOB_POINTS_Y] = y, [KNOB_POINTS_X] = x},
                .packing = {pack,
                            lt_cpu_panels_bytes(task, &s->panels),
                            {y, x, (int32_t)form->axis[HEIGHT].taps, (int32_t)form->axis[WIDTH].taps}}};
            if (task_admits(task, offer.knob, sizeof offer.knob)) offer_shapes(task, &w, &offer, offers);
        }
    return refusal;
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct winograd *w = plan->state;
    (void)make_scheme(&plan->task, plan->offer.knob[KNOB_POINTS_Y], plan->offer.knob[KNOB_POINTS_X], &w->scheme);
    lay_out(&plan->task, plan->offer.knob, w);
    w->along_y = lt_cpu_toom_transform(&w->scheme.y);
    w->along_x = lt_cpu_toom_transform(&w->scheme.x);
    return lt_ok();
}

const struct solver lt_cpu_winograd = {
    .name = "winograd",
    .families = FAMILY_DENSE | FAMILY_TRANSPOSED,
    .knobs = {"threads", "height", "width", "filters", "planes", "points_y", "points_x"},
    .state_bytes = sizeof(struct winograd),
    .offer = offer,
    .prepare = prepare,
    .enqueue = lt_cpu_enqueue};
