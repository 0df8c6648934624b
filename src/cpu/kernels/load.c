/* Copies a patch of x into scratch as f32, with its padding written out. */
#include "cpu/kernels/simd.h"
#include "problem/form.h"

/* The part [begin, end) of a span that needs no padding. */
struct inside {
    int64_t begin, end;
};

static struct inside inside_of(const struct span *span) {
    const int64_t before = max64(-span->first, 0), within = max64(span->size - span->first, 0);
    if (span->step == 1) return (struct inside){min64(before, span->count), min64(within, span->count)};
    return (struct inside){min64(ceil_div(before, span->step), span->count),
                           min64(ceil_div(within, span->step), span->count)};
}

/* The element offset of a span's i-th coordinate; negative for a zero. */
INLINE int64_t source_of(const struct patch *patch, const struct span *span, int64_t i) {
    return patch->data ? form_source(patch->pad_mode, span->first + i * span->step, span->size) * span->stride : -1;
}

static __attribute__((noinline)) vec load_any(const struct patch *patch, int64_t index, int64_t step, int64_t count) {
    return load_elements(patch->type, patch->data, index, step, count);
}

/* Pixels [begin, end) of a row, one at a time: for channels-last data, and for padding. */
static void copy_pixels(const struct patch *given, const struct blocks *blocks, int64_t row, int64_t begin, int64_t end,
                        float *to) {
    const struct patch patch = *given;
    const struct blocks b = *blocks;
    const bool dense = patch.type == LATHE_F32 && patch.channel_stride == 1;
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = source_of(&patch, &patch.x, x);
        for (int64_t block = 0, c = 0; block < b.count; block++, c += b.depth) {
            vec value = {0};
            if (column >= 0 && c < patch.channels) {
                const int64_t index = row + column + c * patch.channel_stride,
                              count = min64(b.depth, patch.channels - c);
                value = dense ? load_first((const float *)patch.data + index, count)
                              : load_any(given, index, patch.channel_stride, count);
            }
            store(to + block * b.block_pitch + x * b.pixel_pitch, value);
        }
    }
}

/* A stretch of one row of one block, all of it inside x. */
struct stretch {
    int64_t index, channels, pixels;
    float *to;
    int64_t pitch;
};

/* A `step` of zero stands for the patch's own type and step. */
INLINE void transpose_square(const struct patch *patch, enum lathe_type type, int64_t step, const struct stretch *s,
                             int64_t channels, int64_t first, int64_t pixels) {
    const void *data = patch->data;
    const int64_t stride = patch->channel_stride, given_step = patch->x.step * patch->x.stride;
    int64_t index = s->index + first * (step ? step : given_step);
    vec square[LANES];
    UNROLLED
    for (int c = 0; c < LANES; c++, index += stride) {
        square[c] = c >= channels ? splat(0)
                    : step        ? load_elements(type, data, index, step, pixels)
                                  : load_any(patch, index, given_step, pixels);
    }
    transpose(square);
    float *to = s->to + first * s->pitch;
    UNROLLED
    for (int x = 0; x < LANES; x++, to += s->pitch) {
        if (x < pixels) store(to, square[x]);
    }
}

/* The last square overlaps the one before it, so that all are whole. */
INLINE void transpose_squares(const struct patch *patch, enum lathe_type type, int64_t step, const struct stretch *s,
                              int64_t channels) {
    for (int64_t x = 0; x < s->pixels; x += LANES)
        transpose_square(patch, type, step, s, channels, min64(x, s->pixels - LANES), LANES);
}

/* Inlined, because passing the stretch copies it with wide loads, which wait for every store before them. */
INLINE void transpose_stretch(const struct patch *patch, struct stretch s) {
    const int64_t step = patch->x.step * patch->x.stride;
    const bool f32 = patch->type == LATHE_F32, whole = s.pixels >= LANES;
    if (whole && f32 && step == 1 && s.channels == LANES)
        transpose_squares(patch, LATHE_F32, 1, &s, LANES);
    else if (whole && f32 && step == 2)
        transpose_squares(patch, LATHE_F32, 2, &s, s.channels);
    else if (f32 && step == 2 && s.pixels <= LANES / 2) /* the bound spares half the loads, and some shuffles */
        transpose_square(patch, LATHE_F32, 2, &s, s.channels, 0, min64(s.pixels, LANES / 2));
    else if (f32 && step == 2)
        transpose_square(patch, LATHE_F32, 2, &s, s.channels, 0, s.pixels);
    else if (whole && !f32 && step == 1)
        transpose_squares(patch, patch->type == LATHE_F16 ? LATHE_F16 : LATHE_BF16, 1, &s, s.channels);
    else
        for (int64_t x = 0; x < s.pixels; x += LANES) {
            if (f32 && step == 1)
                transpose_square(patch, LATHE_F32, 1, &s, s.channels, x, min64(LANES, s.pixels - x));
            else
                transpose_square(patch, patch->type, 0, &s, s.channels, x, min64(LANES, s.pixels - x));
        }
}

INLINE void pad_pixels(const struct patch *patch, const struct blocks *blocks, int64_t row, int64_t begin, int64_t end,
                       float *to) {
    if (row >= 0 && patch->pad_mode != LATHE_PAD_ZEROS) {
        copy_pixels(patch, blocks, row, begin, end, to);
        return;
    }
    for (int64_t x = begin; x < end; x++)
        for (int64_t block = 0; block < blocks->count; block++)
            store(to + block * blocks->block_pitch + x * blocks->pixel_pitch, splat(0));
}

void KERNEL(load_blocked)(const struct patch *patch, const struct blocks *to) {
    const struct span *x = &patch->x;
    const struct inside inside = inside_of(x);
    const int64_t row_pitch = x->count * to->pixel_pitch, column = (x->first + inside.begin * x->step) * x->stride;
    for (int64_t y = 0; y < patch->y.count; y++) {
        const int64_t row = source_of(patch, &patch->y, y);
        float *line = to->data + y * row_pitch;
        pad_pixels(patch, to, row, 0, row < 0 ? x->count : inside.begin, line);
        if (row < 0) continue;
        if (patch->channel_stride == 1) copy_pixels(patch, to, row, inside.begin, inside.end, line);
        pad_pixels(patch, to, row, inside.end, x->count, line);
    }
    if (patch->channel_stride == 1) return;
    for (int64_t block = 0, c = 0; block < to->count; block++, c += to->depth)
        for (int64_t y = 0; y < patch->y.count; y++) {
            const int64_t row = source_of(patch, &patch->y, y);
            if (row < 0) continue;
            float *line = to->data + block * to->block_pitch + y * row_pitch;
            transpose_stretch(patch,
                              (struct stretch){row + column + c * patch->channel_stride,
                                               clamp64(patch->channels - c, 0, to->depth), inside.end - inside.begin,
                                               line + inside.begin * to->pixel_pitch, to->pixel_pitch});
        }
}

/* A run that reaches into the padding. */
static vec load_padded_run(const struct patch *patch, int64_t row, int64_t first, int64_t count) {
    if (patch->pad_mode == LATHE_PAD_ZEROS && first >= 0)
        return first < patch->x.size ? load_any(patch, row + first, 1, min64(count, patch->x.size - first)) : splat(0);
    vec run = {0};
    for (int i = 0; i < count; i++) {
        const int64_t column = form_source(patch->pad_mode, first + i, patch->x.size);
        if (column >= 0) run[i] = number_load(patch->type, patch->data, row + column);
    }
    return run;
}

INLINE void copy_runs(const struct patch *patch, int64_t row, int64_t first, int64_t count, float *to, int64_t pitch) {
    const struct span x = patch->x;
    const float *f32 = patch->type == LATHE_F32 ? patch->data : NULL;
    for (int64_t i = 0; i < x.count; i++, first += x.step, to += pitch) {
        if (row < 0)
            store(to, splat(0));
        else if (first < 0 || first + count > x.size)
            store(to, load_padded_run(patch, row, first, count));
        else
            store(to, f32 ? load_first(f32 + row + first, count) : load_any(patch, row + first, 1, count));
    }
}

void KERNEL(load_runs)(const struct patch *patch, int64_t taps, const struct blocks *to) {
    float *block = to->data;
    for (int64_t c = 0; c < patch->channels; c++)
        for (int64_t tap = 0; tap < taps; tap += to->depth, block += to->block_pitch)
            for (int64_t y = 0; y < patch->y.count; y++) {
                const int64_t row = source_of(patch, &patch->y, y);
                copy_runs(patch, row < 0 ? row : row + c * patch->channel_stride, patch->x.first + tap,
                          min64(to->depth, taps - tap), block + y * patch->x.count * to->pixel_pitch, to->pixel_pitch);
            }
}

INLINE void pad_row(const struct patch *patch, int64_t row, int64_t begin, int64_t end, float *to) {
    if (row < 0 || patch->pad_mode == LATHE_PAD_ZEROS) {
        for (int64_t x = begin; x < end; x += LANES) store(to + x, pinned(splat(0)));
        return;
    }
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = source_of(patch, &patch->x, x);
        to[x] = column < 0 ? 0 : number_load(patch->type, patch->data, row + column);
    }
}

INLINE void copy_rows(const struct patch *given, enum lathe_type type, int64_t step, float *to, int64_t channel_pitch,
                      int64_t row_pitch) {
    const struct patch patch = *given;
    const struct inside inside = inside_of(&patch.x);
    for (int64_t c = 0; c < patch.channels; c++)
        for (int64_t y = 0; y < patch.y.count; y++) {
            float *line = to + c * channel_pitch + y * row_pitch;
            int64_t row = source_of(&patch, &patch.y, y), x = 0;
            if (row >= 0) {
                row += c * patch.channel_stride;
                const int64_t index = row + patch.x.first * patch.x.stride;
                pad_row(&patch, row, 0, inside.begin, line);
                for (x = inside.begin; x + LANES <= inside.end; x += LANES)
                    store(line + x, pinned(load_elements(type, patch.data, index + x * step, step, LANES)));
                if (x < inside.end)
                    store(line + x, load_elements(type, patch.data, index + x * step, step, inside.end - x));
                x = inside.end;
            }
            pad_row(&patch, row, x, patch.x.count, line);
        }
}

/* From channels-last x: up to a vector of pixels, each with up to a vector of channels. */
static void untangle_square(const struct patch *patch, int64_t index, int64_t channels, int64_t pixels, float *to,
                            int64_t channel_pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    vec square[LANES];
    if (patch->type == LATHE_F32 && pixels == LANES) {
        UNROLLED
        for (int x = 0; x < LANES; x++) square[x] = load_first((const float *)patch->data + index + x * step, channels);
    } else {
        UNROLLED
        for (int x = 0; x < LANES; x++)
            square[x] = x < pixels ? load_any(patch, index + x * step, 1, channels) : splat(0);
    }
    transpose(square);
    UNROLLED
    for (int c = 0; c < LANES; c++) {
        if (c < channels) store(to + c * channel_pitch, square[c]);
    }
}

static void untangle_rows(const struct patch *patch, float *to, int64_t channel_pitch, int64_t row_pitch) {
    const struct span *span = &patch->x;
    const struct inside inside = inside_of(span);
    for (int64_t y = 0; y < patch->y.count; y++, to += row_pitch) {
        const int64_t row = source_of(patch, &patch->y, y);
        for (int64_t c = 0; c < patch->channels; c++)
            pad_row(patch, row < 0 ? row : row + c, 0, row < 0 ? span->count : inside.begin, to + c * channel_pitch);
        if (row < 0) continue;
        for (int64_t x = inside.begin; x < inside.end; x += LANES)
            for (int64_t c = 0; c < patch->channels; c += LANES)
                untangle_square(patch, row + (span->first + x * span->step) * span->stride + c,
                                min64(LANES, patch->channels - c), min64(LANES, inside.end - x),
                                to + c * channel_pitch + x, channel_pitch);
        for (int64_t c = 0; c < patch->channels; c++)
            pad_row(patch, row + c, inside.end, span->count, to + c * channel_pitch);
    }
}

void KERNEL(load_planar)(const struct patch *patch, float *to, int64_t channel_pitch, int64_t row_pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    if (patch->channel_stride == 1 && patch->channels >= FEWEST_TO_TRANSPOSE)
        untangle_rows(patch, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 1)
        copy_rows(patch, LATHE_F32, 1, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 2)
        copy_rows(patch, LATHE_F32, 2, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 4)
        copy_rows(patch, LATHE_F32, 4, to, channel_pitch, row_pitch);
    else
        copy_rows(patch, patch->type, step, to, channel_pitch, row_pitch);
}
