/* Finishes sums (bias, residual, activation, rounding) and writes them to y. */
#include "cpu/kernels/sink.h"

/* Walks along a row of blocked sums in y's order. */
struct cursor {
    const float *position;
    int64_t phase;
};

INLINE const float *advance(struct cursor *cursor, int64_t phases, int64_t phase_pitch) {
    const float *at = cursor->position + cursor->phase * phase_pitch;
    if (phases == 1 || ++cursor->phase == phases) {
        cursor->phase = 0;
        cursor->position += LANES;
    }
    return at;
}

static void copy_pixels(float *to, const struct box *given, const struct sums *sums) {
    const struct box box = *given;
    const int64_t whole = box.filters / LANES * LANES, pitch = sums->pitch;
    const vec last_bias = bias_of(box.bias, whole, box.filters);
    for (int64_t y = 0; y < box.rows; y++) {
        struct cursor cursor = {sums->data + y * sums->row_pitch, sums->skip};
        for (int64_t x = 0; x < box.pixels; x++) {
            const float *from = advance(&cursor, sums->phases, sums->phase_pitch);
            const int64_t index = box.first + y * box.row_stride + x * box.pixel_stride;
            for (int64_t f = 0; f < whole; f += LANES, from += pitch)
                store(to + index + f, box.bias ? load(from) + load(box.bias + f) : load(from));
            if (whole < box.filters) store_first(to + index + whole, load(from) + last_bias, box.filters - whole);
        }
    }
}

/* A few positions at a time, so that y is written nearly in order. */
static void finish_pixels(const struct sink *sink, const struct box *box, const struct sums *sums) {
    const int64_t phases = sums->phases, most = 2 * ABREAST;
    const struct outlet outlet = {sink, .bias = box->bias, .filters = box->filters,
                                  .pixel_stride = phases * box->pixel_stride};
    for (int64_t y = 0; y < box->rows; y++) {
        const int64_t row = box->first + y * box->row_stride;
        const int64_t each = box->pixels / phases, longer = box->pixels % phases;
        for (int64_t at = 0; at * phases < box->pixels; at += most) {
            struct cursor cursor = {sums->data + y * sums->row_pitch + at * LANES, sums->skip};
            for (int64_t x = 0; x < phases; x++) {
                const int64_t index = row + (at * phases + x) * box->pixel_stride,
                              pixels = min64(most, each + (x < longer) - at);
                prefetch_pixels(&outlet, index + most * outlet.pixel_stride, pixels);
                KERNEL(pour_pixels)(&outlet, index, advance(&cursor, phases, sums->phase_pitch), sums->pitch, pixels);
            }
        }
    }
}

struct square {
    int64_t index, filter_stride, phase_pitch;
    struct cursor cursor;
    vec bias;
};

INLINE void store_square(const struct sink *sink, bool bare, struct square *s, int64_t phases, int64_t filters,
                         int64_t pixels) {
    vec square[LANES];
    UNROLLED for (int x = 0; x < LANES; x++) {
        square[x] = x < pixels ? load(advance(&s->cursor, phases, s->phase_pitch)) + s->bias : splat(0);
    }
    transpose(square);
    int64_t index = s->index;
    UNROLLED for (int f = 0; f < LANES; f++, index += s->filter_stride) {
        if (bare && f < filters) store_first((float *)sink->y + index, square[f], pixels);
    }
    if (!bare) {
        /* With a residual, these are more streams than the processor follows. */
        const struct outlet ahead = {sink, .filters = 1, .pixel_stride = s->filter_stride};
        prefetch_pixels(&ahead, s->index + 4 * LANES, filters);
        pour_registers(sink, square, LANES, filters, s->index, s->filter_stride, pixels, splat(-0.0F));
    }
    s->index += pixels;
}

INLINE void store_transposed(const struct sink *given, struct square s, int64_t phases, int64_t filters,
                             int64_t pixels) {
    const struct sink sink = *given;
    const bool bare = is_bare(&sink);
    if (bare && filters == LANES && phases == 1)
        for (; pixels >= LANES; pixels -= LANES) store_square(&sink, true, &s, 1, LANES, LANES);
    for (; pixels > 0; pixels -= LANES) {
        if (bare)
            store_square(&sink, true, &s, phases, filters, min64(LANES, pixels));
        else
            store_square(given, false, &s, phases, filters, min64(LANES, pixels));
    }
}

void KERNEL(store_blocked)(const struct sink *sink, const struct box *box, const struct sums *sums) {
    if (box->filter_stride == 1) {
        if (is_bare(sink))
            copy_pixels(sink->y, box, sums);
        else
            finish_pixels(sink, box, sums);
        return;
    }
    for (int64_t f = 0; f < box->filters; f += LANES)
        for (int64_t y = 0; y < box->rows; y++) {
            const struct square start = {box->first + f * box->filter_stride + y * box->row_stride,
                                         box->filter_stride,
                                         sums->phase_pitch,
                                         {sums->data + f / LANES * sums->pitch + y * sums->row_pitch, sums->skip},
                                         bias_of(box->bias, f, box->filters)};
            store_transposed(sink, start, sums->phases, min64(LANES, box->filters - f), box->pixels);
        }
}

INLINE void store_row(const struct sink *sink, const float *from, int64_t index, int64_t step, int64_t pixels,
                      vec bias) {
    const int64_t whole = pixels / LANES * LANES;
    if (step > 1) {
        for (int64_t x = 0; x < pixels; x += LANES)
            KERNEL(pour_scattered)(sink, load(from + x) + bias, index + x * step, step, min64(LANES, pixels - x));
    } else if (is_bare(sink)) {
        float *to = (float *)sink->y + index;
        for (int64_t x = 0; x < whole; x += LANES) store(to + x, load(from + x) + bias);
        if (whole < pixels) store_first(to + whole, load(from + whole) + bias, pixels - whole);
    } else {
        if (whole) KERNEL(pour_series)(sink, from, whole / LANES, index, LANES, LANES, bias);
        if (whole < pixels) KERNEL(pour_series)(sink, from + whole, 1, index + whole, 0, pixels - whole, bias);
    }
}

static void store_rows(struct sink sink, struct box box, struct sums sums) {
    for (int64_t f = 0; f < box.filters; f++)
        for (int64_t y = 0; y < box.rows; y++)
            store_row(&sink, sums.data + f * sums.pitch + y * sums.row_pitch,
                      box.first + f * box.filter_stride + y * box.row_stride, box.pixel_stride, box.pixels,
                      splat(box.bias ? box.bias[f] : 0));
}

/* Into channels-last y. */
static void interleave_rows(const struct sink *sink, const struct box *box, const struct sums *sums) {
    for (int64_t y = 0; y < box->rows; y++)
        for (int64_t x = 0; x < box->pixels; x += LANES)
            for (int64_t f = 0; f < box->filters; f += LANES) {
                const int64_t filters = min64(LANES, box->filters - f), first = box->first + y * box->row_stride + f;
                const float *from = sums->data + f * sums->pitch + y * sums->row_pitch + x;
                const vec bias = bias_of(box->bias, f, box->filters);
                vec square[LANES];
                UNROLLED for (int i = 0; i < LANES; i++) square[i] =
                    i < filters ? load(from + i * sums->pitch) : splat(0);
                transpose(square);
                pour_registers(sink, square, LANES, min64(LANES, box->pixels - x), first + x * box->pixel_stride,
                               box->pixel_stride, filters, bias);
            }
}

void KERNEL(store_planar)(const struct sink *sink, const struct box *box, const struct sums *sums) {
    if (box->filter_stride == 1 && box->filters >= FEWEST_TO_TRANSPOSE)
        interleave_rows(sink, box, sums);
    else
        store_rows(*sink, *box, *sums);
}
