/* Finishes sums (bias, residual, activation, rounding) and writes them to y. */
#include "cpu/kernels/sink.h"

static __attribute__((noinline)) void finish_any(const struct sink *sink, int64_t index, int64_t step, int64_t count,
                                                 vec value) {
    pour(sink, index, step, count, value);
}

/* Whether finishing is no more than a store. */
static bool is_bare(const struct sink *sink, int64_t step) {
    return sink->type == LATHE_F32 && step == 1 && !sink->residual && sink->activation == LATHE_NO_ACTIVATION;
}

INLINE void finish(const struct sink *sink, bool bare, int64_t index, int64_t step, int64_t count, vec value) {
    if (bare)
        store_first((float *)sink->y + index, value, count);
    else
        finish_any(sink, index, step, count, value);
}

INLINE vec bias_of(const struct box *box, int64_t filter) {
    return box->bias ? load_first(box->bias + filter, min64(LANES, box->filters - filter)) : splat(0);
}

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

static void store_channels_last(const struct sink *sink, const struct box *given, const struct sums *sums) {
    const struct box box = *given;
    const bool bare = is_bare(sink, 1);
    const int64_t whole = bare ? box.filters / LANES * LANES : 0, pitch = sums->pitch;
    float *to = sink->y;
    for (int64_t y = 0; y < box.rows; y++) {
        struct cursor cursor = {sums->data + y * sums->row_pitch, sums->skip};
        for (int64_t x = 0; x < box.pixels; x++) {
            const float *from = advance(&cursor, sums->phases, sums->phase_pitch);
            const int64_t index = box.first + y * box.row_stride + x * box.pixel_stride;
            int64_t f = 0;
            for (; f < whole; f += LANES, from += pitch)
                store(to + index + f, box.bias ? load(from) + load(box.bias + f) : load(from));
            for (; f < box.filters; f += LANES, from += pitch)
                finish(sink, bare, index + f, 1, min64(LANES, box.filters - f), load(from) + bias_of(&box, f));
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
        if (f < filters) finish(sink, bare, index, 1, pixels, square[f]);
    }
    s->index += pixels;
}

INLINE void store_transposed(const struct sink *given, struct square s, int64_t phases, int64_t filters,
                             int64_t pixels) {
    const struct sink sink = *given;
    const bool bare = is_bare(&sink, 1);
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
        store_channels_last(sink, box, sums);
        return;
    }
    for (int64_t f = 0; f < box->filters; f += LANES)
        for (int64_t y = 0; y < box->rows; y++) {
            const struct square start = {box->first + f * box->filter_stride + y * box->row_stride,
                                         box->filter_stride,
                                         sums->phase_pitch,
                                         {sums->data + f / LANES * sums->pitch + y * sums->row_pitch, sums->skip},
                                         bias_of(box, f)};
            store_transposed(sink, start, sums->phases, min64(LANES, box->filters - f), box->pixels);
        }
}

INLINE void store_rows(const struct sink *sink, bool bare, struct box box, struct sums sums) {
    for (int64_t f = 0; f < box.filters; f++) {
        const float bias = box.bias ? box.bias[f] : 0;
        for (int64_t y = 0; y < box.rows; y++) {
            const float *from = sums.data + f * sums.pitch + y * sums.row_pitch;
            const int64_t index = box.first + f * box.filter_stride + y * box.row_stride, step = box.pixel_stride;
            int64_t x = 0;
            for (; x + LANES <= box.pixels; x += LANES)
                finish(sink, bare, index + x * step, step, LANES, load(from + x) + bias);
            if (x < box.pixels) finish(sink, bare, index + x * step, step, box.pixels - x, load(from + x) + bias);
        }
    }
}

/* Into channels-last y. */
static void interleave_rows(const struct sink *sink, const struct box *box, const struct sums *sums) {
    const bool bare = is_bare(sink, 1);
    for (int64_t y = 0; y < box->rows; y++)
        for (int64_t x = 0; x < box->pixels; x += LANES)
            for (int64_t f = 0; f < box->filters; f += LANES) {
                const int64_t filters = min64(LANES, box->filters - f), first = box->first + y * box->row_stride + f;
                const float *from = sums->data + f * sums->pitch + y * sums->row_pitch + x;
                const vec bias = bias_of(box, f);
                vec square[LANES];
                UNROLLED for (int i = 0; i < LANES; i++) square[i] =
                    i < filters ? load(from + i * sums->pitch) : splat(0);
                transpose(square);
                for (int64_t i = 0; i < min64(LANES, box->pixels - x); i++)
                    finish(sink, bare, first + (x + i) * box->pixel_stride, 1, filters, square[i] + bias);
            }
}

void KERNEL(store_planar)(const struct sink *sink, const struct box *box, const struct sums *sums) {
    if (box->filter_stride == 1 && box->filters >= FEWEST_TO_TRANSPOSE)
        interleave_rows(sink, box, sums);
    else if (is_bare(sink, box->pixel_stride))
        store_rows(&(struct sink){sink->y}, true, *box, *sums);
    else
        store_rows(sink, false, *box, *sums);
}
