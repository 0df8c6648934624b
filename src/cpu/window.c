#include "cpu/window.h"

#include "base/arith.h"
#include "base/number.h"

struct strands lt_cpu_strands(const struct form_axis *axis) {
    const int64_t common = gcd64(axis->stride, axis->dilation), period = axis->stride / common;
    if (period >= axis->taps) return strand_for_each_tap(axis);
    return (struct strands){period, ceil_div(axis->taps, period), axis->dilation / common};
}

static int64_t strand_length(struct strands strands, int64_t tile) { return tile + (strands.taps - 1) * strands.hop; }

struct window lt_cpu_window_of(const struct strands strands[AXES], int64_t height, int64_t width) {
    return (struct window){.height = height,
                           .width = width,
                           .axis = {strands[DEPTH], strands[HEIGHT], strands[WIDTH]},
                           .strands = strands[DEPTH].count * strands[HEIGHT].count * strands[WIDTH].count,
                           .rows = strand_length(strands[HEIGHT], height),
                           .columns = strand_length(strands[WIDTH], width)};
}

struct window lt_cpu_window(const struct form *form, int64_t height, int64_t width, bool shared) {
    const int64_t tile[AXES] = {1, height, width};
    struct strands strands[AXES];
    for (int a = 0; a < AXES; a++) {
        const struct form_axis *axis = &form->axis[a];
        const struct strands fewest = lt_cpu_strands(axis);
        const bool smaller = saturating_mul(fewest.count, strand_length(fewest, tile[a])) <= axis->taps * tile[a];
        strands[a] = shared && smaller && a != DEPTH ? fewest : strand_for_each_tap(axis);
    }
    return lt_cpu_window_of(strands, height, width);
}

void lt_cpu_list_taps(const struct form *form, const struct window *window, int64_t strand_pitch, int64_t row_pitch,
                      int64_t pixel_pitch, int32_t *offset) {
    offset[0] = 0;
    /* Each axis repeats the list so far, once for each of its further taps. */
    for (int64_t a = WIDTH, listed = 1; a >= DEPTH; listed *= form->axis[a--].taps) {
        const struct strands *strands = &window->axis[a];
        const int64_t hop = strands->hop * (a == WIDTH ? pixel_pitch : row_pitch);
        for (int64_t t = 1; t < form->axis[a].taps; t++) {
            const int64_t start = t % strands->count * strand_pitch + t / strands->count * hop;
            for (int64_t i = 0; i < listed; i++) offset[t * listed + i] = (int32_t)(offset[i] + start);
        }
        strand_pitch *= strands->count;
    }
}

int64_t lt_cpu_tile_count(const struct form *form, int64_t height, int64_t width) {
    const struct form_axis *axis = form->axis;
    return form->batch * axis[DEPTH].out * ceil_div(axis[HEIGHT].out, height) * ceil_div(axis[WIDTH].out, width);
}

struct place lt_cpu_place(const struct form *form, int64_t height, int64_t width, int64_t tile) {
    const struct form_axis *axis = form->axis;
    struct place place;
    place.origin[WIDTH] = take_digit(&tile, ceil_div(axis[WIDTH].out, width)) * width;
    place.origin[HEIGHT] = take_digit(&tile, ceil_div(axis[HEIGHT].out, height)) * height;
    place.origin[DEPTH] = take_digit(&tile, axis[DEPTH].out);
    place.image = take_digit(&tile, form->batch);
    place.group = tile;
    place.height = min64(height, axis[HEIGHT].out - place.origin[HEIGHT]);
    place.width = min64(width, axis[WIDTH].out - place.origin[WIDTH]);
    return place;
}

struct patch lt_cpu_patch(const struct worker *worker, const struct window *window, const struct place *place,
                          int64_t strand, int64_t channel, int64_t channels) {
    const struct form *form = &worker->task->form;
    const int64_t count[AXES] = {1, window->rows - window->height + place->height, window->columns};
    struct span span[AXES];
    for (int a = WIDTH; a >= DEPTH; a--) {
        const struct form_axis *axis = &form->axis[a];
        const int64_t tap = strand ? take_digit(&strand, window->axis[a].count) : 0;
        span[a] = (struct span){place->origin[a] * axis->stride + tap * axis->dilation - axis->pad, axis->stride,
                                count[a], axis->in, form->x.axis[a]};
    }
    const enum lathe_type type = worker->task->problem.x_type;
    const int64_t z = form_source(form->pad_mode, span[DEPTH].first, span[DEPTH].size);
    const int64_t first = place->image * form->x.batch + place->group * form->x.group + channel * form->x.channel +
                          z * span[DEPTH].stride;
    return (struct patch){.data = z < 0 ? NULL : (const char *)worker->x + first * type_bytes(type),
                          .type = type,
                          .pad_mode = form->pad_mode,
                          .channels = channels,
                          .channel_stride = form->x.channel,
                          .y = span[HEIGHT],
                          .x = span[WIDTH]};
}

void lt_cpu_load_window(const struct worker *worker, load_blocked_kernel *load, const struct window *window,
                        const struct place *place, int64_t channel, int64_t channels, int64_t strand_pitch,
                        const struct blocks *to) {
    struct blocks blocks = *to;
    for (int64_t strand = 0; strand < window->strands; strand++, blocks.data += strand_pitch) {
        const struct patch patch = lt_cpu_patch(worker, window, place, strand, channel, channels);
        load(&patch, &blocks);
    }
}

/* What survives cropping of the coordinates at, at + step... */
struct clip {
    int64_t skipped, count, at;
};

static struct clip clip_to(int64_t extent, int64_t at, int64_t step, int64_t count) {
    if (at >= 0 && at + (count - 1) * step < extent) return (struct clip){0, count, at};
    const int64_t skipped = ceil_div(max64(-at, 0), step), end = min64(count, ceil_div(max64(extent - at, 0), step));
    return (struct clip){skipped, max64(end - skipped, 0), at + skipped * step};
}

/* The box of y that a phase of a tile writes; if `interleaved`, together with the other phases of the width. Moves
 * `sums` past what is cropped. Returns false if that is everything. */
static bool box_of(const struct worker *worker, const struct place *place, int64_t filter, int64_t phase,
                   bool interleaved, struct box *box, struct sums *sums) {
    const struct form *form = &worker->task->form;
    const int64_t count[AXES] = {1, place->height, place->width};
    struct clip clip[AXES];
    int64_t step[AXES];
    box->first = place->image * form->y.batch + place->group * form->y.group + filter * form->y.channel;
    for (int a = WIDTH; a >= DEPTH; a--) {
        const struct form_axis *axis = &form->axis[a];
        const int64_t at =
            place->origin[a] * axis->phases + (phase ? take_digit(&phase, axis->phases) : 0) - axis->crop;
        const bool whole = interleaved && a == WIDTH;
        step[a] = whole ? 1 : axis->phases;
        clip[a] = clip_to(axis->extent, at, step[a], whole ? count[a] * axis->phases : count[a]);
        if (!clip[a].count) return false;
        box->first += clip[a].at * form->y.axis[a];
    }
    box->filter_stride = form->y.channel;
    box->rows = clip[HEIGHT].count;
    box->row_stride = step[HEIGHT] * form->y.axis[HEIGHT];
    box->pixels = clip[WIDTH].count;
    box->pixel_stride = step[WIDTH] * form->y.axis[WIDTH];
    box->bias = worker->bias ? worker->bias + place->group * form->bias_group_stride + filter : NULL;
    sums->data += clip[HEIGHT].skipped * sums->row_pitch + (interleaved ? 0 : clip[WIDTH].skipped);
    sums->skip = clip[WIDTH].skipped;
    return true;
}

void lt_cpu_store_columns(const struct worker *worker, const struct place *place, int64_t column, int64_t columns,
                          int64_t filters, const float *sums, int64_t column_pitch, int64_t row_pitch) {
    const struct form *form = &worker->task->form;
    const int64_t lanes = worker->kernels->lanes, phases = form->axis[WIDTH].phases;
    const int64_t step = form->phases == 1 ? columns : phases;
    for (int64_t c = 0; c < columns; c += step) {
        const int64_t filter = (column + c) / form->phases * lanes;
        struct box box = {.filters = min64(step / phases * lanes, filters - filter)};
        struct sums from = {sums + c * column_pitch, column_pitch, row_pitch, phases, column_pitch};
        if (!box_of(worker, place, filter, (column + c) % form->phases, true, &box, &from)) continue;
        /* Rows that follow each other on both sides are one row, which leaves fewer vectors half empty. */
        if (phases == 1 && row_pitch == box.pixels * lanes && box.row_stride == box.pixels * box.pixel_stride) {
            box.pixels *= box.rows;
            box.rows = 1;
        }
        worker->kernels->store_blocked(&worker->sink, &box, &from);
    }
}

void lt_cpu_store_rows(const struct worker *worker, const struct place *place, int64_t row, int64_t rows,
                       const float *sums, int64_t pitch, int64_t row_pitch) {
    const int64_t phases = worker->task->form.phases;
    for (int64_t r = 0; r < min64(rows, phases); r++) {
        struct box box = {.filters = ceil_div(rows - r, phases)};
        struct sums from = {sums + r * pitch, phases * pitch, row_pitch};
        if (box_of(worker, place, (row + r) / phases, (row + r) % phases, false, &box, &from))
            worker->kernels->store_planar(&worker->sink, &box, &from);
    }
}

int64_t lt_cpu_next_size(int64_t size, int64_t unit, int64_t previous) {
    if (previous >= size) return 0;
    const int64_t units = ceil_div(size, unit);
    int64_t smallest = units;
    /* 2, 3, 4, 6, 8, 12... parts, which the usual numbers of threads share evenly. */
    for (int64_t parts = 2; smallest > 1 && ceil_div(units, parts) * unit > previous;
         parts += parts % 3 ? parts / 2 : parts / 3)
        smallest = ceil_div(units, parts);
    return smallest * unit;
}

bool lt_cpu_next_shape(const struct task *task, int64_t width_unit, int64_t height_unit, int64_t most,
                       struct shape *shape) {
    const struct form_axis *axis = task->form.axis;
    /* Knobs count rows in 32 bits. Only the strides of a transposed convolution can make more. */
    if (saturating_mul(width_unit, height_unit) > most || task->form.rows > INT32_MAX) return false;
    if (shape->threads) {
        shape->height = lt_cpu_next_size(axis[HEIGHT].out, height_unit, shape->height);
        if (shape->height && shape->height * shape->width <= most) return true;
        shape->height = height_unit;
        shape->width = lt_cpu_next_size(axis[WIDTH].out, width_unit, shape->width);
        if (shape->width && shape->height * shape->width <= most) return true;
    }
    *shape = (struct shape){lt_cpu_next_threads(task, shape->threads), height_unit, width_unit};
    return shape->threads > 0;
}

int64_t lt_cpu_odd_pitch(int64_t floats) {
    const int64_t line = CACHE_LINE / sizeof(float);
    return (ceil_div(min64(floats, INT32_MAX), line) | 1) * line;
}
